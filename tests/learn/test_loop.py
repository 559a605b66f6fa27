import csv
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from cfperf import learn
from support.toy_task import TOY, Toy, ToyTask, read_run_files


def test_training_lowers_the_loss_and_logs_it(tmp_path):
    steps = []
    run = learn.train(
        TOY, tmp_path, steps=90, validate_every=40, progress=lambda done, _: steps.append(done)
    )
    assert steps == list(range(1, 91))
    assert run.test["error"] < 0.01 < run.history[0]["training_loss"]
    with (tmp_path / "metrics.csv").open() as file:
        rows = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    assert rows == run.history
    assert [row["step"] for row in rows] == [40, 80, 90]
    assert json.loads((tmp_path / "result.json").read_text())["test"] == run.test


def test_validation_chooses_the_weights(tmp_path):
    settings = {"validate_every": 20, "schedule": "constant"}
    run = learn.train(TOY, tmp_path, steps=60, fault="wrong-target", fault_step=20, **settings)
    early = learn.train(TOY, steps=20, **settings)
    assert run.best_step == 20
    assert run.validation["loss"] < run.history[-1]["validation_loss"] / 3
    assert run.test == early.test
    torch.testing.assert_close(
        learn.load(tmp_path, Toy).state_dict(), early.model.state_dict(), rtol=0, atol=0
    )


def test_kill_at_any_moment_changes_nothing(tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "support.kill_everywhere", tmp_path],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) == 12 + 3 * 11  # the steps, and three operations on each file written


def test_finished_run_is_not_trained_again(tmp_path, monkeypatch):
    first = learn.train(TOY, tmp_path)
    files = read_run_files(tmp_path)
    monkeypatch.delattr(ToyTask, "loss")
    assert learn.train(TOY, tmp_path).history == first.history
    assert read_run_files(tmp_path) == files


def test_seed_alone_decides_and_the_caller_is_undisturbed():
    threads, state = torch.get_num_threads(), torch.get_rng_state()
    first = learn.train(TOY, threads=1)
    assert (torch.get_num_threads(), torch.get_rng_state().tolist()) == (threads, state.tolist())
    torch.rand(3)
    assert learn.train(TOY, threads=1).test == first.test
    assert learn.train(TOY, threads=1, seed=1).test != first.test


def test_another_configuration_or_other_data_raises_error(tmp_path, monkeypatch):
    learn.train(TOY, tmp_path)
    files = read_run_files(tmp_path)
    with pytest.raises(ValueError, match=r"model\.width was 4 and is now 5"):
        learn.train(TOY, tmp_path, width=5)
    monkeypatch.setattr(ToyTask, "fingerprint", "other")
    with pytest.raises(ValueError, match=r"inputs\.fingerprint"):
        learn.train(TOY, tmp_path)
    assert read_run_files(tmp_path) == files


def test_directory_of_other_files_raises_error(tmp_path):
    (tmp_path / "metrics.csv").write_text("mine")
    with pytest.raises(ValueError, match="holds other files"):
        learn.train(TOY, tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_directory_in_use_raises_error(tmp_path):
    with pytest.raises(OSError, match="another process"):
        learn.train(TOY, tmp_path, progress=lambda *_: learn.train(TOY, tmp_path))


@pytest.mark.parametrize("fault", ["loss", "gradient"])
def test_divergence_keeps_the_last_good_checkpoint(tmp_path, fault):
    with pytest.raises(learn.Diverged, match=rf"{fault}.* is nan at step 7.*checkpoint of step 4"):
        learn.train(TOY, tmp_path / "bad", fault=fault, fault_step=6, schedule="constant")
    learn.train(TOY, tmp_path / "good", steps=4, schedule="constant")
    bad, good = read_run_files(tmp_path / "bad"), read_run_files(tmp_path / "good")
    assert bad["checkpoint.safetensors"] == good["checkpoint.safetensors"]
    assert "result.json" not in bad


def test_damaged_checkpoint_is_named_and_left_alone(tmp_path):
    learn.train(TOY, tmp_path)
    checkpoint = tmp_path / "checkpoint.safetensors"
    checkpoint.write_bytes(damaged := checkpoint.read_bytes()[:-10])
    with pytest.raises(ValueError, match=r"checkpoint\.safetensors is damaged"):
        learn.train(TOY, tmp_path)
    assert checkpoint.read_bytes() == damaged


def test_gradients_are_clipped():
    run = learn.train(TOY, steps=1, max_gradient_norm=1e-3)
    norm = torch.nn.utils.get_total_norm([p.grad for p in run.model.parameters()])
    assert norm.item() == pytest.approx(1e-3, rel=1e-4)


def test_one_cycle_rises_to_the_peak_and_decays_to_zero():
    factors = torch.tensor([learn.Training(steps=1000).rate_factor(step) for step in range(1000)])
    assert (factors.argmax(), factors.max().item()) == (150, pytest.approx(1, abs=1e-5))
    assert 0 < factors[-1] < factors[0] < 0.01


@pytest.mark.parametrize("device", ["tpu", "cuda:99"])
def test_missing_device_raises_error(device):
    with pytest.raises(ValueError, match="device"):
        learn.train(TOY, device=device)


@pytest.mark.gpu
def test_run_moves_from_gpu_to_cpu(tmp_path):
    run = learn.train(TOY, tmp_path, steps=90, device="cuda")
    assert run.model.device.type == "cuda"
    assert learn.train(TOY, tmp_path, steps=90).test["error"] < 0.01
