import shlex

import numpy as np
import pytest
import scipy.io

from cfperf.cli import main


class CommandLine:
    """Runs commands in an empty directory, and checks what every success and failure must do."""

    def __init__(self, capsys, folder):
        self.capsys, self.folder = capsys, folder

    def __call__(self, command):
        status = main(shlex.split(command))
        self.out, self.err = self.capsys.readouterr()
        assert status == 0, self.err
        return self.out

    def results(self, command):
        self(f"{command} -o out.npz")
        return dict(np.load("out.npz"))

    def fails(self, command):
        before = self._read_files()
        status = main(shlex.split(command))
        out, err = self.capsys.readouterr()
        assert status != 0
        assert (out, err.count("\n")) == ("", 1)
        assert err.startswith("cfperf: error: ")
        assert self._read_files() == before
        return err

    def _read_files(self):
        return {path.name: path.read_bytes() for path in self.folder.iterdir()}


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return CommandLine(capsys, tmp_path)


@pytest.fixture
def small_parts(monkeypatch):
    """Make even a small file stream through in chunks of a drop or two."""
    monkeypatch.setattr("cfperf.pipeline.drop_reader._CHUNK_ELEMENTS", 1)
    monkeypatch.setattr("cfperf.pipeline.drop_reader._MAX_CHUNK_ELEMENTS", 64)


@pytest.fixture
def workspace(cli):
    """A MATLAB user's file, net.mat: 7 drops of 6 APs and 4 users, with the drops last."""
    rng = np.random.default_rng(0)
    beta = 10 ** rng.uniform(-12, -9, (6, 4, 7))
    h, error = rng.normal(size=(2, 2, 6, 4, 7, 2)) @ [1, 1j]
    variables = {
        "beta": beta,
        "beta_db": 10 * np.log10(beta),
        "pilot": rng.integers(1, 3, (7, 4)).astype(np.uint8),
        "Phi": np.linalg.qr(rng.normal(size=(4, 2)))[0].T,
        "A": np.tile(np.add.outer(np.arange(4), np.arange(6)) % 3 > 0, (7, 1, 1)),
        "sigma2": 1e-13,
        "tau_c": np.uint8(200),
        "budgets": np.linspace(0.1, 0.6, 6),
        "G": h,
        "G_hat": h + 0.3 * error,
    }
    variables["Phi"] /= np.linalg.norm(variables["Phi"], axis=0)
    scipy.io.savemat("net.mat", variables)
    return variables
