import json

import h5py
import numpy as np
import pytest
import scipy.io

from cfperf import power
from cfperf.io.files import read_array

CONSTANTS = "--noise 1e-13 --ap-power 0.2 --pilot-power 0.1 --pilot-length 4 --coherence-length 200"
FILE = f"power net.mat --gain beta --axes ap,user,drop {CONSTANTS}"


def network(workspace, **changes):
    constants = {"noise": 1e-13, "ap_power": 0.2, "pilot_power": 0.1, "pilot_length": 4}
    gain = workspace["beta"].transpose(2, 0, 1)
    return power.Network(gain, coherence_length=200, **constants | changes)


def assert_same_optimum(stored, expected):
    np.testing.assert_allclose(stored["objective"], expected.objective, rtol=2e-4)
    assert stored["power"].shape == expected.power.shape


def test_command_solves_external_data_file(cli, outside):
    path = outside / "cf_test_6_30.mat"
    command = (
        f"power {path} --gain betas --axes drop,ap,user --noise 1 --pilot-power 1 "
        "--pilot-length 20 --coherence-length 200"
    )
    stored = cli.results(f"{command} --ap-power 1 --plot cdf.png")
    assert stored["converged"].tolist() == [True] * 200
    assert (cli.folder / "cdf.png").stat().st_size > 10_000
    uplink = cli.results(f"{command} --link uplink --user-power 1")
    assert uplink["objective"].mean() / 0.9 == pytest.approx(1.128711, abs=1e-4)


def test_masks_and_pilots_of_external_data_file(cli, outside):
    stored = cli.results(
        f"power {outside / 'data_train.npz'} --gain beta --axes drop,ap,user --pilots pilot "
        f"--serving A {CONSTANTS.replace('length 4', 'length 16')}"
    )
    mask = np.load(outside / "data_train.npz")["A"].swapaxes(1, 2)
    assert stored["converged"].all()
    assert not stored["power"][mask == 0].any()


def test_the_table_and_the_file_hold_the_solvers_results(cli, workspace):
    stored = cli.results(
        f"{FILE} --method dual,APG-plain --method equal --table t.csv --table t.tex"
    )
    best, equal = (power.solve(network(workspace), method) for method in ("dual", "equal"))
    np.testing.assert_allclose(stored["dual_se"], best.se, rtol=1e-3)
    np.testing.assert_allclose(stored["equal_power"], equal.power)
    assert stored["apg_plain_objective"].shape == (7,)
    row = np.genfromtxt("t.csv", delimiter=",")[-1]
    gap = 100 * np.mean(1 - equal.objective / best.objective)
    expected = [equal.objective.mean(), equal.se.mean(), np.percentile(equal.se, 5), gap]
    np.testing.assert_allclose(row[1:5], expected, rtol=1e-3)
    assert f"{equal.se.mean():.4f}" in cli.out
    assert f"{equal.se.mean():.4f}" in (cli.folder / "t.tex").read_text()
    settings = json.loads(stored["settings"].item())
    assert (settings["noise"], settings["tol"], settings["variable"]) == ("1e-13", 1e-4, "beta")


def test_decibels_and_variables_give_identical_results(cli, workspace):
    stored = cli.results(
        "power net.mat --gain beta_db --gain-in-db --axes AP,User,Drop --noise-dbm -100 "
        "--ap-power budgets --pilot-power-dbm 20 --pilot-length 4 --coherence-length tau_c"
    )
    assert_same_optimum(stored, power.solve(network(workspace, ap_power=workspace["budgets"])))


@pytest.mark.parametrize(
    ("flags", "changes", "options"),
    [
        ("--pilots pilot --antennas 2", lambda w: {"pilots": w["pilot"], "antennas": 2}, {}),
        ("--serving A", lambda w: {"serving": w["A"].swapaxes(1, 2)}, {}),
        ("--serving net.mat:A:drop,user,ap", lambda w: {"serving": w["A"].swapaxes(1, 2)}, {}),
        ("--weights 1,2,3,4", lambda w: {}, {"weights": [1, 2, 3, 4]}),
        ("--link uplink --user-power 0.1", lambda w: {"user_power": 0.1}, {"link": "uplink"}),
        ("--objective sum-se", lambda w: {}, {"objective": "sum-se"}),
        ("--objective proportional-fair", lambda w: {}, {"objective": "proportional-fair"}),
        ("--ap-noise 1e-11", lambda w: {"ap_noise": 1e-11}, {}),
    ],
)
def test_each_option_reaches_the_solver(cli, workspace, small_parts, flags, changes, options):
    expected = power.solve(network(workspace, **changes(workspace)), **options)
    assert_same_optimum(cli.results(f"{FILE} {flags}"), expected)


