"""The commands read each layout of a file as they read the same array from a .npy file."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.io

POWER = "--noise-dbm -92 --ap-power 0.2 --pilot-power 0.1 --pilot-length 20 --coherence-length 200"
BEAMFORM = "--noise 1 --ap-power 1 --method rzf"
GAIN = 10 ** np.random.default_rng(0).uniform(-12, -9, (5, 3))
WIDE = pd.DataFrame(GAIN, columns=["u1", "u2", "u3"])
LONG = WIDE.rename_axis(index="ap", columns="user").stack().reset_index(name="gain")


def solve_gain(cli, gain):
    np.save("gain.npy", gain)
    return cli.results(f"power gain.npy --axes ap,user {POWER}")


@pytest.mark.parametrize(
    ("frame", "options"),
    [
        (WIDE.assign(ap_id=range(101, 106)), "--axes ap,user"),
        (WIDE.assign(x=10.5, y=20.0), "--axes ap,user --index-columns x,y"),
        (WIDE.assign(x=10.5, y=20.0), "--axes ap,user --value-columns u1..u3"),
        (WIDE.set_axis([101, 102, 103], axis=1), "--axes ap,user --header"),
        (LONG, ""),
        (LONG[["user", "ap", "gain"]], "--axes ap,user"),
        (LONG.assign(distance=12.5), "--gain gain"),
        (-10 * np.log10(WIDE), "--axes ap,user --path-loss-db"),
    ],
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_tables_give_the_result_of_their_matrix(cli, frame, options, suffix):
    (frame.to_csv if suffix == "csv" else frame.to_excel)(f"table.{suffix}", index=False)
    result = cli.results(f"power table.{suffix} {options} {POWER}")
    assert result["objective"] == pytest.approx(1.2395, abs=2e-4)
    np.testing.assert_allclose(result["power"], solve_gain(cli, GAIN)["power"], rtol=1e-6)


@pytest.mark.parametrize("marker", ["-250", "nan", "-inf", "0"])
def test_marked_links_have_zero_gain(cli, marker):
    has_path = (GAIN > 1e-11) & [True, True, False]
    np.savetxt("db.csv", np.where(has_path, 10 * np.log10(GAIN), float(marker)), delimiter=",")
    result = cli.results(f"power db.csv --axes ap,user --gain-in-db --no-path {marker} {POWER}")
    assert result["unserved"].tolist() == [False, False, True]
    np.testing.assert_allclose(result["se"], solve_gain(cli, GAIN * has_path)["se"], rtol=1e-6)


def test_cells_and_omitted_axes(cli, small_parts):
    cell = np.empty((1, 3), object)
    cell[0, :] = [GAIN / 9, GAIN, GAIN / 3]
    scipy.io.savemat("cells.mat", {"beta": cell})
    expected = solve_gain(cli, GAIN)["objective"].item()
    command = f"power cells.mat --axes ap,user,drop {POWER} --gain"
    assert cli.results(f"{command} 'beta{{2}}'")["objective"] == pytest.approx([expected])
    assert cli.results(f"{command} beta")["objective"][1] == pytest.approx(expected)


def test_a_stacked_channel_in_two_parts_shares_its_axes_with_the_estimate(cli):
    h, estimate = np.random.default_rng(0).normal(size=(2, 3, 2, 5, 4, 2)) @ [1, 1j]
    h[0, :, :, 1] = estimate[0, :, :, 1] = 0
    np.savez("plain.npz", h=h, estimate=estimate)
    plain = "plain.npz --channel h --estimate estimate --axes ap,ap_ant,drop,user"
    h, estimate = (np.where(x == 0, np.nan, x).reshape(6, 5, 4) for x in (h, estimate))
    scipy.io.savemat("stacked.mat", {"re": h.real, "im": h.imag, "Hhat": estimate})
    stacked = "stacked.mat --channel re,im --estimate Hhat --axes 'ap*ap_ant=2,drop,user'"
    np.testing.assert_allclose(
        cli.results(f"beamform {stacked} --no-path nan {BEAMFORM}")["rate"],
        cli.results(f"beamform {plain} {BEAMFORM}")["rate"],
    )


def test_a_column_of_another_table_is_a_constant(cli):
    np.save("gain.npy", GAIN)
    Path("users.csv").write_text("user;pilot;weight\nA;1;1\nB;2;2,5\nC;1;4\n")
    command = f"power gain.npy --axes ap,user {POWER} --objective sum-se"
    from_table = cli.results(f"{command} --pilots users.csv:pilot --weights users.csv:weight")
    from_lists = cli.results(f"{command} --pilots 1,2,1 --weights 1,2.5,4")
    np.testing.assert_array_equal(from_table["se"], from_lists["se"])


def test_a_list_of_budgets_for_one_ap_is_an_error(cli):
    np.save("h.npy", np.ones((3, 1, 4), complex))
    error = cli.fails("beamform h.npy --axes drop,user,ap_ant --noise 1 --ap-power 1,10,100")
    assert "--ap-power: shape (3,) does not fit" in error
