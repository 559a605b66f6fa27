import dataclasses

import numpy as np
import pytest
import torch

from cfperf import learn
from cfperf.io.files import DataFile
from cfperf.sim import Stack
from cfperf.sim.nn import MINN, Dataset, draw_positions, export_phases, power_map
from cfperf.sim.nn.networks import compute_gram_features
from cfperf.sim.nn.task import _shift_images
from support.toy_task import read_run_files


@pytest.mark.parametrize("preset", ["minn", "minn-paper"])
def test_preset_learns_and_its_weights_load(preset, small, tmp_path):
    run = learn.train(preset, tmp_path, **small)
    assert run.test["accuracy"] > 0.95
    inputs, positions = torch.from_numpy(small["arrays"].test_inputs), draw_positions(100)
    outputs = []
    for model in (run.model, learn.load(tmp_path)):
        torch.manual_seed(1)
        outputs.append(model(inputs, positions))
    torch.testing.assert_close(*outputs, rtol=0, atol=0)
    assert (outputs[0][0].argmax(-1).numpy() == small["arrays"].test_labels).mean() > 0.9


def test_default_learns_mnist_from_raw_pixels(outside):
    run = learn.train("minn", data=outside.parent / "mnist", steps=400, batch_size=64, shift=0)
    assert run.test["accuracy"] > 0.85


def test_interrupted_run_equals_uninterrupted_one(small, tmp_path):
    def interrupt(done, history):
        if done in stops:
            stops.remove(done)
            raise KeyboardInterrupt

    stops, settings = [5, 22], small | {"steps": 30, "validate_every": 4, "shift": 1}
    for _ in range(2):  # once during the power module's warm-up, and once after it
        with pytest.raises(KeyboardInterrupt):
            learn.train("minn", tmp_path / "cut", progress=interrupt, **settings)
    for name in ("cut", "uninterrupted"):
        learn.train("minn", tmp_path / name, **settings)
    assert read_run_files(tmp_path / "cut") == read_run_files(tmp_path / "uninterrupted")


def test_received_signal_has_the_physical_scale():
    model = MINN(receiver="raw", stack="none", transmit_antennas=1, initial_power_dbm=17)
    model.receiver = torch.nn.Identity()
    position = torch.tensor([5.0, 0, 1])
    received, power = model(torch.rand(1, 1, 28, 28), position.expand(20_000, 1, 3))
    assert power.flatten().tolist() == pytest.approx([10**-1.3] * 20_000)
    assert received.var(0).mean().item() == pytest.approx(0.5, rel=0.01)
    energy = 10**-1.3 / 1e-12 * model.air(position).abs().square().sum()
    assert received.mean(0).square().sum().item() == pytest.approx(energy.item(), rel=0.01)


def test_default_receiver_ignores_the_channels_phase():
    received = torch.randn(5, 8, 2, dtype=torch.complex128)
    turned = received * torch.exp(6j * torch.rand(5, 8, 1, dtype=torch.float64))
    torch.testing.assert_close(compute_gram_features(turned), compute_gram_features(received))


def test_budget_is_met_by_any_map():
    model = MINN(mean_power_dbm=-10)
    torch.nn.init.normal_(model.power.network[-1].weight, std=3)
    power = power_map(model, step=0.05)[2]
    assert power.max() > 3 * power.min()
    assert power.mean() == pytest.approx(1e-4, rel=2e-3)
    assert model.power(draw_positions(10**5)).mean().item() == pytest.approx(1e-4, rel=1e-2)


def test_gamma_and_budget_replace_each_other():
    config = learn.configure("minn", gamma=0.1)
    assert (config.fit.gamma, config.model.mean_power_dbm) == (0.1, None)
    config = config.override(mean_power_dbm=2)
    assert (config.fit.gamma, config.model.mean_power_dbm) == (None, 2)


def test_larger_gamma_lowers_the_power(small):
    low, high = (learn.train("minn", gamma=g, **small).test["power_mw"] for g in (1, 1e-3))
    assert low < high / 2


