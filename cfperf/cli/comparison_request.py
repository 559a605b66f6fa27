"""Run the comparison that a command's options describe, and print its table and warnings."""

import dataclasses
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cfperf
from cfperf.cli.executor_options import Sharding
from cfperf.cli.flags import format_flag, rewrite_option_names
from cfperf.cli.options import Answer, Output, Selection
from cfperf.cli.progress import show_progress
from cfperf.experiments.scoring import select_scoring_methods
from cfperf.io.overwrite import ForeignFileError
from cfperf.io.table_layout import TableLayout
from cfperf.io.units import Unit
from cfperf.pipeline.adapter import ProblemAdapter
from cfperf.pipeline.comparison import Comparison
from cfperf.pipeline.drop_reader import DropReader, Scenario
from cfperf.pipeline.input_spec import InputSpec, parse_input_spec, parse_input_specs
from cfperf.pipeline.run import Outputs, run_comparison
from cfperf.report.text import escape_control_characters

_DEFAULT_SCENARIO_DROP_COUNT = 100


@dataclass(frozen=True, kw_only=True)
class ComparisonRequest:
    """A command's options, in the terms that both problem domains share."""

    adapter: ProblemAdapter
    source: str
    selection: Selection
    #: The name and the unit of the file's gain or channel.
    variable: str | None
    unit: Unit = "linear"
    #: A scenario's arguments besides `aps` and `users`.
    scenario_sizes: Mapping[str, float | None] = dataclasses.field(default_factory=dict)
    constants: Mapping[str, str | None]
    methods: Sequence[str]
    device: str | None
    sharding: Sharding
    output: Output
    answer: Answer | None


def run_request(request: ComparisonRequest) -> None:
    """Run the comparison, write its files, and print its table."""
    output, fields = request.output, request.output.fields
    if fields is not None and output.output is None:
        raise ValueError("--fields chooses what --output stores: give both")
    if output.plot_objective and output.plot is None:
        raise ValueError("--plot-objective chooses what --plot draws: give both")
    names = None if fields is None else _split_names([fields])
    outputs = Outputs(
        output.output, output.plot, output.table, names, output.plot_objective, output.overwrite
    )
    methods = _split_names(request.methods)
    if request.answer is None:
        comparison = Comparison(request.adapter, methods or request.adapter.baselines[:1])
    else:
        comparison = Comparison(
            request.adapter,
            select_scoring_methods(request.adapter, methods or None),
            request.answer.label,
        )

    source = _resolve_source(request)
    count = request.selection.drops
    if isinstance(source, Scenario) and count is None:
        count = _DEFAULT_SCENARIO_DROP_COUNT
    with DropReader(
        request.adapter, source, request.selection.first, count, request.device
    ) as reader:
        for name, value in parse_input_specs(request.constants).items():
            reader.add(name, value)
        if request.answer:
            reader.add("answer", parse_input_spec(request.answer.answer), selected=True)
        settings = _collect_settings(request, reader, comparison)
        with (
            request.sharding.open_shards(request.adapter.threads, request.device) as shards,
            show_progress(reader.get_chunk_starts().stop, output.quiet) as progress,
        ):
            try:
                summary = run_comparison(
                    reader, comparison, outputs, settings, report_progress=progress, shards=shards
                )
            except ForeignFileError as error:
                raise ValueError(f"{error}: choose another name, or add --overwrite") from error

    sizes = reader.selected_sizes
    print(
        escape_control_characters(
            f"{request.source}: " + ", ".join(f"{name}={n}" for name, n in sizes.items())
        )
    )
    print(f"\n{summary.build_table()}\n\n{summary.format_caption()}")
    if outputs.paths:
        print(escape_control_characters(f"Wrote {', '.join(map(str, outputs.paths))}"))
    sys.stdout.flush()
    conjugate_advice = f"{'remove' if settings.get('conjugate') else 'add'} --conjugate"
    for warning in summary.list_warnings(conjugate_advice):
        line = f"cfperf: warning: {rewrite_option_names(warning)}"
        print(escape_control_characters(line), file=sys.stderr)


def _split_names(texts: Sequence[str]) -> list[str]:
    return re.findall(r"[^\s,;]+", ",".join(texts).lower())


def _resolve_source(request: ComparisonRequest) -> Scenario | InputSpec:
    selection, scenarios = request.selection, request.adapter.module.SCENARIOS
    sizes = {"aps": selection.aps, "users": selection.users, **request.scenario_sizes}
    specified = {name: size for name, size in sizes.items() if size is not None}
    layout = TableLayout.parse(selection.index_columns, selection.value_columns, selection.header)
    if request.source.lower() in scenarios:
        describes_file = layout != TableLayout() or selection.no_path is not None
        if describes_file or request.variable or selection.axes or request.unit != "linear":
            raise ValueError(
                f"{request.source} is a scenario, which has no variables or axes to name"
            )
        return Scenario(request.source.lower(), selection.seed, specified)
    path = Path(request.source)
    if not path.suffix and not path.exists():
        raise ValueError(
            f"{request.source} is neither a file nor a scenario ({', '.join(scenarios)})"
        )
    if specified:
        raise ValueError(
            f"{format_flag(next(iter(specified)))} applies to a scenario, not to a file"
        )
    return InputSpec(
        file=path,
        name=request.variable,
        axes=selection.axes,
        unit=request.unit,
        no_path=selection.no_path,
        table_layout=layout,
    )


def _collect_settings(
    request: ComparisonRequest, reader: DropReader, comparison: Comparison
) -> dict[str, Any]:
    """Return every option that is needed to repeat the run."""
    settings = {
        "cfperf_version": cfperf.__version__,
        "source": request.source,
        "variable": request.variable,
        "unit": request.unit,
        **vars(request.selection),
        # As text, because JSON has no NaN or infinity.
        "no_path": None if request.selection.no_path is None else repr(request.selection.no_path),
        **request.scenario_sizes,
        **request.constants,
        **vars(request.adapter),
        **(vars(request.answer) if request.answer else {}),
        "methods": comparison.methods,
        "device": request.device,
    }
    if isinstance(reader.source, Scenario):
        settings["scenario_version"] = request.adapter.module.SCENARIO_VERSION
    specified = {name: value for name, value in settings.items() if value is not None}
    return {
        name: str(value) if isinstance(value, Path) else value for name, value in specified.items()
    }
