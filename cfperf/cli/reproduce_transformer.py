"""`cfperf reproduce transformer`."""

from pathlib import Path

from cfperf.cli.learning import Overrides, parse_choices, parse_overrides
from cfperf.cli.progress import log_to
from cfperf.cli.reproduce_options import DEFAULT_RUN_OPTIONS, OutputDirectory, RunOptions
from cfperf.report.text import escape_control_characters


def reproduce_transformer(
    *,
    output_directory: OutputDirectory = Path("cfperf-transformer"),
    published: str = "c0,c1,c2",
    full: bool = False,
    drops: int = 2000,
    model: Path | None = None,
    run_options: RunOptions = DEFAULT_RUN_OPTIONS,
    **overrides: Overrides,
) -> None:
    """Reproduce the transformer thesis's quantile curves. Rerun it to resume.

    Parameters
    ----------
    published
        The configurations for which the published model is trained, or none. c1 and c2 take half
        an hour of one core each.
    full
        Train as the thesis does, which needs a GPU.
    drops
        The test drops. The two large networks get a tenth and a twentieth of them.
    model
        Weights of the default transformer, instead of the pretrained weights.
    """
    from cfperf.problem.validation import require_torch, validate_integer

    require_torch("reproduce")
    from cfperf.experiments.sweep import train_all
    from cfperf.learn.inference import resolve_model
    from cfperf.power.nn import Transformer
    from cfperf.power.nn.solver import PRETRAINED_WEIGHTS
    from cfperf.reproduction.transformer import figures

    names = (
        []
        if published.lower() == "none"
        else parse_choices("published", published, figures.QUICK_SETTINGS)
    )
    configs = figures.plan_runs(names, full, **parse_overrides(overrides))
    default = resolve_model(model, Transformer, PRETRAINED_WEIGHTS)
    drops = validate_integer("drops", drops)
    output_directory.mkdir(parents=True, exist_ok=True)
    with run_options.create_executor() as executor:
        runs = train_all(
            configs,
            output_directory / "runs",
            executor,
            device=run_options.device,
            log=log_to(run_options.quiet),
        )
    models = {name: run.model for name, run in zip(names, runs.values(), strict=True)}
    reproduction = figures.TransformerReproduction(output_directory, default, models, drops)
    print(f"{reproduction.write_quality()}\n", flush=True)
    print(f"{reproduction.write_tradeoff()}\n")
    print(f"Wrote {escape_control_characters(str(output_directory))}")
