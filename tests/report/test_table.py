import csv

import pytest

from cfperf.report.table import Column, Table

COLUMNS = [Column("method"), Column("gap (%)", ".2f")]


def test_text_is_aligned():
    assert str(Table(COLUMNS, [["dual", 12.345678], ["equal\x1b", None]])).splitlines() == [
        "method     gap (%)",
        "---------  -------",
        "dual         12.35",
        "equal\\x1b        -",
    ]


def test_csv_keeps_digits_and_escapes_formulas():
    table = Table(COLUMNS, [["=1+1", -1 / 3], ['a,"b"', None]])
    assert list(csv.reader(table.csv().splitlines()))[1:] == [
        ["'=1+1", "-0.3333333333333333"],
        ['a,"b"', ""],
    ]


def test_latex_escapes_text():
    assert Table(COLUMNS, [[r"[a_1 & \input{x}", 1.0]]).latex().splitlines() == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"method & gap (\%) \\",
        r"\midrule",
        r"{[}a\_1 \& \textbackslash{}input\{x\} & 1.00 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_unknown_format_raises_value_error(tmp_path):
    with pytest.raises(ValueError, match=r"\.csv, \.tex"):
        Table(COLUMNS, []).write(tmp_path / "table.xlsx")
