import subprocess
import sys

import numpy as np
import pytest
import scipy.io
import torch

from cfperf import beamforming, learn
from cfperf.beamforming.nn import Beamformer, SUNet, SUNetSettings
from cfperf.beamforming.nn.solver import PRETRAINED_WEIGHTS
from cfperf.beamforming.nn.user_selection import select_users
from cfperf.cli import main
from cfperf.experiments.sunet.task import serve_from_strongest_aps
from cfperf.learn.repair import WITHOUT_REPAIR
from support import edge_cases
from support.presets import assert_trained_by_preset
from support.problems import make_small_channel
from support.sum_rate_families import sample_problem
from support.validity import assert_valid_precoder

SEED = 77_001  # used nowhere else
MASK = np.random.default_rng(0).random((4, 4)) < 0.7


def solve_without_repair(channel, **options):
    return beamforming.solve(channel, "sunet", **WITHOUT_REPAIR | options)


def compute_percentage(channel, starts=None, **options):
    result = solve_without_repair(channel, **options)
    return (
        100 * result.objective.mean() / beamforming.solve(channel, starts=starts).objective.mean()
    )


@pytest.mark.parametrize(
    ("size", "side", "drops"), [(16, 1000, 32), (16, 2500, 32), (32, 1000, 8), (80, 2500, 2)]
)
def test_three_solves_scale_to_larger_networks(size, side, drops):
    channel = beamforming.scenario("sunet", drops, seed=SEED, aps=size, users=size, side=side)
    assert beamforming.solve(channel, "sunet").iterations.max() == 3
    assert compute_percentage(channel) >= 99.3


def test_searched_weights_halve_the_gap():
    channel = beamforming.scenario("sunet", 64, seed=SEED)
    assert (
        100 - compute_percentage(channel, model="sunet-searched")
        < (100 - compute_percentage(channel)) / 2
    )


@pytest.mark.parametrize("preset", PRETRAINED_WEIGHTS)
def test_pretrained_weights_come_from_their_preset(preset):
    assert_trained_by_preset(PRETRAINED_WEIGHTS[preset], preset)


def test_users_directory_wins_over_pretrained_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sunet").mkdir()
    learn.save(SUNet(SUNetSettings(solves=2)), "sunet/weights.safetensors")
    assert solve_without_repair(make_small_channel(), model="sunet").iterations == 2


def test_many_solves_serve_full_load_and_masks():
    full = beamforming.scenario("sunet", 16, seed=SEED, aps=8, users=32, side=350)
    masked = serve_from_strongest_aps(beamforming.scenario("sunet", 16, seed=SEED), 4)
    # Against one dual run: the network does not search over the served users.
    assert compute_percentage(full, starts=1, max_iterations=18) >= 99.5
    assert compute_percentage(masked, starts=1) >= 99.5


@pytest.mark.parametrize("snr_db", [0, 20, 40])
def test_pretrained_weights_reach_99_percent_on_line_of_sight_without_repair(snr_db):
    channel, _ = sample_problem("line of sight, 16 antennas, 8 users", snr_db, 64, SEED)
    ratio = solve_without_repair(channel).objective / beamforming.solve(channel).objective
    assert ratio.mean() >= 0.99


def test_user_selection_keeps_one_of_identical_users_and_all_orthogonal_ones():
    rows = 100 * torch.eye(4, dtype=torch.complex128)[None, [0, 0, 0, 1, 2, 2]]
    weights = torch.tensor([[1, 1, 1, 1, 1, 2]], dtype=torch.float64)
    selected = select_users(rows, weights, 3)[0]
    assert selected[:3].sum() == 1
    assert selected[3:].tolist() == [True, False, True]


