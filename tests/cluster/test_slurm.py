import dataclasses
import itertools
import json
import os
import pickle
import shlex
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from cfperf import learn
from cfperf.cli import main
from cfperf.executor import Executor
from cfperf.experiments.sweep import train_all
from support.toy_task import TOY, read_run_files
from support.waiting import wait_until

pytestmark = pytest.mark.slurm
ROOT = Path(__file__).parents[2]
WAITING = """
import pathlib, sys, time
from cfperf.executor import Executor, Slurm

def wait(number):
    try:
        pathlib.Path(f"started{number}").touch()
        time.sleep(1000)
    finally:
        pathlib.Path(f"tidied{number}").touch()

list(Executor(slurm=Slurm(folder=sys.argv[1])).map(wait, range(3)))
"""


def cfperf(line, slurm=None):
    extra = ["--slurm", "--slurm-folder", str(slurm.path)] if slurm else []
    assert main([*shlex.split(line), *extra]) == 0


def test_an_array_carries_special_characters_and_removes_its_files(slurm, here):
    def get_process_state(text):
        return text, os.getcwd(), os.environ["SLURM_ARRAY_TASK_ID"], os.environ["OMP_NUM_THREADS"]

    texts = [here.name, "plain"]
    with Executor(1, threads=2, slurm=slurm) as executor:
        values = [done.result() for done in executor.map(get_process_state, texts)]
    assert values == [(text, str(here), str(index), "2") for index, text in enumerate(texts)]
    assert not list(slurm.path.iterdir())


def test_an_option_of_sbatch_stays_text(slurm):
    def describe(_):
        command = ["squeue", "--noheader", "--format=%k", "--job", os.environ["SLURM_JOB_ID"]]
        return subprocess.check_output(command, text=True)

    comment = 'it\'s "a" $(touch hit) `touch hit` %j #; --hold'
    with Executor(slurm=dataclasses.replace(slurm, options={"comment": comment})) as executor:
        assert [done.result() for done in executor.map(describe, [0])] == [f"{comment}\n"]


def test_failures_leave_the_other_jobs_alone(slurm):
    def run_job(number):
        if number == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return 1 / number

    with Executor(slurm=slurm) as executor:
        raised, died, done = sorted(executor.map(run_job, range(3)), key=lambda done: done.index)
    assert (raised.error, raised.died) == ("ZeroDivisionError: division by zero", False)
    assert died.died
    assert "Killed" in Path(died.error.partition("see ")[2]).read_text() + died.details
    assert done.value == 0.5
    assert not list(slurm.path.rglob("*.pkl"))


def test_a_rejected_submission_names_the_cause(slurm, capsys):
    line = ["power", "ngo2017", "--slurm", "--slurm-folder", str(slurm.path)]
    assert main([*line, "--slurm-partition", "absent"]) == 1
    assert "invalid partition" in capsys.readouterr().err
    assert not [*Path().iterdir(), *slurm.path.iterdir()]


@pytest.mark.parametrize("cause", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_command_cancels_its_jobs(slurm, queue, cause):
    Path("script.py").write_text(WAITING)
    with subprocess.Popen([sys.executable, "script.py", slurm.path]) as parent:
        wait_until(lambda: Path("started0").exists())
        parent.send_signal(cause)
    wait_until(lambda: not queue())
    assert Path("tidied0").exists()


def test_a_job_can_submit_jobs_of_its_own(slurm):
    def submit(_):
        with Executor(slurm=slurm) as executor:
            return [done.result() for done in executor.map(abs, [-1])]

    with Executor(slurm=slurm) as executor:
        assert [done.result() for done in executor.map(submit, [0])] == [[1]]


def test_pickles_left_in_a_directory_are_never_loaded(slurm, here):
    class Planted:
        def __reduce__(self):
            return open, (str(here / "hit"), "w")

    slurm.path.mkdir()
    for job, kind in itertools.product(range(200), ("submitted", "0_result")):
        (slurm.path / f"{job}_{kind}.pkl").write_bytes(pickle.dumps(Planted()))
    with Executor(slurm=slurm) as executor:
        (done,) = executor.map(lambda _: int(os.environ["SLURM_JOB_ID"]), [0])
    assert done.result() < 200
    assert not (here / "hit").exists()


def test_shards_merge_to_the_result_of_one_process(slurm, here):
    line = "power ngo2017 --drops 1700 --method dual,equal -q"
    cfperf(f"{line} -o one.npz --plot one.png")
    cfperf(f"{line} -o many.npz --plot many.png --shards 3", slurm)
    for suffix in ("npz", "png"):
        assert Path(f"many.{suffix}").read_bytes() == Path(f"one.{suffix}").read_bytes()
    assert len(list(here.iterdir())) == 4


def test_a_sweep_equals_the_local_one(slurm, here):
    rng = np.random.default_rng(0)
    inputs, labels = rng.random((60, 5), np.float32), rng.integers(0, 3, 60)
    np.savez(
        data := f"{here.name}.npz",
        train_inputs=inputs,
        train_labels=labels,
        test_inputs=inputs,
        test_labels=labels,
    )
    line = f"sweep minn --data {shlex.quote(data)} --steps 4 --shift 0 --vary layers=1,2 -q"
    cfperf(f"{line} --folder one --threads 1")
    cfperf(f"{line} --folder many", slurm)
    assert Path("many/summary.csv").read_text() == Path("one/summary.csv").read_text()


def test_a_search_equals_the_local_one(slurm):
    example = shlex.quote(str(ROOT / "examples/search-quick.toml"))
    line = f"search {example} -q --population 2 --generations 1 --steps 4"
    cfperf(f"{line} --run-dir one --workers 1")
    cfperf(f"{line} --run-dir many", slurm)
    one, many = (json.loads(Path(name, "best.json").read_text()) for name in ("one", "many"))
    assert (many["architecture"], many["fitness"]) == (one["architecture"], one["fitness"])


@pytest.mark.parametrize("event", ["pre-emption", "time limit"])
def test_a_stopped_job_requeues_and_resumes(slurm, event):
    def stall_once(line):
        attempt = os.environ.get("SLURM_RESTART_COUNT", "0")
        if "SLURM_JOB_ID" in os.environ:
            with open("log", "a") as log:
                print(attempt, line.split()[2], file=log)
            if attempt == "0" and "step 8" in line:
                time.sleep(1000)

    with (
        Executor(slurm=dataclasses.replace(slurm, minutes=2)) as executor,
        ThreadPoolExecutor() as background,
    ):
        training = background.submit(train_all, {"run": TOY}, "many", executor, log=stall_once)
        wait_until(
            lambda: training.done() or "0 8" in "".join(map(Path.read_text, Path().glob("log")))
        )
        if event == "pre-emption":
            subprocess.run(["srun", "--partition=urgent", "--cpus-per-task=2", "true"], check=True)
        training.result()
    assert Path("log").read_text().splitlines() == ["0 4", "0 8", "1 12"]
    learn.train(TOY, "one", threads=1)
    assert read_run_files(Path("many/run")) == read_run_files(Path("one"))
