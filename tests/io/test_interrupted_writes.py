"""A full disk, Ctrl-C or a kill in the middle of a write, for every format.

A limit on the size of files stops the write at a chosen byte, and its signal decides how.
"""

import os
import resource
import signal
import sys
from pathlib import Path

import pytest

from cfperf import learn
from cfperf.cli import main
from cfperf.io.atomic import TEMPORARY_PREFIX
from support.toy_task import TOY, ToyTask, read_run_files

OUTPUTS = [
    *(f"-o out.{suffix}" for suffix in ("npz", "mat", "h5", "csv")),
    *(f"--plot out.{suffix}" for suffix in ("png", "pdf", "svg", "eps")),
    *(f"--table out.{suffix}" for suffix in ("csv", "tex", "txt")),
]
#: What the limit's signal does, and the exit status that follows.
EVENTS = {
    "full disk": (signal.SIG_IGN, 1),
    "Ctrl-C": (signal.default_int_handler, 130),
    "kill": (signal.SIG_DFL, -signal.SIGXFSZ),  # as with kill -9, no code runs after it
}

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*")


def stop_at(size, event, call):
    """The exit status and the standard error of a process in which no file can pass `size`."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        status = 99
        try:
            sys.stderr = open(writer, "w", buffering=1)  # noqa: SIM115
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
            signal.signal(signal.SIGXFSZ, EVENTS[event][0])
            status = call()
        finally:
            os._exit(status)
    os.close(writer)
    with open(reader) as errors:
        text = errors.read()
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), text


def list_temporary_files(directory):
    return list(directory.glob(f"{TEMPORARY_PREFIX}*"))


@pytest.mark.parametrize("output", OUTPUTS)
def test_an_earlier_output_survives(tmp_path, monkeypatch, output):
    monkeypatch.chdir(tmp_path)
    command, path = f"power thesis-c0 -q --threads 1 {output}".split(), Path(output.split()[1])
    assert main(command) == 0
    earlier = path.read_bytes()
    for event, share in [("full disk", 0.1), ("full disk", 0.9), ("Ctrl-C", 0.5), ("kill", 0.5)]:
        status, message = stop_at(int(share * len(earlier)), event, lambda: main(command))
        assert status == EVENTS[event][1], message
        assert path.read_bytes() == earlier
        assert len(list_temporary_files(tmp_path)) == (event == "kill")
        if event == "full disk":
            assert message == f"cfperf: error: cannot write {path}: File too large\n"


@pytest.mark.parametrize("event", EVENTS)
def test_a_checkpoint_survives_and_resumes(tmp_path, monkeypatch, event):
    learn.train(TOY, tmp_path / "reference", threads=1)
    directory, loss, steps = tmp_path / "run", ToyTask.loss, iter(range(6))
    with monkeypatch.context() as patch:
        patch.setattr(ToyTask, "loss", lambda *given: (next(steps), loss(*given))[1])
        with pytest.raises(StopIteration):
            learn.train(TOY, directory, threads=1)
    checkpoint = directory / "checkpoint.safetensors"
    earlier = checkpoint.read_bytes()

    def resume():
        try:
            learn.train(TOY, directory, threads=1)
        except (OSError, KeyboardInterrupt) as error:
            return 1 if f"cannot write {checkpoint}" in str(error) else 130
        return 0

    assert stop_at(len(earlier) - 8, event, resume)[0] == EVENTS[event][1]
    assert checkpoint.read_bytes() == earlier
    learn.train(TOY, directory, threads=1)
    assert (read_run_files(directory), list_temporary_files(directory)) == (
        read_run_files(tmp_path / "reference"),
        [],
    )
