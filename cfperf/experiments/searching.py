"""A search with its tables and plots, and its comparison with random search."""

import itertools
import json
import statistics
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pymoo.indicators.hv import HV

from cfperf import search
from cfperf.problem.validation import validate_integer
from cfperf.report.panels import Panel, write_panels
from cfperf.report.table import Cell, Column, Table
from cfperf.search import Candidate, Result
from cfperf.search.cache import to_json_value
from cfperf.search.candidate import stack_objectives

SpaceSource = search.Space | str | PathLike[str]

STRATEGIES = ("evolution", "random")
_MAX_SEED_COUNT = 1000


def search_and_draw(space: SpaceSource, /, run_dir: str | PathLike[str], **options: Any) -> Result:
    """Search as `cfperf.search.evolve` does, and write a table and two plots.

    `candidates.csv`, `trajectory.png` and `front.png` are updated during the search.

    Args:
        space: A search space, the name of one, or the path of a TOML file.
        run_dir: The run directory. An interrupted search in it is resumed.
        **options: Options and setting overrides of `cfperf.search.evolve`.

    Returns:
        The result of the search.

    Raises:
        ValueError: If a setting is invalid.

    Example:
        >>> import tempfile
        >>> from cfperf import search
        >>> sizes = {"aps": 2, "users": 2, "layers": 2, "validation_drops": 2, "test_drops": 2}
        >>> effort = {"steps": 1, "candidate_steps": 1, "initial_population": 2, "population": 2}
        >>> space = search.configure("sunet-paper", generations=0, **sizes, **effort)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     result = search_and_draw(space, directory)
        >>> len(candidate_table(result, [result.best]).rows)
        1
    """
    progress = options.pop("progress", None)

    def update_outputs(result: Result) -> None:
        candidate_table(result, result.candidates).save(result.folder / "candidates.csv")
        # Plot at power-of-two generation counts, since plotting can cost more than a generation.
        if len(result.populations) > 2 and len(result.populations).bit_count() == 1:
            _write_plots(result)
        if progress:
            progress(result)

    result = search.evolve(space, run_dir, progress=update_outputs, **options)
    _write_plots(result)
    return result


def _write_plots(result: Result) -> None:
    if result.qualified:
        write_panels(result.folder / "trajectory.png", [trajectory_panel(result)])
        write_panels(result.folder / "front.png", [front_panel(result)])


def _format_fitness_label(result: Result) -> str:
    return f"Fitness ({result.space.metric or 'minus the loss'})"


def trajectory_panel(result: Result) -> Panel:
    """Build the plot of fitness against generation.

    Args:
        result: A search with at least one qualified candidate.

    Returns:
        The best fitness so far, the survivors' mean fitness, and the teacher's fitness if known.
    """
    best, mean = [], []
    for generation, survivors in enumerate(result.populations):
        if qualified := [
            candidate.fitness
            for candidate in result.qualified
            if candidate.generation <= generation
        ]:
            best.append((generation, max(qualified)))
            mean.append(
                (generation, statistics.fmean(candidate.fitness for candidate in survivors))
            )
    lines = {"best": best, "population's mean": mean}
    if result.teacher_fitness is not None:
        lines["teacher"] = [(x, result.teacher_fitness) for x in (best[0][0], best[-1][0])]
    return Panel("Generation", _format_fitness_label(result), lines)


def front_panel(result: Result) -> Panel:
    """Build the plot of fitness against cost.

    Args:
        result: A search with at least one qualified candidate.

    Returns:
        The Pareto front as a line, and all qualified candidates as points.
    """
    front = [(candidate.cost, candidate.fitness) for candidate in result.front]
    all_points = [(candidate.cost, candidate.fitness) for candidate in result.qualified]
    costs = [cost for cost, _ in all_points]
    return Panel(
        f"Cost ({result.cost_unit})",
        _format_fitness_label(result),
        {"front": front},
        log_x=0 < 30 * min(costs) < max(costs),
        points={"candidates": all_points},
    )


def candidate_table(result: Result, candidates: Sequence[Candidate]) -> Table:
    """Tabulate the fitness, cost and architecture of candidates.

    Args:
        result: The search, which defines the unit of cost.
        candidates: The candidates to list, such as `result.front`.

    Returns:
        A row for each candidate. The column `error` is present only if a candidate failed.
    """
    settings = list(
        dict.fromkeys(name for candidate in candidates for name in candidate.architecture)
    )
    columns = [Column("name"), Column("generation", "d"), Column("fitness", ".6g")]
    columns += [Column(f"cost ({result.cost_unit})", ".6g"), *map(Column, settings)]
    has_failures = any(candidate.error for candidate in candidates)
    rows = []
    for candidate in candidates:
        row: list[Cell] = [candidate.name, candidate.generation]
        row += (None, None) if candidate.error else (candidate.fitness, candidate.cost)
        row += [_format_architecture_value(candidate.architecture.get(name)) for name in settings]
        rows.append(row + [candidate.error] * has_failures)
    return Table(columns + [Column("error")] * has_failures, rows)


def _format_architecture_value(value: Any) -> str:
    return (
        value if isinstance(value, str) else json.dumps(to_json_value(value), separators=(",", ":"))
    )


