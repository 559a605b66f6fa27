import csv
import dataclasses
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

torch = pytest.importorskip("torch")
from cfperf import learn, search  # noqa: E402
from cfperf.executor import Executor  # noqa: E402
from cfperf.experiments import searching  # noqa: E402
from support.toy_space import ToySpace, make_toy_space  # noqa: E402
from support.toy_task import TOY, Toy  # noqa: E402


def read_outcome(directory):
    return [(directory / name).read_bytes() for name in ("best.json", "weights.safetensors")]


def lines(path):
    return path.read_text().splitlines()


def test_best_model_is_stored_with_the_weights_that_earned_its_fitness(tmp_path):
    result = search.evolve(make_toy_space(), tmp_path)
    best = json.loads((tmp_path / "best.json").read_text())
    assert (best["format_version"], best["evaluations"]) == (1, 12)
    assert best["fitness"] == max(one.fitness for one in result.candidates)
    model = learn.load(tmp_path, Toy)
    assert best["architecture"].items() <= model.settings.plain().items()
    assert best["cost"] == 15 * model.settings.width + 1
    config = result.space.config(best["architecture"]).override(steps=4)
    teacher = tmp_path / "cache/teacher/weights.safetensors"
    again = learn.train(search.student(result.space, config, teacher), threads=1)
    assert best["fitness"] == -again.validation["loss"]
    torch.testing.assert_close(model.state_dict(), again.model.state_dict(), rtol=0, atol=0)


def test_candidates_start_from_the_teacher(tmp_path):
    space = make_toy_space({"width": [6]}).override(steps=100, candidate_learning_rate=0)
    losses = {
        mapping: -search.evolve(space, tmp_path / mapping, mapping=mapping).best.fitness
        for mapping in ("zero", "one", "off")
    }
    assert 5 * losses["zero"] < losses["off"] < losses["one"]
    assert not (tmp_path / "off/cache/teacher").exists()


def test_workers_change_nothing_and_survive_candidate_that_kills_them(tmp_path):
    search.evolve(make_toy_space(), tmp_path / "one", objective="front")
    with Executor(2) as executor:
        search.evolve(make_toy_space(), tmp_path / "two", objective="front", executor=executor)
        faulty = make_toy_space({"fault": ["crash", "loss", "gradient", ""]})
        result = searching.search_and_draw(faulty, tmp_path / "faults", executor=executor)
    assert read_outcome(tmp_path / "one") == read_outcome(tmp_path / "two")
    assert result.exhausted
    assert result.best.architecture == {"fault": ""}
    rows = csv.DictReader(lines(tmp_path / "faults/candidates.csv"))
    errors = {row["fault"]: row["error"] for row in rows}
    assert "died of signal 9" in errors["crash"]
    assert "the loss is nan" in errors["loss"]
    assert "gradient's norm" in errors["gradient"]
    # Were the crash not on record, it would now end this process.
    assert len(search.evolve(faulty, tmp_path / "faults").failed) == 3


def test_kill_loses_only_the_evaluation_in_flight(tmp_path):
    training_log = tmp_path / "training_log"
    command = [
        sys.executable,
        "-c",
        "import runpy; runpy.run_module('support.toy_space', None, '__main__')",
    ]
    killed = subprocess.run(
        [*command, tmp_path / "killed", training_log, "7"],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
    )
    assert killed.returncode == -signal.SIGKILL
    assert not (tmp_path / "killed/best.json").exists()
    search.evolve(make_toy_space(training_log=training_log), tmp_path / "killed", objective="front")
    search.evolve(make_toy_space(), tmp_path / "uninterrupted", objective="front")
    assert read_outcome(tmp_path / "killed") == read_outcome(tmp_path / "uninterrupted")
    assert (len(lines(training_log)), len(set(lines(training_log)))) == (13, 12)


def test_comparison_trains_each_architecture_once_and_changes_no_search(tmp_path):
    training_log, directory = tmp_path / "training_log", tmp_path / "both"
    results = searching.compare(
        make_toy_space(training_log=training_log), directory, 2, seed=5, max_evaluations=10
    )
    runs = [run for strategy in results.values() for run in strategy]
    assert [len(run.candidates) for run in runs] == [10] * 4
    assert (
        len(lines(training_log)) == len({one.name for run in runs for one in run.candidates}) < 24
    )
    search.evolve(
        make_toy_space(), tmp_path / "alone", strategy="random", seed=6, max_evaluations=10
    )
    assert read_outcome(tmp_path / "alone") == read_outcome(directory / "random-6")
    rows = list(csv.DictReader(lines(directory / "comparison.csv")))
    assert [row["seed"] for row in rows] == ["5", "6", "mean"] * 2
    assert float(rows[4]["best fitness"]) == results["random"][1].best.fitness
    assert all(0 < float(row["hypervolume"]) <= 1 for row in rows)
    assert (directory / "comparison.png").read_bytes().startswith(b"\x89PNG")


