import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch

from cfperf import learn
from cfperf.cli import main
from cfperf.executor import Executor
from cfperf.experiments.grid import sweep
from cfperf.experiments.sweep import RunsFailed, train_all
from support.toy_task import TOY, ToyTask, read_run_files


@pytest.fixture
def disable_plots(monkeypatch):
    monkeypatch.setattr("cfperf.experiments.grid.train_and_draw", learn.train)


def read_rows(path):
    with open(path) as file:
        return list(csv.DictReader(file))


def test_worker_run_equals_in_process_run(tmp_path):
    configs = {"a $b": TOY, "wide": TOY.override(width=6)}
    with Executor(1, threads=1, isolated=True) as executor:
        runs = train_all(configs, tmp_path / "many", executor)
    assert list(runs) == list(configs)
    for name, config in configs.items():
        expected = learn.train(config, tmp_path / name, threads=1)
        assert read_run_files(tmp_path / "many" / name) == read_run_files(tmp_path / name)
        assert runs[name].test == expected.test
        torch.testing.assert_close(runs[name].model.state_dict(), expected.model.state_dict())


@pytest.mark.parametrize("name", ["", "..", "../out"])
def test_invalid_run_name_raises_value_error(tmp_path, name):
    with pytest.raises(ValueError, match="cannot name"):
        train_all({name: TOY}, tmp_path)


def test_summary_averages_seeds_and_sweep_can_be_extended(tmp_path, monkeypatch, disable_plots):
    first = sweep(TOY, tmp_path, vary={"width": [3]}, seeds=2, seed=5)
    steps, loss = [], ToyTask.loss
    monkeypatch.setattr(ToyTask, "loss", lambda *arguments: steps.append(1) or loss(*arguments))
    extended = sweep(TOY, tmp_path, vary={"width": np.array([3, 4])}, seeds=2, seed=5)
    assert (len(steps), extended.table.rows[0]) == (2 * 12, first.table.rows[0])
    errors = [learn.train(TOY, width=4, seed=seed).test["error"] for seed in (5, 6)]
    row = read_rows(tmp_path / "summary.csv")[1]
    assert (row["width"], row["runs"]) == ("4", "2")
    assert float(row["test error"]) == pytest.approx(np.mean(errors), rel=1e-4)
    assert float(row["test error sd"]) == pytest.approx(np.std(errors, ddof=1), rel=1e-3)


def test_failed_run_keeps_other_runs_and_summary(tmp_path, disable_plots):
    with pytest.raises(RunsFailed, match="1 of 2 runs failed; fault=loss,seed=0: the loss") as info:
        sweep(TOY, tmp_path, vary={"fault": ["loss", "no"]})
    assert list(info.value.runs) == ["fault=no,seed=0"]
    assert [row["runs"] for row in read_rows(tmp_path / "summary.csv")] == ["0", "1"]


def test_command_varies_numbers_and_lists(tmp_path, monkeypatch, capsys, disable_plots):
    monkeypatch.chdir(tmp_path)
    inputs, labels = np.random.default_rng(0).random((30, 5)), np.arange(30) % 3
    np.savez(
        "d.npz", train_inputs=inputs, train_labels=labels, test_inputs=inputs, test_labels=labels
    )
    line = "sweep minn --folder out --data d.npz --steps 2 --shift 0 --workers 1"
    assert main(shlex.split(f"{line} --vary shape=2x3,4x4 --vary 'mean-power-dbm= -3'")) == 0
    rows = read_rows("out/summary.csv")
    assert [(row["shape"], row["mean_power_dbm"]) for row in rows] == [
        ("2x3", "-3.0"),
        ("4x4", "-3.0"),
    ]
    assert learn.load("out/mean_power_dbm=-3.0,shape=2x3,seed=0").settings.shape == (2, 3)
    assert f"{float(rows[0]['test loss']):.5g}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--vary layers", "as in layers=2,4,8"),
        ("--vary layers=2 --vary layers=3", "each setting once"),
        ("--vary layer=2", "did you mean layers?"),
        ("--vary layers=2,many", "layers must be an integer"),
        ("--vary layers=2,3 --layers 4", "both set and varied"),
        ("--vary seed=1,2", "seed cannot be varied"),
        ("--vary data=a,b", "is a path"),
        ("--seeds 1000000000", "the limit is 10000"),
    ],
)
def test_invalid_sweep_fails_before_any_run(tmp_path, capsys, options, message):
    assert main(["sweep", "minn", "--folder", str(tmp_path / "out"), *options.split()]) == 1
    assert message in capsys.readouterr().err
    assert not list(Path(tmp_path).iterdir())
