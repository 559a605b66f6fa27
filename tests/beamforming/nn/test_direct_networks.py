import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from cfperf import beamforming, learn
from cfperf.beamforming.nn import DenseBeamformer, DenseSettings, ModulusSettings, ModulusSUNet
from cfperf.beamforming.nn.direct import project_each_ap
from cfperf.beamforming.nn.modulus import SameSizeConvolution
from cfperf.learn.repair import WITHOUT_REPAIR
from support.torch_seed import fixed_torch_seed  # noqa: F401
from support.validity import assert_valid_precoder

SIZES = {"aps": 5, "users": 3, "ap_antennas": 2, "user_antennas": 2}
NETWORKS = {
    "modulus": lambda: ModulusSUNet(ModulusSettings(ap_antennas=2, layers=2, ap_strides=(1, 2))),
    "dense": lambda: DenseBeamformer(DenseSettings(**SIZES, widths=(8, 8))),
    "dense with phases": lambda: DenseBeamformer(DenseSettings(**SIZES, phases=True)),
}


@pytest.fixture(params=NETWORKS)
def network(request):
    model = NETWORKS[request.param]()
    for parameter in model.parameters():  # some start at zero
        parameter.data += torch.randn_like(parameter) / 10
    return model.eval()


def solve_without_repair(channel, network, **options):
    return beamforming.solve(channel, "sunet", model=network, **WITHOUT_REPAIR | options)


