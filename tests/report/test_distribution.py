import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf.report.distribution import Distribution

PROBABILITIES = np.linspace(0, 1, 21)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.lists(st.floats(-1e6, 1e6), min_size=1), min_size=1))
def test_chunked_statistics_match_numpy(chunks):
    distribution = Distribution()
    for chunk in chunks:
        distribution.add(chunk)
    all_values = np.concatenate(chunks)
    np.testing.assert_allclose(
        distribution.quantiles(PROBABILITIES), np.quantile(all_values, PROBABILITIES), atol=1e-8
    )
    assert distribution.mean == pytest.approx(all_values.mean(), abs=1e-8)


def test_millions_of_values_keep_four_digits_in_little_memory():
    values = np.random.default_rng(0).lognormal(size=(50, 100_000))
    distribution = Distribution()
    tracemalloc.start()
    for chunk in values:
        distribution.add(chunk)
    allocated_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert allocated_bytes < values.nbytes / 3
    np.testing.assert_allclose(
        distribution.quantiles(PROBABILITIES), np.quantile(values, PROBABILITIES), 4e-5
    )
    assert distribution.mean == pytest.approx(values.mean(), rel=1e-12)


def test_mean_of_empty_distribution_is_none():
    assert Distribution().mean is None
