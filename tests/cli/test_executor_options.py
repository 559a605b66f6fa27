import csv
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cfperf.executor import Executor
from cfperf.pipeline import shards
from cfperf.pipeline.power_adapter import PowerAdapter

CONSTANTS = "--noise 1e-13 --ap-power 0.2 --pilot-power 0.1 --pilot-length 2 --coherence-length 200"
FILE = f"power net.mat --gain beta --axes ap,user,drop {CONSTANTS} --assign-pilots random"
CHANNELS = "net.mat --channel G --axes ap_ant,ap,user,drop --noise 1 --ap-power budgets"


def run_and_read_outputs(cli, command):
    """Every file of a command, less the table's times."""
    cli(f"{command} -o out.npz --table table.csv --quiet")
    with open("table.csv") as file:
        table = [row[:-1] for row in csv.reader(file)]
    assert not list(Path().glob("cfperf-shards-*"))
    return Path("out.npz").read_bytes(), table, cli.err


@pytest.fixture
def solve_counter(monkeypatch):
    """Counts the drops that are solved, and interrupts the command at `stop_at`."""
    solve, counts = PowerAdapter.solve, {"drops": 0, "stop_at": None}

    def count_and_solve(adapter, chunk, method):
        if counts["drops"] == counts["stop_at"]:
            counts["stop_at"] = None
            raise KeyboardInterrupt
        counts["drops"] += len(chunk.problem.gain)
        return solve(adapter, chunk, method)

    monkeypatch.setattr(PowerAdapter, "solve", count_and_solve)
    return counts


@pytest.mark.parametrize(
    "command",
    [
        f"{FILE} --method dual,equal --first 1 --weights 1,2,3,4",
        f"{FILE} --fields se,gain --method apg --max-iterations 2",
        f"score {FILE} --answer beta:ap,user,drop --label a.b",
        f"beamform {CHANNELS} --estimate G_hat --method dual,rzf",
        f"score beamform {CHANNELS} --answer G_hat:ap_ant,ap,stream,drop",
        f"power one.npy --axes ap,user {CONSTANTS} --assign-pilots random",
    ],
)
def test_shards_merge_to_identical_files(cli, workspace, small_parts, command):
    np.save("one.npy", workspace["beta"][..., 0])
    assert run_and_read_outputs(cli, f"{command} --workers 1 --shards 3") == run_and_read_outputs(
        cli, command
    )


def test_worker_processes_write_identical_files(cli, small_parts, tmp_path):
    command = "power thesis-c0 --drops 21 --first 3 --seed 2 --method dual,equal"
    assert run_and_read_outputs(
        cli, f"{command} --workers 2 --shard-dir 'a $b'"
    ) == run_and_read_outputs(cli, command)
    assert not list(Path("a $b").iterdir())


def test_an_interrupted_run_resumes_with_any_number_of_shards(
    cli, workspace, small_parts, solve_counter
):
    expected = run_and_read_outputs(cli, FILE)
    solve_counter.update(drops=0, stop_at=4)
    with pytest.raises(AssertionError, match="interrupted"):
        run_and_read_outputs(cli, f"{FILE} --workers 1 --shards 1")
    assert run_and_read_outputs(cli, f"{FILE} --workers 1 --shards 3") == expected
    assert solve_counter["drops"] == 7


@pytest.mark.parametrize("change", ["option", "file"])
def test_chunks_of_another_run_are_not_used(cli, workspace, small_parts, solve_counter, change):
    solve_counter["stop_at"] = 4
    with pytest.raises(AssertionError, match="interrupted"):
        cli(f"{FILE} --workers 1")
    if change == "file":
        os.utime("net.mat", (0, 0))
    cli(f"{FILE} --workers 1 {'--tol 1e-5' * (change == 'option')}")
    assert solve_counter["drops"] == 4 + 7


