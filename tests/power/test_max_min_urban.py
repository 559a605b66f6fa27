"""The iteration count, and so the time, of max-min has no outliers on urban networks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf import power
from support.urban import generate_urban_network
from support.validity import assert_valid_allocation

FLOAT_STAGE_LIMIT = 400


@pytest.mark.parametrize(
    ("ap_count", "user_count", "nonzero_count", "drop_count", "median_limit"),
    [
        (100, 40, None, 200, 30),
        (100, 40, 10, 200, 55),
        (100, 40, 5, 200, 75),
        (400, 160, None, 10, 45),
        (400, 160, 10, 20, 90),
        (400, 160, 5, 20, 110),
        (1000, 400, None, 1, 80),
        (1000, 400, 10, 3, 160),
        (1000, 400, 5, 3, 200),
    ],
)
def test_urban_drops_are_certified_without_outliers(
    ap_count, user_count, nonzero_count, drop_count, median_limit
):
    net = generate_urban_network(range(drop_count), ap_count, user_count, nonzero_count)
    result = power.solve(net)
    assert (result.status == power.Status.CERTIFIED).all()
    assert np.median(result.iterations) <= median_limit
    assert result.iterations.max() < FLOAT_STAGE_LIMIT
    assert_valid_allocation(net, result)


def test_truncated_urban_drops_are_certified_at_a_fine_tolerance():
    result = power.solve(generate_urban_network(range(40), 30, 12, 5), tol=1e-11)
    assert (result.status == power.Status.CERTIFIED).all()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 2**32 - 1),
    ap_count=st.integers(10, 300),
    serving_count=st.integers(1, 10),
    is_masked=st.booleans(),
)
def test_skipping_zero_gains_keeps_the_optimum(seed, ap_count, serving_count, is_masked):
    net = generate_urban_network([seed], ap_count, 45, None if is_masked else serving_count)
    if is_masked:
        net = net.replace(serving=power.associate(net, strongest=serving_count))
    result = power.solve(net)
    assert result.converged.all()
    assert_valid_allocation(net, result)
    order = np.random.default_rng(seed).permutation(ap_count)
    if is_masked:  # other index ranges, for the same problem
        equivalent = net.replace(gain=net.gain[:, order], serving=net.serving[:, order])
    else:  # no zeros to skip
        equivalent = net.replace(gain=net.gain + 1e-30)
    expected = power.solve(equivalent)
    assert result.objective == pytest.approx(expected.objective, rel=1e-4)
    assert result.upper_bound >= expected.objective * (1 - 1e-9)
