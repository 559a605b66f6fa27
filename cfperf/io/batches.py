"""A variable with named axes, read in chunks of drops in the axis order that a solver expects."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io.axes import arrange_axes, match_axes
from cfperf.io.named_axes import name_axes
from cfperf.io.variable import Variable

#: The length of each named axis of a problem. None stands for any length.
Sizes = Mapping[str, int | None]


# Drops that are scattered over a file are read this many bytes at a time, to make fewer seeks.
_READ_AHEAD_BYTES = 96 << 20


@dataclass
class BatchedArray:
    """Reads `variable` as [*batch, *core]. An axis that it lacks gets length one."""

    variable: Variable
    names: tuple[str | None, ...]
    batch: tuple[str, ...]
    core: tuple[str, ...]
    _cached_block: tuple[int, NDArray[Any]] | None = field(default=None, init=False, repr=False)

    @property
    def sizes(self) -> dict[str, int]:
        stored_lengths = dict(zip(self.names, self.variable.shape, strict=True))
        return {name: stored_lengths.get(name, 1) for name in (*self.batch, *self.core)}

    def read(self, start: int, stop: int) -> NDArray[Any]:
        """Return drops `start` to `stop` of the first batch axis, or all if they are shared."""
        if self.batch and self.sizes[self.batch[0]] != 1:
            array = self._read_range(self.names.index(self.batch[0]), start, stop)
        else:
            array = self.variable.read()
        array = array.squeeze(tuple(axis for axis, name in enumerate(self.names) if name is None))
        array = arrange_axes(
            array, [name for name in self.names if name], (*self.batch, *self.core)
        )
        return _make_drops_contiguous(array) if self.batch else array

    def _read_range(self, axis: int, start: int, stop: int) -> NDArray[Any]:
        variable, length = self.variable, self.variable.shape[axis]
        if variable.load_range is None or axis == variable.outer_axis:
            return variable.read_range(axis, start, stop)
        count = stop - start
        first, block = self._cached_block or (0, None)
        if block is None or not first <= start <= first + block.shape[axis] - count:
            chunk_count = _READ_AHEAD_BYTES // (
                variable.size // length * max(variable.itemsize, 4) * count
            )
            end = min(start + max(chunk_count, 1) * count, length)
            first, block = self._cached_block = start, variable.read_range(axis, start, end)
        return block[(*[slice(None)] * axis, slice(start - first, stop - first))]


def _make_drops_contiguous(array: NDArray[Any]) -> NDArray[Any]:
    """Make each drop contiguous if drops alternate in memory, as when MATLAB has them first."""
    if len(array) == 1 or array.strides[0] != array.itemsize:
        return array
    contiguous = np.empty(array.shape, array.dtype)
    for start in range(0, len(array), 64):  # a block that fits the cache is five times faster
        contiguous[start : start + 64] = array[start : start + 64].copy(order="K")
    return contiguous


def open_primary_array(
    variable: Variable, axes: str | Sequence[str], core: Sequence[str]
) -> BatchedArray:
    """Name the axes of the array that sets a problem's sizes."""
    variable, names = name_axes(variable, axes, core)
    batch = tuple(name for name in names if name not in core)
    return BatchedArray(variable, names, batch, tuple(core))


def open_matching_array(
    variable: Variable,
    axes: str | Sequence[str] | None,
    batch: tuple[str, ...],
    core: tuple[str, ...],
    sizes: Sizes,
) -> BatchedArray:
    """Match a secondary array to `sizes`. `axes` may be None if only one axis order matches."""
    if axes is None:
        return BatchedArray(variable, _infer_axis_names(variable, batch, core, sizes), batch, core)
    variable, names = name_axes(variable, axes, (*sizes, *core), sizes)
    matched: list[str | None] = []
    for name, length in zip(names, variable.shape, strict=True):
        if length == 1:
            matched.append(None)
        elif name not in (*batch, *core):
            raise ValueError(f"it cannot vary by {name}, only by {', '.join((*batch, *core))}")
        elif sizes.get(name) not in (None, length):
            raise ValueError(f"its {name} axis has length {length}, the problem's {sizes[name]}")
        else:
            matched.append(name)
    return BatchedArray(variable, tuple(matched), batch, core)


def _infer_axis_names(
    variable: Variable, batch: tuple[str, ...], core: tuple[str, ...], sizes: Sizes
) -> tuple[str | None, ...]:
    lengths = [length for length in variable.shape if length != 1]
    # With every core axis required, a vector is per user or per AP, and never per drop.
    required = {name for name in core if sizes.get(name) != 1} if lengths else set()
    if lengths and not required:  # the same holds with a single AP or user
        required = set(core)
    candidates = [
        names
        for names in itertools.permutations((*batch, *core), len(lengths))
        if required <= set(names)
        and all(sizes.get(name) in (None, n) for name, n in zip(names, lengths, strict=True))
    ]
    if len(candidates) == 1:
        return match_axes(variable.shape, candidates[0])
    if candidates:
        choices = " or ".join(":" + ",".join(names) for names in candidates[:4])
        raise ValueError(f"shape {variable.shape} is ambiguous: name its axes by adding {choices}")
    expected = ", ".join(f"{name}={sizes.get(name, 'any')}" for name in (*batch, *core))
    raise ValueError(
        f"shape {variable.shape} does not fit ({expected}); if it lacks an axis, name those it "
        f"has, as in {variable.name}:{(*batch, *core, 'drop')[0]}"
    )
