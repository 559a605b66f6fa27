"""These tests run inside `tools/check_slurm.sh`, and never touch any other cluster."""

import os
import subprocess

import pytest

from cfperf.executor import Slurm
from support.waiting import wait_until

#: A name that a shell, a job script or a pattern for logs would each misread.
AWKWARD = 'it\'s "a" $(touch hit) `touch hit` $HOME %j %A;#\\\nline'


@pytest.fixture(scope="session", autouse=True)
def _own_cluster():
    if "CFPERF_TEST_CLUSTER" not in os.environ:
        pytest.skip("runs in make check-slurm")


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An empty working directory with special characters in its name."""
    (directory := tmp_path / AWKWARD).mkdir()
    monkeypatch.chdir(directory)
    yield directory
    assert not list(tmp_path.rglob("hit"))


@pytest.fixture
def slurm(tmp_path, here, queue):
    yield Slurm(folder=tmp_path / 'it\'s "for" $(touch hit) `touch hit` #jobs')
    wait_until(lambda: not queue())


@pytest.fixture
def queue():
    command = ["squeue", "--noheader", "--array", "--format=%i"]
    return lambda *options: subprocess.check_output([*command, *options], text=True).split()
