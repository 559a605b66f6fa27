import csv
import json

import h5py
import numpy as np
import pytest
import scipy.io

from cfperf.io.batches import open_primary_array
from cfperf.io.files import DataFile
from cfperf.io.results import ResultWriter

SUFFIXES = [".npz", ".mat", ".h5", ".csv"]
CORE = {"objective": (), "converged": (), "bound": (), "precoder": ("ap", "ap_ant")}
SETTINGS = {"source": 'dämpfung,=1+1 "x".mat'}


def write_results(path, batch_shape):
    rng = np.random.default_rng(0)
    arrays = {
        "objective": rng.random(batch_shape),
        "converged": np.asarray(rng.random(batch_shape) < 0.5),
        "bound": np.full(batch_shape, np.inf),
        "precoder": (rng.random((*batch_shape, 3, 2)) * (1 - 2j)).astype(np.complex64),
    }
    batch = ("drop", "time")[: len(batch_shape)]
    axes = {name: (*batch, *core) for name, core in CORE.items()}
    with ResultWriter(path, batch_shape, axes, SETTINGS) as writer:
        for rows in (slice(0, 2), slice(2, None)) if batch_shape else (...,):
            writer.append({name: array[rows] for name, array in arrays.items()})
    return arrays


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("batch_shape", [(), (1,), (5,), (5, 4)])
def test_results_read_back_with_their_axes(tmp_path, suffix, batch_shape):
    arrays = write_results(tmp_path / f"out{suffix}", batch_shape)
    with DataFile(tmp_path / f"out{suffix}") as file:
        assert file.settings["source"] == SETTINGS["source"]
        assert file.settings["format_version"] == 2
        for name, expected in arrays.items():
            variable = file.find(name)
            read = open_primary_array(variable, variable.axes, CORE[name]).read(
                0, sum(batch_shape[:1])
            )
            assert read.shape == expected.shape
            np.testing.assert_array_equal(read, expected)


@pytest.mark.parametrize(
    ("suffix", "load"), [(".npz", np.load), (".mat", scipy.io.loadmat), (".h5", h5py.File)]
)
def test_other_programs_read_the_results(tmp_path, suffix, load):
    arrays = write_results(tmp_path / f"out{suffix}", (5,))
    stored = load(tmp_path / f"out{suffix}")
    np.testing.assert_array_equal(stored["precoder"], arrays["precoder"])
    assert np.array(stored["format_version"]).item() == 2
    assert json.loads(np.array(stored["settings"]).item())["source"] == SETTINGS["source"]


def test_csv_has_one_row_a_drop_and_its_settings_in_one_cell(tmp_path):
    arrays = write_results(tmp_path / "out.csv", (5,))
    with (tmp_path / "out.csv").open() as file:
        assert len(next(csv.reader(file))) == 1
        rows = list(csv.DictReader(file))
    assert [float(row["precoder_2_1_imag"]) for row in rows] == list(
        arrays["precoder"].imag[:, 2, 1]
    )


def test_csv_columns_are_found_by_name(tmp_path):
    path = tmp_path / "out.csv"
    arrays = write_results(path, (5,))
    settings, *rows = path.read_text().splitlines()
    reordered = (";".join(row.split(",")[::-1]) for row in rows)
    path.write_text("\n".join(["My run", settings + ";;", *reordered, ""]))
    with DataFile(path) as file:
        np.testing.assert_array_equal(file.find("precoder").read(), arrays["precoder"])


@pytest.mark.parametrize("cut", [3, 400])
def test_a_truncated_csv_raises_an_error(tmp_path, cut):
    path = tmp_path / "out.csv"
    write_results(path, (5,))
    path.write_bytes(path.read_bytes()[:-cut])
    with pytest.raises(ValueError, match=r"truncated|values"):
        DataFile(path)


def test_a_newer_format_raises_an_error(tmp_path):
    settings = json.dumps({"format": "cfperf-results", "format_version": 3})
    np.savez(tmp_path / "out.npz", settings=settings)
    with pytest.raises(ValueError, match="upgrade cfperf"):
        DataFile(tmp_path / "out.npz")


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_results_too_large_raise_an_error_at_the_first_chunk(tmp_path, suffix):
    with (
        ResultWriter(tmp_path / f"out{suffix}", (2**47,), {"x": ("drop",)}, {}) as writer,
        pytest.raises(OSError, match="would need 1 PiB"),
    ):
        writer.append({"x": np.ones(2)})
