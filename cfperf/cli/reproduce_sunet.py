"""`cfperf reproduce sunet`."""

from pathlib import Path

from cfperf.cli.learning import parse_choices
from cfperf.cli.progress import log_to
from cfperf.cli.reproduce_options import DEFAULT_RUN_OPTIONS, OutputDirectory, RunOptions
from cfperf.report.text import escape_control_characters

_SECTIONS = ("winner", "fig5", "fig6", "table3", "table4", "ceiling", "tradeoff", "hard")


def reproduce_sunet(
    *,
    output_directory: OutputDirectory = Path("cfperf-sunet"),
    parts: str = ",".join(_SECTIONS),
    modes: str = "scalable,traditional",
    full: bool = False,
    winner: Path | None = None,
    steps: int | None = None,
    seeds: int | None = None,
    drops: int | None = None,
    run_options: RunOptions = DEFAULT_RUN_OPTIONS,
) -> None:
    """Reproduce the SUNet paper's Figs. 5 and 6 and Tables III and IV. Rerun it to resume.

    Parameters
    ----------
    parts
        The sections. winner: searched against manual architectures; fig5: users; fig6: antennas;
        table3: larger areas; table4: larger networks; ceiling: the best rate from channel
        magnitudes alone; tradeoff: rate against time; hard: full load and serving masks.
    modes
        The tables' rows. scalable keeps the weights of 16 APs; traditional retrains for each row.
    full
        Train as the paper does, for 4,000 steps and with the full batch size at every size.
    winner
        The run directory or best.json of a sunet-paper search, instead of the built-in result.
    steps
        The length of each training: 1,000, or 4,000 with --full, unless given.
    seeds
        Unless given, 5 for the section winner, and for the figures 1, or 5 with --full.
    drops
        The test drops: 640, unless given. Without --full, larger networks get fewer.
    """
    from cfperf.problem.validation import require_torch

    require_torch("reproduce")
    from cfperf.experiments.sunet.paper_presets import SEARCHED_ARCHITECTURE
    from cfperf.reproduction.sunet import figures, tables, tradeoff
    from cfperf.reproduction.sunet.context import (
        FULL_SCALE,
        QUICK_SCALE,
        ReproductionContext,
        read_best_architecture,
    )
    from cfperf.reproduction.sunet.magnitude_limit import write_magnitude_only_rates

    sections = parse_choices("parts", parts, _SECTIONS)
    table_modes = parse_choices("modes", modes, tables.MODES)
    writers = {
        "winner": figures.write_architecture_comparison,
        "ceiling": write_magnitude_only_rates,
        "tradeoff": tradeoff.write_tradeoff,
        "hard": tradeoff.write_hard_cases,
    }
    scale = FULL_SCALE if full else QUICK_SCALE
    with run_options.create_executor() as executor:
        context = ReproductionContext(
            output_directory=output_directory,
            executor=executor,
            scale=scale.override(steps=steps, seeds=seeds, drops=drops),
            best_architecture=read_best_architecture(winner) if winner else SEARCHED_ARCHITECTURE,
            device=run_options.device,
            log=log_to(run_options.quiet),
        )
        for section in sections:
            if section in figures.FIGURES:
                table = figures.write_figure(context, section)
            elif section in tables.NETWORK_SIZES:
                table = tables.write_table(context, section, table_modes)
            else:
                table = writers[section](context)
            print(f"{section}\n\n{table}\n", flush=True)
    print(f"Wrote {escape_control_characters(str(output_directory))}")
