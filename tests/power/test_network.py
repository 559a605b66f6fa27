import numpy as np
import pytest
import torch

from cfperf import power
from support.problems import make_small_network


def replace_entry(array, value):
    changed = np.array(array, dtype=float)
    changed.flat[8] = value
    return changed


GAIN = make_small_network().gain


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"gain": replace_entry(GAIN, np.nan)}, r"finite, but gain\[1, 3\] is nan"),
        ({"gain": replace_entry(GAIN, np.inf).astype(np.float32)}, "finite"),
        ({"gain": 10 * np.log10(GAIN)}, r"is this in dB\?"),
        ({"gain": torch.tensor(-GAIN)}, r"is this in dB\?"),
        ({"gain": GAIN[0]}, r"needs the axes \[..., ap, user\]"),
        ({"gain": GAIN[:0]}, "none of them empty"),
        ({"gain": GAIN * 1j}, "must be real"),
        ({"gain": "gains.mat"}, "must be numeric"),
        ({"gain": np.ma.masked_less(GAIN, 1e-12)}, "masked entries"),
        ({"noise": 0}, "noise must be positive"),
        ({"noise": -92}, "dBm"),
        ({"noise": None}, "noise is required"),
        ({"noise": np.arange(1, 6)}, "ap_noise"),
        ({"ap_power": np.ones(5)}, r"\[..., ap=7\]"),
        ({"ap_power": np.ones((2, 7)), "noise": np.ones((3, 1))}, "batch shape"),
        ({"pilots": None}, r"user count \(5\) exceeds pilot_length \(3\)"),
        ({"pilots": [1, 2, 3, 4, 4]}, "names 4 orthogonal pilots"),
        ({"pilots": [0.5, 1, 2, 2.5, 1]}, "names 4 orthogonal pilots"),
        ({"pilots": [0, 1, np.nan, 1, 1]}, "finite"),
        ({"pilots": [0, 1]}, "user=5"),
        ({"pilot_sequences": np.ones((3, 5))}, "not both"),
        ({"pilots": None, "pilot_sequences": np.ones((5, 3))}, "symbol=3, user=5"),
        ({"pilots": None, "pilot_sequences": np.eye(3, 5)}, "column of zeros"),
        ({"pilot_length": 50}, "less than coherence_length"),
        ({"antennas": 2.5}, "one integer"),
        ({"antennas": 0}, "at least 1"),
        ({"serving": np.ones((5, 7))}, "ap=7, user=5"),
        ({"serving": np.full((7, 5), 0.5)}, "only 0 and 1"),
    ],
)
def test_invalid_network_error_names_the_cause(change, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make_small_network().replace(**change)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "cvx"}, "dual, apg"),
        ({"method": "dual", "objective": "sum-se"}, "only for max-min"),
        ({"link": "sidelink"}, "downlink, uplink"),
        ({"tol": 0}, "tol"),
        ({"tol": np.nan}, "tol"),
        ({"weights": [1, 0, 1, 1, 1]}, "positive"),
        ({"threads": 0}, "threads"),
        ({"max_iterations": 0}, "at least 1"),
        ({"warm_start": np.ones((7, 5))}, "its own results"),
        ({"method": "apg", "warm_start": np.ones((5, 7))}, "ap=7, user=5"),
    ],
)
def test_invalid_option_error_names_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        power.solve(make_small_network(), **options)


def test_a_link_needs_its_budget():
    with pytest.raises(ValueError, match="uplink needs user_power"):
        power.solve(make_small_network().replace(user_power=None), link="uplink")


@pytest.mark.parametrize("method", power.METHODS)
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_overflow_or_mutated_input_raises_value_error(method, value):
    net = make_small_network()
    net.gain[2, 2] = value
    message = "overflowed"
    if method == "transformer":  # validates each chunk of the network again
        message = "gain must be at most 1" if np.isfinite(value) else "gain must be finite"
    with pytest.raises(ValueError, match=message):
        power.solve(net, method)


def test_oversized_problem_raises_memory_error():
    users = 10**6
    net = make_small_network().replace(
        gain=np.broadcast_to(1e-9, (1, users)), pilots=np.zeros(users, int)
    )
    with pytest.raises(MemoryError, match="GiB"):
        power.solve(net)


