"""Counter-based random drops: drop i depends only on the seed and i, on every processor.

Given a torch `device`, each function returns a tensor. A GPU draws it in place.
"""

import math
import operator
from typing import Any

import numpy as np

from cfperf_kernels.runtime.arrays import ITEM_SIZES, Array
from cfperf_kernels.runtime.memory import require_memory
from cfperf_kernels.runtime.operation import Operation

_GAINS, _CHANNELS, _LABELS = (
    Operation(name, is_torch_operator=False)
    for name in ("draw_gains", "draw_channels", "draw_labels")
)


def _draw_drops(
    operation: Operation,
    drops: range,
    seed: int,
    threads: int | None,
    device: Any,
    **parameters: Any,
) -> Array:
    if not 0 <= operator.index(seed) < 2**64:
        raise ValueError(f"seed must be from 0 to 2**64 - 1, not {seed}")
    if not 0 <= drops.start <= drops.stop <= 2**53:
        raise ValueError(
            f"drops must be numbered from 0 to 2**53, not {drops.start} to {drops.stop}"
        )
    arguments = {"seed": int(seed), **parameters}
    if device is not None:
        from cfperf_kernels.runtime.torch_ops import draw_on_gpu
        from cfperf_kernels.runtime.torch_transfers import to_device, validate_device

        if (device := validate_device(device)).type == "cuda":
            return draw_on_gpu(operation, drops, arguments, device)
        return to_device(_draw_drops(operation, drops, seed, threads, None, **parameters), device)
    (field,) = operation.outputs
    shape = tuple([int(parameters[axis]) for axis in field.axes])
    size = len(drops) * (math.prod(shape) * ITEM_SIZES[field.dtype] + 8)
    require_memory(size, f"{len(drops)} drops of shape {shape}", "draw them in parts, with first=")
    index = np.arange(drops.start, drops.stop, dtype=float)
    return operation.run({"index": index, **arguments}, threads)[0]


def draw_gains(
    drops: range,
    seed: int,
    aps: int,
    users: int,
    *,
    side: float,
    unit_gain_db: float,
    near: float,
    far: float,
    shadowing_db: float,
    shadowed_beyond: float,
    fixed_aps: bool,
    threads: int | None = None,
    device: Any = None,
) -> Array:
    """Gains ``[drop, ap, user]`` between points uniform on a wrap-around square.

    In dB, a gain is ``unit_gain_db - 20 log10 max(d, near) - 15 log10 max(d, far)``, plus normal
    shadowing where the distance d is at least `shadowed_beyond`.
    """
    return _draw_drops(
        _GAINS, drops, seed, threads, device, ap=aps, user=users, side=side,
        unit_gain_db=unit_gain_db, near=near, far=far, shadowing_db=shadowing_db,
        shadowed_beyond=shadowed_beyond, fixed_aps=fixed_aps,
    )  # fmt: skip


def draw_channels(
    drops: range,
    seed: int,
    shape: tuple[int, int, int, int],
    *,
    side: float,
    reference: float,
    near: float,
    exponent: float,
    shadowing_db: float,
    threads: int | None = None,
    device: Any = None,
) -> Array:
    """Rayleigh channels ``[drop, user, user_ant, ap, ap_ant]`` between points uniform on a square.

    Each real part has variance ``(reference / max(d, near)) ** exponent``, times shadowing.
    """
    sizes = dict(zip(("user", "user_ant", "ap", "ap_ant"), shape, strict=True))
    return _draw_drops(
        _CHANNELS, drops, seed, threads, device, **sizes, side=side, reference=reference, near=near,
        exponent=exponent, shadowing_db=shadowing_db,
    )  # fmt: skip


def draw_labels(drops: range, seed: int, length: int, count: int, device: Any = None) -> Array:
    """Integers ``[drop, length]``, uniform in ``range(count)``."""
    return _draw_drops(_LABELS, drops, seed, 1, device, n=length, count=count)
