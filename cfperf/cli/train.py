"""`cfperf train`. It imports torch only when it runs."""

from pathlib import Path

from cfperf.cli.learning import NO_FILE_FLAGS, Device, FileFlags, Overrides, Quiet, parse_overrides
from cfperf.cli.progress import show_training
from cfperf.report.text import escape_control_characters


def train(
    config: str,
    /,
    *,
    run_dir: Path,
    device: Device = "cpu",
    threads: int | None = None,
    quiet: Quiet = False,
    file_flags: FileFlags = NO_FILE_FLAGS,
    **overrides: Overrides,
) -> None:
    """Train a model. Rerun it to resume.

    Under torchrun, each batch is split among the ranks.

    Parameters
    ----------
    config
        A TOML file, or a preset: sunet, transformer or minn, or one of them with -paper.
    run_dir
        The directory for the weights, the checkpoint, the metrics and the plots.
    threads
        The number of CPU threads: one per core, unless given.
    """
    from cfperf.problem.validation import require_torch

    require_torch("train")
    from cfperf import learn
    from cfperf.experiments.training import build_summary_table, train_and_draw
    from cfperf.learn.parallel import is_rank_zero

    training_config = learn.configure(config, **parse_overrides(overrides, file_flags))
    if not is_rank_zero():
        learn.train(training_config, run_dir, device=device, threads=threads)
        return
    with show_training(training_config.training.steps, quiet) as progress:
        run = train_and_draw(
            training_config, run_dir, device=device, threads=threads, progress=progress
        )
    print(
        f"The best weights are those of step {run.best_step} of {training_config.training.steps}."
    )
    print(f"\n{build_summary_table(run)}\n\nWrote {escape_control_characters(str(run_dir))}")
