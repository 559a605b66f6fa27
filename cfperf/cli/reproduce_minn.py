"""`cfperf reproduce minn`."""

from pathlib import Path

from cfperf.cli.learning import Overrides, parse_overrides
from cfperf.cli.progress import log_to
from cfperf.cli.reproduce_options import DEFAULT_RUN_OPTIONS, OutputDirectory, RunOptions
from cfperf.report.text import escape_control_characters


def reproduce_minn(
    *,
    output_directory: OutputDirectory = Path("cfperf-minn"),
    figures: str = "2,3,4,5,6",
    full: bool = False,
    seeds: int | None = None,
    config: str = "minn-paper",
    run_options: RunOptions = DEFAULT_RUN_OPTIONS,
    **overrides: Overrides,
) -> None:
    """Reproduce the MINN paper's Figs. 2 to 6. Rerun it to resume.

    Parameters
    ----------
    figures
        2: layers and elements; 3: fixed power; 4: scatterers; 5: antennas; 6: gamma.
    full
        Train for the paper's 150 epochs with its optimiser, and over five seeds.
    seeds
        Average over this many seeds: 1, or 5 with --full, unless given.
    config
        The preset or TOML file that the figures vary.
    """
    from cfperf.problem.validation import require_torch

    require_torch("reproduce")
    from cfperf import learn
    from cfperf.reproduction import minn

    settings = minn.FULL_SETTINGS if full else minn.QUICK_SETTINGS
    base = learn.configure(config, **settings).override(**parse_overrides(overrides))
    if seeds is None:
        seeds = minn.FULL_SEED_COUNT if full else 1
    points = minn.plan_points(base, figures.split(","), seeds)
    with run_options.create_executor() as executor:
        table = minn.reproduce_figures(
            points,
            output_directory,
            executor,
            device=run_options.device,
            log=log_to(run_options.quiet),
        )
    print(f"{table}\n\nWrote {escape_control_characters(str(output_directory))}")
