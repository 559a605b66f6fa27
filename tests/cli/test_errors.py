import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

CONSTANTS = "--noise 1e-13 --ap-power 0.2 --pilot-power 0.1 --pilot-length 4 --coherence-length 200"
FILE = f"power net.mat --gain beta --axes ap,user,drop {CONSTANTS} -o out.npz --plot cdf.png"
COMMAND = [sys.executable, "-m", "cfperf"]
TIMEOUT_SECONDS = 60


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("beta", "beta_db", "is this in dB?"),
        ("beta", "betas", "it holds: beta, beta_db, pilot"),
        ("--gain beta", "", "name the variable"),
        ("beta --axes ", "G --axes time,", "complex"),
        ("--axes ap,user,drop", "", "--axes"),
        ("ap,user,drop", "ap,user", "3 axes"),
        ("ap,user,drop", "ap,usr,drop", "unknown axis"),
        ("length 4", "length 3", "pilot"),
        ("length 4", "length 4.5", "pilot_length"),
        ("--noise 1e-13 --ap-power 0.2", "", "give --noise, --ap-power"),
        ("1e-13", "nan", "noise"),
        ("1e-13", "1e-13 --noise-dbm -100", "not both"),
        ("0.2", "0,2", "--ap-power: shape (2,)"),
        ("0.2", "200mW", "no variable '200mW'"),
        ("0.2", "0.2 --serving pilot", "--serving: shape (7, 4)"),
        ("0.2", "0.2 --method cvx", "method must be one of dual"),
        ("0.2", "0.2 --aps 3", "--aps applies to a scenario"),
        ("0.2", "0.2 --drops 8", "8 drops, of 7"),
        ("0.2", "0.2 --fields rate", "unknown field"),
        ("0.2", "0.2 --link uplink", "--user-power"),
        ("0.2", "0.2 --frobnicate", "--frobnicate"),
        ("0.2", "0.2 --device abacus", "abacus"),
        ("net.mat", "ngo2018", "neither a file nor a scenario"),
        ("net.mat", "other.mat", "does not exist"),
        ("out.npz", "net.mat", "is an input"),
        ("out.npz", "out.xlsx", "use .npz"),
        ("cdf.png", "nowhere/cdf.png", "cannot write"),
    ],
)
def test_bad_input_gives_one_line_and_no_output(cli, workspace, old, new, cause):
    assert cause in cli.fails(FILE.replace(old, new, 1))


@pytest.mark.parametrize("suffix", [".h5", ".csv", ".mat"])
def test_a_bad_value_late_in_a_file_keeps_the_earlier_results(cli, small_parts, suffix):
    gain = np.full((9, 6, 4), 1e-10)
    gain[-1, 0, 0] = np.inf
    np.save("gain.npy", gain)
    Path(f"out{suffix}").write_text("earlier results")
    error = cli.fails(f"power gain.npy --axes drop,ap,user {CONSTANTS} -o out{suffix} --overwrite")
    assert "drop 8" in error
    assert "finite" in error


def test_a_damaged_file(cli, workspace):
    Path("net.mat").write_bytes(Path("net.mat").read_bytes()[:-100])
    assert "truncated" in cli.fails(FILE)


@pytest.mark.parametrize(
    "flags", ["--drops 1000000000000 -o out.h5", "--aps 10000000 --users 10000000"]
)
def test_oversized_job_fails_with_its_size(cli, flags):
    assert "iB" in cli.fails(f"power ngo2017 {flags}")


def restore_default_signal_handlers():
    """A child of tests that run in the background, or under nohup, would ignore these signals."""
    for signal_number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_DFL)


def wait_until_writing(process, output_directory):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not any(path.stat().st_size for path in output_directory.glob(".part*")):
        assert process.poll() is None, f"the command exited early: {process.stderr.read()}"
        assert time.monotonic() < deadline, f"no temporary output after {TIMEOUT_SECONDS} s"
        time.sleep(0.02)


@pytest.mark.parametrize(
    "signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL]
)
def test_a_stopped_run_keeps_the_earlier_results(tmp_path, signal_number):
    (tmp_path / "out.h5").write_text("earlier results")
    arguments = ["power", "thesis-c2", "--drops", "1000000", "--fields", "se", "-o", "out.h5"]
    with subprocess.Popen(
        [*COMMAND, *arguments, "--overwrite"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=restore_default_signal_handlers,
    ) as process:
        try:
            wait_until_writing(process, tmp_path)
            process.send_signal(signal_number)
            error = process.communicate(timeout=TIMEOUT_SECONDS)[1]
        finally:
            process.kill()  # otherwise, leaving the block after a timeout would wait for it
    assert (tmp_path / "out.h5").read_text() == "earlier results"
    if signal_number != signal.SIGKILL:
        assert (process.returncode, os.listdir(tmp_path)) == (130, ["out.h5"])
        assert error.endswith("cfperf: error: interrupted\n")
