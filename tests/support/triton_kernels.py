"""Runs Triton kernels without a GPU: in the interpreter, or as far as the compiled code."""

import importlib.util
import re
import subprocess
import sys
from types import SimpleNamespace

import pytest

triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")


def _fresh(monkeypatch, names, interpret):
    """Puts copies in the modules' places, since Triton reads the flag when a kernel is defined."""
    monkeypatch.setenv("TRITON_INTERPRET", str(int(interpret)))
    for name in names:
        spec = importlib.util.find_spec(f"cfperf_kernels.ops.{name}")
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        monkeypatch.setitem(sys.modules, spec.name, module)
        package, _, attribute = spec.name.rpartition(".")
        monkeypatch.setattr(sys.modules[package], attribute, module, raising=False)
    return module


def interpreted(monkeypatch, *names):
    """The last module, with kernels that run on CPU tensors."""
    from triton.runtime.interpreter import InterpretedFunction

    # These two were defined for the compiler, when Triton was imported.
    for reduction, combine in (("sum", "_sum_combine"), ("max", "_elementwise_max")):
        step = getattr(tl.standard, combine)
        monkeypatch.setattr(tl, reduction, lambda x, axis, step=step: tl.reduce(x, axis, step))
    # A launch has set the interpreter up. Doing so again for each helper takes most of the time.
    monkeypatch.setattr(InterpretedFunction, "__call__", lambda self, *args: self.rewrite()(*args))
    return _fresh(monkeypatch, names, interpret=True)


def compiling(monkeypatch, *names):
    """The last module, and a list to which each launch adds the kernel that an H100 would run."""
    hopper = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: triton.backends.compiler.GPUTarget("cuda", 90, 32),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", hopper)
    kernels, run = [], triton.JITFunction.run

    def compile_only(self, *args, warmup, **options):
        kernels.append(run(self, *args, warmup=True, **options))

    monkeypatch.setattr(triton.JITFunction, "run", compile_only)
    return _fresh(monkeypatch, names, interpret=False), kernels


def assert_fits(kernel, directory):
    """No register spills, and no more shared memory than every GPU from Ampere on offers."""
    from triton.backends.nvidia.compiler import get_ptxas

    (directory / "kernel.ptx").write_text(kernel.asm["ptx"])
    command = [get_ptxas(90).path, "-v", "-arch=sm_90a", "kernel.ptx"]
    report = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=True)
    assert set(re.findall(r"(\d+) bytes spill", report.stderr)) == {"0"}, report.stderr
    assert kernel.metadata.shared <= 99 * 1024