def test_version_1_shards_are_solved_again_and_left_unchanged(
    cli, workspace, small_parts, solve_counter, monkeypatch
):
    expected = run_and_read_outputs(cli, FILE)[0]
    command = f"{FILE} -o out.npz --workers 1"
    solve_counter.update(drops=0, stop_at=4)
    with monkeypatch.context() as patch:
        patch.setattr(shards, "FORMAT_VERSION", 1)
        with pytest.raises(AssertionError, match="interrupted"):
            cli(command)
    old_contents = {}
    for path in Path().glob("cfperf-shards-*/*.npz"):
        # Version 1 has no status counts, and the results of older solvers.
        arrays = {name: array for name, array in np.load(path).items() if "status" not in name}
        np.savez(path, **arrays | {"stored.se": arrays["stored.se"] / 2})
        old_contents[path] = path.read_bytes()
    assert old_contents
    Path("out.npz").unlink()
    cli(command)
    assert solve_counter["drops"] == 4 + 7
    assert Path("out.npz").read_bytes() == expected
    assert {path: path.read_bytes() for path in old_contents} == old_contents


@pytest.mark.parametrize("damage", ["truncated", "pickled"])
def test_error_names_damaged_chunk_file(cli, workspace, small_parts, solve_counter, damage):
    solve_counter["stop_at"] = 4
    with pytest.raises(AssertionError, match="interrupted"):
        cli(f"{FILE} --workers 1")
    (chunk,) = Path().glob("cfperf-shards-*/0.npz")
    if damage == "pickled":
        np.savez(chunk, **dict(np.load(chunk)) | {"tally.drops": np.array(2, object)})
    else:
        chunk.write_bytes(chunk.read_bytes()[:100])
    with pytest.raises(AssertionError, match=r"0\.npz is damaged.*delete it"):
        cli(f"{FILE} --workers 1")
    chunk.unlink()
    assert "7/7 certified" in cli(f"{FILE} --workers 1")


@pytest.mark.parametrize(("crash_count", "survives"), [(2, True), (3, False)])
def test_shard_is_retried_after_worker_crash(tmp_path, crash_count, survives):
    def solve_shard(shard):
        if shard.start == 0 and len(list(tmp_path.iterdir())) < crash_count:
            (tmp_path / str(os.getpid())).touch()
            os.kill(os.getpid(), signal.SIGKILL)

    with Executor(1, isolated=True) as executor:
        finished = shards.run_shards(executor, solve_shard, [range(2), range(2, 4)])
        assert next(finished) == range(2, 4)
        if survives:
            assert list(finished) == [range(2)]
        else:
            with pytest.raises(RuntimeError, match="signal 9"):
                next(finished)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--workers 0", "workers must be from 1"),
        ("--shards 0", "--shards must be at least 1"),
        ("--workers 1 --pilot-power -1", "pilot_power must not be negative"),
        ("--slurm-minutes 5", "add --slurm"),
        ("--slurm", "sbatch is not on the PATH"),
        ("--slurm --slurm-minutes 1", "at least 2"),
        ("--slurm --slurm-folder 100%j", "holds '%', which Slurm cannot take"),
        ("--slurm --slurm-folder 'a\\b'", "which Slurm cannot take"),
        ("--slurm --slurm-partition 'a\ntouch b'", "holds '\\n', which Slurm cannot take"),
        ("--slurm --slurm-option 'mem 8G'", "not the long name of an option"),
        ("--slurm --slurm-option array=1-9", "option array is reserved"),
    ],
)
def test_a_bad_option_is_named_and_leaves_nothing(cli, monkeypatch, options, cause):
    monkeypatch.setenv("PATH", "")  # so that no real cluster is ever asked
    assert cause in cli.fails(f"power thesis-c0 {options}")


def test_workers_under_torchrun_fail(cli, monkeypatch):
    monkeypatch.setenv("TORCHELASTIC_RUN_ID", "any")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert "for cfperf train alone" in cli.fails("power thesis-c0 --workers 2")


def test_default_run_imports_neither_torch_nor_executor():
    script = (
        "import sys; from cfperf.cli import main; main(['power', 'thesis-c0']);"
        "print({'torch', 'cfperf.executor', 'cloudpickle', 'submitit'} & {*sys.modules})"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")
