"""Path losses, markers for no path, and channels in the convention y = hᴴv."""

import numpy as np
import pytest
import scipy.io
import torch

import cfperf
from cfperf import beamforming
from support.problems import make_small_channel

CONSTANTS = "--noise 1e-13 --ap-power 1 --pilot-power 0.1 --pilot-length 2 --coherence-length 200"
CHANNEL = "h.mat --channel H --axes ap_ant,user --noise 1 --ap-power 1"
SCORE = f"score beamform {CHANNEL} --answer V:ap_ant,stream"


@pytest.fixture
def matched_filter(cli):
    """Write a channel of squared norm 4 with its optimal precoder for y = hᴴv."""
    h = np.exp(1j * np.array([[0], [1.6], [3.2], [4.8]]))
    scipy.io.savemat("h.mat", {"H": h, "V": h / 2, "W": h.conj() / 2})
    return h


@pytest.mark.parametrize("flags", ["", "--gain-in-db", "--workers 1"])
def test_positive_path_loss_fails_and_names_the_flag(cli, flags):
    np.save("loss.npy", [[115.0], [125.0]])
    assert "--path-loss-db" in cli.fails(f"power loss.npy --axes ap,user {CONSTANTS} {flags}")


@pytest.mark.parametrize("flags", ["", "--shards 2 --workers 2"])
def test_negative_gain_in_a_later_chunk_names_the_flag(cli, small_parts, flags):
    gain = np.full((4, 32, 2), 1e-10)
    gain[3, 0, 0] = -100
    np.save("gain.npy", gain)
    error = cli.fails(f"power gain.npy --axes drop,ap,user --first 3 {CONSTANTS} {flags}")
    assert "counting from drop 3" in error
    assert "--gain-in-db" in error


def test_user_with_no_path_is_counted(cli):
    np.save("gain.npy", [[-90.0, -250.0]])
    stored = cli.results(f"power gain.npy --axes ap,user --gain-in-db {CONSTANTS}")
    assert stored["objective"] == pytest.approx(0.9896, abs=1e-4)
    assert stored["unserved"].tolist() == [False, True]
    assert "no AP reaches 1 user " in cli.err


def test_score_names_the_other_convention(cli, matched_filter):
    assert cli.results(SCORE)["objective"] < 0.01
    assert "y = h^H v: add --conjugate" in cli.err
    assert cli.results(f"{SCORE} --conjugate")["objective"] == pytest.approx(np.log2(5))
    assert cli.err == ""
    cli(f"{SCORE.replace('V:', 'W:')} --conjugate --workers 1")
    assert "remove --conjugate" in cli.err


def test_conjugate_applies_to_the_estimate_and_stores_the_channel_as_given(cli, matched_filter):
    stored = cli.results(f"beamform {CHANNEL} --conjugate --estimate H --fields h,precoder,rate")
    np.testing.assert_array_equal(stored["h"].ravel(), matched_filter.ravel())
    assert abs(np.vdot(matched_filter, stored["precoder"])) == pytest.approx(2)
    assert stored["rate"] == pytest.approx(np.log2(5))


def test_training_on_conjugate_channels_equals_training_on_converted_ones(cli):
    h = make_small_channel(batch=(12,), users=2, aps=2).h
    np.savez("h.npz", hermitian=h.conj(), converted=h)
    command = (
        "train sunet --file h.npz --axes drop,user,user_ant,ap,ap_ant --noise 1 --ap-power 1 "
        "--steps 1 --batch-size 2 -q"
    )
    cli(f"{command} --run-dir a --variable hermitian --conjugate")
    cli(f"{command} --run-dir b --variable converted")
    actual, expected = (cfperf.learn.load(name).state_dict() for name in "ab")
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("convert", [np.array, torch.tensor])
def test_channel_is_conjugated_once(convert):
    h = make_small_channel(batch=(2,)).h
    channel = beamforming.Channel(convert(h), noise=1, ap_power=1, conjugate=True)
    for copy in (channel, channel.replace(noise=2), channel[:], channel.select_drops(slice(2))):
        np.testing.assert_array_equal(copy.h, h.conj())
    np.testing.assert_array_equal(channel.to("cpu").h, h.conj())
    expected = beamforming.solve(beamforming.Channel(h.conj(), noise=1, ap_power=1)).precoder
    np.testing.assert_array_equal(beamforming.solve(channel).precoder, expected)


@pytest.mark.parametrize("method", ["dual", "rzf", "mrt"])
@pytest.mark.parametrize(("users", "noise"), [(1, 1e-3), (4, 1e-3), (4, 1.0)])
def test_python_score_warns_only_about_the_wrong_convention(method, users, noise):
    channel = make_small_channel(batch=(8,), users=users, user_antennas=1, noise=noise)
    precoder = beamforming.solve(channel.replace(conjugate=True), method).precoder
    assert "pass conjugate=True" in repr(cfperf.score(channel, precoder))
    assert cfperf.score(channel, precoder, conjugate=True).warnings == []
    assert cfperf.score(channel, precoder.conj()).warnings == []


def test_random_precoders_give_no_convention_warning():
    channel = make_small_channel(batch=(20,))
    precoder = np.random.default_rng(1).normal(size=(20, 4, 3, 4, 2)) @ [0.01, 0.01j]
    assert cfperf.score(channel, precoder).warnings == []
