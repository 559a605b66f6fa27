"""Parse axis names, and transpose an array to the axis order that a solver expects."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

BATCH_AXES = ("drop", "batch", "sample", "realization", "subcarrier", "time", "symbol")
#: The core axes of every problem together.
CORE_AXES = ("user", "user_ant", "ap", "ap_ant", "stream")

_ALIASES = {
    "bs": "ap",
    "ue": "user",
    "bs_ant": "ap_ant",
    "ue_ant": "user_ant",
    "batch_size": "batch",
    "realisation": "realization",
    "setup": "drop",
    "fft_size": "subcarrier",
    "frequency": "subcarrier",
    "ofdm_symbol": "symbol",
    "time_step": "time",
    "time_sample": "time",
}
# Precoding is downlink only. For a gain, which serves both links, tx and rx are ambiguous.
_DOWNLINK_ALIASES = {"tx": "ap", "rx": "user", "tx_ant": "ap_ant", "rx_ant": "user_ant"}


#: The factors of one stored axis, slowest first, with their lengths where they are known.
Factors = dict[str, int | None]


def parse_axes(axes: str | Sequence[str], core: Sequence[str]) -> tuple[str, ...]:
    """Return the standard name of each axis in `axes`, with a stacked axis as its factors."""
    return tuple(name for factors in parse_factors(axes, core) for name in factors)


def parse_factors(axes: str | Sequence[str], core: Sequence[str]) -> list[Factors]:
    """Return the factors of each stored axis. An axis that is not stacked has one."""
    if isinstance(axes, str):
        axes = re.findall(r"[^\s,;\[\]()]+", re.sub(r"\s*([*=])\s*", r"\1", axes))
    stored_axes: list[Factors] = []
    for word in axes:
        if not isinstance(word, str):
            raise TypeError(f"axes are named by strings, not by {word!r}")
        stored_axes.append({})
        for factor in word.split("*"):
            spelling, equals, length = factor.partition("=")
            if (name := find_axis_name(spelling, core)) is None:
                raise ValueError(
                    f"unknown axis {spelling!r}: use {', '.join(dict.fromkeys(core))}, "
                    f"or a batch axis ({', '.join(BATCH_AXES)})"
                )
            if any(name in factors for factors in stored_axes):
                raise ValueError(f"axes name {name!r} twice: {','.join(axes)}")
            if equals and not (length.strip().isdecimal() and int(length) > 0):
                raise ValueError(f"the length in {factor!r} must be a positive integer")
            stored_axes[-1][name] = int(length) if equals else None
    return stored_axes


def find_axis_name(word: str, core: Sequence[str]) -> str | None:
    """Return the standard name of a core or batch axis, or None if `word` is not one."""
    name = re.sub(r"^(num|n)_", "", word.strip().lower().replace("-", "_"))
    name = name.replace("antenna", "ant")
    aliases = _ALIASES | (_DOWNLINK_ALIASES if "ap_ant" in core else {})
    for spelling in (name, re.sub("ies$", "y", name).removesuffix("s")):
        standard = aliases.get(spelling, spelling)
        if standard in core or standard in BATCH_AXES:
            return standard
    return None


def split_axes(
    shape: Sequence[int],
    axes: str | Sequence[str],
    core: Sequence[str],
    known_lengths: Mapping[str, int | None] | None = None,
) -> list[dict[str, int]]:
    """Return the factors of each axis of `shape` with their lengths, and none if it is unnamed.

    `known_lengths` supplies the lengths that a stacked axis leaves undetermined.
    """
    by_label = {"*".join(factors): factors for factors in parse_factors(axes, core)}
    return [
        {} if label is None else _resolve_lengths(by_label[label], length, known_lengths or {})
        for label, length in zip(match_axes(shape, list(by_label)), shape, strict=True)
    ]


def _resolve_lengths(
    factors: Factors, length: int, known_lengths: Mapping[str, int | None]
) -> dict[str, int]:
    label = "*".join(factors)
    unknown = [name for name, value in factors.items() if value is None]
    lengths = {name: value for name, value in factors.items() if value is not None}
    for name in unknown[::-1]:
        if len(lengths) < len(factors) - 1 and (value := known_lengths.get(name)):
            lengths[name] = value
    if len(lengths) < len(factors) - 1:
        raise ValueError(
            f"the stacked axis {label} of length {length} needs the length of every factor but "
            f"one, as in {unknown[-1]}=4; its last factor varies fastest"
        )
    product = math.prod(lengths.values())
    if length % product or (len(lengths) == len(factors) and product != length):
        stated = ", ".join(f"{name}={value}" for name, value in lengths.items())
        raise ValueError(f"axis {label} has length {length}, which does not fit {stated}")
    return {name: lengths.get(name, length // product) for name in factors}


def match_axes(shape: Sequence[int], names: Sequence[str]) -> tuple[str | None, ...]:
    """Give each axis of `shape` its name, or None for an axis of length one that was left out."""
    shape = tuple(shape)
    singleton_axes = [axis for axis, length in enumerate(shape) if length == 1]
    unnamed_count = len(shape) - len(names)
    if not 0 <= unnamed_count <= len(singleton_axes):
        advice = "; write a stacked axis as ap*ap_ant=4" if unnamed_count < 0 else ""
        raise ValueError(
            f"the array has {len(shape)} axes, shape {shape}, "
            f"but {len(names)} are named: {','.join(names)}{advice}"
        )
    first, *others = (
        [axis for axis in range(len(shape)) if axis not in omitted_axes]
        for omitted_axes in itertools.islice(
            itertools.combinations(singleton_axes, unnamed_count), 1000
        )
    )
    if any([shape[axis] for axis in other] != [shape[axis] for axis in first] for other in others):
        raise ValueError(
            f"axes {','.join(names)} fit shape {shape} in more than one way: name every axis"
        )
    by_axis = dict(zip(first, names, strict=True))
    return tuple(by_axis.get(axis) for axis in range(len(shape)))


def arrange_axes(array: Any, axes: str | Sequence[str], core: Sequence[str]) -> Any:
    """Return a view of `array` with its batch axes first, in the order given, and `core` last.

    `axes` names the axes of the NumPy array or torch tensor. Axes of length one may be left out,
    and a core axis that is left out gets length one. A stacked axis is written as
    ``ap*ap_ant=4``: the last factor varies fastest, and all factors but one need a length.

    >>> import numpy as np
    >>> arrange_axes(np.ones((6, 30, 200)), "user,ap,drop", ("ap", "user")).shape
    (200, 30, 6)
    """
    names = parse_axes(axes, core)
    split = split_axes(array.shape, axes, core)
    array = array.reshape(tuple(length for factors in split for length in factors.values()))
    batch = [name for name in names if name not in core]
    order = [names.index(name) for name in (*batch, *core) if name in names]
    array = array.permute(order) if hasattr(array, "permute") else array.transpose(order)
    return array[(..., *(slice(None) if name in names else None for name in core))]
