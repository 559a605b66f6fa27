"""Check memory and disk space before an allocation, and report the required size."""

import shutil
from pathlib import Path

from cfperf_kernels.runtime import memory
from cfperf_kernels.runtime.memory import format_size

__all__ = ["format_size", "require_disk", "require_memory"]


def require_memory(size: int, description: str, advice: str = "") -> None:
    """Raise MemoryError if `size` bytes exceed half the memory: loaded data is copied once."""
    memory.require_memory(size, description, advice, share=0.5)


def require_disk(size: int, directory: Path, description: str) -> None:
    """Raise OSError if `directory` has fewer than `size` bytes free."""
    free = shutil.disk_usage(directory).free
    if size > free:
        raise OSError(
            f"{description} would need {format_size(size)} on disk, and {format_size(free)} is free"
        )
