from pathlib import Path

import numpy as np
import pytest

from cfperf.io.batches import open_matching_array, open_primary_array
from cfperf.io.files import DataFile
from cfperf.io.variable import wrap_array

SIZES = {"drop": 5, "ap": 4, "user": 3}


def open_matching(array, core, axes=None, sizes=SIZES):
    return open_matching_array(wrap_array(Path("f"), "x", array), axes, ("drop",), core, sizes)


def test_drops_stream_from_any_axis(save):
    array = np.random.default_rng(0).random((3, 1, 5, 4))
    with DataFile(save(array)) as file:
        gain = open_primary_array(file.find(), "user,drop,ap", ("ap", "user"))
        assert gain.sizes == SIZES
        for start, stop in [(1, 2), (2, 4), (4, 5), (0, 3)]:
            expected = np.einsum("uxda->dau", array)[start:stop]
            np.testing.assert_array_equal(gain.read(start, stop), expected)


def test_the_only_order_that_fits_needs_no_names():
    mask = np.random.default_rng(0).random((5, 3, 4))
    np.testing.assert_array_equal(
        open_matching(mask, ("ap", "user")).read(2, 4), mask[2:4].swapaxes(1, 2)
    )
    assert open_matching(np.ones((3, 1)), ("user",)).read(2, 4).shape == (1, 3)
    assert open_matching(np.ones((1, 1)), ("user",)).read(2, 4).shape == (1, 1)


def test_a_vector_is_per_drop_only_when_named_so():
    with pytest.raises(ValueError, match="x:drop"):
        open_matching(np.ones(5), ("ap",))
    assert open_matching(np.arange(5), ("ap",), "drop").read(2, 4).tolist() == [[2], [3]]


@pytest.mark.parametrize("ap_count", [1, 2])
def test_a_vector_is_not_per_drop_for_any_ap_count(ap_count):
    with pytest.raises(ValueError, match="x:drop"):
        open_matching(np.ones(5), ("ap",), sizes=SIZES | {"ap": ap_count})


@pytest.mark.parametrize(
    ("axes", "subscripts"),
    [("ap*user=3,drop", "aud"), ("drop*user=3,ap", "dua"), ("user=4*drop,ap", "uda")],
)
def test_stacked_axes_stream(save, axes, subscripts):
    array = np.random.default_rng(0).random((4, 3, 5))
    with DataFile(save(array.reshape(12, 5))) as file:
        gain = open_primary_array(file.find(), axes, ("ap", "user"))
        for start, stop in [(1, 2), (0, 3)]:
            expected = np.einsum(f"{subscripts}->dau", array)[start:stop]
            np.testing.assert_array_equal(gain.read(start, stop), expected)


def test_a_further_array_takes_stacked_lengths_from_the_problem():
    mask = np.arange(12).reshape(4, 3)
    assert open_matching(mask.ravel(), ("ap", "user"), "ap*user").read(0, 5).tolist() == [
        mask.tolist()
    ]


def test_only_matlab_files_omit_trailing_axes(save):
    array = np.random.default_rng(0).random((4, 3))
    with DataFile(path := save(array)) as file:
        if path.suffix == ".mat":
            gain = open_primary_array(file.find(), "ap,user,drop", ("ap", "user"))
            assert gain.read(0, 1).tolist() == [array.tolist()]
        for axes in ["drop,ap,user"] + ["ap,user,drop"] * (path.suffix != ".mat"):
            with pytest.raises(ValueError, match=r"2 axes.*3 are named"):
                open_primary_array(file.find(), axes, ("ap", "user"))


def test_a_square_array_needs_names():
    square, sizes = np.arange(9).reshape(3, 3), SIZES | {"ap": 3}
    with pytest.raises(ValueError, match=r"ambiguous.*:ap,user or :user,ap"):
        open_matching(square, ("ap", "user"), sizes=sizes)
    assert open_matching(square, ("ap", "user"), "user,ap", sizes).read(0, 5).tolist() == [
        square.T.tolist()
    ]


@pytest.mark.parametrize(
    ("axes", "cause"), [("user,drop", "user axis has length 5"), ("drop,ap", "cannot vary by ap")]
)
def test_wrong_names_raise_an_error(axes, cause):
    with pytest.raises(ValueError, match=cause):
        open_matching(np.ones((5, 3)), ("user",), axes)
