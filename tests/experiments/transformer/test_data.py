import numpy as np
import pytest

from cfperf import learn, power
from cfperf.experiments.transformer.presets import DEFAULT, PAPER

SMALL_HELD_OUT_SETS = {"validation_drops": 16, "test_drops": 16}


def test_data_layout_seed_fixes_aps_and_varies_drops():
    def compute_ap_correlation(net):
        return np.corrcoef(np.log(net.gain).transpose(1, 0, 2).reshape(net.aps, -1)).ravel()

    dataset = (
        PAPER.override(scenario="thesis-c1", layout_seed=5, validation_drops=128).task().dataset
    )
    expected, other = (power.scenario("thesis-c1", 128, seed=seed) for seed in (5, 6))
    nets = [
        dataset.get_batch(0).problem,
        dataset.get_batch(1).problem,
        dataset.validation[0].problem,
    ]
    for net in nets:
        assert (
            np.corrcoef(compute_ap_correlation(net), compute_ap_correlation(expected))[0, 1] > 0.95
        )
        assert np.corrcoef(compute_ap_correlation(net), compute_ap_correlation(other))[0, 1] < 0.5
    assert len({value for net in (expected, *nets) for value in net.gain[:, 0, 0]}) == 4 * 128


def test_data_padding_covers_every_user_count_and_trains():
    config = PAPER.override(fewest_users=2, width=10, steps=2, **SMALL_HELD_OUT_SETS)
    counts = (config.task().dataset.get_batch(0).problem.gain > 0).any(-2).sum(-1)
    assert set(counts) == {2, 3, 4}
    assert learn.train(config).test["percent"] > 0
    with pytest.raises(ValueError, match="fewest_users is 5, of only 4"):
        learn.train(config, fewest_users=5)


def test_data_cases_apply_their_settings_and_split_among_ranks():
    dataset = DEFAULT.task().dataset
    masked, blocked = dataset.get_batch(5), dataset.get_batch(7)
    assert (masked.problem.serving.sum(-2) == 10).all()
    assert masked.problem.pilots.max() == 7
    assert 5 < masked.weights.max() / masked.weights.min() <= 10
    assert (blocked.problem.gain == 0).mean() == pytest.approx(0.5, abs=0.05)
    half = dataset.get_batch(7, slice(4, 8))
    np.testing.assert_array_equal(half.problem.gain, blocked.problem.gain[4:])
    np.testing.assert_array_equal(half.weights, blocked.weights[4:])
