"""The learned solvers on a GPU, against the CPU. These run only where there is one."""

import numpy as np
import pytest

from cfperf import beamforming, learn, power
from support.learned_problems import build_urban_networks
from support.sum_rate_families import sample_problem

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize(
    ("field", "method", "scenario", "options"),
    [
        (beamforming, "sunet", "sunet", {}),
        (beamforming, "sunet", "sunet", {"serving": np.tri(16, dtype=bool)}),
        (power, "transformer", "thesis-c2", {}),
        (power, "transformer", "thesis-c2", {"aps": 400, "users": 160}),
    ],
)
def test_pretrained_weights_agree_with_the_cpu(field, method, scenario, options):
    problem = field.scenario(scenario, 8, **options)
    there = field.solve(problem.to("cuda"), method).objective
    assert there.is_cuda
    assert there.mean().item() == pytest.approx(field.solve(problem, method).objective.mean(), 1e-3)


def test_repair_runs_on_cuda_tensors():
    net = build_urban_networks(0, 8, 50, 20, threshold=1e-11).to("cuda")
    untrained = power.nn.Transformer(power.nn.TransformerSettings(iterations=2))
    channel = sample_problem("interference, 4 links", 40, 8, 0)[0].to("cuda")
    for field, problem, method, model in (
        (power, net, "transformer", untrained),
        (beamforming, channel, "sunet", None),
    ):
        result = field.solve(problem, method, model=model)
        assert result.status.is_cuda
        assert result.converged.any()
        assert (result.objective >= 0.9 * field.solve(problem).objective).all()


@pytest.mark.parametrize("preset", ["sunet", "sunet-paper", "transformer", "transformer-paper"])
def test_first_step_has_the_cpus_loss(preset):
    short = {"steps": 1, "validation_drops": 4, "test_drops": 4}
    here, there = (learn.train(preset, device=device, **short) for device in ("cpu", "cuda"))
    losses = [run.history[0]["training_loss"] for run in (here, there)]
    assert losses[1] == pytest.approx(losses[0], rel=2e-2)  # one preset is in bfloat16
