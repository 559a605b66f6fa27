"""`cfperf reproduce search`."""

from pathlib import Path

from cfperf.cli.learning import SearchOverrides, parse_choices, parse_overrides
from cfperf.cli.progress import log_to
from cfperf.cli.reproduce_options import DEFAULT_RUN_OPTIONS, OutputDirectory, RunOptions
from cfperf.report.text import escape_control_characters

_SECTIONS = ("table2", "fig3")


def reproduce_search(
    *,
    output_directory: OutputDirectory = Path("cfperf-search"),
    parts: str = ",".join(_SECTIONS),
    full: bool = False,
    seeds: int = 3,
    race_steps: int | None = None,
    run_options: RunOptions = DEFAULT_RUN_OPTIONS,
    **overrides: SearchOverrides,
) -> None:
    """Reproduce the SUNet paper's Table II and Fig. 3. Rerun it to resume.

    Parameters
    ----------
    parts
        The sections. table2: the speedup of weight mapping; fig3: a search and its trajectory.
    full
        Use the paper's settings: 100 generations, and 4,000 steps of 64 drops for each network.
    seeds
        Average Table II's curves over this many seeds.
    race_steps
        Table II's steps from Xavier initialization: 300, or 4,000 with --full, unless given.
    """
    from cfperf.problem.validation import require_torch, validate_integer

    require_torch("reproduce")
    from cfperf.experiments.sunet import paper_space
    from cfperf.reproduction.sunet import architecture_search

    sections = parse_choices("parts", parts, _SECTIONS)
    space = (paper_space.FULL if full else paper_space.SPACE).override(**parse_overrides(overrides))
    if race_steps is None:
        race_steps = space.base.training.steps if full else 300
    with run_options.create_executor() as executor:
        reproduction = architecture_search.SearchReproduction(
            space=space,
            baseline_step_count=validate_integer("race_steps", race_steps),
            seeds=validate_integer("seeds", seeds),
            output_directory=output_directory,
            executor=executor,
            device=run_options.device,
            log=log_to(run_options.quiet),
        )
        for section in sections:
            table = (
                reproduction.write_table2() if section == "table2" else reproduction.write_fig3()
            )
            print(f"{section}\n\n{table}\n", flush=True)
    print(f"Wrote {escape_control_characters(str(output_directory))}")
