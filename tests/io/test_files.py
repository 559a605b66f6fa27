import contextlib
import io
import struct
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse

from cfperf.io.files import DataFile, read_array


def sample(dtype=np.float64):
    values = np.random.default_rng(0).uniform(1, 200, (2, 5, 4, 3))
    return (values[0] + 1j * values[1] if np.dtype(dtype).kind == "c" else values[0]).astype(dtype)


@pytest.mark.parametrize("dtype", ["f8", "f4", "c16", "c8", "u1", "i2"])
def test_read_entirely_and_in_chunks(save, dtype):
    array = sample(dtype)
    with DataFile(save(array)) as file:
        variable = file.find()
        assert variable.shape == array.shape
        assert variable.read().dtype == ("f8" if array.dtype.kind in "iu" else dtype)
        np.testing.assert_array_equal(variable.read(), array)
        for axis in range(3):
            np.testing.assert_array_equal(variable.read_range(axis, 1, 3), array.take([1, 2], axis))


def test_a_file_cut_anywhere_raises_an_error(save):
    path = save(sample())
    content = path.read_bytes()
    for length in np.linspace(0, len(content) - 1, 25, dtype=int):
        path.write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"truncated|damaged|empty"):
            read_array(path, "x" if path.suffix != ".npy" else None)


@pytest.mark.filterwarnings("ignore")
def test_corrupt_bytes_raise_only_the_documented_errors(save):
    path = save(sample())
    content = np.frombuffer(path.read_bytes(), np.uint8)
    rng = np.random.default_rng(1)
    read = 0
    for _ in range(60):
        damaged = content.copy()
        damaged[rng.integers(min(len(content), 300))] = rng.integers(256)
        path.write_bytes(damaged.tobytes())
        with contextlib.suppress(ValueError, MemoryError):
            read += read_array(path).size > 0
    assert read < 60 or path.name == "v73.mat"  # whose first 512 bytes are free text


@pytest.mark.parametrize(("position", "value"), [(176, 200), (176, 14), (145, 8)])
def test_tags_that_would_crash_scipy_raise_an_error(tmp_path, position, value):
    scipy.io.savemat(tmp_path / "x.mat", {"x": np.eye(3), "y": np.eye(3)})
    content = bytearray((tmp_path / "x.mat").read_bytes())
    content[position] = value
    (tmp_path / "x.mat").write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        read_array(tmp_path / "x.mat", "x")


def test_sparse_indices_that_would_crash_scipy_raise_an_error(tmp_path):
    scipy.io.savemat(path := tmp_path / "x.mat", {"x": scipy.sparse.csc_array(np.eye(3))})
    starts = struct.pack("<4i", 0, 1, 2, 3), struct.pack("<4i", 0, 1, 2**30, 0)
    path.write_bytes(path.read_bytes().replace(*starts))
    with pytest.raises(ValueError, match="out of order"):
        read_array(path)


def test_chunks_of_a_large_file_cost_only_their_own_memory(tmp_path):
    path = tmp_path / "large.npy"
    np.lib.format.open_memmap(path, "w+", np.float32, (10**5, 100, 40))[-1] = 7
    tracemalloc.start()
    with DataFile(path) as file:
        part = file.find().read_range(0, 10**5 - 2, 10**5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert part.sum(axis=(1, 2)).tolist() == [0, 28000]
    assert peak < 1 << 20


def test_a_header_larger_than_its_file_gives_the_size(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f8", "fortran_order": False, "shape": (2**20, 2**20)}
    np.lib.format.write_array_header_1_0(header, fields)
    (tmp_path / "x.npy").write_bytes(header.getvalue())
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    for name in ("x.npy", "x.npz"):
        with pytest.raises(ValueError, match=r"truncated.*8 TiB"):
            read_array(tmp_path / name)


def test_an_array_larger_than_memory_gives_the_size(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file.create_dataset("x", (2**20, 2**20), "f8", chunks=(4, 4))[0, 0] = 1
        file.create_dataset("never_written", (5, 5), "f8")
    with pytest.raises(MemoryError, match="8 TiB"):
        read_array(tmp_path / "x.h5", "x")
    with pytest.raises(ValueError, match="empty"):
        read_array(tmp_path / "x.h5", "never_written")


class Trap:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "x.npy", np.array([Trap()]))
    np.savez(tmp_path / "x.npz", x=np.array([Trap()]), y=np.ones(2))
    for name in ("x.npy", "x.npz"):
        with pytest.raises(ValueError, match="object, not a numeric array"):
            read_array(tmp_path / name, "x")
    assert read_array(tmp_path / "x.npz").tolist() == [1, 1]


def test_a_matlab_workspace(tmp_path):
    path = tmp_path / "WORK.MAT"
    workspace = {
        "Beta": np.eye(3),
        "mask": scipy.sparse.csc_array(np.eye(2)),
        "params": {"noise": 1e-13, "pilot": {"length": np.uint8(200)}},
        "cells": np.array([np.eye(2), np.eye(3)], dtype=object),
        "note": "hello",
    }
    scipy.io.savemat(path, workspace, appendmat=False)
    assert read_array(path, "mask").tolist() == [[1, 0], [0, 1]]
    assert read_array(path, "params.noise").item() == 1e-13
    assert (2 * read_array(path, "params.pilot.length")).item() == 400
    for name, cause in [
        ("beta", "did you mean 'Beta'.*it holds: Beta, mask, params.noise"),
        ("cells", r"does not stack: cells\{2\} has shape \(3, 3\)"),
        ("note", "text"),
        (None, "name the variable.*Beta, mask"),
    ]:
        with pytest.raises(ValueError, match=cause):
            read_array(path, name)


def test_a_matlab_string_does_not_hide_the_other_variables(tmp_path):
    def element(kind, *parts):
        content = b"".join(parts)
        return struct.pack("<II", kind, len(content)) + content + bytes(-len(content) % 8)

    def flags(matlab_class):
        return element(6, struct.pack("<II", matlab_class, 0))

    # An object has no shape: its name is followed by its class, and by numbers that refer to it.
    shape, numbers = element(5, struct.pack("<ii", 6, 1)), element(6, bytes(24))
    names = [element(1, name) for name in (b"title", b"MCOS", b"string")]
    string = element(14, flags(17), *names, element(14, flags(13), shape, element(1), numbers))
    scipy.io.savemat(path := tmp_path / "x.mat", {"beta": np.eye(2)})
    path.write_bytes(path.read_bytes()[:128] + string + path.read_bytes()[128:])
    assert scipy.io.loadmat(path)["title"]["_Class"][0] == "string"
    assert read_array(path).tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match="of type MATLAB string"):
        read_array(path, "title")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.mat", b"# Created by Octave 9.2.0\n# name: x\n", "save -v7"),
        ("x.mat", b"version https://git-lfs.github.com/spec/v1\n" * 4, "is text, not a .mat file"),
        ("x.xlsx", b"PK", "damaged or not a .xlsx file"),
        ("x.parquet", b"PAR1", "the formats are"),
        ("x.npy", None, "does not exist"),
    ],
)
def test_other_files_raise_an_error_that_names_their_format(tmp_path, name, content, cause):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ValueError, match=cause):
        read_array(tmp_path / name)


def test_outside_files_match_their_libraries(outside):
    path = outside / "Pilot_Assignment_322X_random.mat"
    expected = scipy.io.loadmat(path)
    for name in ("G", "Beta", "tau_c"):
        np.testing.assert_array_equal(read_array(path, name), expected[name])
    assert read_array(outside / "mmp_chan.h5").shape == (100, 20, 20)
