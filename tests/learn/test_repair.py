"""The learned solvers' bound, and the repair of their poor drops."""

import numpy as np
import pytest
import torch

from cfperf import beamforming, learn, power
from cfperf.beamforming.nn import SUNet, SUNetSettings
from cfperf.learn import inference
from cfperf.learn.repair import WITHOUT_REPAIR
from cfperf.power.nn import Allocator, Transformer, TransformerSettings
from support.learned_problems import build_urban_networks
from support.problems import NETWORK_FEATURES, make_small_channel, make_small_network
from support.sum_rate_families import sample_problem
from support.validity import assert_valid_allocation, assert_valid_precoder

LINE_OF_SIGHT = "line of sight, 16 antennas, 8 users"


class EqualShares(Allocator):
    """A network without a dual point."""

    def __init__(self):
        super().__init__(None)
        self.level = torch.nn.Parameter(torch.tensor(1.0))

    def shares(self, links):
        return self.level.expand_as(links.gain)


def build_untrained_transformer():
    return Transformer(TransformerSettings(iterations=3))


@pytest.mark.parametrize("build_model", [lambda: None, EqualShares])
@pytest.mark.parametrize("feature", NETWORK_FEATURES)
def test_upper_bound_is_above_the_optimum_and_near_it(feature, build_model):
    net, weights = make_small_network(feature, batch=(20,)), [1, 2, 0.5, 3, 1]
    result = power.solve(net, "transformer", weights=weights, model=build_model(), **WITHOUT_REPAIR)
    ratio = result.upper_bound / power.solve(net, weights=weights, tol=1e-9).objective
    assert result.upper_bound.dtype == np.float64
    assert ratio.min() >= 1
    assert np.median(ratio) < 1.03


@pytest.mark.parametrize("build_model", [lambda: None, build_untrained_transformer, EqualShares])
def test_transformer_repairs_exactly_the_drops_under_90_percent_of_their_bound(build_model):
    net, model = build_urban_networks(1, 100, 50, 20, threshold=1e-11), build_model()
    own = power.solve(net, "transformer", model=model, **WITHOUT_REPAIR)
    result = power.solve(net, "transformer", model=model)
    is_poor = own.objective < 0.9 * own.upper_bound
    assert_valid_allocation(net, result)
    assert is_poor.any()
    assert (result.objective >= 0.9 * result.upper_bound).all()
    assert (result.objective[is_poor] >= (1 - 1e-4) * result.upper_bound[is_poor]).all()
    np.testing.assert_array_equal(result.power[~is_poor], own.power[~is_poor])
    np.testing.assert_array_equal(result.converged, is_poor)
    np.testing.assert_array_equal(result.iterations > own.iterations, is_poor)
    expected = np.where(is_poor, power.Status.CERTIFIED, power.Status.UNCHECKED)
    np.testing.assert_array_equal(result.status, expected)


def test_transformer_result_warm_starts_the_dual_solver():
    net = power.scenario("thesis-c2", 8)
    warm = power.solve(net, warm_start=power.solve(net, "transformer"))
    assert warm.converged.all()
    assert warm.iterations.sum() < power.solve(net).iterations.sum() / 2


def build_large_overload():
    """No one user matters here, so only the stationarity residual can flag the drops."""
    channel = beamforming.scenario("sunet", 2, seed=5, users=64)
    return channel, {"model": SUNet(SUNetSettings(solves=1, steered=False))}


@pytest.mark.parametrize(
    "build_case",
    [
        lambda: sample_problem("interference, 4 links", 40, 100, 2),
        lambda: sample_problem("MIMO interference, 3 links of 2 x 2", 30, 100, 2),
        lambda: sample_problem("weights 1 to 10, 4 APs of 1 antenna, 8 users", 30, 100, 2),
        lambda: (sample_problem(LINE_OF_SIGHT, 20, 100, 2)[0], {"model": SUNet()}),
        build_large_overload,
    ],
)
def test_sunet_repair_leaves_at_most_one_percent_under_90_percent(build_case):
    channel, options = build_case()
    weights = options.get("weights", 1.0)
    own = beamforming.solve(channel, "sunet", **options, **WITHOUT_REPAIR)
    result = beamforming.solve(channel, "sunet", **options)
    reference = beamforming.solve(channel, weights=weights)
    assert_valid_precoder(channel, result, weights, tolerance=1e-6)
    assert (own.objective < 0.9 * reference.objective).any()
    assert np.mean(result.objective < 0.9 * reference.objective) <= 0.01
    assert (result.objective >= own.objective).all()
    is_replaced = result.status != beamforming.Status.UNCHECKED
    np.testing.assert_array_equal(result.precoder[~is_replaced], own.precoder[~is_replaced])
    np.testing.assert_array_equal(result.status[is_replaced], reference.status[is_replaced])
    np.testing.assert_array_equal(result.converged, is_replaced & reference.converged)
    total = own.iterations + reference.iterations
    np.testing.assert_array_equal(result.iterations[is_replaced], total[is_replaced])


