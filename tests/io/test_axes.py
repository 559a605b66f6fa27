import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf.io.axes import arrange_axes

GAIN = ("ap", "user")
CHANNEL = ("user", "user_ant", "ap", "ap_ant")
LETTERS = {"drop": "d", "time": "t", "user": "u", "user_ant": "n", "ap": "a", "ap_ant": "m"}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.permutations(list(LETTERS)), st.lists(st.integers(1, 3), min_size=6, max_size=6))
def test_any_order_agrees_with_einsum(names, shape):
    array = np.arange(np.prod(shape)).reshape(shape)
    given_order = "".join(LETTERS[name] for name in names)
    batch = "".join(letter for letter in given_order if letter in "dt")
    arranged = arrange_axes(array, names, CHANNEL)
    np.testing.assert_array_equal(arranged, np.einsum(f"{given_order}->{batch}unam", array))
    assert np.shares_memory(arranged, array)


@pytest.mark.parametrize(
    ("shape", "axes", "expected"),
    [
        ((2, 10, 32), "ap_ant,ap,user", (32, 1, 10, 2)),
        ((1, 8, 4, 2), "ap_ant,user,ap", (4, 1, 2, 8)),
        (
            (1, 1, 1, 4, 2, 3),
            "num_rx,num_rx_ant,num_tx,num_tx_ant,num_time_steps,num_frequencies",
            (2, 3, 1, 1, 1, 4),
        ),
        ((1, 1, 6), "ap, User", (6, 1, 1, 1)),
        ((5, 3, 2, 4, 7), "n_bs, n_ue, ue_antenna, bs_antennas, subcarriers", (7, 3, 2, 5, 4)),
        (
            (8, 3, 2, 5, 4, 14, 7),
            "batch_size num_rx num_rx_ant num_tx num_tx_ant num_ofdm_symbols fft_size",
            (8, 14, 7, 3, 2, 5, 4),
        ),
    ],
)
def test_names_as_other_programs_spell_them(shape, axes, expected):
    assert arrange_axes(np.zeros(shape), axes, CHANNEL).shape == expected


@pytest.mark.parametrize(
    ("shape", "axes", "cause"),
    [
        ((3, 4), "ap,ap", "twice"),
        ((3, 4), "ap,usr", "unknown axis 'usr'"),
        ((3, 4), "tx,rx", "unknown axis 'tx'"),
        ((3, 4), "drop,ap,user", "2 axes"),
        ((2, 3, 4), "ap,user", "3 axes"),
        ((1, 6, 1), "ap,user", "more than one way"),
        ((12, 4), "ap*drop,user", "every factor but one"),
        ((12, 4), "ap*drop=5,user", "length 12, which does not fit drop=5"),
        ((12, 4), "ap=2*drop=3,user", "does not fit ap=2, drop=3"),
        ((12, 4), "ap*drop=0,user", "positive integer"),
        ((12, 4), "ap*user=3,user", "twice"),
    ],
)
def test_ambiguity_raises_an_error(shape, axes, cause):
    with pytest.raises(ValueError, match=cause):
        arrange_axes(np.zeros(shape), axes, GAIN)


@pytest.mark.parametrize("order", "CF")
def test_the_last_factor_of_a_stacked_axis_varies_fastest(order):
    stacked = np.arange(60).reshape(6, 5, 2).copy(order)
    antennas_fastest = arrange_axes(stacked, "ap * ap_ant = 2, drop, user", CHANNEL)
    aps_fastest = arrange_axes(stacked, ["ap_ant*ap=3", "drop", "user"], CHANNEL)
    for ap, antenna in np.ndindex(3, 2):
        assert (antennas_fastest[..., 0, ap, antenna] == stacked[2 * ap + antenna]).all()
        assert (aps_fastest[..., 0, ap, antenna] == stacked[3 * antenna + ap]).all()
    assert np.shares_memory(antennas_fastest, stacked)


def test_tensors_keep_their_gradients():
    torch = pytest.importorskip("torch")
    tensor = torch.arange(6.0).reshape(3, 1, 2).requires_grad_()
    arranged = arrange_axes(tensor, "user,ap", GAIN)
    arranged[1, 2].backward()
    assert arranged.tolist() == [[0, 2, 4], [1, 3, 5]]
    assert tensor.grad.flatten().tolist() == [0, 0, 0, 0, 0, 1]


def test_opening_files_loads_no_heavy_library():
    code = "import sys, cfperf.io.files; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"h5py", "scipy.io", "matplotlib", "torch", "numba", "pandas"} & set(loaded)
