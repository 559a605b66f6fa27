import numpy as np
import pytest

from cfperf.io.files import read_array
from cfperf.io.units import select_gain_unit, to_linear


def test_decibels_become_linear():
    np.testing.assert_allclose(to_linear(np.array([-np.inf, 0, 30]), "dBm"), [0, 1e-3, 1])
    assert to_linear(np.array(-500, np.float32), "dB") == pytest.approx(1e-50, abs=0)
    np.testing.assert_allclose(to_linear(np.array([110, np.inf]), "loss_dB"), [1e-11, 0])


@pytest.mark.parametrize("marker", [-250, 999.9, -1, np.nan, np.inf, -np.inf])
@pytest.mark.parametrize(("unit", "stored"), [("linear", 0.01), ("dB", -20), ("loss_dB", 20)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_the_marker_is_compared_before_the_unit_applies(marker, unit, stored, dtype):
    array = np.array([stored, marker], dtype)
    np.testing.assert_allclose(to_linear(array, unit, marker), [0.01, 0], rtol=1e-6)
    np.testing.assert_array_equal(array, np.array([stored, marker], dtype))


@pytest.mark.parametrize("marker", [-999, np.nan, np.inf])
def test_marked_channels_become_zero(tmp_path, marker):
    real, imaginary = np.array([[1, marker, marker], [2, 0, marker]], np.float32)
    np.savez(tmp_path / "h.npz", re=real, im=imaginary)
    channel = read_array(tmp_path / "h.npz", "re,im", no_path=marker)
    assert (channel.tolist(), channel.dtype) == ([1 + 2j, 0, 0], np.complex64)


def test_invalid_units_raise_value_error():
    with pytest.raises(ValueError, match=r"holds -90.*`gain_in_db`"):
        to_linear(np.array([100.0, -90]), "loss_dB")
    with pytest.raises(ValueError, match="unit must be one of"):
        to_linear(np.ones(2), "db")
    with pytest.raises(ValueError, match="not both"):
        select_gain_unit(True, True)
