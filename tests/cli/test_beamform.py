import numpy as np
import pytest
import scipy.io

from cfperf import beamforming

FILE = "beamform net.mat --channel G --axes ap_ant,ap,user,drop --noise 0.1"


def sum_rate(h, precoder, noise):
    """Single-antenna users, from the definition. `h` is [ap_ant, ap, user, drop]."""
    received = np.abs(np.einsum("maud,dams->dus", h, precoder)) ** 2
    signal = np.einsum("duu->du", received)
    return np.log2(1 + signal / (received.sum(-1) - signal + noise)).sum(-1)


def test_command_solves_external_data_file(cli, outside):
    path = outside / "Pilot_Assignment_322X_random.mat"
    stored = cli.results(
        f"beamform {path} --channel G --axes ap_ant,ap,user --noise noise_variance --ap-power 0.2"
    )
    file = scipy.io.loadmat(path)
    expected = sum_rate(file["G"][..., None], stored["precoder"][None], file["noise_variance"])
    assert stored["objective"] == pytest.approx(expected.item(), rel=1e-6)


@pytest.mark.parametrize(
    ("flags", "axes", "budget"),
    [
        ("--ap-power 2", (2, 3), 2),
        ("--antenna-power-dbm 30", (3,), 1),
        ("--total-power 5", (1, 2, 3), 5),
    ],
)
def test_power_constraints_hold_and_rates_match_evaluator(
    cli, workspace, small_parts, flags, axes, budget
):
    stored = cli.results(f"{FILE} {flags} --starts 2")
    used = (np.abs(stored["precoder"]) ** 2).sum(axes).reshape(7, -1)
    np.testing.assert_allclose(used.max(axis=1), budget, rtol=1e-5)
    expected = sum_rate(workspace["G"], stored["precoder"], 0.1)
    np.testing.assert_allclose(stored["objective"], expected, rtol=1e-6)


def test_masks_and_weights(cli, workspace):
    stored = cli.results(f"{FILE} --ap-power 1 --serving A --weights '[1 2 3 4]'")
    assert not stored["precoder"].transpose(0, 3, 1, 2)[~workspace["A"]].any()
    np.testing.assert_allclose(stored["objective"], stored["rate"] @ [1, 2, 3, 4], rtol=1e-6)


def test_precoder_for_estimate_is_evaluated_on_true_channel(cli, workspace):
    stored = cli.results(f"{FILE} --ap-power 1 --estimate G_hat --method zf")
    estimated = np.einsum("maud,dams->dus", workspace["G_hat"], stored["precoder"])
    assert np.abs(estimated * (1 - np.eye(4))).max() < 1e-4
    expected = sum_rate(workspace["G"], stored["precoder"], 0.1)
    np.testing.assert_allclose(stored["objective"], expected, rtol=1e-6)


def test_sionnas_layout_keeps_its_batch_axes(cli, small_parts):
    h = (np.random.default_rng(0).normal(size=(3, 2, 2, 2, 4, 1, 5, 2)) @ [1, 1j]).astype("c8")
    np.save("h.npy", h)
    stored = cli.results(
        "beamform h.npy --axes batch,rx,rx_ant,tx,tx_ant,subcarrier "
        "--noise 1 --ap-power 1 --streams 2"
    )
    channel = beamforming.Channel(np.moveaxis(h[..., 0, :], -1, 1), noise=1, ap_power=1)
    assert stored["precoder"].shape == (3, 5, 2, 4, 4)
    np.testing.assert_allclose(stored["rate"], beamforming.rates(channel, stored["precoder"]), 1e-4)


def test_a_resized_scenario(cli):
    sizes = {"aps": 3, "users": 2, "ap_antennas": 2, "user_antennas": 1, "side": 100}
    flags = " ".join(f"--{name.replace('_', '-')} {size}" for name, size in sizes.items())
    stored = cli.results(f"beamform sunet --drops 4 {flags} --method dual,mrt --fields h,rate")
    channel = beamforming.scenario("sunet", 4, **sizes)
    np.testing.assert_array_equal(stored["h"], channel.h)
    np.testing.assert_allclose(stored["mrt_rate"], beamforming.solve(channel, "mrt").rate, 1e-5)
