"""`cfperf search`. It imports torch only when it runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from cfperf.cli.executor_options import LOCAL, ExecutorOptions
from cfperf.cli.learning import (
    NO_FILE_FLAGS,
    Device,
    FileFlags,
    Quiet,
    SearchOverrides,
    parse_overrides,
)
from cfperf.cli.progress import log_to
from cfperf.report.text import escape_control_characters

if TYPE_CHECKING:
    from cfperf.search import Result


def search(
    config: str,
    /,
    *,
    run_dir: Path,
    compare: int | None = None,
    cache: Path | None = None,
    device: Device = "cpu",
    threads: int | None = None,
    quiet: Quiet = False,
    executor_options: ExecutorOptions = LOCAL,
    file_flags: FileFlags = NO_FILE_FLAGS,
    **overrides: SearchOverrides,
) -> None:
    """Search for a network's architecture. Rerun it to resume.

    Parameters
    ----------
    config
        A TOML file, or the name of a space: sunet, sunet-paper or transformer.
    run_dir
        The directory for best.json, the best architecture's weights, the table and the plots.
    compare
        Run both evolution and random search, with this many seeds each.
    cache
        The cache directory of another search, to reuse its teacher and evaluations.
    threads
        The CPU threads of each training: 1, unless given.
    """
    from cfperf.problem.validation import require_torch

    require_torch("search")
    from cfperf.experiments import searching
    from cfperf.search import configure

    settings = parse_overrides(overrides, file_flags)
    if compare is not None and "strategy" in settings:
        raise ValueError("--compare runs both strategies: leave out --strategy")
    space = configure(config, **settings)
    with executor_options.create_executor(
        threads=threads, device=device, isolated=True
    ) as executor:
        options: dict[str, Any] = {"executor": executor, "cache": cache, "log": log_to(quiet)}
        options |= {"device": device, "threads": threads or 1}
        if compare is None:
            _print_result(searching.search_and_draw(space, run_dir, **options))
        else:
            print(searching.comparison_table(searching.compare(space, run_dir, compare, **options)))
    print(f"\nWrote {escape_control_characters(str(run_dir))}")


def _print_result(result: "Result") -> None:
    from cfperf.experiments.searching import candidate_table

    exhausted_note = ", and found no more" * result.exhausted
    print(f"Evaluated {len(result.candidates)} architectures{exhausted_note}.")
    if failed := result.failed:
        print(f"{len(failed)} failed; the first: {escape_control_characters(str(failed[0].error))}")
    is_multiobjective = result.space.search.objective == "front"
    print(
        "The Pareto front, with the best architecture last:"
        if is_multiobjective
        else "The best architecture:"
    )
    print(f"\n{candidate_table(result, result.front if is_multiobjective else [result.best])}\n")
    if result.teacher_fitness is not None:
        print(f"The teacher's fitness is {result.teacher_fitness:.6g}.")
    if final := result.final:
        final_text = final.get("error") or f"fitness {final['fitness']:.6g}"
        weights_note = (
            "" if result.final_is_better else "; the weights of its short training are kept"
        )
        print(f"Final training: {escape_control_characters(final_text)}{weights_note}.")
