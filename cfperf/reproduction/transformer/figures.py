"""The thesis's quantile curves, the quality on larger networks, and quality against time."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cfperf import learn, power
from cfperf.experiments.transformer.presets import PAPER
from cfperf.learn.repair import WITHOUT_REPAIR
from cfperf.power.nn import Allocator
from cfperf.report.method_names import get_display_name
from cfperf.report.panels import Panel, write_panels
from cfperf.report.table import Cell, Column, Table
from cfperf.reproduction.timing import measure_time
from cfperf.reproduction.transformer.unaccelerated import UnacceleratedIteration

#: The seed of the AP positions and the test drops. Nothing was trained or tuned on those.
SEED = 11
#: The published model's trainings. Those of C1 and C2 take half an hour of one core.
QUICK_SETTINGS: Mapping[str, Mapping[str, Any]] = {
    "c0": {},
    "c1": {"steps": 44_000, "batch_size": 48},
    "c2": {"steps": 33_000, "batch_size": 32},
}
#: The thesis's own training, as in examples/transformer-paper-full.toml.
FULL_SETTINGS: Mapping[str, Any] = {
    "steps": 200_000,
    "batch_size": 256,
    "validate_every": 2500,
    "schedule": "constant",
    "learning_rate": 1e-4,
    "max_gradient_norm": None,
    "start": "random",
    "output_rate": 1,
    "precision": "float32",
}

# The scenario, its changed sizes, and the divisor of its test drop count.
_NETWORKS: Mapping[str, tuple[str, dict[str, Any], int]] = {
    "c0": ("thesis-c0", {}, 1),
    "c1": ("thesis-c1", {}, 1),
    "c2": ("thesis-c2", {}, 1),
    "ngo2017": ("ngo2017", {}, 1),
    "c2, larger": ("thesis-c2", {"aps": 400, "users": 160}, 10),
    "c2, largest": ("thesis-c2", {"aps": 1000, "users": 200}, 20),
}
_get_label = partial(get_display_name, objective="max-min")
_OPTIMUM, _DEFAULT, _APG, _EQUAL = map(_get_label, ("dual", "transformer", "apg-plain", "equal"))
_PUBLISHED, _UNACCELERATED = "Published transformer", "Unaccelerated iteration"
_PERCENTILES = np.linspace(0.5, 99.5, 100)
_MAX_TIMED_DROP_COUNT, _TIMING_RUN_COUNT = 256, 4


def plan_runs(names: list[str], full: bool, **overrides: Any) -> dict[str, learn.Config]:
    """The published model's run for each configuration, by the run directory name."""
    if fixed_names := overrides.keys() & {"scenario", "aps", "users", "file", "layout_seed"}:
        raise ValueError(f"the figures are for the thesis's networks: leave out {min(fixed_names)}")
    runs: dict[str, learn.Config] = {}
    for name in names:
        config = PAPER.override(**(FULL_SETTINGS if full else QUICK_SETTINGS[name])).override(
            **overrides
        )
        runs[f"published-{name}"] = config.override(scenario=f"thesis-{name}", layout_seed=SEED)
    return runs


def _build_options(model: Allocator) -> dict[str, Any]:
    """The arguments of `power.solve` that give the network's own output."""
    return {"method": "transformer", "model": model, **WITHOUT_REPAIR}


