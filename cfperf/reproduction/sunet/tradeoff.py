"""The sum rate of every method against its run time and its solve count."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from cfperf import beamforming
from cfperf.beamforming.nn import SUNet, SUNetSettings
from cfperf.experiments.sunet.presets import DEEP
from cfperf.experiments.sunet.task import serve_from_strongest_aps
from cfperf.learn.repair import WITHOUT_REPAIR
from cfperf.report.panels import Panel, write_panels
from cfperf.report.table import Cell, Column, Table
from cfperf.reproduction.sunet.context import TEST_SEED, ReproductionContext, TrainingSpec
from cfperf.reproduction.sunet.labels import (
    DEFAULT_SUNET,
    FULLY_CONNECTED,
    PUBLISHED_SUNET,
    get_method_label,
)
from cfperf.reproduction.timing import measure_time

_SOLVE_REDUCTION_FACTOR = 5
_REFERENCE_START_COUNT = 8
_MAX_PLOTTED_DROP_COUNT = 64
_MIN_TIMING_SECONDS = 0.2


class Case(NamedTuple):
    aps: int
    users: int
    side: float
    strongest: int | None = None

    def draw_channel(self, drops: int) -> beamforming.Channel:
        sizes: dict[str, Any] = {"aps": self.aps, "users": self.users, "side": self.side}
        channel = beamforming.scenario("sunet", drops, seed=TEST_SEED, **sizes)
        return serve_from_strongest_aps(channel, self.strongest) if self.strongest else channel


PLOTTED_CASES = {
    "quarter load": Case(16, 16, 500),
    "full load": Case(8, 32, 350),
    "4 APs per user": Case(16, 16, 500, 4),
}
HARD_CASES = {
    "full load": [Case(4, 16, 250), Case(8, 32, 350), Case(16, 64, 500)],
    "twice full load": [Case(4, 32, 250)],
    "4 APs per user": [Case(16, 16, 500, 4), Case(32, 32, 1000, 4)],
    "2 APs per user": [Case(16, 16, 500, 2)],
}


def _build_unlearned_model(solves: int, log_noise_scale: float = 0) -> SUNet:
    """Build SUNet's unrolled iteration without its learned controller."""
    return SUNet(SUNetSettings(solves=solves, steered=False, heat=log_noise_scale))


def write_hard_cases(context: ReproductionContext) -> Table:
    """Each method in a fifth of the dual solver's solves, as a percentage of its final rate."""
    rows: list[list[Cell]] = []
    for name, cases in HARD_CASES.items():
        for case in cases:
            channel = case.draw_channel(
                max(context.scale.drop_count * 128 // (case.aps * case.users), 2)
            )
            dual = beamforming.solve(channel)
            max_iterations = round(dual.iterations.mean() / _SOLVE_REDUCTION_FACTOR)
            pretrained = beamforming.solve(channel, "sunet", max_iterations=max_iterations)
            solves = int(pretrained.iterations[0])
            annealed = _build_unlearned_model(solves, DEEP.model.heat)
            results = [
                beamforming.solve(channel, starts=1, max_iterations=solves),
                beamforming.solve(channel, "sunet", model=annealed, max_iterations=solves),
                pretrained,
            ]
            reference_rate = dual.objective.mean()
            percentages = [100 * result.objective.mean() / reference_rate for result in results]
            error = (
                100
                * np.std(pretrained.objective - dual.objective)
                / len(channel.h) ** 0.5
                / reference_rate
            )
            rows.append(
                [name, case.aps, case.users, dual.iterations.mean(), solves, *percentages, error]
            )
    columns = [
        Column("case"),
        *(Column(title, "d") for title in ("APs", "users")),
        *(Column(title, ".0f") for title in ("dual's solves", "solves allowed")),
        *(Column(title, ".2f") for title in ("dual (%)", "annealed (%)", "SUNet (%)", "error")),
    ]
    return context.save_table("hard", columns, rows)


def write_tradeoff(context: ReproductionContext) -> Table:
    """The gap to each drop's best known rate, against the time on one thread."""
    runs = context.train_specs([TrainingSpec("searched"), TrainingSpec("dense")])
    published = dict(zip((PUBLISHED_SUNET, FULLY_CONNECTED), runs.values(), strict=True))
    rows: list[list[Cell]] = []
    panels = []
    for name, case in PLOTTED_CASES.items():
        channel = case.draw_channel(min(context.scale.drop_count, _MAX_PLOTTED_DROP_COUNT))
        calls = list(_list_solver_calls(is_deep=case != PLOTTED_CASES["quarter load"]))
        if case == PLOTTED_CASES["quarter load"]:  # the set-up that these two were trained on
            calls += [(label, "sunet", {"model": run.model}) for label, run in published.items()]
        points = [
            (label, *_time_solver(channel, method, options)) for label, method, options in calls
        ]
        multistart_rates = beamforming.solve(
            channel, starts=_REFERENCE_START_COUNT, tol=1e-6
        ).objective
        best = np.max(
            [multistart_rates, *(result.objective for _, result, _ in points)], axis=0
        ).mean()
        lines: dict[str, list[tuple[float, float]]] = {}
        for label, result, milliseconds in points:
            gap = 100 * (1 - result.objective.mean() / best)
            lines.setdefault(label, []).append((milliseconds, gap))
            rows.append([name, label, result.iterations.mean(), milliseconds, gap])
        panels.append(
            Panel(f"ms per drop, {name}", "Sum-rate gap (%)", lines, log_x=True, log_y=True)
        )
    columns = [Column("case"), Column("method"), Column("solves", ".3g")]
    columns += [Column("ms per drop", ".3f"), Column("shortfall (%)", ".3f")]
    table = context.save_table("tradeoff", columns, rows)
    write_panels(context.output_directory / "sunet-tradeoff.png", panels)
    return table


def _list_solver_calls(is_deep: bool) -> Iterator[tuple[str, str, dict[str, Any]]]:
    for max_iterations in (4, 12, 36) if is_deep else (2, 3, 5, 8):
        yield get_method_label("dual"), "dual", {"starts": 1, "max_iterations": max_iterations}
    yield get_method_label("dual"), "dual", {}
    for max_iterations in (10, 18, 28) if is_deep else (3,):
        yield DEFAULT_SUNET, "sunet", {"max_iterations": max_iterations}
    if not is_deep:
        yield DEFAULT_SUNET, "sunet", {"model": "sunet-searched"}
    for solves in (10, 28, 56) if is_deep else (2, 3, 5, 8):
        yield "Unlearned (PyTorch)", "sunet", {"model": _build_unlearned_model(solves)}
    for max_iterations in (2, 8, 32, 2000):
        yield get_method_label("wmmse"), "wmmse", {"max_iterations": max_iterations}
    for method in ("rzf", "zf", "mrt"):
        yield get_method_label(method), method, {}


def _time_solver(
    channel: beamforming.Channel, method: str, options: dict[str, Any]
) -> tuple[beamforming.Result, float]:
    """The result, and the fastest of two or more runs in milliseconds a drop."""
    if method == "sunet":
        options = {**WITHOUT_REPAIR, **options}
    solve = partial(beamforming.solve, channel, method, threads=1, **options)
    result, seconds = measure_time(solve, 2, _MIN_TIMING_SECONDS)
    return result, 1e3 * seconds / len(channel.h)
