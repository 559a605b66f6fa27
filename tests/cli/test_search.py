import json
import runpy
from pathlib import Path

import pytest

from cfperf import beamforming

pytest.importorskip("torch")
EXAMPLES = Path(__file__).parents[2] / "examples"
QUICK = f"search '{EXAMPLES / 'search-quick.toml'}'"


def test_quick_example_writes_loadable_weights(cli):
    out = cli(f"{QUICK} --run-dir 'a run' --workers 1")
    assert "candidate 12 of 12, generation 2: fitness" in cli.err
    best = json.loads(Path("a run/best.json").read_text())
    assert best["name"] in out
    assert best["front"][-1]["architecture"] == best["architecture"]
    for name in ("trajectory", "front"):
        assert Path(f"a run/{name}.png").read_bytes().startswith(b"\x89PNG")
    channel = beamforming.scenario("sunet", drops=32, seed=1, aps=4, users=8, side=300)
    learned = beamforming.solve(channel, method="sunet", model="a run")
    assert learned.objective.mean() > beamforming.solve(channel, method="rzf").objective.mean()

    assert cli(f"{QUICK} --run-dir 'a run'") == out
    assert cli.err == ""  # nothing was left to train
    table = cli(f"{QUICK} --run-dir both --cache 'a run/cache' --compare 1 --generations 0")
    assert [row.split()[:3] for row in table.splitlines()[2:6:2]] == [
        ["evolution", "0", "4"],
        ["random", "0", "4"],
    ]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--generation 3", "did you mean generations?"),
        ("--population 0", "population must be from 1"),
        ("--teacher nowhere", "nowhere does not exist"),
        ("--compare 0", "seeds must be at least 1"),
        ("--compare 2 --strategy random", "leave out --strategy"),
        ("--device tpu", "device must be one of"),
        ("--cache run", "other than run_dir"),
    ],
)
def test_invalid_option_fails_before_any_output(cli, options, cause):
    assert cause in cli.fails(f"{QUICK} --run-dir run {options}")


def test_custom_space_example_runs(cli):
    example = EXAMPLES / "search_your_own.py"
    result = runpy.run_path(str(example))["result"]
    assert len(example.read_text().splitlines()) < 50
    assert len(result.qualified) == 12
    assert all(
        one.architecture["width"] >= 4 * one.architecture["depth"] for one in result.qualified
    )
