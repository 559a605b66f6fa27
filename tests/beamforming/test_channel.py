import numpy as np
import pytest
import torch

from cfperf import beamforming
from support.problems import make_small_channel

H = make_small_channel().h


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"h": np.where(np.arange(3) == 2, complex(0, np.inf), H)}, r"h\[0, 0, 0, 2\]"),
        ({"h": np.asfortranarray(np.where(np.arange(3) == 1, np.nan, H))}, "finite"),
        ({"h": H[0]}, "user, user_ant, ap, ap_ant"),
        ({"noise": -90}, "dBm"),
        ({"noise": [1, 1, 1]}, "user=4"),
        ({"ap_power": None}, "at least one"),
        ({"antenna_power": np.ones((3, 4))}, "ap=4, ap_ant=3"),
        ({"serving": np.ones((4, 5))}, "ap=4, user=4"),
    ],
)
def test_invalid_channel_error_names_the_cause(change, message):
    with pytest.raises(ValueError, match=message):
        make_small_channel().replace(**change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"streams": 3}, "2 antennas of a user"),
        ({"method": "zf", "streams": 2}, "cannot separate 14 streams with 12"),
        ({"method": "wmmse", "starts": 4}, "for the dual solver"),
        ({"weights": -1}, "negative"),
        ({"warm_start": np.ones((4, 3, 14))}, "stream=7"),
    ],
)
def test_invalid_option_error_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        beamforming.solve(make_small_channel(users=7), **options)


@pytest.mark.parametrize("method", beamforming.METHODS)
@pytest.mark.parametrize("value", [np.nan, 1e200])
def test_overflow_or_mutated_input_raises_value_error(method, value):
    channel = make_small_channel()
    channel.h[1, 1, 1, 1] = value
    is_revalidated = method == "sunet" and np.isnan(value)
    with pytest.raises(ValueError, match="h must be finite" if is_revalidated else "overflowed"):
        beamforming.solve(channel, method)


def test_memory_layout_and_named_axes_do_not_matter():
    channel = make_small_channel(batch=(2, 3))
    expected = beamforming.solve(channel).precoder
    read_only = np.asfortranarray(channel.h)
    read_only.flags.writeable = False
    sionna = channel.h.transpose(0, 2, 3, 4, 5, 1).copy()
    for changed in (
        channel.replace(h=read_only),
        channel.replace(h=sionna, axes="batch,rx,rx_ant,tx,tx_ant,subcarrier"),
    ):
        np.testing.assert_array_equal(beamforming.solve(changed).precoder, expected)


def test_tensors_in_give_tensors_out():
    channel = make_small_channel(batch=(3,), serving=np.tri(4))
    lazily_conjugated = torch.tensor(channel.h.conj()).conj()
    best = beamforming.solve(channel.replace(h=lazily_conjugated), streams=2, trace=True)
    np.testing.assert_array_equal(
        best.precoder.numpy(), beamforming.solve(channel, streams=2).precoder
    )
    assert torch.equal(best.trace[:, -1], best.objective)
    with pytest.raises(ValueError, match="not differentiable"):
        beamforming.solve(channel.replace(h=torch.tensor(channel.h, requires_grad=True)))
