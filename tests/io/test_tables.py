"""Labelled tables, long tables and worksheets."""

import itertools

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf.io.files import DataFile, read_array

GAIN = [[-90.5, -101.5, -80.25], [-95.5, -99.5, -70.0], [-110.5, -88.5, -60.5], [-1.5, -2.5, -3.5]]
USERS = ["u1", "u2", "u3"]
LINKS = [(ap, user, GAIN[ap][user]) for ap, user in np.ndindex(4, 3)]


def label_rows(*columns):
    return [[*labels, *row] for *labels, row in zip(*columns, GAIN, strict=True)]


def save_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(list(row))
    workbook.save(path)
    return path


@pytest.fixture(params=["comma", "semicolon", "xlsx"])
def read_rows(request, tmp_path):
    def read_rows(rows, *arguments, **options):
        if request.param == "xlsx":
            path = save_workbook(tmp_path / "table.xlsx", gains=rows)
        else:
            text = "".join(
                ",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows
            )
            if request.param == "semicolon":
                text = text.replace(",", ";").replace(".", ",")
            (path := tmp_path / "table.csv").write_text(text)
        return read_array(path, *arguments, **options).tolist()

    return read_rows


IDENTIFIERS, NAMES, POSITIONS = [101, 107, 104, 230], ["A", "B", "C", "D"], [10.5, 0, -3, 20]
WITH_COORDINATES = [["name", "x", "y", *USERS], *label_rows(NAMES, POSITIONS, POSITIONS)]


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([["ap_id", *USERS], *label_rows(IDENTIFIERS)], {}),
        ([["Run 7"], [], ["AP ID", *USERS], [None, "dB", "dB", "dB"], *label_rows(range(4))], {}),
        ([["AP/user", 11, 12, 13], *label_rows(IDENTIFIERS)], {}),
        ([["name", "id", *USERS], *label_rows(NAMES, IDENTIFIERS)], {}),
        ([["mast", *USERS], *label_rows(IDENTIFIERS)], {"index_columns": "Mast"}),
        (label_rows(IDENTIFIERS), {"index_columns": [1]}),
        (WITH_COORDINATES, {"index_columns": "x,y"}),
        (WITH_COORDINATES, {"value_columns": "u1..u3"}),
        (WITH_COORDINATES, {"value_columns": USERS}),
        (WITH_COORDINATES, {"name": "u1..u3"}),
        ([[101, 102, 103], *GAIN], {"header": True}),
    ],
)
def test_labels_are_not_read_as_values(read_rows, rows, options):
    assert read_rows(rows, **options) == GAIN


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        ([["ap", "user", "gain"], *LINKS], {}),
        ([["AP ID", "UE", "gain (dB)"], *LINKS[::-1]], {}),
        ([["gain", "user", "ap"], *(link[::-1] for link in LINKS)], {"axes": "ap,user"}),
        ([["ap", "user", "gain"], *((f"AP{5 * ap}", *rest) for ap, *rest in LINKS)], {}),
        ([["ap", "user", "gain", "delay"], *((*link, 1.5) for link in LINKS)], {"name": "Gain"}),
        ([["mast", "phone", "rsrp"], *LINKS], {"index_columns": "mast,phone"}),
        ([(user, ap, gain) for ap, user, gain in LINKS], {"index_columns": "2,1"}),
    ],
)
def test_long_tables_are_pivoted(read_rows, rows, options):
    assert read_rows(rows, **options) == GAIN


@pytest.mark.parametrize(
    ("rows", "options", "cause"),
    [
        (WITH_COORDINATES, {}, "columns x,y look like coordinates"),
        (WITH_COORDINATES, {"value_columns": "u4"}, "no column 'u4'"),
        ([["mast", *USERS], *label_rows(IDENTIFIERS)], {}, "'mast' may number the rows"),
        ([[101, 102, 103], *GAIN], {}, "line 1 may number the columns"),
        ([[17, 4, 230], *GAIN], {}, "`header=True` or `header=False`"),
        ([["a", "b", "Mean"], *GAIN], {}, "Mean look like totals"),
        ([["mast", "phone", "rsrp"], *LINKS], {}, "`index_columns=mast,phone`"),
        (LINKS, {}, "long table.*`index_columns=1,2`"),
        ([["ap", "user", "gain"], *LINKS, LINKS[1]], {}, "lines 3 and 14 both hold ap 0, user 1"),
        ([["ap", "user", "gain"], *LINKS[:-1]], {}, "no row for ap 3, user 2.*`no_path=nan`"),
        ([["ap", "user", "gain"], *LINKS, (None, 1, -5.5)], {}, "line 14 has no label"),
        ([["ap", "user", "gain"], ("NaN", 1, -5.5), *LINKS], {}, "line 2 has the label 'NaN'"),
        ([["a", "note"], [1.5, "ok"], [2.5, "ok"]], {}, "'note' holds no numbers"),
        ([["user_id", *USERS], *label_rows(range(4))], {"axes": "ap,user"}, "axes are user,col"),
        ([USERS, [1.5, "#DIV/0!", 2]], {}, "line 2, value 2: '#DIV/0!'"),
        ([USERS, ["#N/A", 1.5, 2]], {}, "line 2, value 1"),
        ([USERS, [1.5, None, 2]], {}, "empty.*`no_path=nan`"),
        ([GAIN[0], [None] * 3, GAIN[1]], {"no_path": np.nan}, "empty line 2 may be padding"),
    ],
)
def test_ambiguous_tables_name_the_cause(read_rows, rows, options, cause):
    with pytest.raises(ValueError, match=cause):
        read_rows(rows, **options)


