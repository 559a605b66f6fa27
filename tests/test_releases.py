"""Results, weights and run directories that released versions wrote must keep opening whole."""

import csv
import dataclasses
import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from cfperf import beamforming, learn, power, search
from cfperf.cli import main
from cfperf.io.files import DataFile
from cfperf.io.overwrite import is_results_file
from cfperf.learn.state import State
from cfperf.learn.storage import read_json

RESULT_SUFFIXES = (".npz", ".mat", ".h5", ".csv")
each_version = pytest.mark.parametrize("version", ["0.1.0", "0.2.0", "0.3.0"])


@pytest.fixture
def releases_directory(outside):
    return outside.parent / "releases"


def read_fields(path):
    with DataFile(path) as file:
        fields = file.settings["fields"]
        arrays = {name: file.find(name).read().reshape(fields[name]["shape"]) for name in fields}
        return file.settings, arrays


@each_version
@pytest.mark.parametrize("suffix", RESULT_SUFFIXES)
@pytest.mark.parametrize("stem", ["p", "b"])
def test_results_equal_the_arrays_that_numpy_reads(releases_directory, version, stem, suffix):
    path = releases_directory / version / f"{stem}{suffix}"
    settings, arrays = read_fields(path)
    assert settings["format_version"] == 1
    assert is_results_file(path)
    with np.load(path.with_suffix(".npz")) as expected:
        assert set(arrays) == set(expected) - {"settings", "format_version"}
        for name, array in arrays.items():
            np.testing.assert_array_equal(array, expected[name])


@each_version
@pytest.mark.parametrize("suffix", RESULT_SUFFIXES)
@pytest.mark.parametrize(("stem", "command"), [("p", "power"), ("b", "beamform")])
def test_stored_solutions_score_their_stored_objective(
    releases_directory, tmp_path, version, stem, command, suffix
):
    path, output_path = releases_directory / version / f"{stem}{suffix}", tmp_path / "score.npz"
    settings, arrays = read_fields(path)
    sizes = [f"--{name}={settings[name]}" for name in ("drops", "aps", "users") if name in settings]
    arguments = [settings["source"], *sizes, f"--answer={path}", f"--output={output_path}"]
    assert main(["score", command, *arguments]) == 0
    with np.load(output_path) as scored:
        assert scored["feasible"].all()
        np.testing.assert_allclose(scored["objective"], arrays["objective"], rtol=1e-5)


@each_version
def test_every_weights_file_loads_all_its_tensors(releases_directory, version):
    paths = [
        p for p in (releases_directory / version).rglob("*.safetensors") if p.stem != "checkpoint"
    ]
    assert paths
    for path in paths:
        loaded, expected = learn.load(path).state_dict(), safetensors.torch.load_file(path)
        torch.testing.assert_close(dict(loaded), expected, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("domain", "scenario", "method"),
    [(power, "thesis-c0", "transformer"), (beamforming, "sunet", "sunet")],
)
def test_released_weights_still_approach_the_solver(releases_directory, domain, scenario, method):
    problem, path = (
        domain.scenario(scenario, 4),
        releases_directory / "0.3.0" / f"{method}.safetensors",
    )
    # max_iterations disables the repair, which would hide a damaged model.
    learned = domain.solve(problem, method, model=path, max_iterations=100)
    assert learned.objective.mean() > 0.9 * domain.solve(problem).objective.mean()


@pytest.mark.parametrize("run", ["0.1.0/minn", "0.2.0/minn", "0.2.0/search/cache/teacher"])
def test_checkpoints_restore_every_tensor_and_their_history(releases_directory, run):
    run_directory = releases_directory / run
    model = learn.load(run_directory)
    state = State(model, torch.optim.AdamW(model.parameters()))
    state.read(path := run_directory / "checkpoint.safetensors")
    torch.testing.assert_close(
        state.snapshot()[0], safetensors.torch.load_file(path), rtol=0, atol=0
    )
    with (run_directory / "metrics.csv").open() as file:
        expected = [{name: float(x) for name, x in row.items()} for row in csv.DictReader(file)]
    assert state.history == expected
    assert state.step == read_json(run_directory / "config.json", "run")["training"]["steps"]
    assert state.best_row["step"] == read_json(run_directory / "result.json", "result")["best_step"]


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_exported_phases_open(releases_directory, version):
    path = releases_directory / version / "minn/phases.npz"
    with np.load(path) as expected:
        np.testing.assert_array_equal(read_fields(path)[1]["phases"], expected["phases"])


def test_a_search_resumes_without_training_again(releases_directory, tmp_path):
    stored = releases_directory / "0.2.0/search"
    run_directory = shutil.copytree(stored, tmp_path / "search", copy_function=shutil.copyfile)
    for directory in (run_directory, *run_directory.glob("**/")):
        directory.chmod(0o755)  # the test data may be read-only
    tables = read_json(stored / "config.json", "run")
    # A setting that is newer than the run takes its dataclass default, not the preset's value.
    base = learn.configure("sunet")
    base = type(base)(
        **{name: type(table)(**tables[name]) for name, table in base.tables().items()}
    )
    space = dataclasses.replace(
        search.configure("sunet"), base=base, search=search.Search(**tables["search"])
    )
    messages = []
    result = search.evolve(space, run_directory, log=messages.append)
    expected = json.loads((stored / "best.json").read_text())
    assert messages == []
    assert (result.best.name, result.best.fitness) == (expected["name"], expected["fitness"])
    assert result.teacher_fitness == expected["teacher_fitness"]
