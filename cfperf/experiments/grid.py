"""One configuration over several seeds and settings, with a table of the results."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from cfperf import learn
from cfperf.executor import Executor
from cfperf.experiments.sweep import Log, RunsFailed, format_setting_value, train_all
from cfperf.experiments.training import train_and_draw
from cfperf.problem.validation import validate_integer
from cfperf.report.table import Cell, Column, Table

SUMMARY_FILE = "summary.csv"
_MAX_RUN_COUNT = 10_000

#: For each combination of the varied settings, its configurations by run directory name.
_Grid = dict[tuple[Cell, ...], dict[str, learn.Config]]


@dataclass(frozen=True, repr=False)
class Sweep:
    """The result of `sweep`.

    Attributes:
        runs: Every run, by run directory name, such as "layers=2,seed=0".
        table: A row for each combination of settings, with the mean of each metric over the seeds
            and, with several seeds, its standard deviation.
    """

    runs: dict[str, learn.Run]
    table: Table

    def __repr__(self) -> str:
        return repr(self.table)


def sweep(
    config: learn.Config | str | PathLike[str],
    /,
    folder: str | PathLike[str],
    *,
    vary: Mapping[str, Sequence[Any]] | None = None,
    seeds: int = 1,
    executor: Executor | None = None,
    device: str = "cpu",
    log: Log | None = None,
    **overrides: Any,
) -> Sweep:
    """Train every combination of the values in `vary`, each with several seeds.

    A repeated call resumes, and may add values or seeds.

    Args:
        config: A configuration, the name of a preset, or the path of a TOML file.
        folder: The directory for the run directories and `summary.csv`.
        vary: The values of each varied setting, by setting name.
        seeds: The number of consecutive seeds, starting at the setting `seed`.
        executor: Runs the jobs. By default they run sequentially in this process.
        device: The training device: "cpu", "cuda" or "cuda:N".
        log: Called with a line of text for each validation and each finished run.
        **overrides: Settings that are applied to `config` before it is varied.

    Returns:
        The runs and their summary table.

    Raises:
        ValueError: If a setting is invalid or the sweep has over 10,000 runs. No run has started.
        RunsFailed: If any run failed. `summary.csv` then covers the successful runs.

    Example:
        >>> import tempfile
        >>> from cfperf import learn
        >>> sizes = {"aps": 2, "users": 2, "validation_drops": 2, "test_drops": 2}
        >>> config = learn.configure("sunet-dense", steps=1, **sizes)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     result = sweep(config, directory, vary={"batch_size": [4]})
        >>> list(result.runs)
        ['batch_size=4,seed=0']
    """
    vary = vary or {}
    grid = _expand_grid(
        learn.configure(config, **overrides), vary, validate_integer("seeds", seeds)
    )
    configs = {name: run_config for group in grid.values() for name, run_config in group.items()}
    next(iter(configs.values())).task()  # fetches the data once, or fails before any job starts
    try:
        runs = train_all(configs, folder, executor, device=device, train=train_and_draw, log=log)
    except RunsFailed as error:
        if error.runs:
            _write_summary(list(vary), grid, error.runs, Path(folder))
        raise
    return Sweep(runs, _write_summary(list(vary), grid, runs, Path(folder)))


def _expand_grid(base: learn.Config, vary: Mapping[str, Sequence[Any]], seeds: int) -> _Grid:
    """Build every configuration, so that an invalid value raises before any run starts."""
    for name, values in vary.items():
        if name == "seed":
            raise ValueError("seed cannot be varied: give the first as seed, and a count as seeds")
        if name not in base.plain()[base.table_of(name)]:
            raise ValueError(f"{name} is a path, which cannot be varied: sweep once for each")
        if isinstance(values, str) or not hasattr(values, "__len__") or len(values) == 0:
            raise ValueError(f"vary needs a list of values for {name}, not {values!r}")
    if (count := seeds * math.prod(map(len, vary.values()))) > _MAX_RUN_COUNT:
        raise ValueError(f"the sweep has {count} runs, and the limit is {_MAX_RUN_COUNT}")
    grid: _Grid = {}
    for values in itertools.product(*vary.values()):
        config = base.override(**dict(zip(vary, values, strict=True)))
        varied_values = {name: config.plain()[config.table_of(name)][name] for name in vary}
        name_prefix = "".join(
            f"{name}={format_setting_value(varied_values[name])}," for name in sorted(varied_values)
        )
        first_seed = config.training.seed
        grid[
            tuple(
                v if type(v) in (int, float) else format_setting_value(v)
                for v in varied_values.values()
            )
        ] = {
            f"{name_prefix}seed={seed}": config.override(seed=seed)
            for seed in range(first_seed, first_seed + seeds)
        }
    return grid


def _write_summary(
    names: list[str], grid: _Grid, runs: Mapping[str, learn.Run], directory: Path
) -> Table:
    metrics_by_run = {
        name: {"validation loss": run.validation["loss"]}
        | {f"test {metric}": value for metric, value in run.test.items()}
        for name, run in runs.items()
    }
    metrics = list(
        dict.fromkeys(metric for run_metrics in metrics_by_run.values() for metric in run_metrics)
    )
    is_repeated = any(len(group) > 1 for group in grid.values())
    columns = [*map(Column, names), Column("runs", "d")]
    for metric in metrics:
        columns += [Column(metric, ".5g"), Column(f"{metric} sd", ".2g")][: 1 + is_repeated]
    rows = []
    for settings, group in grid.items():
        finished = [metrics_by_run[name] for name in group if name in metrics_by_run]
        row: list[Cell] = [*settings, len(finished)]
        for metric in metrics:
            values = [run_metrics[metric] for run_metrics in finished if metric in run_metrics]
            deviation = stdev(values) if len(values) > 1 else None
            row += [fmean(values) if values else None, deviation][: 1 + is_repeated]
        rows.append(row)
    table = Table(columns, rows)
    table.save(directory / SUMMARY_FILE)
    return table
