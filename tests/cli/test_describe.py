import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.io

import cfperf
import cfperf_kernels
from cfperf.io.files import read_array


def proposed(output):
    commands = re.findall(r"^  cfperf (.*)", output, re.MULTILINE)
    filled = (command.replace("WATTS", "1").replace("SYMBOLS", "20", 1) for command in commands)
    return [command.replace("SYMBOLS", "200") for command in filled]


def test_inspect_lists_ranges_and_proposes_commands_that_run(cli, workspace):
    output = cli("inspect net.mat")
    beta = workspace["beta"]
    assert re.search(rf"beta +6 x 4 x 7 +double +{beta.min():.4g} +{beta.max():.4g}", output)
    assert "The axes are a guess (ap=6, user=4, drop=7)" in output
    gains, channels = proposed(output)
    assert "--gain beta --axes ap,user,drop --noise sigma2" in gains
    assert "7/7 certified" in cli(gains)
    assert channels.startswith("beamform net.mat --channel G ")


def test_inspect_notices_decibels_and_missing_values(cli):
    np.savez("x.npz", loss=np.full((5, 3), -90.0), other=[1, np.nan])
    output = cli("inspect x.npz")
    assert "1 not finite" in output
    assert "1/1 certified" in cli(proposed(output)[0])


def test_inspect_proposes_the_drops_last_for_matlab_and_first_for_numpy(cli):
    beta = np.full((100, 20, 50), 1e-10)
    scipy.io.savemat("x.mat", {"beta": beta})
    np.save("x.npy", beta)
    output = cli("inspect x.mat")
    assert "(ap=100, user=20, drop=50)" in output
    assert "Other common orders: drop,ap,user or user,ap,drop" in output
    assert "(drop=100, ap=20, user=50)" in cli("inspect x.npy")


def test_inspect_recognizes_sionnas_layout(cli):
    np.save("x.npy", np.ones((1, 1, 2, 1, 4, 14, 12), np.complex64))
    (command,) = proposed(cli("inspect x.npy"))
    assert "symbol=14, subcarrier=12, user=1, user_ant=2, ap=1, ap_ant=4" in cli(command)


def test_inspect_proposes_complex_parts_path_losses_and_long_tables(cli):
    np.savez("h.npz", H_re=np.eye(2, 3), H_im=np.ones((2, 3)))
    (command,) = proposed(cli("inspect h.npz"))
    assert "--channel H_re,H_im" in command
    assert "user=2, user_ant=1, ap=1, ap_ant=3" in cli(command)
    Path("loss.csv").write_text("user,ap,loss\n1,1,110\n2,1,120\n")
    (command,) = proposed(cli("inspect loss.csv"))
    assert "--path-loss-db" in command
    assert "ap=1, user=2" in cli(command)


def test_inspect_takes_the_row_axis_from_an_index_column(cli):
    Path("x.csv").write_text("user_id,a,b\n0,-90.5,-101.5\n1,-95.5,-99.5\n2,-110.5,-88.5\n")
    assert "ap=2, user=3" in cli(proposed(cli("inspect x.csv"))[0])


def test_inspect_shows_why_a_table_is_ambiguous(cli):
    Path("x.csv").write_text("x,y,u1\n0.5,2.5,-90\n")
    assert "the columns x,y look like coordinates" in cli("inspect x.csv")


def test_names_in_a_proposal_stay_text(cli):
    np.savez("a b;$(x).npz", **{"-gain'; rm x": np.ones((3, 2)), "\x1b[2J": 1})
    output = cli("inspect 'a b;$(x).npz'")
    assert shlex.split(proposed(output)[0])[1:3] == ["a b;$(x).npz", "--gain=-gain'; rm x"]
    assert "\x1b" not in output


def test_inspect_shows_the_settings_of_results(cli):
    cli("power thesis-c0 --drops 2 --seed 7 -o out.h5")
    output = cli("inspect out.h5")
    assert "seed=7" in output
    assert "axes drop,ap,user" in output
    assert proposed(output) == []


def test_an_exported_problem_needs_no_guesses(cli):
    inputs = "gain,pilots,noise,ap_power,pilot_power,pilot_length,coherence_length,antennas"
    cli(f"power thesis-c2 --drops 3 --fields {inputs},objective -o set.mat")
    output = cli("inspect set.mat")
    assert "guess" not in output
    cli(proposed(output)[0])
    again, first = (read_array(name, "objective") for name in ("results.mat", "set.mat"))
    np.testing.assert_allclose(again, first, rtol=1e-4)


def test_info(cli):
    output = cli("info")
    assert all(
        value in output for value in (cfperf.__version__, *cfperf_kernels.backends().values())
    )
    assert Path(cli("info --cmake-dir").strip()) == cfperf_kernels.cmake_dir()


def test_demo_does_both_jobs(cli):
    cli("demo")
    names = sorted(path.name for path in Path("cfperf-demo").iterdir())
    assert names == ["beamform.npz", "beamform.png", "power.npz", "power.png"]
    stored = np.load("cfperf-demo/power.npz")
    assert (stored["dual_objective"] > stored["equal_objective"]).all()


@pytest.mark.parametrize("command", ["power", "beamform", "score power", "score beamform"])
def test_help_lists_the_options(cli, command):
    assert "--ap-power" in cli(f"{command} --help")


def test_a_plain_run_loads_no_heavy_library(tmp_path):
    code = (
        "import sys; from cfperf.cli import main; "
        "assert main(['power', 'thesis-c0', '-o', 'out.npz']) == 0; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True, cwd=tmp_path).split()
    assert not {"h5py", "scipy.io", "matplotlib", "torch", "numba"} & set(loaded)