def test_options_declare_that_integers_are_data(read_rows):
    rows = [[1, 2, 3], [2, 0.5, 0.25]]
    assert read_rows(rows, header=False, value_columns="1..3") == rows


def test_nan_as_the_marker_allows_missing_values(read_rows):
    rows = [["ap", *USERS], [1, None, 0.5, None], [2, 0.25, "NaN", None], [3, None, None, None]]
    assert read_rows(rows, no_path=np.nan) == [[0, 0.5, 0], [0.25, 0, 0], [0, 0, 0]]
    rows = [["name", "u1", "u2"], ["A", None, None], ["B", 0.5, None], ["C", 0.25, 0.75]]
    assert read_rows(rows, no_path=np.nan) == [[0, 0], [0.5, 0], [0.25, 0.75]]
    assert read_rows(rows[2:], no_path=np.nan) == [[0.5, 0], [0.25, 0.75]]
    links = [["ap", "user", "gain"], [1, 1, 0.5], [2, 2, 0.25]]
    assert read_rows(links, no_path=np.nan) == [[0.5, 0], [0, 0.25]]


def test_a_short_line_is_not_read_as_missing_values(tmp_path):
    (path := tmp_path / "table.csv").write_text("0.5,0.25,0.75\n0.5,0.25\n")
    with pytest.raises(ValueError, match="line 2 has 2 values; expected 3"):
        read_array(path, no_path=np.nan)


def test_headers_from_savetxt_and_with_line_breaks(tmp_path):
    np.savetxt(path := tmp_path / "table.txt", LINKS, header="ap user gain")
    assert read_array(path).tolist() == GAIN
    pd.DataFrame(label_rows(IDENTIFIERS), columns=["AP\nID", *USERS]).to_csv(path, index=False)
    assert read_array(path).tolist() == GAIN


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.permutations(range(5)), st.permutations(range(24)), st.sampled_from(",;\t"))
def test_the_order_of_rows_and_columns_does_not_matter(tmp_path_factory, columns, rows, separator):
    channel = np.random.default_rng(0).normal(size=(2, 3, 4, 2)) @ [1, 1j]
    indices = itertools.product([0, 1], ["UE 1", "UE 2", "UE 10"], [8, 9, 10, 11])
    frame = pd.DataFrame(indices, columns=["drop", "user", "ap_ant"])
    frame["re"], frame["im"] = channel.real.ravel(), channel.imag.ravel()
    path = tmp_path_factory.mktemp("long") / "h.csv"
    frame.iloc[rows, columns].to_csv(path, sep=separator)
    np.testing.assert_array_equal(read_array(path, "re,im", axes="drop,user,ap_ant"), channel)


def test_drops_of_a_wide_table_become_an_axis(read_rows):
    rows = [["drop", "ap", *USERS], *label_rows([1, 1, 2, 2], [1, 2, 1, 2])]
    assert read_rows(rows, axes="drop,ap,user") == [GAIN[:2], GAIN[2:]]


def test_each_worksheet_is_a_variable(tmp_path):
    users = [["user", "pilot", "weight"], [1, 2, 0.5], [2, 1, 1.5]]
    sheets = {
        "notes": [["Measured in May"]],
        "Gain dB": GAIN,
        "users": users,
        "x": WITH_COORDINATES,
    }
    with DataFile(save_workbook(tmp_path / "book.xlsx", **sheets)) as file:
        assert file.find("Gain dB").read().tolist() == GAIN
        assert file.find("users.weight").read().tolist() == [[0.5], [1.5]]
        assert file.find("x.u1..u3").read().tolist() == GAIN
        with pytest.raises(ValueError, match=r"name the variable.*Gain dB, users, x$"):
            file.find()


def test_table_options_for_another_format_raise_value_error(tmp_path):
    np.save(tmp_path / "x.npy", GAIN)
    with pytest.raises(ValueError, match="not a table"):
        read_array(tmp_path / "x.npy", index_columns="1")