def test_given_teacher_does_what_trained_one_does(tmp_path):
    trained = search.evolve(make_toy_space(), tmp_path / "a", generations=0)
    given = search.evolve(
        make_toy_space(), tmp_path / "b", generations=0, teacher=trained.cache / "teacher"
    )
    assert [one.fitness for one in given.candidates] == [one.fitness for one in trained.candidates]
    with pytest.raises(ValueError, match=r"inputs\.teacher was"):
        search.evolve(make_toy_space(), tmp_path / "b", generations=0, teacher=tmp_path / "a")


def test_longer_training_is_kept_only_if_it_helps(tmp_path):
    result = search.evolve(make_toy_space({"width": [2]}), tmp_path / "a", final_steps=100)
    assert result.final["fitness"] > result.best.fitness
    assert result.final["test"].keys() == {"error"}
    assert (
        read_outcome(tmp_path / "a")[1] == (tmp_path / "a/final/weights.safetensors").read_bytes()
    )
    late = make_toy_space({"fault": ["loss"]}).override(fault_step=50, final_steps=100)
    result = search.evolve(late, tmp_path / "b")
    assert "nan at step 51" in result.final["error"]
    assert read_outcome(tmp_path / "b")[1] == result.weights(result.best).read_bytes()


def test_best_model_keeps_to_limit_on_cost_that_is_known_only_afterwards(tmp_path):
    result = search.evolve(make_toy_space({"width": [1, 4]}), tmp_path / "a", max_cost=20)
    assert result.best.cost == 16
    assert result.best.fitness == min(one.fitness for one in result.candidates)
    with pytest.raises(ValueError, match="no architecture within max_cost = 10 parameters"):
        search.evolve(make_toy_space({"width": [1, 4]}), tmp_path / "b", max_cost=10)


def test_time_is_measured_once_and_kept(tmp_path, monkeypatch):
    clock = [0.0]

    def infer(self, task, model):
        clock[0] += model.settings.width

    monkeypatch.setattr(ToySpace, "infer", infer)
    monkeypatch.setattr("cfperf.search.trainer.perf_counter", lambda: clock[0])
    for _ in range(2):
        result = search.evolve(make_toy_space({"width": [2, 3]}), tmp_path, cost="time")
        assert {one.architecture["width"]: one.cost for one in result.candidates} == {2: 2, 3: 3}
        monkeypatch.undo()


def test_architecture_that_cannot_even_be_counted_is_only_failure(tmp_path, monkeypatch):
    monkeypatch.setattr(ToySpace, "cost", lambda self, chosen: self.config(chosen).model.width)
    monkeypatch.setattr(ToySpace, "decode", lambda self, genome: {"width": 2 + genome[0] / 2})
    monkeypatch.setattr(ToySpace, "valid", search.Space.valid)
    result = search.evolve(make_toy_space({"width": [2, 3]}), tmp_path, max_cost=5)
    assert [one.error for one in result.failed] == ["width must be an integer, not 2.5"]
    assert result.best.cost == 2


def test_failures_that_leave_nothing_are_errors(tmp_path):
    with pytest.raises(RuntimeError, match="all 2 candidates failed; the first: the"):
        search.evolve(make_toy_space({"fault": ["loss", "gradient"]}), tmp_path / "a")
    with pytest.raises(RuntimeError, match="teacher's training failed: the loss is nan"):
        search.evolve(make_toy_space(), tmp_path / "b", fault="loss")
    with pytest.raises(ValueError, match="metric is 'rate', but there are loss"):
        search.evolve(make_toy_space(metric="rate"), tmp_path / "c")


def test_directories_of_other_searches_raise_error_and_left_alone(tmp_path):
    space, directory = make_toy_space().override(generations=0), tmp_path / "a"
    search.evolve(space, directory)
    before = read_outcome(directory)
    with pytest.raises(ValueError, match=r"search\.seed was 0 and is now 1"):
        search.evolve(space, directory, seed=1)
    with pytest.raises(ValueError, match=r"space\.width was"):
        search.evolve(
            dataclasses.replace(space, choices={**space.choices, "width": range(2, 10)}), directory
        )
    with pytest.raises(ValueError, match=r"search\.candidate_steps was 4"):
        search.evolve(space, tmp_path / "b", cache=directory / "cache", candidate_steps=5)
    with pytest.raises(ValueError, match="different configuration"):
        learn.train(TOY, directory)
    assert read_outcome(directory) == before
