import numpy as np

from cfperf.reproduction.sunet import figures


def test_confidence_interval_has_95_percent_coverage():
    rng = np.random.default_rng(0)
    pairs = ((rng.normal(2, 3, 5), rng.normal(0, 1, 5)) for _ in range(400))
    results = [figures.compute_mean_difference(*pair) for pair in pairs]
    assert 0.92 < np.mean([abs(gain - 2) < half for gain, half in results]) < 0.98
