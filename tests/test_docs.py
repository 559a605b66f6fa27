"""The manual's code and the docstrings' examples run unmodified."""

import doctest
import importlib
import pkgutil
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import cfperf
import cfperf_kernels
from cfperf import beamforming, learn, power, search
from cfperf.cli import main
from cfperf.cli.app import app
from cfperf.cli.learning import parse_overrides
from support.manual import CODE_BLOCK, ROOT, read_code_blocks, read_commands, run_python_blocks

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
#: The other commands train, which takes minutes. They are parsed, as are those with these options.
QUICK_COMMANDS = ("demo", "info", "inspect", "power", "beamform", "score")
SLOW_OPTIONS = ("--slurm", "--workers", "--device", "--model")
MAX_QUICK_DROPS = 2000


def format_page_id(page):
    return str(page.relative_to(ROOT))


def parametrize_pages(language):
    """Run a test for each page with code in `language`. test_tutorials.py runs the tutorials."""
    pages = [
        page
        for page in PAGES
        if read_code_blocks(page, language) and page.parent.name != "tutorials"
    ]
    return pytest.mark.parametrize("page", pages, ids=format_page_id)


def is_quick(arguments):
    drops = int(arguments[arguments.index("--drops") + 1]) if "--drops" in arguments else 0
    is_slow = drops > MAX_QUICK_DROPS or any(word.startswith(SLOW_OPTIONS) for word in arguments)
    return arguments[0] in QUICK_COMMANDS and not is_slow


def write_input_files():
    """Write the input files that the commands of the manual read."""
    for name in ("drops.mat", "gains.mat"):
        scipy.io.savemat(name, {"beta": power.scenario("thesis-c0", 20).gain.transpose(1, 2, 0)})
    h = beamforming.scenario("sunet", user_antennas=1).h[0, :, 0]
    scipy.io.savemat("channels.mat", {"G": h.T, "noise_variance": 0.01})
    scipy.io.savemat("mine.mat", {"eta": np.ones((200, 100, 40), np.float32)})


def find_modules_with_examples():
    for package in (cfperf, cfperf_kernels):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            source = Path(module.module_finder.find_spec(module.name).origin)
            if source.suffix == ".py" and ">>>" in source.read_text():
                yield module.name


@parametrize_pages("python")
def test_python_blocks_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_blocks(page)


@parametrize_pages("sh")
def test_commands_run_or_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    write_input_files()
    for arguments in read_commands(page):
        if is_quick(arguments):
            assert main(arguments) == 0, arguments
            continue
        _, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
        if arguments[0] in ("train", "sweep", "search"):  # their other options name settings
            configure = search.configure if arguments[0] == "search" else learn.configure
            configure(bound.args[0], **parse_overrides(bound.arguments.get("overrides", {})))


@parametrize_pages("toml")
def test_configurations_load(page, tmp_path):
    for block in read_code_blocks(page, "toml"):
        (path := tmp_path / "manual.toml").write_text(block)
        (search.configure if "space" in tomllib.loads(block) else learn.configure)(path)


@pytest.mark.parametrize("page", PAGES, ids=format_page_id)
def test_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", CODE_BLOCK.sub("", page.read_text()))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", list(find_modules_with_examples()))
def test_docstring_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    failed, attempted = doctest.testmod(importlib.import_module(name))
    assert attempted > 0
    assert failed == 0
