import itertools
import os
from pathlib import Path

import pytest

from cfperf import learn, search
from cfperf.executor import Executor


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")
def test_search_on_two_workers(compare_with_baselines, tmp_path, monkeypatch):
    """Complete searches from a trained teacher. The warm-up round starts the worker processes."""
    monkeypatch.setattr("timing.TIMEOUT_SECONDS", 8)  # the default allows one noisy round
    space = search.configure(Path(__file__).parents[1] / "examples/search-quick.toml")
    learn.train(space.base, teacher := tmp_path / "teacher", steps=30)
    space = space.override(teacher=teacher, population=8, generations=1, candidate_steps=25)
    run_directories = (tmp_path / str(number) for number in itertools.count())
    with Executor(2) as executor:
        compare_with_baselines(
            lambda: search.evolve(space, next(run_directories), executor=executor),
            space.search.budget,
            **{"one worker": lambda: search.evolve(space, next(run_directories))},
        )