@pytest.mark.parametrize("limits", [{"antenna_power": 0.3}, {"total_power": 2.0}])
def test_repair_honours_every_limit_of_users_network(limits):
    class FirstAntenna(beamforming.nn.Beamformer):
        supports = ("antenna_power", "total_power")

        def __init__(self):
            super().__init__(None)
            self.scale = torch.nn.Parameter(torch.tensor(1.0))

        def design(self, channel, weights):
            return self.scale * channel.h[:, :, 0].permute(0, 2, 3, 1)

    channel = make_small_channel(batch=(3,), ap_power=None, **limits)
    result = beamforming.solve(channel, "sunet", model=FirstAntenna())
    assert_valid_precoder(channel, result)
    np.testing.assert_allclose(result.objective, beamforming.solve(channel).objective)


@pytest.mark.parametrize(
    ("field", "method", "scenario"),
    [(power, "transformer", "thesis-c2"), (beamforming, "sunet", "sunet")],
)
def test_scenarios_need_no_repair(field, method, scenario):
    result = field.solve(field.scenario(scenario, 16), method)
    assert (result.status == field.Status.UNCHECKED).all()
    assert np.ptp(result.iterations) == 0


@pytest.fixture(params=["transformer", "sunet"])
def poor_case(request):
    """The field, the name of the main array, the problem and the options of `solve`."""
    options = {"method": request.param}
    if request.param == "sunet":
        channel = sample_problem(LINE_OF_SIGHT, 30, 6, 3)[0]
        return beamforming, "h", channel, options | {"model": SUNet()}
    net = build_urban_networks(3, 6, 50, 20, threshold=1e-11).replace(pilot_length=20)
    return power, "gain", net, options | {"model": build_untrained_transformer()}


def test_gradients_and_max_iterations_keep_the_fixed_cost(poor_case):
    field, name, problem, options = poor_case
    tracked = problem.replace(**{name: torch.tensor(problem.main, requires_grad=True)})
    limited, differentiable = (
        field.solve(problem, max_iterations=100, **options),
        field.solve(tracked, **options),
    )
    assert differentiable.objective.requires_grad
    np.testing.assert_allclose(differentiable.objective.detach(), limited.objective, rtol=1e-5)
    for result in (limited, differentiable):
        assert (result.iterations == 3).all()
        assert (result.status == int(field.Status.UNCHECKED)).all()
    with torch.no_grad():
        assert (field.solve(tracked, **options).iterations > 3).any()


def test_function_transforms_differentiate_the_network_without_repair(poor_case):
    field, name, problem, options = poor_case
    main = torch.tensor(problem.main, requires_grad=True)

    def compute_objective(values):
        return field.solve(problem.replace(**{name: values}), **options).objective.sum()

    (expected,) = torch.autograd.grad(compute_objective(main), main)
    gradient = torch.func.grad(compute_objective)(main.detach())
    assert (gradient - expected).norm() < 1e-3 * expected.norm()


def test_repair_is_the_same_for_tensors_and_for_any_partition(poor_case, monkeypatch):
    field, _, problem, options = poor_case
    weights = np.linspace([1], [2], 2)[..., None] ** np.linspace(0, 1, problem.users)
    expected = field.solve(problem, weights=weights, **options)
    monkeypatch.setattr(inference, "_CPU_CHUNK_VALUES", 5 * problem.drop_values)
    with torch.inference_mode():
        result = field.solve(problem.to("cpu"), weights=weights, **options)
    assert expected.converged.any()
    assert (result.status.shape, result.status.dtype) == ((2, 6), torch.int32)
    np.testing.assert_array_equal(result.status, expected.status)
    np.testing.assert_allclose(result.objective, expected.objective, rtol=2e-4)


@pytest.mark.parametrize(
    ("field", "method", "scenario", "expected"),
    [
        (power, "transformer", "ngo2017", [1.418992, 1.4650957, 1.4266141]),
        (beamforming, "sunet", "sunet", [289.50026, 285.46659, 274.35629]),
    ],
)
def test_released_weights_give_their_released_results(outside, field, method, scenario, expected):
    """`expected` is the output of release 0.3.0."""
    model = learn.load(outside.parent / "releases" / "0.3.0" / f"{method}.safetensors")
    result = field.solve(field.scenario(scenario, 3), method, model=model)
    np.testing.assert_allclose(result.objective, expected, rtol=1e-5)
