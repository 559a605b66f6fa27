import re
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import torch

from cfperf import learn
from support.gradients import CASES, compute_first_step, compute_relative_error
from support.toy_task import TOY, read_run_files

pytestmark = pytest.mark.slurm
BATCH_SIZES = (8, 5)
PREAMBLE = f"""
import os, signal, sys, torch
sys.path.insert(0, {str(Path(__file__).parents[1])!r})
from cfperf import learn
from support.toy_task import TOY, ToyTask
rank = int(os.environ["RANK"])
"""


def torchrun(directory, *arguments, script=None):
    if script:
        (directory / "script.py").write_text(PREAMBLE + textwrap.dedent(script))
        arguments = (*arguments, "script.py")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
    return subprocess.run(
        [*launcher, "--nproc-per-node=2", *arguments],
        cwd=directory,
        capture_output=True,
        text=True,
        timeout=600,
    )


@pytest.fixture(scope="module")
def steps_by_rank(tmp_path_factory):
    directory = tmp_path_factory.mktemp("gradients")
    script = f"""
        from support.gradients import CASES, compute_first_step
        sizes = {BATCH_SIZES}
        steps = {{(case, size): compute_first_step(case, size) for case in CASES for size in sizes}}
        torch.save(steps, f"{{rank}}.pt")
    """
    done = torchrun(directory, script=script)
    assert done.returncode == 0, done.stderr
    return [torch.load(directory / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("batch_size", BATCH_SIZES)
@pytest.mark.parametrize("case", CASES)
def test_two_ranks_find_the_gradient_of_one_process(case, batch_size, steps_by_rank):
    first, second = (steps[case, batch_size] for steps in steps_by_rank)
    loss, gradients = compute_first_step(case, batch_size)
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    assert first[0] == pytest.approx(loss, rel=1e-5)
    print(f"relative error {compute_relative_error(first[1], gradients):.1e}")
    assert compute_relative_error(first[1], gradients) < 1e-5


def test_a_killed_run_restarts_and_equals_an_uninterrupted_one(here):
    script = """
        def loss(task, model, step):
            if (rank, step, os.environ["TORCHELASTIC_RESTART_COUNT"]) == (1, 6, "0"):
                os.kill(os.getpid(), signal.SIGKILL)
            print(step, file=open(f"steps{rank}", "a"))
            inputs = torch.randn(9, 2, 3, 3)[task.share(9)]
            return (model(inputs) - inputs.mean((1, 2, 3))).square().mean()

        ToyTask.loss = loss
        os.makedirs(f"node{rank}", exist_ok=True)
        runs = [learn.train(TOY, f"node{rank}/{name}") for name in ("broken", "uninterrupted")]
        torch.save([runs[0].model.state_dict(), runs[0].test], f"{rank}.pt")
    """
    done = torchrun(here, "--max-restarts=1", script=script)
    assert done.returncode == 0, done.stderr
    steps = [*range(6), *range(4, 12), *range(12)]
    assert Path("steps1").read_text().split() == list(map(str, steps))
    assert read_run_files(here / "node0/broken") == read_run_files(here / "node0/uninterrupted")
    assert not list(Path("node1").iterdir())
    torch.testing.assert_close(torch.load("0.pt"), torch.load("1.pt"), rtol=0, atol=0)


def test_every_rank_raises_if_one_rank_fails(here):
    learn.train(TOY, "taken", width=3)
    script = """
        def attempt(*arguments, **changes):
            try:
                learn.train(TOY, *arguments, **changes)
            except Exception as error:
                print(repr(error).replace("\\n", " "), file=open(f"errors{rank}", "a"))

        attempt("taken")
        attempt(width=4 + rank)
        honest = ToyTask.loss
        ToyTask.loss = lambda *given: honest(*given) * (torch.nan if rank else 1)
        attempt()
        ToyTask.loss = lambda *given: honest(*given) * (1 / (1 - rank))
        attempt()
        ToyTask.loss = honest
        learn.train(TOY)
    """
    done = torchrun(here, script=script)
    assert done.returncode == 0, done.stderr
    for rank, last in enumerate(("by peer", "ZeroDivisionError")):
        causes = ("width was 3", "differ in their configuration", "loss is nan at step 1", last)
        for line, cause in zip(Path(f"errors{rank}").read_text().splitlines(), causes, strict=True):
            assert cause in line


def test_the_command_reports_once_and_matches_one_process(here):
    rng = np.random.default_rng(0)
    inputs, labels = rng.random((60, 5), np.float32), rng.integers(0, 3, 60)
    parts = {"train_inputs": inputs, "train_labels": labels}
    np.savez("mine.npz", **parts, test_inputs=inputs, test_labels=labels)
    settings = {"data": "mine.npz", "steps": 6, "validate_every": 4, "batch_size": 15, "shift": 0}
    flags = [f"--{name}={value}" for name, value in settings.items()]
    done = torchrun(here, "-m", "cfperf", "train", "minn", "--run-dir", "run", *flags)
    assert done.returncode == 0, done.stderr
    assert (re.findall(r"step (\d) of 6:", done.stderr), done.stdout.count("Wrote")) == (
        ["4", "6"],
        1,
    )
    alone, resumed = learn.train("minn", **settings), learn.train("minn", "run", **settings)
    assert resumed.test == pytest.approx(alone.test, rel=1e-4)
