import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cfperf
from cfperf import beamforming, power

CONSTANTS = {"noise": 1, "pilot_power": 1, "pilot_length": 10, "coherence_length": 100}


@pytest.fixture(scope="module")
def network():
    return power.scenario("thesis-c0", drops=5)


def test_one_link_has_a_closed_form():
    link = power.Network(np.array([[2.0]]), ap_power=4, **CONSTANTS)
    score = cfperf.score(link, [[1.0]])
    estimated = 10 * 2**2 / (1 + 10 * 2)
    mine, best = (0.9 * np.log2(1 + watts * estimated / (watts * 2 + 1)) for watts in (1, 4))
    assert (score.feasible, score.load) == (True, 0.25)
    assert score.objective == pytest.approx(mine)
    assert score.gap == pytest.approx(1 - mine / best, abs=1e-4)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(0, 1000), st.floats(-6, 6), st.sampled_from(["downlink", "uplink"]))
def test_no_solution_exceeds_upper_bound_at_any_power(seed, exponent, link):
    rng = np.random.default_rng(seed)
    network = power.Network(rng.lognormal(size=(3, 5, 4)), ap_power=1, user_power=1, **CONSTANTS)
    answer = power.solve(network, link=link).power * 10**exponent
    score = cfperf.score(network, answer, link=link)
    used = (answer.sum(-1) if link == "downlink" else answer).max(-1)
    assert (score.gap >= -1e-9).all()
    np.testing.assert_allclose(score.load, used)
    np.testing.assert_array_equal(score.feasible, used <= 1 + 1e-5)


def test_mask_and_sign_violations_are_infeasible_but_rounding_is_not(network):
    masked = network.replace(serving=power.associate(network, strongest=4))
    answer = power.solve(masked).power / 2
    outside = np.argwhere(~masked.serving[1])[0]
    answer[1][tuple(outside)] = 0.01
    answer[2, 0, 0], answer[3, 0, 0] = -0.01, -1e-12
    assert cfperf.score(masked, answer).feasible.tolist() == [True, False, False, True, True]


@pytest.mark.parametrize("objective", power.OBJECTIVES)
def test_gap_lies_between_zero_and_one(network, objective):
    options = {"objective": objective, "weights": [1, 2, 3, 4]}
    best = power.solve(network, **options)
    assert np.abs(cfperf.score(network, best, **options).gap).max() < 2e-4
    weak = cfperf.score(network, best.power * 1e-6, **options).gap
    assert ((weak > 0.5) & (weak < 1)).all()
    np.testing.assert_array_equal(cfperf.score(network, 0 * best.power, **options).gap, 1)


def test_precoders_are_scored_against_the_converged_rate():
    channel = beamforming.scenario("sunet", 3, aps=3, users=2)
    mrt, best = (beamforming.solve(channel, method, streams=2) for method in ("mrt", "dual"))
    score = cfperf.score(channel, 2 * mrt.precoder, baselines=[])
    assert not score.feasible.any()
    np.testing.assert_allclose(score.load, 4, rtol=1e-5)
    np.testing.assert_allclose(score.reference, best.objective, rtol=1e-4)
    assert [row[0] for row in score.table.rows] == ["yours", "Dual sum-rate"]


def test_precoders_outside_a_mask_are_infeasible():
    channel = beamforming.scenario("sunet", 2, aps=2, users=2)
    masked = channel.replace(serving=np.eye(2, dtype=bool))
    answer = beamforming.solve(masked, "mrt", streams=2).precoder / 2
    answer[1, 0, 0, 3] = 0.1
    assert cfperf.score(masked, answer).feasible.tolist() == [True, False]


def test_tensors_with_gradients_are_scored_like_arrays(network):
    torch = pytest.importorskip("torch")
    equal = power.solve(network, "equal")
    amplitude = torch.tensor(equal.power).sqrt().float().requires_grad_()
    score = cfperf.score(network.to("cpu"), amplitude, convention="amplitude")
    assert score.feasible.all()
    np.testing.assert_allclose(score.rate, equal.se, rtol=1e-5)


def test_an_empty_batch(network):
    score = cfperf.score(network[:0], np.zeros((0, 10, 4)))
    assert score.gap.shape == (0,)
    assert "0/0 feasible" in str(score)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (np.ones((5, 4, 10)), r"needs \[..., ap, user\] = \(5, 10, 4\)"),
        (1.0, "has shape"),
        (np.full((5, 10, 4), np.nan), "NaN"),
        (np.ones((5, 10, 4), complex), "complex"),
    ],
)
def test_invalid_solution_raises_value_error(network, answer, cause):
    with pytest.raises(ValueError, match=cause):
        cfperf.score(network, answer)


@pytest.mark.parametrize("options", [{"convention": "dBm"}, {"strongest": 3}, {"streams": 2}])
def test_an_option_is_never_ignored(network, options):
    with pytest.raises(ValueError, match="must be one of"):
        cfperf.score(network, np.zeros((5, 10, 4)), **options)


def test_label_that_equals_a_display_name_stays_distinct(network):
    score = cfperf.score(network, power.solve(network, "equal"), label="Equal power")
    expected_names = ["Equal power", "Max-min optimal", "Equal power (cfperf)"]
    assert [row[0] for row in score.table.rows] == expected_names
