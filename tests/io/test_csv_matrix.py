import contextlib
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from cfperf.io.csv_matrix import MAX_CSV_SIZE, parse_matrix
from cfperf.io.files import read_array

MATRIX = [[1.5e-9, 2, -0.25], [4, 5.5, 6]]
seeded = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "x.csv").write_bytes(text.encode(encoding))
        return read_array(tmp_path / "x.csv")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5e-9,2,-0.25\n4,5.5,6",
        "\ufeff1.5E-09,2,-.25\r\n4,5.5,6\r\n\r\n",
        "1.5e-9,2,-0.25\r4,5.5,6\r",
        "1,5E-09;2;-0,25\n4;5,5;6\n",
        "1.5e-9\t2\t\u22120.25\n4\t5.5\t6\n",
        "   1.5e-9   2  -0.25\n   4   5.5   6\n",
        '"1,5e-9","2","-0,25"\n"4","5,5","6"\n',
        "# from savetxt\n1.5e-9, 2, -0.25,\n,,,\n4, 5.5, 6,\n",
        "sep=;\nGains, run 7;;\n;;\nuser 1;user 2;user 3\n1.5e-9;2;-0.25\n4;5.5;6\n",
        ",0,1,2\n0,1.5e-9,2,-0.25\n1,4,5.5,6\n",
        ",a,b,c\n7,1.5e-9,2,-0.25\n9,4,5.5,6\n",
        "Row,a,b,c\nAP 1,1.5e-9,2,-0.25\nAP 2,4,5.5,6\n",
        ",,0,1,2\n,0,1.5e-9,2,-0.25\n,1,4,5.5,6\n",
        "Title,,,\n,1.5e-9,2,-0.25\n,4,5.5,6\n",
    ],
)
def test_the_same_matrix_however_it_is_saved(read, text):
    assert read(text).tolist() == MATRIX


def test_titles_may_have_any_encoding(read):
    assert read("Dämpfung\n1.5e-9;2;-0.25\n4;5.5;6", "cp1252").tolist() == MATRIX
    with pytest.raises(ValueError, match="save it as CSV UTF-8"):
        read("1,2", "utf-16")


def test_complex_numbers_from_matlab_and_numpy(read):
    assert read("1+2i,-3i\n (4-0.5j),5\n").tolist() == [[1 + 2j, -3j], [4 - 0.5j, 5]]


@pytest.mark.parametrize("text", [",0,1\n0,True,False\n1,False,True\n", "TRUE;FALSE\nFALSE;TRUE"])
def test_masks_from_pandas_and_spreadsheets(read, text):
    assert read(text).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize("title", ["Run 7", "Gains, run 7"])
def test_a_title_may_be_wider_than_a_single_column(read, title):
    assert read(f"{title}\n0.5\n0.25\n").tolist() == [[0.5], [0.25]]


def test_integers_that_count_up_are_data(read):
    assert read("0,1,2\n1,0,2\n").tolist() == [[0, 1, 2], [1, 0, 2]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,x,3\n4,5,6", "line 1, value 2: 'x' is not a number"),
        ("x,2,3\n4,5,6", "line 1, value 1"),
        ("1,,3\n4,5,6", "line 1, value 2: the cell is empty"),
        ("1,2,3\n\n4,5", "line 3 has 2 values"),
        ("1,234;5\n6;7", "decimals or thousands"),
        ("1,25;5\n6.500;7", "decimals or thousands"),
        ("a,b\n#DIV/0!,2\n3,4", "line 2, value 1"),
        ("a,b,c\n1,2,\n3,4,", "'c' has no values"),
        ("0,1,2\n0.5,0.1,0.2", "header=False"),
        ("site,a,b\n1,0.5,0.1\n2,0.3,0.2", "index=False"),
        ("0,1,2\n-93,-100,-87", "header=False"),
        ("0,-93,-100\n1,-87,-90", "index=False"),
        ("AP 0  0.5 0.1\nAP 1  0.3 0.2", "may number the rows"),
        ("a,b,c\n,0,1\n0,1,1\n1,1,0", "line 2, value 1: the cell is empty"),
        ("a,1,2\nb,3,4\nTotal,4,6", "not data"),
        ("#N/A,#N/A\n1,5", "line 1, value 1"),
        ("name,a,b\nAP 1,3,\nAP 2,1,5", "line 2, value 3: the cell is empty"),
        ("(3),2\n1,5", "minus sign"),
        ("a,b\nc,d", "no numbers"),
    ],
)
def test_ambiguity_raises_an_error_with_its_position(read, text, cause):
    with pytest.raises(ValueError, match=cause):
        read(text)


def test_a_huge_file_raises_an_error_unread(tmp_path):
    with (tmp_path / "x.csv").open("wb") as file:
        file.truncate(2 * MAX_CSV_SIZE)
    with pytest.raises(ValueError, match="limit for text"):
        read_array(tmp_path / "x.csv")


@seeded
@given(arrays(float, array_shapes(min_dims=2, max_dims=2)), st.sampled_from(",;\t |"))
def test_every_double_survives(matrix, separator):
    lines = [separator.join(map(repr, row)) for row in matrix.tolist()]
    np.testing.assert_array_equal(parse_matrix(lines, Path("x")), matrix)


@seeded
@given(st.text('0123,,;.\n\n\t "-+eij()#a', max_size=30))
def test_any_text_gives_a_matrix_or_a_value_error(text):
    with contextlib.suppress(ValueError):
        matrix = parse_matrix(text.split("\n"), Path("x"))
        assert matrix.ndim == 2
        assert matrix.size > 0
