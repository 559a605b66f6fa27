import csv
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from cfperf import learn
from cfperf.cli import main
from cfperf.reproduction import minn as minn_figures

ROOT = Path(__file__).parents[3]
TINY = "--data mine.npz --steps 6 --validate-every 4 --batch-size 50 --shift 0"


@pytest.fixture
def command(arrays, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.savez("mine.npz", **arrays)
    return lambda line: (main(shlex.split(line)), *capsys.readouterr())


def test_train_writes_run_that_python_repeats(command):
    Path("run.toml").write_text('preset = "minn"\n[model]\nlayers = 3\nshape = [9, 9]')
    line = f"train run.toml --run-dir 'a $run' {TINY} --shape 4,5 --mean-power-dbm -3"
    status, out, err = command(line)
    assert status == 0
    assert re.findall(r"step (\d) of 6", err) == ["4", "6"]
    assert {path.name for path in Path("a $run").iterdir()} == {
        *("config.json", "checkpoint.safetensors", "weights.safetensors", "metrics.csv"),
        *("result.json", "curves.png", "phases.npz", "phases.png", "power.png"),
    }
    assert np.load("a $run/phases.npz")["phases"].shape == (3, 4, 5)
    settings = {"steps": 6, "validate_every": 4, "batch_size": 50, "shift": 0, "shape": (4, 5)}
    run = learn.train("run.toml", data="mine.npz", mean_power_dbm=-3, **settings)
    assert f"{run.test['loss']:.5g}" in out.splitlines()[-3]
    status, _, err = command(f"{line} --seed 1")
    assert (status, "training.seed was 0 and is now 1" in err) == (1, True)


def test_digital_baseline_draws_only_its_curves(command):
    assert command(f"train minn --run-dir run {TINY} --digital true -q")[::2] == (0, "")
    assert [path.name for path in Path("run").glob("*.png")] == ["curves.png"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"train minn --run-dir run {TINY} --layer 2", "did you mean layers?"),
        (f"train minn --run-dir run {TINY} --layers two", "layers must be an integer"),
        ("train nothing.toml --run-dir run", "neither a file nor one of the presets"),
        ("train minn --run-dir run --data .", "has no file train-images"),
        (f"reproduce minn --folder run {TINY} --figures 7", "figures must be one of 2, 3"),
        (f"reproduce minn --folder run {TINY} --digital true", "has no channel"),
    ],
)
def test_failure_is_one_line_and_writes_nothing(command, line, message):
    status, out, err = command(line)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
    assert not Path("run").exists()


def test_reproduce_averages_seeds_in_milliwatts(command):
    status, *_ = command(f"reproduce minn --figures 6 --seeds 2 --folder out {TINY} -q")
    assert status == 0
    assert Path("out/minn-fig6.png").read_bytes().startswith(b"\x89PNG")
    with open("out/minn-fig6.csv") as file:
        rows = list(csv.DictReader(file))
    results = [
        json.loads(path.read_text())["test"]
        for path in Path("out/runs").glob("gamma=1.0,*/result.json")
    ]
    assert (len(rows), len(results)) == (5, 2)
    power = 10 * np.log10(np.mean([result["power_mw"] for result in results]))
    assert float(rows[-1]["power (dBm)"]) == pytest.approx(power)


def test_power_figure_has_every_baseline(command):
    assert command("reproduce minn --figures 3 --folder out --data mine.npz --steps 1 -q")[0] == 0
    with open("out/minn-fig3.csv") as file:
        rows = list(csv.DictReader(file))
    assert {row["line"] for row in rows} == {
        "power control",
        "fixed power",
        "frozen stack",
        "no stack",
    }
    for row in rows:
        assert float(row["power (dBm)"]) == pytest.approx(float(row["value"]), abs=0.1)


def test_figures_share_their_common_runs():
    base = learn.configure("minn-paper", **minn_figures.FULL_SETTINGS)
    points = minn_figures.plan_points(base, list(minn_figures.FIGURES), seeds=2)
    assert [point.figure for point in points if "seed=1" in point.runs] == ["2", "4", "5", "6"]
    named = {}
    for point in points:
        for name, config in point.runs.items():
            assert named.setdefault(name, config) == config
    assert named["seed=1"].model.layout == 1


@pytest.mark.parametrize("line", ["train minn --run-dir run", "reproduce minn"])
def test_without_torch_the_command_says_what_to_install(line, tmp_path):
    script = "import sys; sys.modules['torch'] = None; from cfperf.cli import main; exit(main())"
    done = subprocess.run(
        [sys.executable, "-c", script, *line.split()], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "needs torch: pip install 'cfperf[torch]'" in done.stderr


@pytest.mark.parametrize("page", ["guide/training.md", "guide/minn.md"])
def test_manual_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": __name__}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL):
        exec(block, namespace)
    assert namespace["run"].validation["loss"] < 0.2
