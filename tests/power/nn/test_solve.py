"""`power.solve` with the pretrained transformer."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from cfperf import learn, power
from cfperf.learn import inference
from cfperf.learn.repair import WITHOUT_REPAIR
from cfperf.power.nn.solver import PRETRAINED_WEIGHTS
from support import edge_cases
from support.learned_problems import build_urban_networks
from support.presets import assert_trained_by_preset
from support.problems import NETWORK_FEATURES, make_small_network, make_sparse_networks
from support.validity import assert_valid_allocation

SEED = 4242
WEIGHTS = np.array([1, 2, 0.5, 3, 1])


def compute_fraction_of_optimum(net, **options):
    actual = power.solve(net, "transformer", **WITHOUT_REPAIR, **options)
    assert_valid_allocation(net, actual, **options)
    best = power.solve(net, **options)
    assert (actual.objective <= best.upper_bound).all()
    return actual.objective.mean() / best.objective.mean()


@pytest.mark.parametrize(
    ("name", "sizes", "least"),
    [
        ("thesis-c0", {"drops": 200}, 0.995),
        ("thesis-c1", {"drops": 50}, 0.995),
        ("thesis-c2", {"drops": 50}, 0.995),
        ("ngo2017", {"drops": 50}, 0.99),
        ("thesis-c2", {"drops": 6, "aps": 400, "users": 160}, 0.99),
        ("thesis-c2", {"drops": 3, "aps": 1000, "users": 200}, 0.99),
    ],
)
def test_pretrained_weights_come_near_the_certified_optimum(name, sizes, least):
    assert compute_fraction_of_optimum(power.scenario(name, seed=SEED, **sizes)) > least


@pytest.mark.parametrize("feature", NETWORK_FEATURES)
def test_with_enough_iterations_every_feature_reaches_the_optimum(feature):
    net = make_small_network(feature, batch=(40,))
    model = power.nn.Transformer(power.nn.TransformerSettings(iterations=64, layers=0))
    actual = power.solve(net, "transformer", weights=WEIGHTS, model=model, **WITHOUT_REPAIR)
    assert_valid_allocation(net, actual, weights=WEIGHTS)
    assert np.median(actual.objective / power.solve(net, weights=WEIGHTS).objective) > 0.999


@pytest.mark.parametrize("feature", [name for name in NETWORK_FEATURES if name != "everything"])
def test_pretrained_weights_carry_over_to_each_feature(feature):
    assert (
        compute_fraction_of_optimum(make_small_network(feature, batch=(40,)), weights=WEIGHTS)
        > 0.98
    )


def test_pretrained_file_is_small_and_is_what_the_preset_trains():
    assert PRETRAINED_WEIGHTS.stat().st_size < 400_000
    settings, preset = learn.load(PRETRAINED_WEIGHTS).settings, learn.configure("transformer")
    assert_trained_by_preset(PRETRAINED_WEIGHTS, "transformer")
    assert settings.iterations <= 6
    assert max(preset.data.aps) <= 100


def test_searched_weights_are_their_presets_and_halve_the_gap():
    name, net = "transformer-searched", power.scenario("thesis-c2", 32, seed=SEED)
    assert_trained_by_preset(PRETRAINED_WEIGHTS.with_stem(name), name)
    bound = power.solve(net, tol=1e-6).upper_bound.mean()
    hand_set, searched = (power.solve(net, "transformer", model=m).objective for m in (None, name))
    assert bound - searched.mean() < (bound - hand_set.mean()) / 2


@pytest.mark.parametrize(
    ("aps", "users", "options"),
    [(50, 20, {"threshold": 1e-11}), (100, 40, {"nonzero_count": 5}), (100, 40, {})],
)
def test_pretrained_weights_reach_99_percent_on_urban_gains_without_repair(aps, users, options):
    net = build_urban_networks(SEED, 64, aps, users, **options)
    actual = power.solve(net, "transformer", **WITHOUT_REPAIR)
    optimum = power.solve(net).upper_bound
    assert np.mean(actual.objective / optimum) >= 0.99
    assert np.median(actual.upper_bound / optimum) < 1.05


@pytest.mark.parametrize("feature", NETWORK_FEATURES)
def test_balancing_is_feasible_and_never_lowers_the_minimum(feature):
    net, previous = make_small_network(feature, batch=(20,)), 0
    for step_count in (None, 1, 2, 64):
        settings = power.nn.TransformerSettings(iterations=2, balancing_steps=step_count)
        model = power.nn.Transformer(settings).double().train()  # returns its last iterate
        allocation = model(net).detach().square().numpy()
        se = power.spectral_efficiency(net, allocation)
        assert power.load(net, allocation).max() <= 1 + 1e-12
        assert (se.min(-1) >= previous * (1 - 1e-12)).all()
        previous = se.min(-1)
    assert np.median(se.max(-1) / se.min(-1)) < 1 + 1e-6


def test_drop_without_repair_claims_no_convergence():
    actual = power.solve(make_small_network(batch=(3,)), "transformer")
    assert (actual.status == power.Status.UNCHECKED).all()
    assert not actual.converged.any()
    assert (actual.iterations == learn.load(PRETRAINED_WEIGHTS).settings.iterations).all()


@pytest.mark.parametrize("seed", range(4))
def test_reordering_users_or_aps_reorders_the_solution(seed):
    rng = np.random.default_rng(seed)
    net = make_small_network("everything", seed, aps=9, users=5, batch=(4,))
    aps, users = rng.permutation(9), rng.permutation(5)
    shuffled = net.replace(
        **{name: getattr(net, name)[:, aps][..., users] for name in ("gain", "serving")},
        **{name: getattr(net, name)[..., aps] for name in ("ap_power", "ap_noise")},
        **{n: getattr(net, n)[..., users] for n in ("noise", "pilot_power", "pilot_sequences")},
    )
    model = learn.load(PRETRAINED_WEIGHTS).double()
    expected = power.solve(net, "transformer", weights=WEIGHTS, model=model).power
    actual = power.solve(shuffled, "transformer", weights=WEIGHTS[users], model=model).power
    np.testing.assert_allclose(actual, expected[:, aps][..., users], rtol=1e-7, atol=1e-12)


def test_units_and_the_scale_of_the_weights_change_nothing():
    net = make_small_network(batch=(4,))
    expected = power.solve(net, "transformer", weights=WEIGHTS).se
    scaled = net.replace(gain=net.gain * 1e40, noise=net.noise * 1e40)
    actual = power.solve(scaled, "transformer", weights=1e3 * WEIGHTS).se
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_padding_changes_nothing_for_the_other_users():
    net = make_small_network(batch=(4,))
    padded = net.replace(
        gain=np.pad(net.gain, [(0, 0), (0, 0), (0, 3)]), pilots=np.pad(net.pilots, [(0, 0), (0, 3)])
    )
    actual = power.solve(padded, "transformer")
    np.testing.assert_allclose(actual.se[:, :5], power.solve(net, "transformer").se, rtol=1e-4)
    assert actual.unserved[:, 5:].all()
    assert not actual.power[..., 5:].any()


@pytest.mark.parametrize("seed", range(40))
def test_edge_case_networks_give_feasible_solutions_and_finite_gradients(seed):
    net, weights = edge_cases.generate_networks(seed, 6)
    assert_valid_allocation(net, power.solve(net, "transformer", weights=weights), weights=weights)
    gain = torch.tensor(net.gain, requires_grad=True)
    power.solve(net.replace(gain=gain), "transformer", weights=weights).objective.sum().backward()
    assert gain.grad.isfinite().all()


def test_drop_that_reaches_nobody_leaves_the_others_alone():
    net = make_sparse_networks(3, aps=40, users=6)
    serving = np.ones(net.gain.shape, bool)
    serving[1] = False
    actual = power.solve(net.replace(serving=serving), "transformer")
    assert actual.unserved[1].all()
    assert not actual.power[1].any()
    np.testing.assert_allclose(actual.se[::2], power.solve(net, "transformer").se[::2], rtol=1e-3)


def test_gradients_match_finite_differences():
    net, model = make_small_network("per-user", seed=1), learn.load(PRETRAINED_WEIGHTS).double()

    def spectral_efficiency(log_gain, ap_power, weights):
        changed = net.replace(gain=log_gain.exp(), ap_power=ap_power)
        return power.solve(changed, "transformer", weights=weights, model=model).se

    inputs = [torch.tensor(x, requires_grad=True) for x in (np.log(net.gain), np.ones(7), WEIGHTS)]
    assert torch.autograd.gradcheck(spectral_efficiency, inputs, fast_mode=True, rtol=1e-4)


def test_batch_axes_broadcast_and_are_solved_in_chunks(monkeypatch):
    net = make_small_network(batch=(3,))
    budgets = np.array([0.1, 1])[:, None, None]
    expected = [power.solve(net.replace(ap_power=p.item()), "transformer").se for p in budgets]
    monkeypatch.setattr(inference, "_CPU_CHUNK_VALUES", 4 * net.drop_values)
    actual = power.solve(net.replace(ap_power=budgets), "transformer")
    assert actual.power.shape == (2, 3, 7, 5)
    np.testing.assert_allclose(actual.se, expected, rtol=1e-4)
    assert power.solve(net[0], "transformer").objective.shape == ()
    assert power.solve(net[:0], "transformer").se.shape == (0, 5)


def test_tensors_in_give_tensors_out():
    net = make_small_network("everything", batch=(3,))
    net = net.replace(gain=net.gain.astype(np.float32))
    actual = power.solve(net.to("cpu"), "transformer")
    assert isinstance(actual.power, torch.Tensor)
    assert not actual.power.requires_grad
    np.testing.assert_array_equal(actual.power, power.solve(net, "transformer").power)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"link": "uplink"}, "does not support the uplink"),
        ({"objective": "sum-se"}, "only for max-min"),
        ({"tol": 1e-4}, "does not support tol"),
        ({"warm_start": np.ones((7, 5))}, "does not support warm_start"),
        ({"max_iterations": 1}, "max_iterations is 1"),
        ({"method": "dual", "model": PRETRAINED_WEIGHTS}, "model is for method 'transformer'"),
    ],
)
def test_what_is_not_supported_raises_error(options, message):
    with pytest.raises(ValueError, match=message):
        power.solve(make_small_network(), **{"method": "transformer"} | options)


def test_another_kind_of_model_and_too_many_users_raise_error():
    with pytest.raises(TypeError, match=r"power\.nn\.Allocator"):
        power.solve(make_small_network(), "transformer", model=torch.nn.Linear(1, 1))
    users = 10**6
    crowd = make_small_network().replace(
        gain=np.full((1, users), 1e-9), pilots=np.zeros(users, int)
    )
    with pytest.raises(MemoryError, match="GiB"):
        power.solve(crowd, "transformer")


def test_solution_of_model_of_ones_own_is_made_feasible():
    class Greedy(power.nn.Allocator):
        def __init__(self):
            super().__init__(None)
            self.level = torch.nn.Parameter(torch.tensor(3.0))

        def shares(self, links):
            return self.level.expand_as(links.gain)

    net = make_small_network("mask")
    assert_valid_allocation(net, power.solve(net, "transformer", model=Greedy()))


def test_without_torch_the_message_names_the_extra():
    program = (
        "import sys; sys.modules['torch'] = None; from cfperf import power;"
        "net = power.scenario('thesis-c0'); power.solve(net); power.solve(net, 'transformer')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "needs torch: pip install 'cfperf[torch]'" in done.stderr
