"""A table in a text file, as MATLAB, NumPy, pandas or a spreadsheet saves it."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io.limits import format_size, require_memory
from cfperf.io.table import Table
from cfperf.io.table_cells import BYTES_PER_CELL, Cells, is_number
from cfperf.io.table_layout import TableLayout
from cfperf.io.variable import FileError, name_file_in_errors

MAX_CSV_SIZE = 128 << 20

_SEPARATORS = ";\t|,"  # the comma is last, because it may be a decimal mark
_COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]|#*[,;\t]))")  # but not a spreadsheet's #DIV/0!
_DATA = re.compile(r"\d|\b(inf|nan|true|false)\b", re.I)
_OCTAVE_TABLES = ("matrix", "float matrix", "bool matrix", "scalar", "float scalar", "bool")


def read_lines(path: Path) -> list[str]:
    """Return a text file's lines."""
    if (size := path.stat().st_size) > MAX_CSV_SIZE:
        raise FileError(
            f"{path} holds {format_size(size)}, and the limit for text is "
            f"{format_size(MAX_CSV_SIZE)}: save it as .npy, .mat or HDF5"
        )
    # Only titles and labels hold other characters than ASCII, and they are skipped.
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise FileError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
    return text.replace("\N{MINUS SIGN}", "-").replace("\x1a", "").split("\n")


def parse_matrix(lines: list[str], path: Path) -> NDArray[Any]:
    """Return the value columns of a table whose layout is known to be one matrix."""
    with name_file_in_errors(path):
        table = Table(split_cells(lines, path), TableLayout())
        return table.read_columns(table.value_columns)


def split_cells(lines: list[str], path: Path) -> Cells:
    """Split the lines into cells, without comments and blank lines."""
    import pandas

    _reject_octave_layouts(lines)
    rows = _remove_comments(lines)
    # The last line with a digit lies below any title.
    sample = next((line for line in reversed(rows.values()) if _DATA.search(line)), None)
    if sample is None:
        raise ValueError("the file holds no numbers")
    sample = re.sub(r'"[^"]*"', "x", sample).strip()
    separator = next((mark for mark in _SEPARATORS if mark in sample), None)
    counts = [
        line.count(separator) + 1 if separator else len(line.split()) for line in rows.values()
    ]
    text = "\n".join(rows.values() if separator else map(str.strip, rows.values()))
    # A quoted cell with a line break spreads its row over several lines.
    width = max(counts) + sum(
        count for count, line in zip(counts, rows.values(), strict=True) if line.count('"') % 2
    )
    size = 4 * len(text) + BYTES_PER_CELL * len(rows) * width
    require_memory(size, f"parsing {path}", "save it as .npy or HDF5")
    frame = pandas.read_csv(
        io.BytesIO(text.encode()),
        sep=separator or r"\s+",
        names=range(width),
        dtype=str,
        na_filter=False,
        skipinitialspace=True,
        skip_blank_lines=False,
        low_memory=False,
    )
    cells = np.frompyfunc(str.strip, 1, 1)(frame.to_numpy(dtype=object))
    # Line breaks occur in titles and headings, so the data rows align with the last lines.
    return Cells(cells, np.array(list(rows))[-len(cells) :], np.array(counts)[-len(cells) :])


def _reject_octave_layouts(lines: list[str]) -> None:
    """Octave saves a range, or a sparse or diagonal matrix, as a table of other numbers."""
    marks = [line.strip() for line in lines if line.startswith(("# type: ", "# ndims: "))]
    if marks not in ([], *([f"# type: {kind}"] for kind in _OCTAVE_TABLES)):
        raise ValueError("it is in Octave's own format: write it again with `save -v7`, as .mat")


def _remove_comments(lines: list[str]) -> dict[int, str]:
    """Return the lines by number. `numpy.savetxt` writes its header as the last leading comment."""
    rows: dict[int, str] = {}
    header: dict[int, str] = {}
    for number, line in enumerate(lines, 1):
        if not _COMMENT.match(line):
            if line.strip():
                rows[number] = line
        elif not rows:
            header = {number: line.lstrip("#% ")}
    words = re.findall(rf'[^\s"{_SEPARATORS}]+', "".join(header.values()))
    return header | rows if words and not any(map(is_number, words)) else rows
