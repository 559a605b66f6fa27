"""The families of training drops that are not scenarios."""

import numpy as np
import pytest

from cfperf.experiments.sunet.task import ChannelData
from cfperf.experiments.transformer.data import VariedData

CASES = [
    *((VariedData(), name) for name in ("urban", "urban-truncated", "urban-sparse")),
    *((ChannelData(), name) for name in ("line-of-sight", "correlated", "interference")),
]


def draw_problem(data, name, drops=range(200), seed=1, **sizes):
    return data.draw({"scenario": name, "aps": 12, "users": 12} | sizes, drops, seed).problem


@pytest.mark.parametrize(("data", "name"), CASES)
def test_a_drop_depends_only_on_its_seed_and_index(data, name):
    all_drops = draw_problem(data, name, range(6)).main
    np.testing.assert_array_equal(draw_problem(data, name, range(4, 6)).main, all_drops[4:])
    assert not np.array_equal(draw_problem(data, name, range(6), seed=2).main, all_drops)


def test_urban_families_zero_the_weakest_gains():
    dense, truncated, sparse = (draw_problem(*case).gain for case in CASES[:3])
    assert dense.min() > 0
    assert truncated[truncated > 0].min() >= 1e-12
    assert dense[truncated == 0].max() < 10**-10.5
    assert set((sparse > 0).sum(1).ravel()) == set(range(3, 11))
    np.testing.assert_array_equal(sparse.max(1), dense.max(1))


def test_line_of_sight_links_have_rank_one_and_span_0_to_50_db():
    h = draw_problem(ChannelData(), "line-of-sight").h
    singular_values = np.linalg.svd(h.swapaxes(2, 3), compute_uv=False)
    assert (singular_values[..., 1] < 1e-5 * singular_values[..., 0]).all()
    snr_db = 20 * np.log10(abs(h))
    assert -1e-3 < snr_db.min() < 2
    assert 48 < snr_db.max() < 50


def test_adjacent_antennas_of_correlated_links_have_correlated_powers():
    power = abs(draw_problem(ChannelData(), "correlated").h) ** 2
    power /= power.mean((1, 2, 3, 4), keepdims=True)
    assert 0.9**2 < np.corrcoef(power[..., 2].ravel(), power[..., 3].ravel())[0, 1] < 0.99**2
    assert power[..., 3].mean() == pytest.approx(1, abs=0.02)


def test_interference_channels_have_one_ap_for_each_user():
    channel = draw_problem(ChannelData(), "interference", users=3)
    np.testing.assert_array_equal(channel.serving, np.eye(3))


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (ChannelData(), "urban", "line-of-sight"),
        (VariedData(), "rural", "urban-sparse"),
    ],
)
def test_unknown_scenario_error_lists_the_families(data, name, message):
    with pytest.raises(ValueError, match=message):
        draw_problem(data, name)
