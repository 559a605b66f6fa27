"""Pivot a long table, which has one row for each combination of its index columns."""

import math
import re
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io.limits import require_memory
from cfperf.io.table import Table

_NUMERIC_LABEL = re.compile(r"[+-]?\d+([.,]\d*)?([eE][+-]?\d{1,3})?")


def pivot_table(table: Table, keys: list[int], columns: list[int]) -> NDArray[Any]:
    """Return `columns` with one axis for each key column in front, in the order of its labels."""
    values = table.read_columns(columns)
    codes, labels = zip(*(_encode_labels(table, key) for key in keys), strict=True)
    shape = tuple(map(len, labels))
    size = math.prod(shape)
    require_memory(size * (values[0].nbytes + 8), f"a long table of shape {shape}")

    def format_key(index: int) -> str:
        indices = np.unravel_index(index, shape)
        return ", ".join(
            f"{table.headings.get(key) or table.describe_column(key)} {names[i]}"
            for key, names, i in zip(keys, labels, indices, strict=True)
        )

    indices = np.ravel_multi_index(codes, shape)
    counts = np.bincount(indices, minlength=size)
    if counts.max() > 1:
        first, second, *_ = table.body.line_numbers[indices == counts.argmax()]
        raise ValueError(
            f"lines {first} and {second} both hold {format_key(int(counts.argmax()))}: "
            "delete one, or name every index column with `index_columns`"
        )
    if counts.min() == 0 and not table.layout.allow_missing:
        raise ValueError(
            f"the long table has no row for {format_key(int(counts.argmin()))}; if it omits "
            "links with no path, pass `no_path=nan`"
        )
    array = np.full((size, len(columns)), np.nan, values.dtype)
    array[indices] = values
    return array.reshape(*shape, len(columns))


def _encode_labels(table: Table, column: int) -> tuple[NDArray[np.intp], list[str]]:
    """Return each row's index among the sorted labels, and these labels."""
    import pandas

    cells = table.body.text[:, column]
    if (empty := cells == "").any():
        raise ValueError(
            f"line {table.body.line_numbers[empty.argmax()]} has no label in "
            f"{table.describe_column(column)}"
        )
    codes, spellings = pandas.factorize(cells)
    sort_keys = list(map(_get_sort_key, spellings))
    is_text = np.array([_NUMERIC_LABEL.fullmatch(label) is None for label in spellings])[codes]
    if is_text.any() and not is_text.all():
        row = (is_text if 2 * is_text.sum() <= len(cells) else ~is_text).argmax()
        raise ValueError(
            f"line {table.body.line_numbers[row]} has the label {cells[row][:40]!r} in "
            f"{table.describe_column(column)}, which mixes numbers and text"
        )
    labels = dict(sorted(zip(sort_keys, spellings, strict=True)))
    ranks = {key: rank for rank, key in enumerate(labels)}
    return np.array([ranks[key] for key in sort_keys])[codes], list(labels.values())


def _get_sort_key(label: str) -> tuple[Any, ...]:
    """Numbers sort by value and `AP2` before `AP10`. Case and spaces make no difference."""
    if _NUMERIC_LABEL.fullmatch(label):
        return ("", Decimal(label.replace(",", ".")), "")
    parts = re.split(r"(\d+)", "".join(label.casefold().split()))
    return tuple(Decimal(part) if index % 2 else part for index, part in enumerate(parts))
