from pathlib import Path

from cfperf import learn
from cfperf.reproduction.transformer import figures


def test_example_file_equals_full_reproduction_config():
    example = learn.configure(Path(__file__).parents[3] / "examples/transformer-paper-full.toml")
    assert figures.plan_runs(["c2"], True) == {
        "published-c2": example.override(layout_seed=figures.SEED)
    }
