"""Results as CSV: a line of settings, a line of column names, then one row a drop."""

import csv
import json
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from cfperf.io.csv_matrix import parse_matrix
from cfperf.io.variable import FileError, Variable, wrap_array

_SETTINGS_PREFIX = "# cfperf settings "


def write_header(file: TextIO, settings: Mapping[str, Any]) -> None:
    # One quoted cell, so that a spreadsheet takes no part of a file's name for a formula.
    csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(
        [_SETTINGS_PREFIX + json.dumps(settings)]
    )
    columns = (
        column for name in settings["fields"] for column in _list_column_names(settings, name)
    )
    file.write(",".join(columns) + "\n")


def is_settings_line(line: bytes) -> bool:
    """Return whether `line` starts as the first line of `write_header` does."""
    return line.startswith(f'"{_SETTINGS_PREFIX}'.encode())


def _list_column_names(settings: Mapping[str, Any], name: str) -> list[str]:
    field = settings["fields"][name]
    return [
        "_".join([name, *map(str, index)]) + part
        for index in np.ndindex(*field["shape"][len(settings["batch_shape"]) :])
        for part in (("_real", "_imag") if field["dtype"].startswith("complex") else ("",))
    ]


def write_rows(file: TextIO, arrays: Mapping[str, NDArray[Any]], drop_count: int) -> None:
    blocks = [
        np.ascontiguousarray(array, np.result_type(array, np.float64))
        .reshape(drop_count, -1)
        .view(np.float64)
        for array in arrays.values()
    ]
    for row in np.hstack(blocks):
        file.write(",".join(repr(value).removesuffix(".0") for value in row.tolist()) + "\n")


def read_stored_variables(path: Path, lines: list[str]) -> list[Variable] | None:
    """List the fields of stored results, or return None for any other text file."""
    settings_line_index = next(
        (number for number, line in enumerate(lines[:20]) if _SETTINGS_PREFIX in line), None
    )
    if settings_line_index is None:
        return None
    cell, lines[settings_line_index] = lines[settings_line_index].partition(_SETTINGS_PREFIX)[2], ""
    text = cell.replace('""', '"') if cell.startswith('{""') else cell
    settings = json.JSONDecoder().raw_decode(text)[0]
    return _parse_stored_variables(path, settings, lines, settings_line_index)


def _parse_stored_variables(
    path: Path, settings: dict[str, Any], lines: list[str], settings_line_index: int
) -> list[Variable]:
    table, drop_count = parse_matrix(lines, path), math.prod(settings["batch_shape"])
    if len(table) != drop_count or lines[-1] != "":
        raise FileError(
            f"{path} is truncated: it should hold {drop_count} rows and end with a newline"
        )
    headings = next(
        filter(None, (re.findall(r"\w+", line.lower()) for line in lines[settings_line_index:]))
    )
    value_count = sum(
        math.prod(field["shape"]) * (2 if field["dtype"].startswith("complex") else 1)
        for field in settings["fields"].values()
    )
    if table.size != value_count or len(headings) != table.shape[1]:
        raise FileError(
            f"{path} was edited: it should hold {value_count // drop_count} named columns"
        )
    position = {heading: index for index, heading in enumerate(headings)}
    variables = [Variable(path, "settings", (), "text", load_text=lambda: json.dumps(settings))]
    for name, field in settings["fields"].items():
        block = table.take(
            [position[column] for column in _list_column_names(settings, name)], axis=1
        )
        block = block.view(np.complex128) if field["dtype"].startswith("complex") else block
        variables.append(wrap_array(path, name, block.reshape(field["shape"])))
    return variables
