"""Separate a table's titles, header, index columns and values."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io.table_cells import MISSING_VALUES, Cells, is_number, parse_numbers
from cfperf.io.table_headings import is_coordinate, is_identifier, is_summary, normalize_heading
from cfperf.io.table_layout import TableLayout

_MEASUREMENT = re.compile(r"\d[.,]\d|-\d")
#: A long table holds at least this fraction of all links. Rounded gains pair far more sparsely.
_MIN_LINK_FRACTION = 0.25
_UNSIGNED = re.compile(r"\d+([.,]\d*)?([eE]\+?\d+)?")
_SPREADSHEET_ERROR = re.compile(r"#[A-Z/0]+[!?]")


class Table:
    """The data rows of `cells`, with the roles of their columns.

    Attributes:
        body: The rows below the header. Column numbers index it.
        headings: One for each column, or none if the table has no header.
        named_index_columns: The index columns that `layout` names, in its order.
        index_columns: These, and the columns that their heading or their text marks as labels.
        value_columns: The columns that `layout` names, or else all the others.
    """

    def __init__(self, cells: Cells, layout: TableLayout) -> None:
        self.layout = layout
        filled = cells.text != ""
        if not (is_filled_row := filled.any(axis=1)).any():
            raise ValueError("the file holds no numbers")
        rows = cells.select_rows(is_filled_row)
        widths = filled.shape[1] - filled[is_filled_row, ::-1].argmax(axis=1)
        header, start = self._find_header(rows, widths)
        if start == len(widths):
            raise ValueError("the table has no rows below its header")
        self.body = rows.select_rows(slice(start, None))
        used = (
            rows.text[start:] if header is None else rows.text[[header, *range(start, len(widths))]]
        )
        first, *_, last = np.flatnonzero((used != "").any(axis=0)).repeat(2)
        self.columns = list(range(first, last + 1))
        self.headings = {} if header is None else {c: rows.text[header, c] for c in self.columns}

        self.named_index_columns = self._require_columns(layout.index_columns, by_position=True)
        named_values = self._require_columns(layout.value_columns, by_position=False)
        if both := set(self.named_index_columns) & set(named_values):
            raise ValueError(
                f"{self.describe_column(min(both))} is both an index and a value column"
            )
        labels = {*self._find_label_columns(), *self.named_index_columns} - set(named_values)
        self.index_columns = sorted(labels)
        self.value_columns = named_values or [c for c in self.columns if c not in labels]
        if not self.value_columns:
            raise ValueError("the table has no columns besides its index columns")
        self._reject_summary_rows()
        if layout.allow_missing:
            self._reject_empty_lines(cells, is_filled_row)

    def read_columns(self, columns: list[int]) -> NDArray[Any]:
        """Return the numbers in `columns`, as [row, column]."""
        for column in columns if self.headings and not self.layout.allow_missing else ():
            if self.headings[column] and not any(self.body.text[:, column]):
                raise ValueError(
                    f"{self.describe_column(column)} has no values; if empty cells mark links "
                    "with no path, pass `no_path=nan`"
                )
        return parse_numbers(self.body, columns, self.layout.allow_missing)

    def find_columns(self, name: str, by_position: bool = False) -> list[int] | None:
        """Resolve a heading, a position from 1 or a range `first..last`.

        A number that is both a heading and a position means the position only with `by_position`.
        """
        if (column := self._find_column(name, by_position)) is not None:
            return [column]
        first_name, _, last_name = name.partition("..")
        first, last = (self._find_column(end, by_position) for end in (first_name, last_name))
        return None if first is None or last is None else list(range(first, last + 1)) or None

    def describe_column(self, column: int) -> str:
        heading = self.headings.get(column)
        return f"column {heading[:40]!r}" if heading else f"column {column + 1}"

    def reject_ambiguous_matrix(self) -> None:
        """Raise ValueError if the value columns may include labels, coordinates or totals."""
        if self.layout.value_columns:
            return
        advice = "name the other columns with `index_columns`, or the values with `value_columns`"
        headings = [self.headings.get(column, "") for column in self.value_columns]
        for matches, content in ((is_coordinate, "coordinates"), (is_summary, "totals")):
            if 0 < len(suspects := list(filter(matches, headings))) < len(headings):
                raise ValueError(f"the columns {','.join(suspects)} look like {content}: {advice}")
        values = self.body.text[:, self.value_columns]
        for column, cells in zip(self.value_columns, values.T, strict=True):
            if self.headings.get(column) and len(cells) > 1 and _is_text(cells):
                raise ValueError(f"{self.describe_column(column)} holds no numbers: {advice}")
        if _is_long_table(values):
            first, second = (self.headings.get(c) or c + 1 for c in self.value_columns[:2])
            raise ValueError(
                f"it looks like a long table, with one row for each link: pass "
                f"`index_columns={first},{second}`, or `value_columns` if all of it is data"
            )
        if _may_be_labels(values[:, 0], values[:, 1:]):
            raise ValueError(
                f"{self.describe_column(self.value_columns[0])} may number the rows or be data: "
                "name it in `index_columns` or in `value_columns` (in pandas, use index=False)"
            )

    def reject_ambiguous_header(self) -> None:
        """Raise ValueError if the first data row may be a header of numbers."""
        if self.headings or self.layout.header is not None:
            return
        values = self.body.text[:, self.value_columns]
        first_row = values[0, 1:] if values[0, 0] == "" else values[0]
        if _may_be_labels(first_row, values[1:]):
            raise ValueError(
                f"line {self.body.line_numbers[0]} may number the columns or be data: pass "
                "`header=True` or `header=False` (in pandas, use header=False)"
            )

    def _find_header(self, rows: Cells, widths: NDArray[np.intp]) -> tuple[int | None, int]:
        """Return the index of the header, if there is one, and that of the first data row."""
        text = rows.text
        start = next((i for i in range(len(text)) if self._is_data(rows, widths, i)), None)
        if start is None:
            cell = next(filter(None, text[-1]))
            raise ValueError(
                f"the file holds no numbers: line {rows.line_numbers[-1]} starts with {cell[:40]!r}"
            )
        if self.layout.header is False:
            return None, start
        width, cell_count = widths[start:].max(), rows.cell_counts[start]
        if candidates := [i for i in range(start) if width <= widths[i] <= cell_count]:
            # Beside a row of units or of groups, the header is the one with known names.
            header = max(candidates, key=lambda i: (self._count_known_headings(text[i]), i))
            # Below it, a row label with empty cells is incomplete data, and not a title.
            for index in range(candidates[-1] + 1, start):
                has_only_label = self.layout.allow_missing and widths[index] < width
                if has_only_label or any(map(is_number, text[index])):
                    return header, index
            return header, start
        margin = (text[start:] != "").any(axis=0).argmax()
        if self.layout.header or _is_numbered_header(text[start:, margin:width]):
            return start, start + 1
        return None, start

    def _is_data(self, rows: Cells, widths: NDArray[np.intp], index: int) -> bool:
        """A row with a typing error must count as data, or it would be skipped as a title."""
        filled = list(filter(None, rows.text[index]))
        if is_number(filled[0]):
            return True
        value_count = sum(map(_is_value, filled))
        if self.layout.allow_missing and rows.cell_counts[index] == rows.cell_counts[-1]:
            return value_count > 0
        if widths[index] > rows.cell_counts[-1]:  # "Run 7" above a single column is a title
            return value_count > 1
        return widths[index] >= widths[-1] and value_count > 0

    def _count_known_headings(self, row: Iterable[str]) -> int:
        named = {*map(normalize_heading, self.layout.index_columns + self.layout.value_columns)}
        return sum(normalize_heading(cell) in named or is_identifier(cell) for cell in row if cell)

    def _find_label_columns(self) -> list[int]:
        text, headings = self.body.text, list(self.headings.values())
        labels = [
            column
            for column, heading in self.headings.items()
            if is_identifier(heading)
            and headings.count(heading) == 1
            and _holds_labels(text[:, column])
        ]
        first = self.columns[0]
        if first not in labels and (self.headings.get(first) == "" or _is_text(text[:, first])):
            labels.append(first)
        return labels if len(labels) < len(self.columns) else []

    def _find_column(self, name: str, by_position: bool) -> int | None:
        position = int(name) - 1 if name.isdecimal() and int(name) - 1 in self.columns else None
        if by_position and position is not None:
            return position
        for normalize in (str, normalize_heading):
            expected = normalize(name)
            matches = [
                c for c, text in self.headings.items() if expected and normalize(text) == expected
            ]
            if len(matches) > 1:
                raise ValueError(f"{len(matches)} columns are headed {name!r}: give a position")
            if matches:
                return matches[0]
        return position

    def _require_columns(self, names: Sequence[str], by_position: bool) -> list[int]:
        columns = []
        for name in names:
            if (matches := self.find_columns(name, by_position)) is None:
                headings = ", ".join(itertools.islice(self.headings.values(), 20))
                raise ValueError(
                    f"the table has no column {name!r}; it has {len(self.columns)} columns and "
                    + (f"the headings {headings}" if headings else "no header (see `header`)")
                )
            columns += matches
        return list(dict.fromkeys(columns))

    def _reject_summary_rows(self) -> None:
        for column in self.index_columns:
            for line_number, label in zip(
                self.body.line_numbers, self.body.text[:, column], strict=True
            ):
                if is_summary(label):
                    raise ValueError(f"line {line_number}, {label!r}, is not data: delete it")

    def _reject_empty_lines(self, cells: Cells, is_filled_row: NDArray[np.bool_]) -> None:
        """Without labels, an empty row or column could be an AP or a user with no path."""
        advice = "may be padding or links with no path: delete it, or write NaN in its cells"
        empty = cells.line_numbers[~is_filled_row]
        if (
            not self.index_columns
            and (empty >= self.body.line_numbers[0] - (not self.headings)).any()
        ):
            raise ValueError(f"the empty line {empty[-1]} {advice}")
        if not self.headings and len(self.columns) < self.body.cell_counts.min():
            raise ValueError(f"the table has an empty first or last column, which {advice}")


def _is_text(cells: NDArray[np.object_]) -> bool:
    return any(cells) and not any(map(_is_value, filter(None, cells)))


def _is_value(cell: str) -> bool:
    """A column of missing values or of spreadsheet errors must not pass for row labels."""
    return is_number(cell) or cell.lower() in MISSING_VALUES or bool(_SPREADSHEET_ERROR.match(cell))


def _is_index(cell: str) -> bool:
    """Whether a cell holds a non-negative integer, which `numpy.savetxt` writes as 1.000e+00."""
    return bool(_UNSIGNED.fullmatch(cell)) and float(cell.replace(",", ".")).is_integer()


def _holds_labels(cells: Iterable[str]) -> bool:
    """Whether most cells are text or indices, so that one bad label does not make them values."""
    counts = Counter(cells)
    label_count = sum(n for cell, n in counts.items() if _is_index(cell) or not is_number(cell))
    return 2 * label_count >= counts.total()


def _is_numbered_header(text: NDArray[np.object_]) -> bool:
    """Recognize numbered columns to the right of an empty cell, as pandas writes, or of `ap_id`."""
    if len(text) < 2 or text.shape[1] < 2:
        return False
    corner, numbers = text[0, 0], text[0, 1:]
    if corner == "":
        return _is_consecutive(numbers) and any(text[1:, 0])
    return is_identifier(corner) and corner != text[1, 0] and all(map(str.isdecimal, numbers))


def _is_consecutive(cells: Iterable[str]) -> bool:
    cells = list(cells)
    return any(cells == [str(first + i) for i in range(len(cells))] for first in (0, 1))


def _has_measurements(cells: Iterable[str]) -> bool:
    """Pilot labels and masks may well count up, but they are never fractions or negative."""
    return any(map(_MEASUREMENT.search, cells))


def _may_be_labels(cells: NDArray[np.object_], others: NDArray[np.object_]) -> bool:
    """Whether a row or a column holds distinct integers, unlike the `others`."""
    if len(cells) < 2 or not all(map(str.isdecimal, cells)) or len(set(cells)) < len(cells):
        return False
    if all(int(b) - int(a) == 1 for a, b in itertools.pairwise(cells)):
        return _has_measurements(others.flat)
    # Other identifiers stand out only if most of the table is not integers.
    fraction_count = sum(map(bool, map(_MEASUREMENT.search, others.flat)))
    return len(cells) > 2 and fraction_count > others.size / 2


def _is_long_table(values: NDArray[np.object_]) -> bool:
    """Whether the first two columns pair integers that repeat, beside a column of values."""
    if values.shape[1] < 3 or not all(map(_is_index, values[:, :2].flat)):
        return False
    first, second = set(values[:, 0]), set(values[:, 1])
    pair_count = len(set(zip(values[:, 0], values[:, 1], strict=True)))
    repeats = min(len(first), len(second)) > 1 and pair_count > max(len(first), len(second))
    if not repeats or pair_count < _MIN_LINK_FRACTION * len(first) * len(second):
        return False
    if not all(map(_is_index, last := values[:, -1])):
        return True
    # Integer path losses exceed the labels, unlike the entries of a mask or of pilot labels.
    losses, labels = (
        [float(c.replace(",", ".")) for c in cells] for cells in (last, first | second)
    )
    return min(losses) > max(labels)
