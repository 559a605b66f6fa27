import csv

import numpy as np

from cfperf import learn, power
from cfperf.cli import main
from cfperf.power.nn import Transformer, TransformerSettings
from cfperf.power.nn.solver import PRETRAINED_WEIGHTS


def test_power_command_accepts_transformer_and_model(tmp_path):
    learn.save(Transformer(TransformerSettings(iterations=2)), tmp_path / "two.safetensors")
    net, out = power.scenario("thesis-c0", 5), tmp_path / "out.npz"
    command = ["power", "thesis-c0", "--drops", "5", "--method", "transformer", "-o", str(out)]
    for model in (PRETRAINED_WEIGHTS, tmp_path / "two.safetensors"):
        assert not main(command + ["--model", str(model)] * (model != PRETRAINED_WEIGHTS))
        expected = power.solve(net, "transformer", model=model).power
        np.testing.assert_allclose(np.load(out)["power"], expected, rtol=1e-5)
        out.unlink()


def test_reproduce_command_writes_figures_and_tables(tmp_path):
    options = "--published c0 --steps 2 --width 10 --test-drops 4 --drops 2 --workers 1 --quiet"
    assert not main(["reproduce", "transformer", "--folder", str(tmp_path), *options.split()])
    with (tmp_path / "transformer-quality.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [bool(row["Published transformer %"]) for row in rows] == [True] + [False] * 5
    assert all(
        float(row["Equal power %"]) < 99 < float(row["Transformer %"]) <= 100 for row in rows
    )
    plot_names = {path.name for path in tmp_path.glob("*.png")}
    assert plot_names == {"transformer-quantiles.png", "transformer-tradeoff.png"}
