"""Text tables and spreadsheets as variables: one matrix, or the columns of a long table."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from cfperf.io.axes import find_axis_name
from cfperf.io.csv_matrix import read_lines, split_cells
from cfperf.io.limits import format_size, require_memory
from cfperf.io.long_table import pivot_table
from cfperf.io.results_csv import read_stored_variables
from cfperf.io.table import Table
from cfperf.io.table_cells import BYTES_PER_CELL, Cells, is_number
from cfperf.io.table_headings import find_heading_axis, get_axis_word, is_coordinate
from cfperf.io.table_layout import TableLayout
from cfperf.io.variable import FileError, Variable, name_file_in_errors, wrap_array

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
SPREADSHEET_SUFFIXES = (".xlsx",)
#: A workbook is compressed, so this holds about as many numbers as the largest text file.
MAX_SPREADSHEET_SIZE = 64 << 20


def list_table_variables(path: Path, layout: TableLayout) -> list[Variable]:
    """List the tables of a text file or a workbook, or the fields of results stored as CSV."""
    if path.suffix.lower() in TEXT_SUFFIXES:
        lines = read_lines(path)
        if (stored := read_stored_variables(path, lines)) is not None:
            return stored
        with name_file_in_errors(path):
            return _TableReader(
                path, path.stem, Table(split_cells(lines, path), layout)
            ).list_variables()
    if not (sheets := _read_worksheets(path)):
        raise FileError(f"{path} has no worksheet that holds numbers")
    variables = []
    for name, cells in sheets.items():
        try:
            variables += _TableReader(
                path, name, Table(cells, layout), len(sheets) > 1
            ).list_variables()
        except ValueError as error:  # must not hide the other worksheets
            variables.append(Variable(path, name, (), "table", error=f"sheet {name!r}: {error}"))
    return variables


@dataclass(frozen=True)
class _TableReader:
    path: Path
    name: str
    table: Table
    #: Whether a column's name starts with the table's, as in a workbook with several sheets.
    qualifies_columns: bool = False

    def list_variables(self) -> list[Variable]:
        table = self.table
        axes = {find_heading_axis(table.headings.get(key, "")) for key in self._find_keys(False)}
        # With a row for each link, further columns are other quantities, and not further links.
        if len(table.value_columns) > 1 and "user" in axes and axes & {"ap", "ap_ant"}:
            prefix = f"{self.name}." * self.qualifies_columns
            return [
                self._describe_columns(
                    prefix + (table.headings[column] or str(column + 1)), [column]
                )
                for column in table.value_columns
                if any(map(is_number, table.body.text[:, column]))
            ]
        return [self._describe_columns(self.name, table.value_columns, is_inferred=True)]

    def find_columns(self, name: str) -> Variable | None:
        heading = name.removeprefix(f"{self.name}.")
        if self.qualifies_columns and heading == name:
            return None
        with name_file_in_errors(self.path):
            columns = self.table.find_columns(heading)
        return self._describe_columns(name, columns) if columns else None

    def _find_keys(self, is_single_column: bool) -> list[int]:
        """Return the index columns that become axes, or none if the table is one matrix."""
        table = self.table
        headings = {column: table.headings.get(column, "") for column in table.index_columns}
        named = [key for key in table.named_index_columns if not is_coordinate(headings[key])]
        if len(named) > 1 and is_single_column:
            return named
        by_axis: dict[str, int] = {}
        for column, heading in headings.items():
            if axis := find_heading_axis(heading):
                by_axis.setdefault(axis, column)
        return list(by_axis.values()) if len(by_axis) > 1 else []

    def _describe_columns(
        self, name: str, columns: list[int], is_inferred: bool = False
    ) -> Variable:
        """Record an error in the variable, so that the table's other columns can still be read."""
        try:
            variable = self._read_variable(name, columns, is_inferred)
        except ValueError as error:
            sheet = f"sheet {self.name!r}: " * self.qualifies_columns
            shape = (len(self.table.body.text), len(columns))
            variable = Variable(self.path, name, shape, "table", error=f"{sheet}{error}")
        return replace(variable, find_columns=self.find_columns)

    def _read_variable(self, name: str, columns: list[int], is_inferred: bool) -> Variable:
        table, keys = self.table, self._find_keys(len(columns) == 1)
        table.reject_ambiguous_header()
        if is_inferred and (len(columns) > 1 or not keys):
            table.reject_ambiguous_matrix()
        if not keys:
            variable = wrap_array(self.path, name, table.read_columns(columns))
            headings = (table.headings.get(column, "") for column in table.index_columns)
            word = next(map(get_axis_word, filter(find_heading_axis, headings)), None)
            return replace(variable, axis_headings=(word, "columns") if word else None)
        array = pivot_table(table, keys, columns)
        words = tuple(get_axis_word(table.headings.get(key, "")) or str(key + 1) for key in keys)
        if len(columns) > 1:
            return replace(wrap_array(self.path, name, array), axis_headings=(*words, "columns"))
        # Whether tx is the AP or the user depends on the link, so such headings need `axes`.
        is_named = all(find_axis_name(word.removesuffix("_ant"), ("ap", "user")) for word in words)
        variable = wrap_array(self.path, name, array[..., 0])
        return replace(variable, axes=words if is_named else None, axis_headings=words)


def _read_worksheets(path: Path) -> dict[str, Cells]:
    """Return the cells of each worksheet that holds a number."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    if (size := path.stat().st_size) > MAX_SPREADSHEET_SIZE:
        raise FileError(
            f"{path} holds {format_size(size)}, and the limit for a workbook is "
            f"{format_size(MAX_SPREADSHEET_SIZE)}: save it as .npy, .mat or HDF5"
        )
    sheets = {}
    with CalamineWorkbook.from_path(path) as workbook:
        for metadata in workbook.sheets_metadata:
            if metadata.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=False)
            require_memory(BYTES_PER_CELL * sheet.height * sheet.width, f"reading {path}")
            rows = sheet.to_python(preserve_errors=True)
            text = np.array([list(map(_format_cell, row)) for row in rows], dtype=object)
            if sheet.start and any(map(is_number, text.flat)):
                row_numbers = np.arange(len(text)) + sheet.start[0] + 1
                sheets[metadata.name] = Cells(text, row_numbers, np.full(len(text), text.shape[1]))
    return sheets


def _format_cell(cell: Any) -> str:
    """Write a cell as a CSV file would hold it. A spreadsheet stores integers as floats."""
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(getattr(cell, "value", cell)).replace("\N{MINUS SIGN}", "-").strip()