def test_meets_another_projects_weighted_rates(outside):
    stored = scipy.io.loadmat(outside / "user_channel.mat")
    nats = scipy.io.loadmat(outside / "down_without_IRS.mat")["rate_w"].ravel()[2]
    weights = 1 / stored["path_d"].ravel() / (1 / stored["path_d"]).sum()
    h = stored["pd"][:, :, None] * stored["Hd_w"]
    channel = beamforming.Channel(h, axes="user,ap_ant,drop", noise=1, ap_power=10)
    assert solve_without_repair(channel, weights=weights).objective.mean() * np.log(2) >= nats


def test_one_user_gets_the_closed_form():
    channel = make_small_channel(users=1, user_antennas=1, batch=(5,))
    amplitude = np.linalg.norm(channel.h, axis=-1).sum((1, 2, 3))
    optimum = np.log2(1 + amplitude**2 / channel.noise)
    np.testing.assert_allclose(solve_without_repair(channel).objective, optimum, rtol=5e-3)


@pytest.mark.parametrize("serving", [None, MASK])
def test_reordering_reorders_the_precoder(serving):
    rng = np.random.default_rng(1)
    budget, noise, weights = rng.uniform(0.5, 2, (3, 4))
    channel = make_small_channel(batch=(3,), ap_power=budget, noise=noise, serving=serving)
    aps, users = [2, 0, 3, 1], [3, 2, 0, 1]
    moved = beamforming.Channel(
        channel.h[:, users][:, :, :, aps],
        ap_power=budget[aps],
        noise=noise[users],
        serving=None if serving is None else serving[aps][:, users],
    )
    first = solve_without_repair(channel, weights=weights).precoder
    second = solve_without_repair(moved, weights=weights[users]).precoder
    np.testing.assert_allclose(second, first[:, aps][..., users], atol=1e-4)


def test_units_do_not_matter():
    channel = make_small_channel(batch=(3,))
    scaled = channel.replace(h=channel.h * 1e-7, ap_power=100.0, noise=0.5e-12)
    expected = 10 * solve_without_repair(channel, weights=[1, 2, 3, 4]).precoder
    got = solve_without_repair(scaled, weights=[10, 20, 30, 40]).precoder
    np.testing.assert_allclose(got, expected, atol=1e-4)


@pytest.mark.parametrize("seed", range(30))
def test_edge_case_channels_give_feasible_precoders(seed):
    channel, options = edge_cases.generate_channels(seed, 4)
    channel = channel.replace(antenna_power=None, total_power=None)
    best = solve_without_repair(channel, weights=options["weights"], max_iterations=10)
    assert_valid_precoder(channel, best, options["weights"], tolerance=1e-6)
    assert not best.converged.any()


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_edge_case_channels_give_finite_gradients(seed, training):
    channel, options = edge_cases.generate_channels(seed, 4)
    h = torch.tensor(channel.h, requires_grad=True)
    channel = channel.replace(h=h, antenna_power=None, total_power=None)
    network = learn.load(PRETRAINED_WEIGHTS["sunet-deep"]).limited(5).train(training)
    weights = torch.ones(4, channel.users) * torch.tensor(options["weights"])
    beamforming.rates(channel, network(channel, weights)).sum().backward()
    assert all(x.grad.isfinite().all() for x in (h, *network.parameters()) if x.grad is not None)
    assert h.grad is not None


def test_silent_users_and_dead_aps_get_nothing():
    channel = make_small_channel(ap_power=[1, 1, 0, 1])
    h = channel.h.copy()
    h[1], h[:, :, 0] = 0, 0
    best = beamforming.solve(channel.replace(h=h), "sunet")
    assert best.rate[1] == 0
    assert not best.precoder[[0, 2]].any()
    assert compute_percentage(channel.replace(h=h)) >= 98
    assert beamforming.solve(channel.replace(h=0 * h), "sunet").objective == 0


