import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from cfperf import power, search
from cfperf.experiments.transformer.space import SPACE, count_multiply_adds
from cfperf.learn.repair import WITHOUT_REPAIR
from cfperf.power.nn import Transformer, TransformerSettings
from support.problems import make_small_network


@pytest.mark.parametrize("seed", range(4))
def test_space_cost_matches_flop_counter(seed, monkeypatch):
    monkeypatch.setattr("cfperf_kernels.attention", lambda q, k, v, bias: q @ k.mT @ v)
    settings = SPACE.config(SPACE.decode(SPACE.sample(np.random.default_rng(seed)))).model
    with FlopCounterMode(display=False) as counter:
        Transformer(settings)(power.scenario("thesis-c2"))
    assert count_multiply_adds(settings) == pytest.approx(counter.get_total_flops() / 2, rel=0.01)


def test_space_larger_student_equals_teacher():
    torch.manual_seed(0)
    teacher, net = Transformer(TransformerSettings()), make_small_network(batch=(3,))
    torch.nn.init.normal_(teacher.steering.gates.weight, std=0.1)
    student = Transformer(TransformerSettings(layers=2, expansion=4))
    SPACE.inherit(teacher.state_dict(), student, 0)
    torch.testing.assert_close(student(net), teacher(net))


def test_space_search_writes_loadable_weights(tmp_path):
    tiny = {"problem": make_small_network(batch=(30,)), "steps": 2, "candidate_steps": 2}
    result = search.evolve(SPACE, tmp_path, initial_population=3, generations=0, **tiny)
    assert not result.failed
    solution = power.solve(make_small_network(), "transformer", model=tmp_path, **WITHOUT_REPAIR)
    assert solution.iterations == result.best.architecture["iterations"]