def compare(
    space: SpaceSource,
    /,
    folder: str | PathLike[str],
    seeds: int = 3,
    *,
    cache: str | PathLike[str] | None = None,
    log: Callable[[str], None] | None = None,
    **options: Any,
) -> dict[str, list[Result]]:
    """Run evolution and random search with the same seeds, and compare them.

    Each search has a run directory such as `random-0`. All searches share one teacher, and an
    architecture that several of them evaluate is trained once.

    Args:
        space: A search space, the name of one, or the path of a TOML file.
        folder: The directory for the searches, `comparison.csv` and `comparison.png`.
        seeds: The number of consecutive seeds, starting at the setting `seed`.
        cache: The shared cache directory; by default `folder / "cache"`.
        log: Called with each line of progress.
        **options: Options and setting overrides of `cfperf.search.evolve`.

    Returns:
        The result of each seed, by strategy: "evolution" and "random".

    Raises:
        ValueError: If `seeds` is not from 1 to 1,000, or `options` contains `strategy`.

    Example:
        >>> import tempfile
        >>> from cfperf import search
        >>> sizes = {"aps": 2, "users": 2, "layers": 2, "validation_drops": 2, "test_drops": 2}
        >>> effort = {"steps": 1, "candidate_steps": 1, "initial_population": 2, "population": 2}
        >>> space = search.configure("sunet-paper", generations=0, **sizes, **effort)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     results = compare(space, directory, seeds=1)
        >>> list(results)
        ['evolution', 'random']
    """
    if validate_integer("seeds", seeds) > _MAX_SEED_COUNT:
        raise ValueError(f"seeds must be at most {_MAX_SEED_COUNT}, not {seeds}")
    if "strategy" in options:
        raise ValueError("a comparison runs both strategies: leave out strategy")
    base_space = search.configure(
        space, **({"seed": options.pop("seed")} if "seed" in options else {})
    )
    first_seed, folder = base_space.search.seed, Path(folder)
    results: dict[str, list[Result]] = {strategy: [] for strategy in STRATEGIES}
    for seed, strategy in itertools.product(range(first_seed, first_seed + seeds), STRATEGIES):
        name = f"{strategy}-{seed}"
        if log:
            log(f"search {name}")
        run_options = {
            "cache": cache or folder / "cache",
            "log": log,
            "strategy": strategy,
            "seed": seed,
        }
        results[strategy].append(
            search_and_draw(base_space, folder / name, **options, **run_options)
        )
    comparison_table(results).save(folder / "comparison.csv")
    write_panels(folder / "comparison.png", comparison_panels(results))
    return results


def comparison_table(results: Mapping[str, Sequence[Result]]) -> Table:
    """Tabulate the best candidate and the hypervolume of each search.

    Args:
        results: The searches by strategy, as `compare` returns them.

    Returns:
        A row for each search, and a row of means for each strategy.
    """
    compute_hypervolume, rows = _build_hypervolume_indicator(results), list[list[Cell]]()
    for strategy, runs in results.items():
        statistics_rows = [
            [len(r.candidates), r.best.fitness, r.best.cost, compute_hypervolume(r.qualified)]
            for r in runs
        ]
        seeds = [*(str(run.space.search.seed) for run in runs), "mean"]
        statistics_rows.append(np.mean(statistics_rows, axis=0).tolist())
        rows += [[strategy, seed, *row] for seed, row in zip(seeds, statistics_rows, strict=True)]
    unit = next(iter(results.values()))[0].cost_unit
    columns = [Column("strategy"), Column("seed"), Column("evaluations", "g")]
    columns += [Column("best fitness", ".6g"), Column(f"its cost ({unit})", ".6g")]
    return Table([*columns, Column("hypervolume", ".4f")], rows)


def comparison_panels(results: Mapping[str, Sequence[Result]]) -> list[Panel]:
    """Build the plots of the best fitness and the hypervolume against the evaluation count.

    Args:
        results: The searches by strategy, as `compare` returns them.

    Returns:
        Two panels, with each strategy's mean over the seeds.
    """

    def compute_mean_curves(
        measure: Callable[[list[Candidate]], float],
    ) -> dict[str, list[tuple[float, float]]]:
        lines: dict[str, list[tuple[float, float]]] = {name: [] for name in results}
        for strategy, runs in results.items():
            max_count = max(len(run.candidates) for run in runs)
            for count in np.unique(np.linspace(1, max_count, 200).round().astype(int)).tolist():
                qualified = [
                    [c for c in run.candidates[:count] if c.qualifies(run.space.search.max_cost)]
                    for run in runs
                ]
                if all(qualified):
                    lines[strategy].append((count, statistics.fmean(map(measure, qualified))))
        return lines

    label = _format_fitness_label(next(iter(results.values()))[0])
    return [
        Panel(
            "Evaluations",
            label,
            compute_mean_curves(
                lambda qualified: max(candidate.fitness for candidate in qualified)
            ),
        ),
        Panel(
            "Evaluations", "Hypervolume", compute_mean_curves(_build_hypervolume_indicator(results))
        ),
    ]


def _build_hypervolume_indicator(
    results: Mapping[str, Sequence[Result]],
) -> Callable[[list[Candidate]], float]:
    """The hypervolume, relative to that of the union of all searches' fronts.

    The reference point lies 10% of the range beyond the worst fitness and cost on any front.
    """
    fronts = stack_objectives(
        [candidate for runs in results.values() for run in runs for candidate in run.front]
    )
    value_range = np.where(np.ptp(fronts, axis=0) > 0, np.ptp(fronts, axis=0), 1)
    indicator = HV(ref_point=fronts.max(axis=0) + value_range / 10)
    total_volume = indicator(fronts)
    return lambda qualified: float(indicator(stack_objectives(qualified)) / total_volume)
