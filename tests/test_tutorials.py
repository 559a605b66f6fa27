"""The tutorials and the MATLAB example run, and give the results that their text states."""

import subprocess
import sys
from importlib.util import find_spec

import pytest
import scipy.io

from cfperf import power
from cfperf.cli import main
from support.manual import ROOT, read_code_blocks, read_commands, run_python_blocks

TUTORIALS = ROOT / "docs/tutorials"
PNG_SIGNATURE = b"\x89PNG"


def run_script(source, directory, required_module="numpy"):
    """Run `source` in a subprocess, since Sionna and the tutorials reseed PyTorch globally."""
    if find_spec(required_module) is None:
        pytest.skip(f"needs {required_module}")
    process = subprocess.run(
        [sys.executable, "-c", source], cwd=directory, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def run_tutorial(name, directory, required_module, expression):
    """Run a tutorial's Python blocks, and return the floats that `expression` then gives."""
    blocks = read_code_blocks(TUTORIALS / name, "python")
    source = "\n".join([*blocks, "assert report.feasible.all()", f"print(*[{expression}])"])
    output = run_script(source, directory, required_module)
    return [float(value) for value in output.splitlines()[-1].split()]


def test_matlab_tutorial_stores_certified_powers_and_a_figure(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_python_blocks(TUTORIALS / "matlab.md")
    for arguments in read_commands(TUTORIALS / "matlab.md"):
        assert main(arguments) == 0, arguments
    results = scipy.io.loadmat("powers.mat")
    assert results["dual_power"].shape == (100, 50, 16)
    assert (results["dual_status"] == power.Status.CERTIFIED).all()
    assert results["dual_se"].std() < results["equal_se"].std()
    assert (tmp_path / "cdf.pdf").read_bytes().startswith(b"%PDF")


def test_matlab_example_certifies_every_drop(tmp_path):
    output = run_script((ROOT / "examples/matlab_gains.py").read_text(), tmp_path)
    assert "100 of 100 drops are certified" in output
    assert (tmp_path / "matlab_gains.png").read_bytes().startswith(PNG_SIGNATURE)


def test_sionna_tutorial_baseline_exceeds_zero_forcing(tmp_path):
    expression = "result.objective.mean().item(), report.objective.mean().item()"
    baseline_rate, zero_forcing_rate = run_tutorial("sionna.md", tmp_path, "sionna", expression)
    assert baseline_rate > zero_forcing_rate > 0
    assert (tmp_path / "rates.png").read_bytes().startswith(PNG_SIGNATURE)


def test_training_tutorial_halves_the_gap_of_equal_power(tmp_path):
    equal_score = "cfperf.score(benchmark, power.solve(benchmark, 'equal'))"
    expression = f"report.gap.mean().item(), {equal_score}.gap.mean().item()"
    learned_gap, equal_gap = run_tutorial("own-network.md", tmp_path, "torch", expression)
    assert 0 < learned_gap < equal_gap / 2
    assert (tmp_path / "cdf.png").read_bytes().startswith(PNG_SIGNATURE)
    assert "My network &" in (tmp_path / "table.tex").read_text()
