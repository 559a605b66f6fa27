"""A table, written as aligned text, CSV or LaTeX."""

import csv
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cfperf.io.atomic import write_atomically
from cfperf.report.text import escape_control_characters, escape_latex, escape_spreadsheet_formula

TABLE_SUFFIXES = (".csv", ".tex", ".txt")

Cell = str | float | None


@dataclass(frozen=True)
class Column:
    """A heading, and the format of the numbers below it. A column of text has no format."""

    title: str
    number_format: str | None = None


@dataclass(frozen=True, repr=False)
class Table:
    """Rows of cells, in which None means that the value does not apply."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]

    def __repr__(self) -> str:
        return self.text().rstrip()

    def text(self) -> str:
        """Return the table in aligned columns."""
        lines = [[escape_control_characters(cell) for cell in row] for row in self._format_rows()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        lines.insert(1, ["-" * width for width in widths])
        return "".join(
            "  ".join(
                cell.ljust(width) if column.number_format is None else cell.rjust(width)
                for cell, width, column in zip(line, widths, self.columns, strict=True)
            ).rstrip()
            + "\n"
            for line in lines
        )

    def csv(self) -> str:
        """Return the table as CSV, with every digit of the numbers."""
        text = io.StringIO()
        csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
            [escape_spreadsheet_formula(cell) if isinstance(cell, str) else cell for cell in row]
            for row in ([column.title for column in self.columns], *self.rows)
        )
        return text.getvalue()

    def latex(self) -> str:
        """Return a `tabular` environment. It needs the booktabs package."""
        head, *body = (" & ".join(map(escape_latex, row)) + r" \\" for row in self._format_rows())
        alignment = "".join("l" if c.number_format is None else "r" for c in self.columns)
        lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""])

    def write(self, path: Path) -> None:
        """Write the table to `path`, not atomically. Its suffix selects the format."""
        check_suffix(path)
        render = {".csv": self.csv, ".tex": self.latex, ".txt": self.text}
        path.write_text(render[path.suffix.lower()](), encoding="utf-8")

    def save(self, path: Path) -> None:
        """As `write`, but atomically."""
        check_suffix(path)
        with write_atomically([path]) as temporary_paths:
            self.write(temporary_paths[path])

    def _format_rows(self) -> Iterator[list[str]]:
        yield [column.title for column in self.columns]
        for row in self.rows:
            yield [
                "-" if cell is None else format(cell, column.number_format or "")
                for cell, column in zip(row, self.columns, strict=True)
            ]


def check_suffix(path: Path) -> None:
    """Raise ValueError unless a table can be written in the format that `path` names."""
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise ValueError(f"cannot write a table to {path}: use {', '.join(TABLE_SUFFIXES)}")
