from typing import Any

ALL_THREADS: int
Cascade: Any
CallPolicy: Any
MAX_THREADS: int
TARGETS: tuple[str, ...]
TYPE_NAMES: list[str]

def compute_finite_range(array: Any, torch: Any, /) -> tuple[float, float] | None: ...
def get_instruction_set() -> str: ...
def create_loop_operation(
    axes: list[str], fields: list[tuple[str, ...]], address: int, policy: Any, /
) -> Any: ...
def count_usable_cpus() -> int: ...
