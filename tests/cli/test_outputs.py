"""What the commands store, and which existing files they replace."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io

from cfperf import beamforming, power
from cfperf.io.files import read_array
from cfperf.pipeline.power_adapter import PowerAdapter

COMMAND = "power thesis-c0 --drops 3"
CONSTANTS = "--noise 1e-13 --ap-power 0.2 --pilot-power 0.1 --pilot-length 2 --coherence-length 200"
RESULT_SUFFIXES = [".npz", ".mat", ".h5", ".csv"]
OUTPUTS = [
    *(("-o", suffix) for suffix in RESULT_SUFFIXES),
    *(("--plot", suffix) for suffix in (".png", ".pdf", ".svg", ".eps")),
    *(("--table", suffix) for suffix in (".csv", ".tex", ".txt")),
]
INPUT_FIELDS = "gain,pilots,noise,ap_power,pilot_power,pilot_length,coherence_length,antennas"


def write_user_file(path):
    data = np.arange(6.0).reshape(2, 3)
    if path.suffix == ".npz":
        np.savez(path, settings=data)
    elif path.suffix == ".mat":
        scipy.io.savemat(path, {"beta": data, "settings": "mine"})
    elif path.suffix == ".h5":
        with h5py.File(path, "w") as file:
            file["beta"] = data
    else:
        np.savetxt(path, data, delimiter=",", header="method,a,b", comments="")


@pytest.mark.parametrize(("flag", "suffix"), OUTPUTS)
def test_output_replaces_only_its_own_kind_of_file(cli, monkeypatch, flag, suffix):
    path = Path(f"data{suffix}")
    write_user_file(path)
    with monkeypatch.context() as patch:
        patch.setattr(PowerAdapter, "solve", lambda *_: pytest.fail("solved before the check"))
        assert "add --overwrite" in cli.fails(f"{COMMAND} {flag} {path}")
    cli(f"{COMMAND} {flag} {path} --overwrite")
    first_content = path.read_bytes()
    cli(f"{COMMAND} {flag} {path} --seed 1")
    assert path.read_bytes() != first_content


def test_empty_file_is_replaced(cli):
    Path("out.npz").touch()
    assert cli.results(COMMAND)["se"].shape == (3, 4)


def test_results_with_an_added_variable_are_kept(cli):
    np.savez("out.npz", **cli.results(COMMAND), analysis=np.ones(3))
    assert "--overwrite" in cli.fails(f"{COMMAND} -o out.npz --workers 1")


def test_table_does_not_replace_results(cli):
    cli(f"{COMMAND} -o out.csv")
    assert "--overwrite" in cli.fails(f"{COMMAND} --table out.csv")


def test_overwrite_never_replaces_an_input(cli, workspace):
    command = f"power net.mat --gain beta --axes ap,user,drop {CONSTANTS} --pilots pilot"
    assert "is an input" in cli.fails(f"{command} -o net.mat --overwrite")


@pytest.mark.parametrize("is_ignored", [False, True], ids=["terminal", "nohup"])
def test_hangup_interrupts_unless_it_is_ignored(cli, monkeypatch, is_ignored):
    solve = PowerAdapter.solve

    def hang_up_and_solve(*arguments):
        os.kill(os.getpid(), signal.SIGHUP)
        return solve(*arguments)

    monkeypatch.setattr(PowerAdapter, "solve", hang_up_and_solve)
    handler = signal.SIG_IGN if is_ignored else lambda *_: pytest.fail("SIGHUP was not handled")
    previous = signal.signal(signal.SIGHUP, handler)
    try:
        if is_ignored:
            assert cli.results(COMMAND)["converged"].all()
        else:
            assert "interrupted" in cli.fails(f"{COMMAND} -o out.h5 --plot cdf.png --workers 1")
        assert signal.getsignal(signal.SIGHUP) == handler
    finally:
        signal.signal(signal.SIGHUP, previous)


def test_mat_file_holds_doubles_and_logicals(cli):
    cli(f"{COMMAND} --fields pilot_length,pilots,iterations,status,converged,unserved -o out.mat")
    classes = {name: matlab_class for name, _, matlab_class in scipy.io.whosmat("out.mat")}
    assert classes == {
        **dict.fromkeys(("pilot_length", "pilots", "iterations", "status"), "double"),
        **dict.fromkeys(("converged", "unserved"), "logical"),
        "format_version": "double",
        "settings": "char",
    }


@pytest.mark.skipif(not shutil.which("octave"), reason="needs Octave")
def test_octave_computes_with_stored_counts_and_labels(cli):
    cli(f"{COMMAND} --fields pilot_length,coherence_length,pilots,converged -o out.mat")
    script = (
        "load out.mat; sequences = eye(pilot_length(1))(:, pilots(1, :));"
        "printf('%g ', 1 - pilot_length(1) / coherence_length(1), trace(sequences(1:4, :)),"
        " islogical(converged))"
    )
    output = subprocess.check_output(["octave", "--no-gui", "--norc", "--eval", script], text=True)
    assert output.split() == ["0.9", "4", "1"]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [("0,1,0,1", [1, 2, 1, 2]), ("1,2,1,2", [1, 2, 1, 2]), ("2,2,2,2", [2, 2, 2, 2])],
)
def test_mat_file_numbers_a_users_pilots_from_one(cli, labels, expected):
    cli(f"{COMMAND} --pilots {labels} --fields pilots -o out.mat")
    assert scipy.io.loadmat("out.mat")["pilots"].tolist() == [expected] * 3


@pytest.mark.parametrize("suffix", RESULT_SUFFIXES)
def test_exported_problem_reads_back_with_the_same_optimum(cli, small_parts, suffix):
    cli(f"{COMMAND} --pilot-length 2 --fields {INPUT_FIELDS},objective -o set{suffix}")
    flags = (f"--{name.replace('_', '-')} {name}" for name in INPUT_FIELDS.split(","))
    stored = cli.results(f"power set{suffix} {' '.join(flags)}")
    expected = read_array(f"set{suffix}", "objective").ravel()
    np.testing.assert_allclose(stored["objective"], expected, rtol=1e-12)


@pytest.mark.parametrize("suffix", RESULT_SUFFIXES)
def test_status_is_stored_and_summarized(cli, small_parts, suffix):
    network = power.scenario("thesis-c0", 6)
    limit = int(power.solve(network).iterations.max())
    expected = power.solve(network, max_iterations=limit - 1).status
    certified_count = np.sum(expected == power.Status.CERTIFIED)
    assert 0 < certified_count < 6
    cli(
        f"power thesis-c0 --drops 6 --max-iterations {limit - 1} --method dual,equal "
        f"--fields status --workers 1 -o out{suffix}"
    )
    np.testing.assert_array_equal(read_array(f"out{suffix}", "dual_status").ravel(), expected)
    assert (read_array(f"out{suffix}", "equal_status") == power.Status.UNCHECKED).all()
    assert f"{certified_count}/6 certified, {6 - certified_count}/6 iteration limit" in cli.out
    assert "6/6 unchecked" in cli.out
    assert f"Max-min optimal did not converge on {6 - certified_count} of 6 drops" in cli.err
    assert "Equal power" not in cli.err


def test_converged_method_far_below_the_bound_gives_a_warning(cli):
    stored = cli.results("power ngo2017 --drops 4 --method dual,apg-plain")
    large_gap_count = np.sum(stored["apg_plain_objective"] < 0.9 * stored["dual_upper_bound"])
    expected = f"Plain APG is more than 10% below the proven upper bound on {large_gap_count} of 4"
    assert expected in cli.err


def test_result_repr_names_the_status_and_the_gap():
    network, channel = power.scenario("ngo2017", 2), beamforming.scenario("sunet", 2, aps=4)
    assert repr(power.solve(network)).endswith("2 of 2 certified)")
    assert "2 of 2 unchecked" in repr(power.solve(network, "equal"))
    assert repr(beamforming.solve(channel, "rzf")).endswith("2 of 2 unchecked)")
    stopped = power.solve(network, max_iterations=2)
    gap = np.max(1 - stopped.objective / stopped.upper_bound)
    assert f"2 of 2 iteration limit, up to {gap:.2%} below the upper bound" in repr(stopped)


@pytest.mark.parametrize(("flags", "expected_limit"), [("", None), ("--max-iterations 9", 9)])
def test_repaired_drops_of_a_learned_method_are_counted(cli, monkeypatch, flags, expected_limit):
    solve = power.solve

    def solve_with_one_repair(network, method, *, max_iterations, **options):
        assert (method, max_iterations) == ("transformer", expected_limit)
        result = solve(network)
        result.status[1:] = power.Status.UNCHECKED
        return result

    monkeypatch.setattr(power, "solve", solve_with_one_repair)
    output = cli(f"{COMMAND} --method transformer {flags}")
    assert "2/3 unchecked, 1/3 certified (1 repaired)" in output


RELEASED_HEADINGS = ["method", "mean min SE", "mean user SE", "5th pct. user SE", "gap (%)"]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("table.txt", "  ".join(RELEASED_HEADINGS) + "\ndual  1.0\n"),
        ("table.csv", '"' + '","'.join(RELEASED_HEADINGS) + '"\n"dual",1.0\n'),
        ("table.tex", "\\begin{tabular}{lrrrrlr}\n\\toprule\n" + " & ".join(RELEASED_HEADINGS)),
    ],
)
def test_table_of_release_0_3_is_replaced_without_overwrite(cli, path, content):
    Path(path).write_text(content)
    cli(f"{COMMAND} --table {path}")
    assert "Max-min optimal" in Path(path).read_text()
