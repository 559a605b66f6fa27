import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf import beamforming
from support import oracles
from support.problems import make_small_channel

CONSTRAINTS = {"ap_power": [1, 2, 0.5, 1], "antenna_power": 0.6, "total_power": 3.0}


def sample_precoder(channel, streams=1, seed=0):
    shape = (*channel.batch_shape, channel.aps, channel.ap_antennas, channel.users * streams, 2)
    return np.random.default_rng(seed).normal(size=shape) @ [1, 1j]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 5), st.integers(1, 3), st.integers(1, 3))
def test_numpy_and_torch_match_the_log_det_formula(seed, users, user_antennas, streams):
    channel = make_small_channel(seed, users, user_antennas, noise=np.arange(1, users + 1))
    precoder = sample_precoder(channel, streams, seed)
    expected = oracles.compute_log_det_rates(channel, precoder)
    np.testing.assert_allclose(beamforming.rates(channel, precoder), expected, atol=1e-11)
    for requires_grad in (False, True):  # numba, then the reference implementation
        for dtype, atol in ((torch.complex128, 1e-11), (torch.complex64, 1e-4)):
            tensor = torch.tensor(precoder, dtype=dtype, requires_grad=requires_grad)
            result = beamforming.rates(channel, tensor).detach()
            assert result.dtype == dtype.to_real()
            np.testing.assert_allclose(result, expected, atol=atol)


@pytest.mark.parametrize("streams", [1, 2])
@pytest.mark.parametrize("user_antennas", [1, 2])
def test_a_training_loss_passes_gradcheck(streams, user_antennas):
    channel = make_small_channel(
        users=2,
        user_antennas=user_antennas,
        serving=[[1, 0], [1, 1], [0, 1], [1, 1]],
        **CONSTRAINTS,
    )

    def compute_loss(h, unprojected):
        return beamforming.rates(channel.replace(h=h), beamforming.project(channel, unprojected))

    inputs = [
        torch.tensor(x, requires_grad=True) for x in (channel.h, sample_precoder(channel, streams))
    ]
    assert torch.autograd.gradcheck(compute_loss, inputs, fast_mode=True)


@pytest.mark.parametrize("scale", [0, 1])
def test_gradients_are_finite_at_zero_power_and_under_masks(scale):
    channel = make_small_channel(serving=np.tri(4, k=-1), ap_power=[1, 0, 1, 1])
    unprojected = torch.tensor(
        scale * sample_precoder(channel, 2), dtype=torch.complex64, requires_grad=True
    )
    beamforming.rates(channel, beamforming.project(channel, unprojected)).sum().backward()
    assert unprojected.grad.isfinite().all()


def test_load_and_project_match_the_constraint_matrix():
    channel = make_small_channel(batch=(3,), **CONSTRAINTS)
    unprojected = sample_precoder(channel)
    expected = (abs(unprojected) ** 2).sum(-1).reshape(3, -1) @ oracles.build_constraint_matrix(
        channel
    ).T
    np.testing.assert_allclose(beamforming.load(channel, unprojected), expected)
    np.testing.assert_allclose(
        beamforming.project(channel, unprojected),
        unprojected / np.sqrt(expected.max(-1))[:, None, None, None],
    )
    np.testing.assert_array_equal(
        beamforming.project(channel, unprojected / 100), unprojected / 100
    )


def test_channel_estimation_error_lowers_the_rate():
    true_channel = make_small_channel(batch=(20,), noise=0.01)
    estimate = true_channel.replace(h=true_channel.h + 0.2 * make_small_channel(1, batch=(20,)).h)
    designed = beamforming.solve(estimate)
    achieved = beamforming.rates(true_channel, designed.precoder).sum(-1)
    assert (achieved < beamforming.solve(true_channel).objective).all()
    assert (achieved < designed.objective).all()


def test_invalid_precoders_raise():
    channel = make_small_channel()
    with pytest.raises(ValueError, match="ap=4, ap_ant=3"):
        beamforming.rates(channel, np.ones((12, 4)))
    with pytest.raises(ValueError, match="finite"):
        beamforming.rates(channel, np.full((4, 3, 4), np.nan))


@pytest.mark.parametrize("requires_grad", [False, True])
def test_rates_keep_the_noise_beside_huge_interference(requires_grad):
    """Interference of 180 dB arrives along (3, 4), and a signal of 20 dB across it."""
    h = torch.tensor([[[3e9, -8], [4e9, 6]], [[1, 0], [0, 0]]], dtype=torch.complex128)
    channel = beamforming.Channel(h[..., None], ap_power=1, noise=1)
    precoder = torch.tensor(
        [[[0, 1]], [[1, 0]]], dtype=torch.complex128, requires_grad=requires_grad
    )
    assert beamforming.rates(channel, precoder)[0].item() == pytest.approx(np.log2(101), rel=1e-9)
