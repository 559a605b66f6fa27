import itertools

import numpy as np
import pytest
import torch

from cfperf import power
from support import edge_cases
from support.problems import make_small_network


def solve_with_pilots(net, pilots):
    return power.solve(net.replace(pilots=pilots, pilot_sequences=None)).objective


def test_methods_rank_as_published_and_guided_gains_five_percent():
    net = power.scenario("thesis-c2", drops=40)
    order = ("random", "greedy", "least-contaminated", "guided")
    means = [solve_with_pilots(net, power.assign_pilots(net, method)).mean() for method in order]
    assert means == sorted(means)
    assert means[-1] >= 1.05 * max(means[0], power.solve(net).objective.mean())


def test_guided_usually_finds_the_best_of_all_assignments(isa):
    ratios = []
    for seed in range(10):
        net = make_small_network("mask" if seed % 2 else "budgets", seed, users=6)
        all_assignments = np.array([(0, *rest) for rest in itertools.product(range(3), repeat=5)])
        ratios.append(
            solve_with_pilots(net, power.assign_pilots(net))
            / solve_with_pilots(net, all_assignments).max()
        )
    assert np.median(ratios) > 0.999


def test_guided_is_not_below_its_start_for_edge_cases():
    for seed in range(20):
        net = edge_cases.generate_networks(seed, 3)[0]
        start, guided = (
            power.assign_pilots(net, name) for name in ("least-contaminated", "guided")
        )
        assert guided.min() >= 0
        assert guided.max() < net.pilot_length
        assert (
            solve_with_pilots(net, guided) >= solve_with_pilots(net, start) * (1 - 1e-3)
        ).all(), seed


def test_least_contaminated_matches_the_reference_implementation():
    net = make_small_network(aps=9, users=12)
    expected = []
    for user in range(12):
        gain_at_strongest_ap = net.gain[net.gain[:, user].argmax(), :user]
        expected.append(
            np.bincount(np.array(expected, int), gain_at_strongest_ap, minlength=3).argmin()
        )
    assert power.assign_pilots(net, "least-contaminated").tolist() == expected


def test_greedy_matches_the_reference_implementation():
    net = make_small_network(aps=9, users=12)
    pilots = power.assign_pilots(net, "random", seed=3)
    for _ in range(4):
        worst = power.solve(net.replace(pilots=pilots), "equal").se.argmin()
        total_gain = net.gain.sum(0) * (np.arange(12) != worst)
        pilots[worst] = np.bincount(pilots, total_gain, minlength=3).argmin()
    np.testing.assert_array_equal(power.assign_pilots(net, "greedy", seed=3), pilots)


@pytest.mark.parametrize("method", power.PILOT_METHODS)
def test_batch_slices_and_tensors_get_the_same_pilots(method):
    net = power.scenario("ngo2017", drops=6, aps=20, users=30)
    batch_pilots = power.assign_pilots(net, method, seed=5)
    slice_pilots = power.assign_pilots(net[4:].to("cpu"), method, seed=5, first=4)
    assert isinstance(slice_pilots, torch.Tensor)
    np.testing.assert_array_equal(slice_pilots, batch_pilots[4:])


@pytest.mark.parametrize("convert", [np.asarray, torch.tensor])
def test_associate_selects_the_strongest_aps(convert):
    gain = np.array([[4, 0, 1], [3, 0, 1], [2, 0, 1], [1, 5, 1.0]])
    net = make_small_network(aps=4, users=3).replace(gain=convert(gain * 2.0**-30))

    def select_aps(**rule):
        return [
            np.flatnonzero(column).tolist() for column in np.asarray(power.associate(net, **rule)).T
        ]

    assert select_aps(strongest=2) == [[0, 1], [3], [0, 1]]
    assert select_aps(strongest=9) == select_aps(share=1) == [[0, 1, 2, 3], [3], [0, 1, 2, 3]]
    assert select_aps(share=0.72) == [[0, 1, 2], [3], [0, 1, 2]]
    assert select_aps(share=1e-30) == [[0], [3], [0]]
    with pytest.raises(ValueError, match="share"):
        power.associate(net, share=95)
    with pytest.raises(TypeError, match="either"):
        power.associate(net)
