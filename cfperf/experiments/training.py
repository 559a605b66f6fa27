"""A training run with its plots, as `cfperf train` makes it."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import Any

from cfperf import learn
from cfperf.experiments.minn_plots import plot_minn
from cfperf.learn.loop import Progress
from cfperf.learn.parallel import is_rank_zero
from cfperf.learn.task import Metrics
from cfperf.report.panels import write_curves
from cfperf.report.table import Column, Table
from cfperf.sim.nn import MINN

_MODEL_PLOTTERS: dict[type, Callable[[Any, Path], None]] = {MINN: plot_minn}


def train_and_draw(
    config: learn.Config | str | PathLike[str],
    /,
    run_dir: str | PathLike[str],
    *,
    progress: Progress | None = None,
    **options: Any,
) -> learn.Run:
    """Train as `cfperf.learn.train` does, and plot the run.

    `curves.png` is updated during training. A MINN also gets `phases.png` and `power.png`.

    Args:
        config: A configuration, the name of a preset, or the path of a TOML file.
        run_dir: The run directory. An interrupted run in it is resumed.
        progress: Called with the number of completed steps and the metrics history.
        **options: Options and setting overrides of `cfperf.learn.train`.

    Returns:
        The run, with the weights of its best validation.

    Raises:
        ValueError: If a setting is invalid.

    Example:
        >>> import tempfile
        >>> from cfperf import learn
        >>> sizes = {"aps": 2, "users": 2, "validation_drops": 2, "test_drops": 2}
        >>> config = learn.configure("sunet-dense", steps=1, **sizes)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     run = train_and_draw(config, directory)
        >>> sorted(run.test)
        ['percent', 'sum_rate']
    """
    if not is_rank_zero():  # under torchrun, only rank 0 plots
        return learn.train(config, run_dir, progress=progress, **options)
    curves_path = Path(run_dir, "curves.png")
    rows: list[Metrics] = []

    def update_curves(step_count: int, history: list[Metrics]) -> None:
        nonlocal rows
        rows = history
        # Plot at power-of-two row counts, since plotting can cost more than the training steps.
        if rows and rows[-1]["step"] == step_count and len(rows).bit_count() == 1:
            write_curves(curves_path, rows)
        if progress:
            progress(step_count, history)

    try:
        run = learn.train(config, run_dir, progress=update_curves, **options)
        rows = run.history
    finally:  # also after an exception, so that a diverged run can be diagnosed
        if rows:
            write_curves(curves_path, rows)
    if plot_model := _MODEL_PLOTTERS.get(type(run.model)):
        plot_model(run.model, Path(run_dir))
    return run


def build_summary_table(run: learn.Run) -> Table:
    """Tabulate the metrics of the best weights, on the validation data and on the test data."""
    names = list(run.validation | run.test)
    metrics_by_split = {"validation": run.validation, "test": run.test}
    return Table(
        [Column("data"), *(Column(name, ".5g") for name in names)],
        [
            [split, *map(metrics.get, names)]
            for split, metrics in metrics_by_split.items()
            if metrics
        ],
    )
