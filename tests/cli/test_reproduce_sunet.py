import csv
import json
from pathlib import Path

import pytest

from cfperf import beamforming
from cfperf.cli import main
from cfperf.reproduction.sunet import architecture_search, figures, tables
from cfperf.reproduction.sunet.context import (
    TEST_SEED,
    NetworkSize,
)
from support.torch_seed import fixed_torch_seed  # noqa: F401

SUNET = "reproduce sunet --folder out --steps 2 --drops 3 --threads 1 -q"
SEARCH = (
    "reproduce search --folder eas --threads 1 -q --aps 4 --users 4 --layers 2 --steps 3 "
    "--validation-drops 4 --test-drops 1 --initial-population 3 --population 2 --generations 1 "
    "--candidate-steps 2 --race-steps 2 --seeds 1"
)


@pytest.fixture(autouse=True)
def _use_empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_command(command):
    assert main(command.split()) == 0


def read_rows(path):
    with open(path) as file:
        return list(csv.DictReader(file))


def get_checkpoint_mtimes(directory):
    return {path: path.stat().st_mtime_ns for path in Path(directory).rglob("checkpoint.*")}


def test_figure_matches_solver_rates_and_resumes(monkeypatch):
    figure = figures.FigureSpec("Users", {n: NetworkSize(aps=4, users=n) for n in (2, 3)})
    monkeypatch.setitem(figures.FIGURES, "fig5", figure)
    run_command(f"{SUNET} --parts fig5")
    table, trained = read_rows("out/sunet-fig5.csv"), get_checkpoint_mtimes("out")
    channel = beamforming.scenario("sunet", 3, seed=TEST_SEED, aps=4, users=3)
    for method, label in (("zf", "ZF"), ("sunet", "Default SUNet")):
        expected = beamforming.solve(channel, method).objective.mean()
        assert float(table[1][label]) == pytest.approx(expected, rel=1e-5)
    assert {path.parent.name for path in trained} == {
        f"{network},aps=4,users={users},ap_antennas=4,side=500,seed=1"
        for network in ("searched", "hand-set", "dense")
        for users in (2, 3)
    }
    assert Path("out/sunet-fig5.png").read_bytes().startswith(b"\x89PNG")
    run_command(f"{SUNET} --parts fig5")
    assert (read_rows("out/sunet-fig5.csv"), get_checkpoint_mtimes("out")) == (table, trained)


def test_table_compares_at_equal_solve_count_and_retrains_only_on_request(monkeypatch):
    monkeypatch.setitem(tables.NETWORK_SIZES, "table4", [NetworkSize(5, 6, side=700)])
    run_command(f"{SUNET} --parts table4 --modes scalable")
    assert not list(Path("out/runs").glob("*aps=5*"))
    run_command(f"{SUNET} --parts table4")
    table = {(row["mode"], row["method"]): row for row in read_rows("out/sunet-table4.csv")}
    pretrained, scalars = (table["scalable", name] for name in ("Default SUNet", "Tuned scalars"))
    assert pretrained["solves"] == scalars["solves"]
    gaps = [100 - float(row["% of converged"]) for row in (pretrained, scalars)]
    assert float(pretrained["gap closed (%)"]) == pytest.approx(100 * (1 - gaps[0] / gaps[1]))
    assert float(table["no training", "WMMSE"]["% of WMMSE"]) == pytest.approx(100)
    assert float(table["traditional", "Published SUNet"]["training (s)"]) > 0
    assert len(list(Path("out/runs").glob("*aps=5*"))) == 2


def test_search_writes_table_figure_and_best_architecture(monkeypatch):
    monkeypatch.setattr(architecture_search, "CASES", {"6 channels": {"widths": 6}})
    run_command(SEARCH)
    assert [row["student"] for row in read_rows("eas/search-table2.csv")] == ["6 channels"]
    assert Path("eas/search-fig3.png").exists()
    assert len(read_rows("eas/search/candidates.csv")) == 5
    best_architecture = json.loads(Path("eas/search/best.json").read_text())["architecture"]
    run_command(f"{SUNET} --parts winner,ceiling --seeds 1 --winner eas/search")
    (trained,) = Path("out/runs").glob("searched*/config.json")
    assert json.loads(trained.read_text())["model"] == best_architecture | {"layers": 2}
    manual, searched, *_ = read_rows("out/sunet-winner.csv")
    gain = float(searched["sum rate"]) - float(manual["sum rate"])
    assert float(searched["gain"]) == pytest.approx(gain)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("sunet --parts fig7", "parts must be one of"),
        ("sunet --modes both", "modes must be one of"),
        ("sunet --steps 0", "steps must be"),
        ("sunet --winner nowhere.json", "nowhere.json"),
        ("search --seeds 0", "seeds must be"),
        ("search --generatoins 3", "did you mean generations"),
    ],
)
def test_invalid_option_fails_before_any_output(command, message, capsys):
    assert main(["reproduce", *command.split()]) != 0
    assert message in capsys.readouterr().err
    assert not list(Path().iterdir())
