"""The times in the papers' tables and figures."""

import time
from collections.abc import Callable


def measure_time[T](
    call: Callable[[], T], min_run_count: int = 1, min_seconds: float = 0
) -> tuple[T, float]:
    """Return the result and the minimum CPU time, repeating `call` until both minima are met."""
    times: list[float] = []
    while len(times) < min_run_count or sum(times) < min_seconds:
        started = time.process_time()
        result = call()
        times.append(time.process_time() - started)
    return result, min(times)