@dataclass(frozen=True)
class TransformerReproduction:
    """`published` has the networks of some of the configurations "c0", "c1" and "c2"."""

    output_directory: Path
    default: Allocator
    published: Mapping[str, Allocator]
    drops: int

    def write_quality(self) -> Table:
        """The mean min SE as a percentage of the optimum's, and each user's SE by percentile."""
        methods = (_DEFAULT, _UNACCELERATED, _PUBLISHED, _APG, _EQUAL)
        rows: list[list[Cell]] = []
        curves: dict[str, dict[str, np.ndarray]] = {}
        for name, (scenario, sizes, drop_divisor) in _NETWORKS.items():
            drops = -(-self.drops // drop_divisor)
            min_se, se = self._solve_scenario(name, scenario, drops, sizes)
            optimum, net = min_se[_OPTIMUM], power.scenario(scenario, 0, **sizes)
            percentages = (
                100 * min_se[m].mean() / optimum.mean() if m in min_se else None for m in methods
            )
            worst = 100 * (min_se[_DEFAULT] / optimum).min()
            rows.append([scenario, net.aps, net.users, drops, optimum.mean(), worst, *percentages])
            if name in QUICK_SETTINGS:
                del se[_UNACCELERATED]
                curves[name.upper()] = {m: np.percentile(x, _PERCENTILES) for m, x in se.items()}
        self._write_curves(curves)
        columns = [Column("scenario"), *(Column(title, "d") for title in ("APs", "users", "drops"))]
        columns += [Column("optimum", ".4f"), Column(f"{_DEFAULT}, worst drop %", ".2f")]
        table = Table([*columns, *(Column(f"{method} %", ".2f") for method in methods)], rows)
        table.save(self.output_directory / "transformer-quality.csv")
        return table

    def write_tradeoff(self) -> Table:
        """Each method's gap to the optimum against its time, on C2 and one thread."""
        net = power.scenario("thesis-c2", min(self.drops, _MAX_TIMED_DROP_COUNT), seed=SEED)
        optimum = power.solve(net, tol=1e-9).upper_bound.mean()
        iteration_limits = {
            "dual": (1, 2, 4, 6, 9, 12, 30),
            "apg": (5, 10, 20, 40, 80, 160),
            "apg-plain": (30, 100, 300),
        }
        options_by_method: dict[str, list[dict[str, Any]]] = {
            _get_label(method): [{"method": method, "max_iterations": count} for count in counts]
            for method, counts in iteration_limits.items()
        }
        options_by_method[_EQUAL] = [{"method": "equal"}]
        learned: dict[str, list[Allocator]] = {
            _UNACCELERATED: [UnacceleratedIteration(count) for count in (2, 6, 9, 12, 18, 30)],
            _DEFAULT: [self.default],
            _PUBLISHED: [model for name, model in self.published.items() if name == "c2"],
        }
        for name, models in learned.items():
            options_by_method[name] = [_build_options(model) for model in models]
        rows: list[Any] = []
        for name, settings in options_by_method.items():
            for options in settings:
                result, seconds = measure_time(
                    partial(power.solve, net, threads=1, **options), _TIMING_RUN_COUNT
                )
                gap = 100 * (1 - result.objective.mean() / optimum)
                rows.append([name, result.iterations.mean(), 1e6 * seconds / len(net.gain), gap])
        labels = ("Time per drop (µs)", "Gap to the optimal min SE (%)")
        lines = {
            name: [(x, y) for row_name, _, x, y in rows if row_name == name] for name, *_ in rows
        }
        write_panels(
            self.output_directory / "transformer-tradeoff.png", [Panel(*labels, lines, True, True)]
        )
        numbers = [
            Column("iterations", ".1f"),
            Column("µs per drop", ".0f"),
            Column("gap %", ".3g"),
        ]
        table = Table([Column("method"), *numbers], rows)
        table.save(self.output_directory / "transformer-tradeoff.csv")
        return table

    def _solve_scenario(
        self, name: str, scenario: str, drops: int, sizes: dict[str, Any]
    ) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """Each method's min SE and per-user SE. The optimum's min SE is its proven upper bound."""
        net = power.scenario(scenario, drops, seed=SEED, **sizes)
        models = {
            _DEFAULT: self.default,
            _UNACCELERATED: UnacceleratedIteration(self.default.iterations),
        }
        if name in self.published:
            models[_PUBLISHED] = self.published[name]
        methods: dict[str, dict[str, Any]] = {_OPTIMUM: {"tol": 1e-6}}
        methods |= {title: _build_options(model) for title, model in models.items()}
        methods |= {_APG: {"method": "apg-plain"}, _EQUAL: {"method": "equal"}}
        min_se, se = {}, {}
        for title, options in methods.items():
            result = power.solve(net, **options)
            min_se[title] = result.upper_bound if title == _OPTIMUM else result.objective
            se[title] = result.se
        return min_se, se

    def _write_curves(self, curves: Mapping[str, Mapping[str, np.ndarray]]) -> None:
        panels, rows = [], list[list[Cell]]()
        for name, methods in curves.items():
            lines = {m: list(zip(_PERCENTILES, se, strict=True)) for m, se in methods.items()}
            panels.append(Panel(f"User percentile, {name}", "SE (bit/s/Hz)", lines))
            rows += [[name, method, *point] for method, line in lines.items() for point in line]
        write_panels(self.output_directory / "transformer-quantiles.png", panels)
        columns = [Column("configuration"), Column("method"), Column("percentile", "g")]
        Table([*columns, Column("SE", "g")], rows).save(
            self.output_directory / "transformer-quantiles.csv"
        )
