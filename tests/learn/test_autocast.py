"""`torch.autocast` changes no value of an evaluator, an array form or a solver."""

import numpy as np
import pytest
import torch

from cfperf import beamforming, learn, power
from cfperf.beamforming.nn.solver import PRETRAINED_WEIGHTS as SUNET_PATHS
from cfperf.power.nn.solver import PRETRAINED_WEIGHTS as TRANSFORMER_PATH
from cfperf_kernels.forms import apg, max_min, sinr, sum_rate
from cfperf_kernels.ops.sinr import convert_links
from support.problems import make_small_channel, make_small_network

NETWORK = make_small_network("everything", batch=(2,))
CHANNEL = make_small_channel(batch=(2,))
GAIN, H = NETWORK.gain.astype(np.float32), CHANNEL.h.astype(np.complex64)


def build_links(net):
    links = convert_links(net.links(net.budget()), net.gain)
    return links._replace(budget=links.budget.float())


def step_max_min(net):
    model = max_min.model(build_links(net))
    x = max_min.step(model, max_min.start(model)).x
    return apg.step(model, x, torch.ones(net.users), 0.1)[0]


def step_uplink(net):
    _, coupling, noise = sinr.uplink_coupling(build_links(net))
    return max_min.uplink_step(coupling, noise, torch.ones(net.users))


def step_sum_rate(channel):
    limits = torch.eye(channel.aps).repeat_interleave(channel.ap_antennas, 1) / 0.7
    model = sum_rate.Model(channel.h.flatten(-2), limits, torch.ones(channel.users, 1))
    dual, precoder = sum_rate.dual_step(model, sum_rate.dual_start(model))
    return sum_rate.wmmse_step(model, precoder, dual.prices)[2]


NETWORK_CALLS = {
    "downlink": lambda net: power.spectral_efficiency(net, torch.full(GAIN.shape, 0.03)),
    "uplink": lambda net: power.spectral_efficiency(net, torch.full((5,), 0.03), link="uplink"),
    "estimate_variance": lambda net: sinr.estimate_variance(build_links(net)),
    "max_min_forms": step_max_min,
    "uplink_form": step_uplink,
    "transformer": lambda net: power.solve(net, "transformer").se,
    "transformer_module": lambda net: learn.load(TRANSFORMER_PATH)(net),
}
CHANNEL_CALLS = {
    "rates": lambda channel: beamforming.rates(channel, channel.h[:, :, 0].permute(0, 2, 3, 1)),
    "sum_rate_forms": step_sum_rate,
    "sunet": lambda channel: beamforming.solve(channel, "sunet").rate,
    "sunet_module": lambda channel: learn.load(SUNET_PATHS["sunet"])(channel).abs(),
}
DTYPES = pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])


@DTYPES
@pytest.mark.parametrize("requires_grad", [False, True])
@pytest.mark.parametrize("name", NETWORK_CALLS | CHANNEL_CALLS)
def test_values_and_gradients_are_unchanged(name, requires_grad, dtype):
    def evaluate(enabled):
        is_power = name in NETWORK_CALLS
        main = torch.tensor(GAIN if is_power else H, requires_grad=requires_grad)
        with torch.autocast("cpu", dtype, enabled=enabled):
            problem = NETWORK.replace(gain=main) if is_power else CHANNEL.replace(h=main)
            values = (NETWORK_CALLS | CHANNEL_CALLS)[name](problem)
            assert torch.is_autocast_enabled("cpu") == enabled
        return values, torch.autograd.grad(values.sum(), main) if requires_grad else ()

    torch.testing.assert_close(evaluate(True), evaluate(False), rtol=0, atol=0)


@DTYPES
@pytest.mark.parametrize("as_tensors", [False, True])
@pytest.mark.parametrize(
    ("field", "method"), [(f, method) for f in (power, beamforming) for method in f.METHODS]
)
def test_every_method_is_unchanged(field, method, as_tensors, dtype):
    problem = NETWORK.replace(gain=GAIN) if field is power else CHANNEL.replace(h=H)
    problem = problem.to("cpu") if as_tensors else problem
    with torch.autocast("cpu", dtype):
        result = field.solve(problem, method)
    np.testing.assert_array_equal(result.objective, field.solve(problem, method).objective)
