"""Apply axis names to a variable, so that it has one axis for each name."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from numpy.typing import NDArray

from cfperf.io.axes import BATCH_AXES, find_axis_name, parse_axes, parse_factors, split_axes
from cfperf.io.variable import Variable


def name_axes(
    variable: Variable,
    axes: str | Sequence[str],
    core: Sequence[str],
    known_lengths: Mapping[str, int | None] | None = None,
) -> tuple[Variable, tuple[str, ...]]:
    """Return `variable` reshaped to one axis for each name in `axes`, and the names in its order.

    Stacked axes are split, unnamed axes of length one are removed, and the trailing axes that
    MATLAB omits are restored. The result streams if `variable` does.
    """
    if variable.axis_headings:
        axes = _match_headings(variable.axis_headings, axes, core)
    shape = variable.shape
    if variable.is_matlab:
        shape += (1,) * _count_omitted_axes(shape, axes, core)
    split = split_axes(shape, axes, core, known_lengths)
    names = tuple(name for factors in split for name in factors)
    return _reshape_variable(variable, [list(factors.values()) for factors in split]), names


def _match_headings(
    headings: tuple[str, ...], axes: str | Sequence[str], core: Sequence[str]
) -> str | Sequence[str]:
    """A table's headings decide the order of the axes that they name."""
    names = parse_axes(axes, core)
    stored = [find_axis_name(heading, core) for heading in headings]
    if len(stored) == len(names) and set(stored) == set(names):
        return list(filter(None, stored))
    if len(parse_factors(axes, core)) != len(stored):
        return axes
    for index, factors in enumerate(parse_factors(axes, core)):
        if stored[index] in names and stored[index] not in factors:
            raise ValueError(
                f"the table's axes are {','.join(headings)}, so {stored[index]} must be name "
                f"number {index + 1} in the axes, which are {','.join(names)}"
            )
    return axes


def _count_omitted_axes(
    shape: tuple[int, ...], axes: str | Sequence[str], core: Sequence[str]
) -> int:
    stored_axes = parse_factors(axes, core)
    present = {name for factors in stored_axes[: len(shape)] for name in factors}
    omitted = stored_axes[len(shape) :]
    # Many drops of one user are less likely than wrong names, such as drop,ap,user for a matrix.
    if present & set(BATCH_AXES) and any("user" in factors for factors in omitted):
        return 0
    return len(omitted)


def _reshape_variable(variable: Variable, split: list[list[int]]) -> Variable:
    """`split` holds the lengths into which each stored or omitted axis is divided."""
    shape = tuple(length for lengths in split for length in lengths)
    if shape == variable.shape:
        return variable
    origins = [
        (axis, factor) for axis, lengths in enumerate(split) for factor in range(len(lengths))
    ]

    def load_range(axis: int, start: int, stop: int) -> NDArray[Any]:
        stored_axis, factor = origins[axis]
        if factor > 0 or stored_axis >= len(variable.shape):  # not a range of the stored axis
            return variable.read().reshape(shape)[(*[slice(None)] * axis, slice(start, stop))]
        step = math.prod(split[stored_axis][1:])
        chunk = variable.read_range(stored_axis, start * step, stop * step)
        return chunk.reshape(*shape[:axis], stop - start, *shape[axis + 1 :])

    outer_origin = (variable.outer_axis, 0)
    return replace(
        variable,
        shape=shape,
        load=lambda: variable.read().reshape(shape),
        load_range=load_range if variable.load_range else None,
        outer_axis=origins.index(outer_origin) if outer_origin in origins else 0,
    )