@pytest.mark.parametrize(
    ("baseline", "trained"),
    [
        ({}, {"encoder", "receiver", "power", "air"}),
        ({"bfloat16": True, "levels": 4}, {"encoder", "receiver", "power", "air"}),
        ({"warm_up": 1}, {"encoder", "receiver", "air"}),
        ({"power_control": False, "mean_power_dbm": 3}, {"encoder", "receiver", "air"}),
        ({"stack": "frozen"}, {"encoder", "receiver", "power"}),
        ({"stack": "none"}, {"encoder", "receiver", "power"}),
        ({"digital": True}, {"encoder"}),
    ],
)
def test_each_baseline_trains_only_its_own_parts(small, baseline, trained):
    settings = small | baseline | {"steps": 4, "weight_decay": 0}
    before = learn.train("minn", learning_rate=0, phase_learning_rate=0, **settings).model
    run = learn.train("minn", **settings)
    old, new = before.state_dict(), run.model.state_dict()
    assert {name.split(".")[0] for name in old if not old[name].equal(new[name])} == trained
    assert (run.model.layer is None) == ("digital" in baseline or baseline.get("stack") == "none")
    if "mean_power_dbm" in baseline:
        np.testing.assert_allclose(power_map(run.model)[2], 10**-2.7, rtol=1e-5)


def test_test_data_plays_no_part_in_training(small):
    data, settings = small["arrays"], small | {"steps": 20, "validate_every": 5}
    other = dataclasses.replace(data, test_inputs=255 - data.test_inputs)
    first, second = (learn.train("minn", **settings | {"arrays": d}) for d in (data, other))
    assert first.validation == second.validation
    assert first.test != second.test
    task = learn.configure("minn", **settings).task()
    used = {sample for step in range(40) for sample in task._get_batch_indices(step).tolist()}
    assert used == set(range(300)) - set(task.validation_indices.tolist())


def test_feature_vectors_of_any_scale_are_learned(small, arrays):
    features = {
        name: 1e-9 * array.reshape(len(array), -1) if "inputs" in name else array
        for name, array in arrays.items()
    }
    settings = small | {"arrays": Dataset(**features)}
    assert learn.train("minn", **settings).test["accuracy"] > 0.95


def test_shift_moves_whole_images():
    images = torch.zeros(200, 2, 5, 6)
    images[:, :, 2, 3] = 1
    spots = _shift_images(images, 1).nonzero()[:, 2:].view(200, 2, 2)
    assert spots[:, 0].equal(spots[:, 1])
    assert spots[:, 0].unique(dim=0).tolist() == [[r, c] for r in (1, 2, 3) for c in (2, 3, 4)]


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5"])
def test_exported_phases_rebuild_the_stack(suffix, tmp_path):
    model = MINN(shape=(3, 5), layers=2)
    model.layer.phases.data = 20 * torch.randn(2, 3, 5)
    model.layer.phases.data[0, 0, 0] = -1e-9
    export_phases(model, path := tmp_path / f"phases{suffix}")
    with DataFile(path) as file:
        phases = file.find("phases").read()
        lengths = {name: file.find(name).read().item() for name in ("wavelength", "gap", "pitch")}
    assert 0 <= phases.min() <= phases.max() < 2 * np.pi
    field = torch.randn(3, 5, dtype=torch.complex64)
    rebuilt = Stack(phases.shape[1:], len(phases), **lengths).propagate(phases, field.numpy())
    np.testing.assert_allclose(rebuilt, model.layer(field).detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"gamma": 0.1, "mean_power_dbm": 0}, "not both"),
        ({"power_control": False, "gamma": 1}, "needs the fixed power"),
        ({"arrays": "mine.npz"}, "arrays must be a sim.nn.Dataset"),
        ({"slots": 1}, "slots must be at least 2"),
        ({"classes": 5}, "classes is 5, but the data has 3"),
        ({"gap": -1}, "gap must be one positive length"),
        ({"scatterers": 10**9}, "scatterers must be from 1 to 1024"),
    ],
)
def test_invalid_settings_raise_error_before_any_file_is_written(
    small, tmp_path, settings, message
):
    with pytest.raises(ValueError, match=message):
        learn.train("minn", tmp_path / "run", **small | settings)
    assert not (tmp_path / "run").exists()


def test_invalid_inputs_raise_error():
    model = MINN()
    with pytest.raises(ValueError, match=r"must be \[sample, 1, 28, 28\]"):
        model(torch.rand(2, 28, 28), draw_positions(2))
    with pytest.raises(ValueError, match="positions has shape"):
        model(torch.rand(2, 1, 28, 28), draw_positions(3))
    with pytest.raises(ValueError, match="inputs must be finite"):
        model(torch.full((2, 1, 28, 28), torch.nan), draw_positions(2))


@pytest.mark.gpu
def test_default_learns_on_gpu(small):
    assert learn.train("minn", device="cuda", **small).test["accuracy"] > 0.95
