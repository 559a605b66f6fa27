"""Damaged input gives a documented error, or an array that matches its description.

`CFPERF_FUZZ_ROUNDS` lengthens the run.
"""

import os
import random
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import scipy.io

from cfperf.io.axes import arrange_axes
from cfperf.io.files import DataFile, read_array
from cfperf.io.results import ResultWriter
from cfperf.io.variable import FileError
from cfperf.pipeline.input_spec import parse_input_spec

ROUNDS = int(os.environ.get("CFPERF_FUZZ_ROUNDS", "150"))
WORKSPACE = (Path(__file__).parent / "octave" / "v6.mat").read_bytes()
TOKENS = [*'0129-+.,;:\t\n\r "#%()[]{}eij', "", "nan", "1e999", "true", "null", "-1", "9" * 20]

pytestmark = pytest.mark.filterwarnings("ignore")


def corrupt_bytes(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice((1, 1, 2, 5))):
        at = rng.randrange(len(content))
        if rng.random() < 0.5:
            content[at] ^= 1 << rng.randrange(8)
        else:
            word = rng.choice((0, 1, 2, 5, 14, 15, 17, 2**16, 2**31 - 1, 2**32 - 1))
            content[at & ~3 : (at & ~3) + 4] = struct.pack("<I", word)
    return bytes(content)


def corrupt_tokens(text, rng, tokens=TOKENS):
    for _ in range(rng.choice((1, 1, 2, 5))):
        at = rng.randrange(len(text) + 1)
        text = text[:at] + rng.choice(tokens) + text[at + rng.choice((0, 1, 1, 4)) :]
    return text


def compressed(original, content):
    """Each variable with a valid checksum, whatever it holds."""
    parts, position = [original[:128]], 128
    while position < len(original):
        end = position + 8 + struct.unpack_from("<I", original, position + 4)[0]
        packed = zlib.compress(content[position:end])
        parts.append(struct.pack("<II", 15, len(packed)) + packed)
        position = end
    return b"".join(parts)


def read_everything(path, content):
    """Returns how many arrays could be read."""
    path.write_bytes(content)
    count = 0
    with suppress(FileError, MemoryError), DataFile(path) as file:
        for variable in file.variables():
            with suppress(FileError, MemoryError):
                assert variable.read().shape == variable.shape
                count += 1
                if variable.shape and variable.shape[0]:
                    np.testing.assert_array_equal(variable.read_range(0, 0, 1), variable.read()[:1])
    return count


def fuzz(path, damaged):
    rng = random.Random(0)
    counts = {read_everything(path, damaged(rng)) for _ in range(ROUNDS)}
    assert min(counts) < max(counts)  # some damage was harmless, and some was noticed


def test_mat(tmp_path):
    fuzz(tmp_path / "x.mat", lambda rng: corrupt_bytes(WORKSPACE, rng))


def test_compressed_mat(tmp_path):
    fuzz(tmp_path / "x.mat", lambda rng: compressed(WORKSPACE, corrupt_bytes(WORKSPACE, rng)))


def test_damage_to_a_compressed_variable_never_changes_its_values(tmp_path):
    path, rng = tmp_path / "x.mat", random.Random(0)
    values = np.random.default_rng(0).random((100, 90, 2)) @ [1, 1j]  # several of SciPy's blocks
    scipy.io.savemat(path, {"x": values}, do_compression=True)
    content = path.read_bytes()
    for _ in range(ROUNDS // 5):
        at = rng.choice((136, rng.randrange(136, len(content) - 200), len(content) - 200))
        path.write_bytes(
            content[:at] + corrupt_bytes(content[at : at + 200], rng) + content[at + 200 :]
        )
        with suppress(FileError, MemoryError):
            np.testing.assert_array_equal(read_array(path, "x"), values)


def test_npy(tmp_path):
    np.save(tmp_path / "x.npy", np.ones((3, 2, 4), order="F"))
    text = (tmp_path / "x.npy").read_bytes().decode("latin1")
    tokens = [*TOKENS, "'", "O", "c", "U", "V", "True", "False"]
    fuzz(
        tmp_path / "x.npy",
        lambda rng: (corrupt_tokens(text[:80], rng, tokens) + text[80:] + " " * 99).encode(
            "latin1"
        ),
    )


def test_npz(tmp_path):
    np.savez(tmp_path / "x.npz", x=np.eye(2), settings='{"format": "other"}')
    content = (tmp_path / "x.npz").read_bytes()
    fuzz(tmp_path / "x.npz", lambda rng: corrupt_bytes(content, rng))


def test_csv_matrix(tmp_path):
    texts = [",0,1\n0,1.5e-9,2\n1,4,-5.5\n", "Title\nap;a;b\nAP 1;1,5;2\n", "(1+2j) 3i\ntrue 0\n"]
    fuzz(tmp_path / "x.csv", lambda rng: corrupt_tokens(rng.choice(texts), rng).encode())


def test_results_csv(tmp_path):
    axes = {"se": ("drop", "user"), "z": ("drop",)}
    with ResultWriter(tmp_path / "x.csv", (2,), axes, {}) as writer:
        writer.append({"se": np.full((2, 3), 1.25), "z": np.array([1j, 2.5])})
    text = (tmp_path / "x.csv").read_text()
    fuzz(tmp_path / "x.csv", lambda rng: corrupt_tokens(text, rng).encode())


def test_axes():
    rng, words = random.Random(0), ["ap", "user", "drop", "time", "ues", "n_", *TOKENS]
    arranged = 0
    for _ in range(10 * ROUNDS):
        array = np.zeros([rng.choice((1, 1, 2, 3)) for _ in range(rng.randrange(6))])
        with suppress(ValueError):
            actual = arrange_axes(array, corrupt_tokens("user,ap,drop", rng, words), ("ap", "user"))
            assert (actual.size, actual.ndim >= 2, actual.base is array) == (array.size, True, True)
            arranged += 1
    assert arranged > 0


def test_option_values():
    rng, words = random.Random(0), [".mat", ".CSV", "~", "~nobody here/", "/", "\0", *TOKENS]
    for _ in range(10 * ROUNDS):
        text = rng.choice(("0.2", "[1, 2]", "run.mat:A:user,ap", "params.noise"))
        with suppress(ValueError):
            value = parse_input_spec(corrupt_tokens(text, rng, words))
            assert bool(value.numbers) != bool(value.file or value.name)
