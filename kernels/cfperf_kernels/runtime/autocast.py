"""Exempt numerical code from ``torch.autocast``. Nothing here imports torch."""

import functools
import sys
from collections.abc import Callable


def disable_autocast[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Decorate a function so that it computes in the precision of its inputs under autocast.

    Gains of 1e-13 underflow in float16, and bfloat16 changes an SINR by about 1%.
    """

    @functools.wraps(function)
    def call_without_autocast(*arguments: P.args, **options: P.kwargs) -> R:
        torch = sys.modules.get("torch")  # autocast cannot be enabled before torch is imported
        for device in ("cpu", "cuda"):
            if torch is not None and torch.is_autocast_enabled(device):
                with torch.autocast(device, enabled=False):
                    return call_without_autocast(*arguments, **options)
        return function(*arguments, **options)

    return call_without_autocast
