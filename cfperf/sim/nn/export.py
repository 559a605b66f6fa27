"""A trained MINN as arrays: the phases to build, and the power to send at each position."""

from os import PathLike
from pathlib import Path

import numpy as np
import torch

from cfperf.io.atomic import write_atomically
from cfperf.io.results import ResultWriter
from cfperf.sim.channels import RECEIVER_AREA
from cfperf.sim.nn.layer import StackLayer
from cfperf.sim.nn.minn import MINN

_SUFFIXES = (".npz", ".mat", ".h5", ".hdf5")
_GEOMETRY = ("wavelength", "gap", "pitch", "area", "efficiency")


def export_phases(source: MINN | StackLayer, path: str | PathLike[str]) -> None:
    """Write the phases in [0, 2π) and the stack's geometry, as .npz, .mat or .h5.

    An element multiplies the field by ``exp(−j phase)``. Lengths are in metres.

    Args:
        source: a model with a stacked intelligent metasurface.
        path: the output file, whose suffix selects the format.

    Raises:
        ValueError: `source` has no stack, or the suffix is not supported.

    Example:
        >>> import tempfile
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     export_phases(MINN(layers=2, shape=(4, 4)), path := Path(directory, "phases.npz"))
        ...     np.load(path)["phases"].shape
        (2, 4, 4)
    """
    layer, path = source.layer if isinstance(source, MINN) else source, Path(path)
    if layer is None:
        raise ValueError("this MINN has no stack, so it has no phases")
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"cannot write phases to {path}: use {', '.join(_SUFFIXES)}")
    stack = layer.stack
    arrays = {"phases": layer.wrapped_phases(), "positions": stack.positions}
    arrays |= {name: np.array(getattr(stack, name), float) for name in _GEOMETRY}
    axes = {"phases": ("layer", "row", "column"), "positions": ("row", "column", "xy")}
    settings = {"content": "phases", "response": "exp(-j phase)", "levels": stack.levels}
    with (
        write_atomically([path]) as temporary_paths,
        ResultWriter(
            temporary_paths[path], (), dict.fromkeys(_GEOMETRY, ()) | axes, settings
        ) as writer,
    ):
        writer.append(arrays)


def power_map(model: MINN, step: float = 0.25) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Evaluate a MINN's transmit power on a grid of receiver positions.

    Args:
        model: a MINN other than the digital baseline.
        step: the grid spacing in metres.

    Returns:
        The coordinates x and y in metres, and the power ``[y, x]`` in watts.

    Raises:
        ValueError: `model` is the digital baseline.

    Example:
        >>> x, y, power = power_map(MINN(layers=2), step=1.0)
        >>> power.shape == (len(y), len(x))
        True
    """
    if model.settings.digital:
        raise ValueError("the digital baseline transmits nothing, so it has no power map")
    x, y = (np.arange(low + step / 2, high, step) for low, high in np.transpose(RECEIVER_AREA)[:2])
    grid = torch.tensor(np.stack(np.meshgrid(x, y), -1), dtype=torch.float32, device=model.device)
    with torch.no_grad():
        return x, y, model.power(grid).cpu().numpy()