def test_labels_of_any_numbering_and_orthogonal_sequences_are_the_same_pilots():
    net = make_small_network()
    expected = power.solve(net).power
    for labels in (net.pilots + 1, 7.5 * net.pilots - 100, net.pilots.astype(np.uint8)):
        np.testing.assert_array_equal(power.solve(net.replace(pilots=labels)).power, expected)
    sequences = 3 * np.fft.fft(np.eye(3))[:, net.pilots]
    result = power.solve(net.replace(pilots=None, pilot_sequences=sequences))
    np.testing.assert_allclose(result.power, expected, atol=1e-5)


@pytest.mark.parametrize("link", ["downlink", "uplink"])
def test_memory_layout_does_not_matter(link):
    net = make_small_network("mask", batch=(2, 3), aps=19, users=11)
    expected = power.solve(net, link=link).power
    read_only = net.gain.copy()
    read_only.flags.writeable = False
    unaligned = np.empty(net.gain.nbytes + 1, np.uint8)[1:].view(float).reshape(net.gain.shape)
    unaligned[:] = net.gain
    reversed_strides = net.gain[::-1, :, ::-1, ::-1].copy()[::-1, :, ::-1, ::-1]
    for gain in (
        np.asfortranarray(net.gain),
        read_only,
        unaligned,
        reversed_strides,
        net.gain.astype(">f8"),
    ):
        changed = net.replace(gain=gain, serving=np.asfortranarray(net.serving).astype(np.uint8))
        np.testing.assert_array_equal(power.solve(changed, link=link).power, expected)
    single = power.solve(net.replace(gain=net.gain.astype(np.float32)), link=link)
    np.testing.assert_allclose(single.se, power.solve(net, link=link).se, rtol=1e-3)


def test_constants_can_sweep_over_a_new_batch_axis():
    net = make_small_network(batch=(4,))
    swept = net.replace(ap_power=np.array([0.1, 1, 10])[:, None, None])
    assert swept.batch_shape == (3, 4)
    np.testing.assert_array_equal(
        power.solve(swept).se[2], power.solve(net.replace(ap_power=10)).se
    )
    np.testing.assert_array_equal(power.solve(swept[..., 1]).se, power.solve(swept).se[:, 1])
    with pytest.raises(IndexError):
        swept[0, 0, 0]


def test_axes_can_be_named():
    net = make_small_network(batch=(4,))
    named = net.replace(gain=net.gain.T, axes="user,ap,drop")
    np.testing.assert_array_equal(named.gain, net.gain)


@pytest.mark.parametrize("method", [name for name in power.METHODS if name != "transformer"])
def test_tensors_in_give_tensors_out(method):
    net = make_small_network("everything", batch=(3,))
    best = power.solve(net.to("cpu"), method, weights=[1, 2, 3, 2, 1])
    assert isinstance(best.power, torch.Tensor)
    np.testing.assert_allclose(
        best.se, power.solve(net, method, weights=[1, 2, 3, 2, 1]).se, rtol=1e-3
    )
    with pytest.raises(ValueError, match="not differentiable"):
        power.solve(net.replace(gain=torch.tensor(net.gain, requires_grad=True)), method)


@pytest.mark.parametrize("label_scale", [1, 7.5])
@pytest.mark.parametrize("convert_labels", [np.asarray, torch.tensor])
def test_network_with_shared_pilots_supports_torch_func_grad(convert_labels, label_scale):
    net = make_small_network()
    assert net.users > net.pilot_length
    allocation, pilots = power.solve(net).power, convert_labels(label_scale * net.pilots)

    def compute_sum_se(log_gain):
        changed = net.replace(gain=log_gain.exp(), pilots=pilots)
        return power.spectral_efficiency(changed, allocation).sum()

    log_gain, step = torch.tensor(net.gain).log(), 1e-6
    direction = torch.tensor(np.random.default_rng(0).normal(size=net.gain.shape))
    upper, lower = (compute_sum_se(log_gain + sign * step * direction) for sign in (1, -1))
    gradient = torch.func.grad(compute_sum_se)(log_gain)
    np.testing.assert_allclose((gradient * direction).sum(), (upper - lower) / (2 * step), 1e-6)
