"""The cells of a text table or a worksheet, and their conversion to numbers."""

import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

#: The memory that one cell takes as a Python string, with the references to it.
BYTES_PER_CELL = 110

_REAL = r"(?:(?:\d+(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?|inf(?:inity)?|nan)"
_NUMBER = re.compile(
    rf"\(?[+-]?{_REAL}(?:[ij]|\s*[+-]\s*{_REAL}[ij])?\)?|true|false", re.I | re.ASCII
)
_MAYBE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_BOOLEANS = {"true": 1.0, "false": 0.0}
#: How pandas, R and spreadsheets write a missing value, in lower case.
MISSING_VALUES = ("", "na", "n/a", "#n/a")


@dataclass(frozen=True)
class Cells:
    """A rectangle of stripped strings, in which short rows are padded with empty ones."""

    text: NDArray[np.object_]
    line_numbers: NDArray[np.intp]
    #: The length of each row before padding.
    cell_counts: NDArray[np.intp]

    def select_rows(self, rows: Any) -> Self:
        return type(self)(self.text[rows], self.line_numbers[rows], self.cell_counts[rows])


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def parse_numbers(cells: Cells, columns: list[int], allow_missing: bool) -> NDArray[Any]:
    """Convert `columns` to a real or complex matrix. Missing values, if allowed, become NaN."""
    if (short := np.flatnonzero(cells.cell_counts <= max(columns))).size:
        raise ValueError(
            f"line {cells.line_numbers[short[0]]} has {cells.cell_counts[short[0]]} values; "
            f"expected {max(columns) + 1}"
        )
    text = cells.text[:, columns]
    joined = "\n".join(text.flat)
    if "," in joined:
        text = _replace_decimal_commas(text, cells.line_numbers, has_points="." in joined)
    if joined.isascii() and "_" not in joined:  # float() would take 1_2 for 12
        with suppress(ValueError):
            return text.astype(np.float64, order="C")
    rows = []
    for line_number, row in zip(cells.line_numbers, text.tolist(), strict=True):
        values: list[float | complex] = []
        try:
            for cell in row:
                values.append(_parse_cell(cell, allow_missing))
        except ValueError as error:
            raise ValueError(
                f"line {line_number}, value {columns[len(values)] + 1}: {error}"
            ) from error
        rows.append(np.array(values))
    return np.stack(rows)


def _replace_decimal_commas(
    text: NDArray[np.object_], line_numbers: NDArray[np.intp], has_points: bool
) -> NDArray[np.object_]:
    """Raise ValueError where a comma or a point could also separate thousands."""
    with_commas = (cell for cell in text.flat if "," in cell)
    if has_points or all(map(_MAYBE_THOUSANDS.fullmatch, with_commas)):
        for line_number, row in zip(line_numbers, text, strict=True):
            for cell in filter(_MAYBE_THOUSANDS.fullmatch, row):
                raise ValueError(
                    f"line {line_number}: the separator in {cell!r} may be for decimals or "
                    "thousands: save the numbers with decimal points and no grouping"
                )
    return np.asarray(np.frompyfunc(str.replace, 3, 1)(text, ",", "."))


def _parse_cell(cell: str, allow_missing: bool) -> float | complex:
    lower = cell.lower()
    if lower in _BOOLEANS:
        return _BOOLEANS[lower]
    if lower in MISSING_VALUES:
        if allow_missing:
            return np.nan
        cause = f"{cell!r} is not a number" if cell else "the cell is empty"
        raise ValueError(f"{cause}; if it marks a link with no path, pass `no_path=nan`")
    if not is_number(cell):
        raise ValueError(f"{cell[:40]!r} is not a number")
    if lower.rstrip(")")[-1] in "ij":
        return complex(re.sub(r"i(?!nf)", "j", "".join(lower.split())))
    if lower[0] == "(":
        raise ValueError(f"write a negative number with a minus sign, not as {cell!r}")
    return float(cell)
