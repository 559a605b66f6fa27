"""How much memory a call may take. Linux grants too much, and kills the process that uses it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
#: Requests up to this many bytes are not checked, so that small calls stay fast.
MEMORY_CHECK_THRESHOLD_BYTES = 64 << 20


def read_cgroup_limits(root: Path = Path("/")) -> Iterator[int]:
    """The memory limits of this process's control groups, as containers and Slurm set them."""
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # version 1 or 2
            for directory in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int(
                        Path(f"{root}/sys/fs/cgroup/{controllers}{directory}", name).read_text()
                    )


#: Bytes: the machine's memory, or the container's if that is less.
TOTAL_MEMORY = min([os.sysconf("SC_PHYS_PAGES") * _PAGE_BYTES, *read_cgroup_limits()])


def get_available_memory() -> int:
    """`TOTAL_MEMORY`, less what this process holds already."""
    try:
        _, resident, from_files, *_ = map(int, Path("/proc/self/statm").read_text().split())
    except OSError:  # macOS
        return TOTAL_MEMORY
    return max(TOTAL_MEMORY - (resident - from_files) * _PAGE_BYTES, 0)


def format_size(size: float) -> str:
    """Write a number of bytes as people read it, such as `1.5 GiB`."""
    for unit in ("bytes", "KiB", "MiB", "GiB", "TiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} PiB"


def require_memory(size: int, what: str, advice: str = "", share: float = 1) -> None:
    """Raise MemoryError if `what` needs more bytes than are left, or than a `share` of all."""
    if size > MEMORY_CHECK_THRESHOLD_BYTES and size > (
        limit := min(get_available_memory(), share * TOTAL_MEMORY)
    ):
        raise MemoryError(
            f"{what} would need {format_size(size)} of memory, and the limit on this machine is "
            f"{format_size(limit)}{advice and ': '}{advice}"
        )
