import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from cfperf.executor import Executor, JobFailed
from support.waiting import is_alive, wait_until

BUSY = """
import os, pathlib, time
from cfperf.executor import Executor

def work(_):
    pathlib.Path(f"{os.getpid()}.pid").touch()
    time.sleep(1000)

try:
    with Executor(2) as executor:
        print(list(executor.map(work, range(4))))
except KeyboardInterrupt:
    print("interrupted")
"""


def sort_outcomes(outcomes):
    return sorted(outcomes, key=lambda done: done.index)


@pytest.mark.parametrize("workers", [1, 2])
def test_a_job_that_raises_is_a_failure_and_the_rest_go_on(workers):
    with Executor(workers) as executor:
        good, bad, last = sort_outcomes(executor.map(lambda x: 1 / x, [2, 0, 4]))
    assert (good.result(), last.job, last.value) == (0.5, 4, 0.25)
    assert (bad.error, bad.died) == ("ZeroDivisionError: division by zero", False)
    assert "in <lambda>" in bad.details
    with pytest.raises(JobFailed, match="division by zero"):
        bad.result()


def test_a_worker_crash_fails_only_its_own_job():
    def run_job(job):
        if job == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        return sys.exit(3) if job == "exit" else threading.Lock() if job == "lock" else job

    with Executor(2) as executor:
        outcomes = sort_outcomes(executor.map(run_job, [0, "kill", 1, "exit", "lock", 2]))
    assert [done.value for done in outcomes] == [0, None, 1, None, None, 2]
    assert [done.index for done in outcomes if done.died] == [1, 3]
    for index, cause in {1: "signal 9", 3: "status 3", 4: "cannot pickle"}.items():
        assert cause in outcomes[index].error


def test_workers_persist_between_maps_and_end_with_the_block(tmp_path, monkeypatch):
    def get_process_state(_):
        return os.getpid(), os.getcwd(), os.environ["OMP_NUM_THREADS"]

    with Executor(2, threads=3) as executor:
        pids = {done.value[0] for done in executor.map(get_process_state, range(4))}
        monkeypatch.chdir(tmp_path)
        later = {done.value for done in executor.map(get_process_state, range(4))}
        assert later == {(pid, str(tmp_path), "3") for pid in pids}
        os.kill(idle := pids.pop(), signal.SIGKILL)
        os.waitid(os.P_PID, idle, os.WEXITED | os.WNOWAIT)
        pids = {done.result()[0] for done in executor.map(get_process_state, range(2))}
    assert len(pids) == 2
    assert not any(map(is_alive, pids))


def test_one_worker_is_this_process_unless_isolated():
    for isolated in (False, True):
        with Executor(1, isolated=isolated) as executor:
            (done,) = executor.map(lambda _: os.getpid(), [0])
        assert (done.value != os.getpid()) == isolated


def test_results_come_as_they_finish_and_an_abandoned_job_stops():
    with Executor(2) as executor:
        outcomes = executor.map(time.sleep, [1000, 0])
        assert next(outcomes).index == 1
        outcomes.close()
        assert [done.value for done in sort_outcomes(executor.map(abs, [-1, -2]))] == [1, 2]


@pytest.mark.parametrize("cause", ["Ctrl-C", "kill -9"])
def test_no_worker_outlives_its_parent(cause, tmp_path):
    (tmp_path / "script.py").write_text(BUSY)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "script.py"],
        cwd=tmp_path,
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **pipes,
    ) as parent:
        wait_until(lambda: len(list(tmp_path.glob("*.pid"))) == 2)
        os.killpg(parent.pid, signal.SIGINT) if cause == "Ctrl-C" else parent.kill()
        assert parent.communicate(timeout=300) == ("interrupted\n" * (cause == "Ctrl-C"), "")
    wait_until(lambda: not any(is_alive(path.stem) for path in Path(tmp_path).glob("*.pid")))
