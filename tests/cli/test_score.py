import numpy as np
import pytest
import scipy.io

from cfperf import power


@pytest.mark.parametrize("suffix", [".npz", ".mat", ".h5", ".csv"])
@pytest.mark.parametrize(
    "problem", ["power thesis-c0 --drops 4", "beamform sunet --aps 2 --users 2 --drops 4"]
)
def test_stored_results_score_as_optimal(cli, small_parts, problem, suffix):
    cli(f"{problem} {'--streams 2' * ('sunet' in problem)} -o best{suffix}")
    stored = cli.results(f"score {problem} --answer best{suffix}")
    assert stored["feasible"].all()
    np.testing.assert_allclose(stored["objective"], stored["dual_objective"], rtol=2e-4)
    assert "4/4 feasible" in cli.out


def test_ngos_coefficients_in_a_matlab_file(cli):
    network = power.scenario("thesis-c0", 3, first=2)
    equal = power.solve(network, "equal")
    scipy.io.savemat("mine.mat", {"eta": power.to_eta(network, equal.power).T})
    stored = cli.results(
        "score power thesis-c0 --drops 3 --first 2 --answer mine.mat:eta --convention eta "
        "--label =mine_1 --table t.csv --table t.tex --plot cdf.pdf --plot-objective"
    )
    np.testing.assert_allclose(stored["se"], equal.se, rtol=1e-6)
    assert '"\'=mine_1"' in (cli.folder / "t.csv").read_text()
    assert r"=mine\_1 &" in (cli.folder / "t.tex").read_text()


def test_too_much_power_is_flagged(cli):
    np.save("watts.npy", np.full((2, 10, 4), 0.5))
    stored = cli.results("score power thesis-c0 --drops 2 --answer watts.npy")
    assert stored["load"].tolist() == pytest.approx([2, 2])
    assert "yours violates a constraint on 2 of 2 drops" in cli.err


def test_solution_for_other_drops_fails(cli):
    cli("power thesis-c0 --drops 3 -o best.npz")
    assert "drop axis has length 3" in cli.fails(
        "score power thesis-c0 --drops 4 --answer best.npz"
    )


def test_powers_in_external_data_file_give_its_rates(cli, outside):
    path = outside / "Pilot_Assignment_322X_random.mat"
    file = scipy.io.loadmat(path)
    np.save("watts.npy", file["Eta_DL_CF_WFPC"] * file["Gamma"])
    stored = cli.results(
        f"score power {path} --gain Beta --axes ap,user --noise noise_variance --ap-power 0.2 "
        "--pilot-power 0.1 --pilot-length 64 --coherence-length 200 --antennas 2 "
        "--pilot-sequences Phi --answer watts.npy"
    )
    assert stored["feasible"]
    np.testing.assert_allclose(stored["se"], file["R_CF_DL_WFPC_temp"][:, 0] * 136 / 200, rtol=1e-6)
