import math

import numpy as np
import torch

from cfperf import learn, power
from cfperf.experiments.transformer.presets import DEFAULT, PAPER
from cfperf.experiments.transformer.task import compute_soft_minimum
from cfperf.learn.repair import WITHOUT_REPAIR
from support.learned_problems import build_urban_networks
from support.problems import make_small_network

SMALL_HELD_OUT_SETS = {"validation_drops": 16, "test_drops": 16}


def compute_percent_of_optimum(model, net):
    result = power.solve(net, "transformer", model=model, **WITHOUT_REPAIR)
    return 100 * result.objective.mean() / power.solve(net).objective.mean()


def test_paper_preset_learns_fixed_layout():
    run = learn.train(
        PAPER, steps=150, width=30, learning_rate=1e-2, precision="float32", **SMALL_HELD_OUT_SETS
    )
    net = power.scenario("thesis-c0", 100)
    equal = 100 * power.solve(net, "equal").objective.mean() / power.solve(net).objective.mean()
    assert compute_percent_of_optimum(run.model, net) > max(90, equal + 15)


def test_default_preset_learns_from_in_memory_problem():
    net = make_small_network("everything", batch=(200,))
    # Balancing alone would close most of the untrained model's gap.
    primal_only = {"balancing_steps": None, "bound_weight": None}
    config = DEFAULT.override(
        problem=net, iterations=3, steps=60, **primal_only, **SMALL_HELD_OUT_SETS
    )
    unseen = make_small_network("everything", seed=1, batch=(100,))
    before, after = (
        compute_percent_of_optimum(config.build(net), unseen),
        compute_percent_of_optimum(learn.train(config).model, unseen),
    )
    assert 100 - after < (100 - before) / 2


def test_bound_loss_term_tightens_upper_bound():
    def measure_bound_gap(model):
        result = power.solve(unseen, "transformer", model=model, **WITHOUT_REPAIR)
        return np.mean(result.upper_bound / power.solve(unseen).objective) - 1

    net, unseen = (build_urban_networks(seed, 100, 20, 8, threshold=1e-11) for seed in (0, 1))
    config = DEFAULT.override(problem=net, iterations=4, steps=40, **SMALL_HELD_OUT_SETS)
    without_term, with_term = (learn.train(config, bound_weight=w).model for w in (None, 1))
    assert measure_bound_gap(with_term) < measure_bound_gap(without_term) / 2


def test_soft_minimum_matches_thesis_and_excludes_unserved_users():
    net = make_small_network(batch=(3,), users=3)
    net = net.replace(gain=net.gain * np.array([[1, 1, 1], [1, 0, 1], [0, 0, 0]])[:, None]).to(
        "cpu"
    )
    values = torch.tensor([1.0, 0.5, 2.0]).expand(3, 3)
    expected = [
        -math.log(np.mean(np.exp(-3 * np.array(kept)))) / 3 for kept in ([1, 0.5, 2], [1, 2], [0])
    ]
    np.testing.assert_allclose(compute_soft_minimum(values, net, 3), expected, atol=1e-6)