def test_pilot_sequences(cli, workspace):
    stored = cli.results(f"{FILE.replace('length 4', 'length 2')} --pilot-sequences Phi")
    expected = network(workspace, pilot_length=2, pilot_sequences=workspace["Phi"])
    assert_same_optimum(stored, power.solve(expected))


@pytest.mark.parametrize("method", ["random", "guided"])
def test_chosen_pilots_and_masks_are_stored(cli, workspace, small_parts, method):
    flags = f"--assign-pilots {method} --strongest 3 --seed 5"
    stored = cli.results(f"{FILE.replace('length 4', 'length 2')} {flags}")
    strongest = workspace["beta"].argsort(axis=0).argsort(axis=0).transpose(2, 0, 1) >= 3
    np.testing.assert_array_equal(stored["serving"], strongest)
    expected = network(workspace, pilot_length=2, pilots=[0] * 4, serving=strongest)
    pilots = power.assign_pilots(expected, method, seed=5)
    np.testing.assert_array_equal(stored["pilots"], pilots)
    assert_same_optimum(stored, power.solve(expected.replace(pilots=pilots)))


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5", ".csv"])
def test_a_range_of_drops_streams_into_each_format(cli, workspace, small_parts, suffix):
    with h5py.File("gains.h5", "w") as file:
        file["run/beta"] = workspace["beta"]
    cli(
        f"power gains.h5 --axes ap,user,drop {CONSTANTS} --pilots net.mat:pilot "
        f"--first 1 --drops 5 -o out{suffix}"
    )
    expected = power.solve(network(workspace, pilots=workspace["pilot"])[1:6])
    np.testing.assert_allclose(read_array(f"out{suffix}", "se"), expected.se, rtol=1e-3)


def test_one_drop_in_a_spreadsheet(cli, workspace):
    np.savetxt(
        "gain.csv", workspace["beta"][..., 0].T, delimiter=";", header="My gains", comments=""
    )
    stored = cli.results(f"power gain.csv --axes user,ap {CONSTANTS}")
    assert_same_optimum(stored, power.solve(network(workspace)[0]))


def test_scenario_is_independent_of_chunk_size_and_can_be_exported(cli, small_parts):
    cli(
        "power NGO2017 --aps 5 --users 3 --drops 9 --first 2 --seed 3 --ap-power 2 "
        "--fields gain,pilots,objective -o set.mat"
    )
    expected = power.scenario("ngo2017", 11, seed=3, aps=5, users=3, ap_power=2)[2:]
    stored = scipy.io.loadmat("set.mat")
    np.testing.assert_array_equal(stored["gain"], expected.gain)
    np.testing.assert_array_equal(stored["pilots"], expected.pilots + 1)
    np.testing.assert_allclose(stored["objective"][:, 0], power.solve(expected).objective, 2e-4)
    assert "power" not in stored
    assert json.loads(stored["settings"][0])["scenario_version"] == power.SCENARIO_VERSION


def test_unconverged_run_prints_warning(cli):
    stored = cli.results("power thesis-c2 --drops 3 --method apg --max-iterations 2")
    assert not stored["converged"].any()
    assert "3/3 iteration limit" in cli.out
    assert "APG did not converge on 3 of 3 drops" in cli.err


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("link", ["downlink", "uplink"])
def test_a_scenario_is_drawn_and_solved_on_the_device(cli, device, link):
    stored = cli.results(f"power ngo2017 --drops 7 --link {link} --device {device}")
    assert_same_optimum(stored, power.solve(power.scenario("ngo2017", 7), link=link))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_device_gives_same_results(cli, workspace, device):
    pytest.importorskip("torch")
    stored = cli.results(f"{FILE} --device {device} --weights 1,2,3,4")
    assert_same_optimum(stored, power.solve(network(workspace), weights=[1, 2, 3, 4]))
