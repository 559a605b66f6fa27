"""Train many configurations, each in its own run directory, on any executor."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

from cfperf import learn
from cfperf.executor import Executor
from cfperf.learn.loop import Progress
from cfperf.learn.task import Metrics

Log = Callable[[str], None]


class RunsFailed(RuntimeError):
    """Raised after all runs were attempted, if any of them failed.

    Args:
        errors: The error message of each failed run, by run name. Also an attribute.
        runs: The successful runs, by run name. Also an attribute.

    Example:
        >>> print(RunsFailed({"wide": "out of memory"}, {}))
        1 of 1 runs failed; wide: out of memory
    """

    def __init__(self, errors: Mapping[str, str], runs: Mapping[str, learn.Run]) -> None:
        name, cause = next(iter(errors.items()))
        super().__init__(f"{len(errors)} of {len(errors) + len(runs)} runs failed; {name}: {cause}")
        self.errors, self.runs = errors, runs


def train_all(
    configs: Mapping[str, learn.Config],
    folder: str | PathLike[str],
    executor: Executor | None = None,
    *,
    device: str = "cpu",
    train: Callable[..., learn.Run] = learn.train,
    log: Log | None = None,
) -> dict[str, learn.Run]:
    """Train or resume each configuration in the run directory `folder / name`.

    Args:
        configs: The configurations, by run name.
        folder: The parent of the run directories.
        executor: Runs the jobs. By default they run sequentially in this process.
        device: The training device: "cpu", "cuda" or "cuda:N".
        train: `learn.train`, or `train_and_draw` to plot each run too.
        log: Called with a line of text: in the worker for each validation, and in this process for
            each finished run.

    Returns:
        The runs in the order of `configs`, with their models on the CPU.

    Raises:
        ValueError: If a run name is not a valid directory name.
        RunsFailed: If any run failed, after all runs were attempted.

    Example:
        >>> import tempfile
        >>> from cfperf import learn
        >>> sizes = {"aps": 2, "users": 2, "validation_drops": 2, "test_drops": 2}
        >>> config = learn.configure("sunet-dense", steps=1, **sizes)
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     runs = train_all({"baseline": config}, directory)
        >>> list(runs)
        ['baseline']
    """
    for name in configs:
        if name in ("", ".", "..") or "/" in name:
            raise ValueError(f"{name!r} cannot name a run directory")
    executor = executor or Executor(1)
    options = {"device": device, "threads": executor.threads}
    train_one = partial(_run_training_job, train, Path(folder), options, log)
    runs, errors = {}, {}
    for count, outcome in enumerate(executor.map(train_one, configs.items()), 1):
        name = outcome.job[0]
        if outcome.error is None:
            run, model_type = outcome.result()
            runs[name] = dataclasses.replace(run, model=learn.load(Path(folder, name), model_type))
        else:
            errors[name] = outcome.error
        if log:
            status_text = f"failed: {errors[name]}" if name in errors else "is done"
            log(f"run {count} of {len(configs)}, {name}, {status_text}")
    runs = {name: runs[name] for name in configs if name in runs}
    if errors:
        raise RunsFailed({name: errors[name] for name in configs if name in errors}, runs)
    return runs


def format_setting_value(value: Any) -> str:
    """Format a setting's value for the name of a run directory."""
    return "x".join(map(str, value)) if isinstance(value, list) else str(value)


def create_validation_logger(log: Log, steps: int, title: str = "") -> Progress:
    """Return a `progress` for `learn.train` that logs each validation."""

    def log_validation(step_count: int, history: list[Metrics]) -> None:
        if history and history[-1]["step"] == step_count:
            metric_texts = (
                f"{key} {value:.4g}" for key, value in history[-1].items() if key != "step"
            )
            log(f"{title}step {step_count} of {steps}: {', '.join(metric_texts)}")

    return log_validation


def _run_training_job(
    train: Callable[..., learn.Run],
    output_directory: Path,
    options: Mapping[str, Any],
    log: Log | None,
    job: tuple[str, learn.Config],
) -> tuple[learn.Run, type[learn.Model]]:
    """The weights are returned through their file, so a model need not be picklable."""
    name, config = job
    progress = log and create_validation_logger(log, config.training.steps, f"{name}: ")
    run = train(config, output_directory / name, progress=progress, **options)
    return dataclasses.replace(run, model=None), type(run.model)
