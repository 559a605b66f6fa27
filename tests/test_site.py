"""The site builds, and its API reference documents every public name."""

import enum
import importlib
import inspect
import pkgutil
import re
import subprocess
import sys

import griffe

from support.manual import ROOT

PACKAGES = [
    "cfperf",
    "cfperf_kernels",
    *(f"cfperf.{name}" for name in ("learn", "search", "executor")),
    *(f"cfperf.{domain}{nn}" for domain in ("power", "beamforming", "sim") for nn in ("", ".nn")),
]
SITE = ROOT / "build/site"


def test_site_builds_with_every_public_name():
    command = [sys.executable, ROOT / "tools/build_site.py"]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    reference = "".join(page.read_text() for page in (SITE / "api").glob("*.html"))
    names = [f"{p}.{name}" for p in PACKAGES for name in importlib.import_module(p).__all__]
    # A function that is named after its module appears under the path of its definition.
    anchors = {
        re.sub(r"^cfperf_kernels\.(ops|runtime)\..*\.", "cfperf_kernels.", anchor)
        for anchor in re.findall(r'id="(.+?)"', reference)
    }
    assert [name for name in names if name not in anchors] == []
    assert '<span class="doc-section-title">Parameters:' in reference
    assert 'class="arithmatex"' in (SITE / "theory/power.html").read_text()
    assert "make demo" in re.sub(r"<.*?>", "", (SITE / "index.html").read_text())


def find_reference_objects():
    """Yield the name and value of each function and class that the API reference lists."""
    pages = "".join(page.read_text() for page in (ROOT / "docs/api").glob("*.md"))
    for path in re.findall(r"^::: (\S+)", pages, re.MULTILINE):
        target = pkgutil.resolve_name(path)
        members = {path: target}
        if inspect.ismodule(target):
            members = {f"{path}.{n}": getattr(target, n) for n in getattr(target, "__all__", [])}
        for name, value in members.items():
            if inspect.isclass(value) or inspect.isfunction(value):
                yield name, value


def find_undocumented_arguments(value):
    """Return the arguments that the `Args:` and `Attributes:` sections of `value` omit."""
    owners = [value, value.__init__, *value.__mro__[1:]] if inspect.isclass(value) else [value]
    documented = {
        entry.name.lstrip("*")
        for owner in owners
        for section in griffe.Docstring(owner.__doc__ or "").parse("google", warnings=False)
        if section.kind.value in ("parameters", "other parameters", "attributes")
        for entry in section.value
    }
    if inspect.isclass(value):
        # `#:` comments document a record's fields. Enums and exceptions have inherited arguments.
        if issubclass(value, (enum.Enum, BaseException)):
            return []
        for owner in value.__mro__:
            if owner.__module__.startswith("cfperf"):
                source = inspect.getsource(owner)
                documented |= set(re.findall(r"#: .*\n\s+(\w+):", source))
                documented |= set(re.findall(r"(?m)^\s+(\w+):.*  #: ", source))
    parameters = inspect.signature(value).parameters
    return [name for name in parameters if name not in documented and not name.startswith("_")]


def test_public_docstrings_describe_every_argument():
    objects = dict(find_reference_objects())
    assert "cfperf.power.solve" in objects
    assert [name for name, value in objects.items() if not value.__doc__] == []
    missing = {name: find_undocumented_arguments(value) for name, value in objects.items()}
    assert [f"{name}: {arguments}" for name, arguments in missing.items() if arguments] == []
