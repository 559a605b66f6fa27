"""Files that Octave itself wrote, with octave/make.m."""

from pathlib import Path

import numpy as np
import pytest

from cfperf.io.files import DataFile, read_array

OCTAVE_DIRECTORY = Path(__file__).parent / "octave"
BETA = np.arange(1, 25).reshape((4, 3, 2), order="F") / 8
PLAIN, H = BETA[..., 0], BETA[..., 0] - 1j * BETA[..., 1]


@pytest.mark.parametrize("name", ["v6.mat", "v7.mat", "hdf5.h5"])
def test_variables_have_octaves_names_and_shapes(name):
    with DataFile(OCTAVE_DIRECTORY / name) as file:
        for variable, expected in {"beta": BETA, "h": H, "mask": PLAIN > 0.7}.items():
            np.testing.assert_array_equal(file.find(variable).read(), expected)
        np.testing.assert_array_equal(file.find("beta").read_range(2, 1, 2), BETA[..., 1:])
        assert file.find("params.noise").read().item() == 1e-13
        assert file.find("params.pilot.length").read().item() == 20
        assert file.find("cells{1,2}").read().item() == 2
        assert file.find("cells").read().ravel().tolist() == [1, 2]
        assert all(
            variable.load is None or variable.read().size < 25 for variable in file.variables()
        )


@pytest.mark.parametrize(
    ("name", "variable", "expected"),
    [
        ("v6.mat", "thin", PLAIN > 0.7),
        ("v7.mat", "thin", PLAIN > 0.7),
        ("plain.txt", None, PLAIN),
        ("ascii.txt", None, PLAIN),
        ("dlmwrite.txt", None, PLAIN),
        ("csvwrite.csv", None, H),
    ],
)
def test_sparse_and_text_matrices(name, variable, expected):
    np.testing.assert_array_equal(read_array(OCTAVE_DIRECTORY / name, variable), expected)


@pytest.mark.parametrize(
    ("name", "variable", "advice"),
    [
        *((f"{name}.txt", None, "save -v7") for name in ("beta", "thin", "range", "identity")),
        ("text.mat", None, "save -v7"),
        ("hdf5.h5", "thin", "save -v7"),
        ("hdf5.h5", "nothing", "empty"),
        ("v6.mat", "thin_mask", r"full\(\)"),
        ("v7.mat", "thin_mask", r"full\(\)"),
        ("inside.mat", "inside.mask", r"'inside'.*full\(\)"),
    ],
)
def test_what_would_be_misread_raises_an_error_with_advice(name, variable, advice):
    with pytest.raises(ValueError, match=advice):
        read_array(OCTAVE_DIRECTORY / name, variable)
