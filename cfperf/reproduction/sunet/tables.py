"""Tables III and IV of the SUNet paper: larger areas and networks, with and without retraining."""

from collections.abc import Sequence

from cfperf import learn
from cfperf.report.table import Cell, Column, Table
from cfperf.reproduction.sunet.context import (
    Measurement,
    NetworkSize,
    ReproductionContext,
    TrainingSpec,
)
from cfperf.reproduction.sunet.labels import (
    DEFAULT_SUNET,
    PUBLISHED_SUNET,
    get_method_label,
)

MODES = ("scalable", "traditional")
NETWORK_SIZES = {
    "table3": [NetworkSize(side=500 * factor) for factor in (2, 3, 4, 5)],
    "table4": [NetworkSize(16 * factor, 16 * factor, side=500 * factor) for factor in (2, 3, 4, 5)],
}
_BASELINE_LABELS = {method: get_method_label(method) for method in ("dual", "wmmse", "zf")}
_COLUMNS = (
    Column("mode"),
    Column("method"),
    Column("APs", "d"),
    Column("users", "d"),
    Column("side (m)", "g"),
    Column("% of converged", ".2f"),
    Column("% of WMMSE", ".2f"),
    Column("solves", ".3g"),
    Column("gap closed (%)", ".0f"),
    Column("ms per drop", ".3f"),
    Column("training (s)", ".0f"),
)


def compute_gap_closed(rate: float, scalars: float, converged_rate: float) -> float | None:
    """Return the percentage of the gap from `scalars` to `converged_rate` that `rate` closes."""
    return 100 * (rate - scalars) / (converged_rate - scalars) if converged_rate > scalars else None


def write_table(context: ReproductionContext, section: str, modes: Sequence[str]) -> Table:
    """Scalable rows use weights from 16 APs and users; traditional ones retrain on each size."""
    sizes = NETWORK_SIZES[section]
    scalable = _train_scalable_models(context) if "scalable" in modes else {}
    retrained = [TrainingSpec(name, size) for size in sizes for name in ("default", "searched")]
    traditional = context.train_specs(retrained if "traditional" in modes else [])
    rows: list[list[Cell]] = []
    for size in sizes:
        size_runs = {spec.network: run for spec, run in traditional.items() if spec.size == size}
        rows += _build_rows(context, size, scalable, size_runs)
    order = list(dict.fromkeys((mode, method) for mode, method, *_ in rows))
    return context.save_table(
        section, _COLUMNS, sorted(rows, key=lambda row: order.index((row[0], row[1])))
    )


def _train_scalable_models(context: ReproductionContext) -> dict[str, learn.Run]:
    """Train the models that all sizes share.

    The scalars use the pretrained model's solve count and are tuned on the full range of areas:
    a stronger baseline than the preset, which must also suit other antenna counts.
    """
    solves = round(context.measure_method(NetworkSize(), "sunet").solves)
    scalars = context.build_config(TrainingSpec("scalars")).override(
        solves=solves, side=(500, 1500, 2500)
    )
    published = TrainingSpec("searched")
    runs = context.train_configs(
        {"scalars": scalars, published.name: context.build_config(published)}
    )
    return {"scalars": runs["scalars"], "searched": runs[published.name]}


def _build_rows(
    context: ReproductionContext,
    size: NetworkSize,
    scalable: dict[str, learn.Run],
    traditional: dict[str, learn.Run],
) -> list[list[Cell]]:
    converged_rate = context.compute_converged_rate(size)
    baselines = {
        label: context.measure_method(size, method) for method, label in _BASELINE_LABELS.items()
    }

    def build_row(
        mode: str,
        method: str,
        measurement: Measurement,
        gap: float | None = None,
        training_seconds: float | None = None,
    ) -> list[Cell]:
        percentages = [
            100 * measurement.rate / reference_rate
            for reference_rate in (converged_rate, baselines[_BASELINE_LABELS["wmmse"]].rate)
        ]
        dimensions = (size.aps, size.users, size.side)
        return [
            mode,
            method,
            *dimensions,
            *percentages,
            measurement.solves,
            gap,
            1e3 * measurement.seconds,
            training_seconds,
        ]

    def measure_run(run: learn.Run) -> Measurement:
        return context.measure_method(size, "sunet", model=run.model)

    rows = []
    if scalable:
        pretrained, scalars = (
            context.measure_method(size, "sunet"),
            measure_run(scalable["scalars"]),
        )
        gap = compute_gap_closed(pretrained.rate, scalars.rate, converged_rate)
        rows += [
            build_row("scalable", DEFAULT_SUNET, pretrained, gap),
            build_row("scalable", "Tuned scalars", scalars),
            build_row("scalable", PUBLISHED_SUNET, measure_run(scalable["searched"])),
        ]
    for name, run in traditional.items():
        label = DEFAULT_SUNET if name == "default" else PUBLISHED_SUNET
        rows.append(
            build_row("traditional", label, measure_run(run), training_seconds=run.cpu_seconds)
        )
    return rows + [
        build_row("no training", label, measurement) for label, measurement in baselines.items()
    ]
