"""Progress on standard error: a bar in a terminal, and an occasional line in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from cfperf.report.text import escape_control_characters

_SECONDS_BETWEEN_LINES = 10


def log_to(quiet: bool) -> Callable[[str], None]:
    """Return a function that prints a line, above the bar if there is one. Workers may call it."""
    return _ignore_message if quiet else _print_line


@contextmanager
def show_progress(
    total: int, quiet: bool, unit: str = "drops", title: str = "Solving"
) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of completed `unit`."""
    if quiet:
        yield _ignore_message
    elif sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        columns = (*Progress.get_default_columns(), MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
            task = bar.add_task(title, total=total)
            yield lambda completed_count: bar.update(task, completed=completed_count)
    else:
        yield _create_progress_logger(total, unit)


@contextmanager
def show_training(
    steps: int, quiet: bool, title: str = ""
) -> Iterator[Callable[[int, list[dict[str, float]]], None]]:
    """Yield a `progress` for `learn.train`: a line for each validation, over a terminal's bar."""
    from cfperf.experiments.sweep import create_validation_logger

    log = create_validation_logger(log_to(quiet), steps, title)
    with show_progress(steps, quiet or not sys.stderr.isatty(), "steps", "Training") as advance:

        def show_step(completed_count: int, history: list[dict[str, float]]) -> None:
            advance(completed_count)
            log(completed_count, history)

        yield show_step


def _create_progress_logger(total: int, unit: str) -> Callable[[int], None]:
    last_log_time = time.monotonic()
    first_sample: tuple[float, int] | None = None  # a resumed job starts with work already done

    def log(completed_count: int) -> None:
        nonlocal first_sample, last_log_time
        now = time.monotonic()
        start_time, initial_count = first_sample = first_sample or (now, completed_count)
        if now - last_log_time >= _SECONDS_BETWEEN_LINES and completed_count > initial_count:
            last_log_time, remaining_seconds = (
                now,
                (now - start_time) * (total - completed_count) / (completed_count - initial_count),
            )
            _print_line(
                f"{completed_count} of {total} {unit}, about {remaining_seconds:.0f} s left"
            )

    return log


def _print_line(text: str) -> None:
    # In one write, so that the lines of several workers do not mix.
    print(f"{escape_control_characters(text)}\n", end="", file=sys.stderr, flush=True)


def _ignore_message(_: object) -> None:
    pass
