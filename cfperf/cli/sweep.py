"""`cfperf sweep`. It imports torch only when it runs."""

import re
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from cfperf.cli.executor_options import LOCAL, ExecutorOptions
from cfperf.cli.learning import (
    NO_FILE_FLAGS,
    Device,
    FileFlags,
    Overrides,
    Quiet,
    RunThreads,
    parse_overrides,
)
from cfperf.cli.progress import log_to
from cfperf.report.text import escape_control_characters


def sweep(
    config: str,
    /,
    *,
    output_directory: Annotated[Path, Parameter(name="--folder")],
    seeds: int = 1,
    vary: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    device: Device = "cpu",
    threads: RunThreads = None,
    executor_options: ExecutorOptions = LOCAL,
    quiet: Quiet = False,
    file_flags: FileFlags = NO_FILE_FLAGS,
    **overrides: Overrides,
) -> None:
    """Train a model over several seeds or settings. Rerun it to resume.

    Parameters
    ----------
    config
        A TOML file or a preset, as for train.
    output_directory
        The directory for the runs and their table summary.csv.
    seeds
        Train each combination of settings from this many seeds.
    vary
        A setting and its values, such as layers=2,4,8 or shape=6x6,10x10. May be repeated.
    """
    from cfperf.problem.validation import require_torch

    require_torch("sweep")
    from cfperf import learn
    from cfperf.experiments import grid

    fixed, varied = parse_overrides(overrides, file_flags), _parse_varied_settings(vary)
    if conflicts := varied.keys() & fixed:
        raise ValueError(f"{min(conflicts)} is both set and varied")
    base = learn.configure(config, **fixed)
    with executor_options.create_executor(threads=threads, device=device) as executor:
        options: dict[str, Any] = {"executor": executor, "device": device, "log": log_to(quiet)}
        result = grid.sweep(base, output_directory, vary=varied, seeds=seeds, **options)
    print(f"{result.table}\n\nWrote {escape_control_characters(str(output_directory))}")


def _parse_varied_settings(texts: tuple[str, ...]) -> dict[str, list[str]]:
    varied = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals or (name := name.strip().replace("-", "_")) in varied:
            raise ValueError(f"--vary takes each setting once, as in layers=2,4,8, not {text!r}")
        # Commas separate the values, so a list is written 6x6, as in run directory names.
        varied[name] = [re.sub(r"(?<=\d)x(?=\d)", ",", v.strip()) for v in values.split(",")]
    return varied
