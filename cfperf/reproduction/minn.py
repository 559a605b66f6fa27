"""Figs. 2 to 6 of Stylianopoulos and Alexandropoulos. The swept values follow the paper's text."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

from cfperf import learn
from cfperf.executor import Executor
from cfperf.experiments.sweep import RunsFailed, format_setting_value, train_all
from cfperf.problem.validation import validate_choice, validate_integer
from cfperf.report.panels import Panel, write_panels
from cfperf.report.table import Column, Table

Overrides = Mapping[str, Any]

QUICK_SETTINGS: Overrides = {"steps": 1500, "validate_every": 500, "shift": 0, "gamma": 0.01}
#: The paper's own training: 150 epochs of plain Adam.
FULL_SETTINGS: Overrides = {
    "steps": 150 * (55_000 // 128),
    "validate_every": 55_000 // 128,
    "schedule": "constant",
    "learning_rate": 1e-3,
    "phase_learning_rate": 1e-3,
    "weight_decay": 0,
    "max_gradient_norm": None,
    "shift": 0,
    "gamma": 0.01,
}
FULL_SEED_COUNT = 5


@dataclass(frozen=True)
class FigureSpec:
    """One setting takes each of `values`, for each of the `lines` and its further changes."""

    label: str
    setting: str
    values: Sequence[float]
    lines: Mapping[str, Overrides]
    log_x: bool = False


FIGURES = {
    "2": FigureSpec(
        "Layers",
        "layers",
        (2, 4, 8),
        {f"{side * side} elements": {"shape": (side, side)} for side in (6, 10, 14)},
    ),
    "3": FigureSpec(
        "Mean transmit power (dBm)",
        "mean_power_dbm",
        (-10, -5, 0, 5, 10, 20),
        {
            "power control": {},
            "fixed power": {"power_control": False},
            "frozen stack": {"stack": "frozen"},
            "no stack": {"stack": "none"},
        },
    ),
    "4": FigureSpec("Scatterers", "scatterers", (2, 5, 10, 15, 20, 30), {"MINN": {}}),
    "5": FigureSpec(
        "Transmit antennas",
        "transmit_antennas",
        (4, 8, 16, 32),
        {f"{count} receive antennas": {"receive_antennas": count} for count in (4, 8)},
    ),
    "6": FigureSpec("γ (1/mW)", "gamma", (1e-4, 1e-3, 1e-2, 1e-1, 1), {"MINN": {}}, log_x=True),
}


@dataclass(frozen=True)
class FigurePoint:
    """One marker of a figure: a run for each seed, by the run directory name."""

    figure: str
    line: str
    value: float
    runs: Mapping[str, learn.Config]


def plan_points(base: learn.Config, figures: Sequence[str], seeds: int) -> list[FigurePoint]:
    """List the runs, so that an invalid setting raises before any is trained."""
    if base.plain()["model"]["digital"]:
        raise ValueError("the digital baseline has no channel for the figures to vary")
    points = []
    for figure in dict.fromkeys(validate_choice("figures", name, FIGURES) for name in figures):
        spec = FIGURES[figure]
        for line, overrides in spec.lines.items():
            for value in spec.values:
                config = base.override(**overrides, **{spec.setting: value})
                runs = _expand_seeds(
                    config, _format_run_prefix(config, base), validate_integer("seeds", seeds)
                )
                points.append(FigurePoint(figure, line, value, runs))
    return points


def _expand_seeds(config: learn.Config, name: str, seeds: int) -> dict[str, learn.Config]:
    """Each seed has its own scatterers too."""
    first, layout = config.training.seed, config.plain()["model"]["layout"]
    return {
        f"{name}seed={first + index}": config.override(seed=first + index, layout=layout + index)
        for index in range(seeds)
    }


def _format_run_prefix(config: learn.Config, base: learn.Config) -> str:
    """List the settings that differ from `base`, so that figures share their common runs."""
    original = base.plain()
    return "".join(
        f"{key}={format_setting_value(value)},"
        for name, table in config.plain().items()
        for key, value in table.items()
        if value != original[name][key]
    )


def reproduce_figures(
    points: Sequence[FigurePoint], output_directory: Path, executor: Executor, **options: Any
) -> Table:
    """Train or resume every run, and write each figure and its table.

    `options` go to `train_all`. If some runs fail, the figures that need none of them are written.
    """
    configs = {name: config for point in points for name, config in point.runs.items()}
    next(iter(configs.values())).task()  # fetches the data once, or fails before any job starts
    try:
        runs = train_all(configs, output_directory / "runs", executor, **options)
    except RunsFailed as error:
        incomplete_figures = {point.figure for point in points if point.runs.keys() & error.errors}
        _write_figures(
            [point for point in points if point.figure not in incomplete_figures],
            output_directory,
            error.runs,
        )
        raise
    return _write_figures(points, output_directory, runs)


def _write_figures(
    points: Sequence[FigurePoint], output_directory: Path, runs: Mapping[str, learn.Run]
) -> Table:
    columns = [Column("figure"), Column("line"), Column("value", "g")]
    columns += [Column("accuracy", ".4f"), Column("power (dBm)", ".2f")]
    rows: list[Any] = []
    for figure in dict.fromkeys(point.figure for point in points):
        figure_rows = [_build_row(point, runs) for point in points if point.figure == figure]
        _plot_figure(output_directory / f"minn-fig{figure}.png", FIGURES[figure], figure_rows)
        Table(columns, figure_rows).save(output_directory / f"minn-fig{figure}.csv")
        rows += figure_rows
    return Table(columns, rows)


def _build_row(point: FigurePoint, runs: Mapping[str, learn.Run]) -> list[Any]:
    tests = [runs[name].test for name in point.runs]
    accuracy, power = (fmean(test[name] for test in tests) for name in ("accuracy", "power_mw"))
    return [point.figure, point.line, point.value, accuracy, 10 * math.log10(power)]


def _plot_figure(path: Path, spec: FigureSpec, rows: Sequence[Any]) -> None:
    def build_panel(label: str, values: Sequence[float], log_y: bool = False) -> Panel:
        lines: dict[str, list[tuple[float, float]]] = {name: [] for name in spec.lines}
        for (_, line, x, *_), y in zip(rows, values, strict=True):
            lines[line].append((x, y))
        return Panel(spec.label, label, lines, spec.log_x, log_y)

    *_, accuracy, power = zip(*rows, strict=True)
    if spec.setting == "mean_power_dbm":  # a log error rate resolves accuracies near 99%
        errors = [1 - fraction for fraction in accuracy]
        write_panels(path, [build_panel("Test error rate", errors, log_y=min(errors) > 0)])
    else:
        panels = [
            build_panel("Test accuracy", accuracy),
            build_panel("Mean transmit power (dBm)", power),
        ]
        write_panels(path, panels)