def convolve_with_full_padding(grid, weight, strides):
    """Remark 2 as printed, which multiplies all the zeros."""
    totals = [
        size * stride - size - stride + kernel
        for size, kernel, stride in zip(grid.shape[2:], weight.shape[2:], strides, strict=True)
    ]
    ends = [end for total in totals[::-1] for end in (total // 2, total - total // 2)]
    return functional.conv2d(functional.pad(grid, ends), weight, stride=strides)


@st.composite
def generate_architectures(draw):
    layers, values = draw(st.integers(1, 3)), {}
    for axis in ("ap", "user"):
        strides = draw(st.lists(st.integers(1, 5), min_size=layers, max_size=layers))
        kernels = [draw(st.integers(1, 9)) | stride % 2 for stride in strides]
        values |= {f"{axis}_strides": strides, f"{axis}_kernels": kernels}
    widths = [draw(st.integers(1, 8)) for _ in range(layers - 1)]
    antennas = {name: draw(st.integers(1, 3)) for name in ("ap_antennas", "user_antennas")}
    return ModulusSettings(layers=layers, widths=widths, **values, **antennas)


def test_convolution_matches_full_padding_in_values_and_gradients():
    for size, kernel, stride in itertools.product((1, 2, 5, 16), (1, 2, 3, 15, 18), (1, 2, 3, 7)):
        for order in (slice(None), slice(None, None, -1)):
            strides = (stride, 2)[order]
            layer = SameSizeConvolution(2, 3, (kernel, 3)[order], strides, bias=False).double()
            grid = torch.randn(2, 2, *(size, 7)[order], dtype=torch.float64, requires_grad=True)
            outputs = layer(grid), convolve_with_full_padding(grid, layer.weight, strides)
            assert outputs[0].shape[2:] == grid.shape[2:]
            torch.testing.assert_close(*outputs)
            upstream = torch.randn_like(outputs[0])
            gradients = [torch.autograd.grad(y, (grid, layer.weight), upstream) for y in outputs]
            torch.testing.assert_close(*gradients)


def test_layer_matches_paper_equations():
    model = ModulusSUNet(ModulusSettings(layers=1, ap_kernels=(1,), user_kernels=(1,))).double()
    channel = beamforming.scenario("sunet", 3, aps=2, users=5, ap_power=4.0)
    magnitudes = np.einsum("dunam->daumn", abs(channel.h.astype(complex))).reshape(3, 2, 5, 8) * 20

    def compute_branch(modules):
        mixed = magnitudes @ modules[0].weight.detach().numpy()[:, :, 0, 0].T
        return (mixed - mixed.mean((0, 1, 2))) / np.sqrt(mixed.var((0, 1, 2)) + 1e-5)

    (layer,) = model.layers
    residual = compute_branch(layer.convolution) + compute_branch(layer.shortcut)
    output = residual / (1 + np.exp(-compute_branch(layer.attention)))
    beams = (output[..., :4] + 1j * output[..., 4:]).swapaxes(2, 3)
    norms = np.linalg.norm(beams, axis=(2, 3), keepdims=True)
    precoder = model(channel.to("cpu")).detach().numpy()
    np.testing.assert_allclose(precoder, 2 * beams / np.maximum(norms, 1), atol=1e-5)


def test_projection_scales_only_aps_over_budget():
    channel = beamforming.scenario("sunet", 1, **SIZES, ap_power=[4, 4, 9, 0.25, 0]).to("cpu")
    components = functional.normalize(torch.randn(1, 5, 12), dim=-1).view(1, 5, 4, 3)
    precoder = project_each_ap(
        channel, components * torch.tensor([0.5, 3, 1e3, 2, 2])[:, None, None]
    )
    watts = precoder.abs().square().sum((2, 3))[0]
    torch.testing.assert_close(watts, torch.tensor([1, 4, 9, 0.25, 0]))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    generate_architectures(),
    st.integers(1, 9),
    st.integers(1, 9),
    st.integers(-12, 12),
    st.booleans(),
)
def test_precoder_is_feasible_for_any_architecture_and_size(shape, aps, users, decades, double):
    antennas = {"ap_antennas": shape.ap_antennas, "user_antennas": shape.user_antennas}
    budgets = 10.0**decades * np.arange(aps)
    channel = beamforming.scenario("sunet", 2, aps=aps, users=users, ap_power=budgets, **antennas)
    if double:
        channel = channel.replace(h=channel.h.astype(complex))
    result = solve_without_repair(channel, ModulusSUNet(shape))
    assert result.precoder.dtype == channel.h.dtype
    assert result.precoder.shape == (2, aps, shape.ap_antennas, users)
    assert beamforming.load(channel, result.precoder.astype(complex)).max() <= 1
    assert not result.converged.any()


@pytest.mark.parametrize("factor", [0, 1e-20, 1, 1e15])
def test_precoder_is_valid_at_any_gain(network, factor):
    channel = beamforming.scenario("sunet", 4, **SIZES)
    channel = channel.replace(h=channel.h * np.float32(factor))
    assert_valid_precoder(channel, solve_without_repair(channel, network))


def test_rates_are_invariant_to_units(network):
    channel = beamforming.scenario("sunet", 4, **SIZES)
    in_si = channel.replace(h=channel.h * np.float32(1e-6), ap_power=0.01, noise=1e-16)
    np.testing.assert_allclose(
        solve_without_repair(in_si, network).rate, solve_without_repair(channel, network).rate, 2e-3
    )


@pytest.mark.parametrize(
    "extra", [{"antenna_power": 0.1}, {"total_power": 2.0}, {"serving": np.eye(5, 3, dtype=bool)}]
)
def test_unsupported_constraint_raises_value_error(network, extra):
    with pytest.raises(ValueError, match=f"does not support {next(iter(extra))}"):
        solve_without_repair(beamforming.scenario("sunet", 1, **SIZES, **extra), network)


def test_weights_or_other_antenna_count_raise_value_error(network):
    with pytest.raises(ValueError, match="does not support weights"):
        solve_without_repair(beamforming.scenario("sunet", 1, **SIZES), network, weights=[1, 2, 3])
    with pytest.raises(ValueError, match="built for ap_antennas = 2, but the channel has 4"):
        solve_without_repair(
            beamforming.scenario("sunet", 1, **SIZES | {"ap_antennas": 4}), network
        )


def test_weights_file_restores_network(network, tmp_path):
    channel = beamforming.scenario("sunet", 2, **SIZES)
    learn.save(network, path := tmp_path / "weights.safetensors")
    np.testing.assert_array_equal(
        solve_without_repair(channel, path).precoder,
        solve_without_repair(channel, network).precoder,
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"user_kernels": 4}, "make the value in user_kernels odd"),
        ({"ap_kernels": 2, "ap_strides": 3}, "kernel of 2 with a stride of 3"),
        ({"widths": (4, 4, 4, 4, 8)}, "widths needs one value or 4 for 5 layers"),
        ({"ap_strides": 0}, "ap_strides must be from 1"),
    ],
)
def test_invalid_architecture_raises_value_error(changes, message):
    with pytest.raises(ValueError, match=message):
        learn.configure("sunet-paper", **changes)