def test_any_batch_axes():
    channel = make_small_channel(batch=(2, 3), ap_power=np.arange(1.0, 13).reshape(3, 4))
    batched = beamforming.solve(channel, "sunet")
    alone = beamforming.solve(channel[1, 2], "sunet")
    assert (batched.objective.shape, alone.objective.shape) == ((2, 3), ())
    np.testing.assert_allclose(alone.precoder, batched.precoder[1, 2], atol=1e-5)
    by_weight = beamforming.solve(channel[1, 2], "sunet", weights=np.ones((5, 4)))
    assert by_weight.rate.shape == (5, 4)
    assert beamforming.solve(channel[0, :0], "sunet").precoder.shape == (0, 4, 3, 4)


@pytest.mark.parametrize("serving", [None, MASK])
def test_gradients_match_finite_differences(serving):
    channel = make_small_channel(serving=serving)
    h, nudge = torch.tensor(channel.h, requires_grad=True), torch.tensor(make_small_channel(1).h)

    def objective(h):
        return beamforming.solve(channel.replace(h=h), "sunet", max_iterations=4).objective

    objective(h).backward()
    with torch.no_grad():  # the step suits the network's single precision
        slope = (objective(h + 1e-3 * nudge) - objective(h - 1e-3 * nudge)) / 2e-3
    assert (h.grad.conj() * nudge).real.sum().item() == pytest.approx(slope.item(), rel=1e-2)


def test_tensors_in_give_tensors_out_without_graph():
    best = beamforming.solve(beamforming.scenario("sunet", 2).to("cpu"), "sunet", model=SUNet())
    assert best.precoder.dtype == torch.complex64
    assert not best.precoder.requires_grad


@pytest.mark.parametrize(
    ("limits", "options", "message"),
    [
        ({"antenna_power": 0.5}, {}, "does not support antenna_power"),
        ({"total_power": 2.0}, {}, "does not support total_power"),
        ({}, {"streams": 2}, "streams"),
        ({}, {"starts": 2}, "starts"),
        ({}, {"trace": True}, "trace"),
        ({}, {"warm_start": np.ones((4, 3, 4))}, "warm_start"),
        ({}, {"model": "missing.safetensors"}, "does not exist"),
        ({}, {"model": torch.nn.Linear(1, 1)}, "must be a cfperf.beamforming.nn.Beamformer"),
        ({}, {"method": "dual", "model": SUNet()}, "model is for method 'sunet'"),
    ],
)
def test_what_is_not_supported_raises_error(limits, options, message):
    with pytest.raises((ValueError, TypeError, OSError), match=message):
        beamforming.solve(make_small_channel(**limits), **({"method": "sunet"} | options))


class Matched(Beamformer):
    def __init__(self):
        super().__init__(None)
        self.scale = torch.nn.Parameter(torch.tensor(100.0))

    def design(self, channel, weights):
        return self.scale * channel.h[:, :, 0].conj().permute(0, 2, 3, 1)


def test_users_own_network_is_made_feasible():
    channel, network = make_small_channel(batch=(2,)), Matched()
    best = solve_without_repair(channel, model=network)
    assert_valid_precoder(channel, best)
    assert beamforming.load(channel, best.precoder).max() == pytest.approx(1)
    assert network.training


def test_command_takes_stored_weights(tmp_path):
    network = SUNet(SUNetSettings(solves=2, steered=False))
    learn.save(network, tmp_path / "w.safetensors")
    arguments = f"beamform sunet --drops 3 --method sunet --model {tmp_path}/w.safetensors"
    assert main([*arguments.split(), "-o", str(tmp_path / "out.npz")]) == 0
    expected = beamforming.solve(beamforming.scenario("sunet", 3), "sunet", model=network)
    np.testing.assert_allclose(np.load(tmp_path / "out.npz")["rate"], expected.rate, rtol=1e-6)


def test_without_torch_the_message_names_the_extra():
    code = (
        "import sys; sys.modules['torch'] = None; from cfperf import beamforming as b;"
        "b.solve(b.scenario('sunet'), 'sunet')"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "pip install 'cfperf[torch]'" in error
