import gzip
import hashlib
import http.server
import struct
import threading
from functools import partial

import numpy as np
import pytest
import scipy.io

from cfperf.sim.nn import Dataset, mnist


@pytest.fixture
def served(idx_directory, tmp_path, monkeypatch):
    """Serves `idx_directory` on loopback as Fashion-MNIST, and yields the paths requested."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), partial(Handler, directory=idx_directory))
    sums = [hashlib.md5((idx_directory / f"{n}.gz").read_bytes()).hexdigest() for n in mnist.FILES]
    source = (f"http://127.0.0.1:{server.server_port}/", [f"md5:{value}" for value in sums])
    monkeypatch.setattr(mnist, "SOURCES", {"fashion-mnist": source})
    monkeypatch.setenv("CFPERF_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield requests
    server.shutdown()
    server.server_close()


def test_download_is_checked_and_kept(served, arrays):
    for _ in range(2):
        assert Dataset.load("fashion-mnist").fingerprint() == Dataset(**arrays).fingerprint()
    assert len(served) == 4


def test_download_with_the_wrong_checksum_is_discarded(served, idx_directory, tmp_path):
    (idx_directory / f"{mnist.FILES[0]}.gz").write_bytes(gzip.compress(b"something else"))
    with pytest.raises(OSError, match=r"setting data.*does not match the known hash"):
        Dataset.load("fashion-mnist")
    assert not list((tmp_path / "cache/fashion-mnist").iterdir())


def test_real_files_are_read(outside):
    data = Dataset.load(path=outside.parent / "mnist")
    assert (data.train_inputs.shape, data.classes) == ((60_000, 1, 28, 28), 10)
    assert data.test_labels[:5].tolist() == [7, 2, 1, 0, 4]
    assert data.train_inputs.mean() / 255 == pytest.approx(0.1307, abs=1e-4)


def test_unpacked_files_are_read(idx_directory, arrays):
    for path in list(idx_directory.iterdir()):
        path.with_suffix("").write_bytes(gzip.decompress(path.read_bytes()))
        path.unlink()
    assert Dataset.load(path=idx_directory).fingerprint() == Dataset(**arrays).fingerprint()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"<html>", "not an IDX file"),
        (struct.pack(">II", 0x801, 300) + bytes(299), "does not hold the 300 bytes"),
        (struct.pack(">II", 0x801, 300) + bytes(301), "does not hold the 300 bytes"),
        (struct.pack(">II", 0x801, 299) + bytes(299), "there are 300 samples"),
        (struct.pack(">III", 0x802, 2**31, 2**31), "of memory"),
        (b"\0\0\x08\x01\0", "damaged"),
    ],
    ids=range(6),
)
def test_damaged_file_raises_error(idx_directory, content, message):
    (idx_directory / f"{mnist.FILES[1]}.gz").write_bytes(gzip.compress(content))
    with pytest.raises((ValueError, MemoryError), match=message):
        Dataset.load(path=idx_directory)


@pytest.mark.parametrize("name", ["mine.npz", "mine.mat"])
def test_file_of_arrays_is_read(arrays, tmp_path, name):
    np.savez(tmp_path / "mine.npz", **arrays)
    scipy.io.savemat(tmp_path / "mine.mat", arrays)
    data = Dataset.load(path=tmp_path / name)
    np.testing.assert_array_equal(data.test_inputs[:, 0], arrays["test_inputs"])
    np.testing.assert_array_equal(data.train_labels, arrays["train_labels"])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("train_labels", lambda a: a + 1, "every class from 0 up"),
        ("train_labels", lambda a: a / 2, "integers"),
        ("train_labels", lambda a: np.eye(3)[a], "there are 300 samples"),
        ("test_labels", lambda a: a + 1, "the class 3"),
        ("test_inputs", lambda a: a[:, :4], "a sample of test_inputs"),
        ("test_inputs", lambda a: a * 1j, "must be real"),
        ("train_inputs", lambda a: a * np.nan, "must be finite"),
    ],
)
def test_invalid_arrays_raise_error(arrays, name, change, message):
    with pytest.raises(ValueError, match=message):
        Dataset(**arrays | {name: change(arrays[name])})
