"""Which native builds are present, and what they may use."""

import functools
import importlib
import importlib.util
import operator
from pathlib import Path
from typing import Any

from cfperf_kernels import _cpu
from cfperf_kernels.runtime.memory import TOTAL_MEMORY, format_size


def resolve_thread_count(threads: int | None) -> int:
    """`threads`, or by default the number of CPUs that this process may use."""
    if threads is None:
        return _cpu.count_usable_cpus()
    if operator.index(threads) < 1:
        raise ValueError(f"threads must be at least 1, not {threads}")
    return min(int(threads), _cpu.MAX_THREADS)


def get_cuda_unavailable_reason() -> str | None:
    """What keeps the CUDA kernels from running here, if anything does."""
    if importlib.util.find_spec("cfperf_kernels._cuda") is None:
        return "cfperf was built without CUDA; reinstall it with nvcc on the PATH"
    return importlib.import_module("cfperf_kernels._cuda").get_unavailable_reason() or None


@functools.cache
def load_cuda_module() -> Any:
    if reason := get_cuda_unavailable_reason():
        raise RuntimeError(f"CUDA is not available: {reason}")
    return importlib.import_module("cfperf_kernels._cuda")


def _describe_devices() -> str:
    reports = load_cuda_module().list_devices()
    descriptions = [
        f"{name} (sm_{architecture})" + (f" cannot run the kernels: {error}" if error else "")
        for name, architecture, error in reports
    ]
    is_usable = any(not error for _, _, error in reports)
    return ("available: " if is_usable else "") + "; ".join(descriptions)


def backends() -> dict[str, str]:
    """Describe the active back ends, as `cfperf info` does.

    Returns:
        The instruction set, thread count, memory, CUDA devices and library versions, by name.

    Example:
        >>> int(backends()["threads"]) >= 1
        True
    """
    from importlib.metadata import version

    def get_installed_version(package: str) -> str:
        return version(package) if importlib.util.find_spec(package) else "not installed"

    return {
        "instruction set": f"{_cpu.get_instruction_set()} (of {', '.join(_cpu.TARGETS)})",
        "threads": str(resolve_thread_count(None)),
        "memory": format_size(TOTAL_MEMORY),
        "cuda": get_cuda_unavailable_reason() or _describe_devices(),
        **{package: get_installed_version(package) for package in ("numpy", "numba", "torch")},
    }


def cmake_dir() -> Path:
    """Locate the CMake package that ``find_package(cfperf)`` loads.

    Returns:
        The value for the CMake variable ``cfperf_DIR``.

    Example:
        >>> cmake_dir().parts[-2:]
        ('cmake', 'cfperf')
    """
    return Path(_cpu.__file__).parent / "share" / "cmake" / "cfperf"
