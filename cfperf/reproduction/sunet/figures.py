"""Figs. 5 and 6 of the SUNet paper, and searched against manually designed architectures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy import stats

from cfperf.report.panels import Panel, write_panels
from cfperf.report.table import Cell, Column, Table
from cfperf.reproduction.sunet.context import NetworkSize, ReproductionContext, TrainingSpec
from cfperf.reproduction.sunet.labels import (
    FULLY_CONNECTED,
    PUBLISHED_SUNET,
    get_method_label,
)

_CONFIDENCE = 0.95
#: The labels of the methods that need no training here, and of the networks that do.
_METHOD_LABELS = {method: get_method_label(method) for method in ("dual", "sunet", "wmmse", "zf")}
_NETWORK_LABELS = {
    "searched": f"{PUBLISHED_SUNET}, searched",
    "hand-set": f"{PUBLISHED_SUNET}, manual",
    "dense": FULLY_CONNECTED,
}
_ARCHITECTURE_LABELS = {
    "hand-set": "Manual",
    "searched": "Searched",
    "wide 3x3": "Wide 3x3",
    "wide 1x1": "Wide 1x1",
}


@dataclass(frozen=True)
class FigureSpec:
    label: str
    sizes: Mapping[int, NetworkSize]


#: The paper's text gives only the middle of each: 16 users and 4 antennas.
FIGURES = {
    "fig5": FigureSpec("Users", {count: NetworkSize(users=count) for count in (4, 8, 16, 32)}),
    "fig6": FigureSpec(
        "Antennas per AP", {count: NetworkSize(ap_antennas=count) for count in (2, 4, 6, 8)}
    ),
}


def _train_and_measure(
    context: ReproductionContext, networks: Sequence[str], sizes: Sequence[NetworkSize], seeds: int
) -> dict[tuple[str, NetworkSize], list[float]]:
    """The test rate of each seed."""
    rates: dict[tuple[str, NetworkSize], list[float]] = {
        (n, s): [] for s in sizes for n in networks
    }
    specs = [TrainingSpec(*key, seed) for key in rates for seed in range(1, seeds + 1)]
    for spec, run in context.train_specs(specs).items():
        rates[spec.network, spec.size].append(
            context.measure_method(spec.size, "sunet", model=run.model).rate
        )
    return rates


def write_figure(context: ReproductionContext, section: str) -> Table:
    figure = FIGURES[section]
    sizes = list(figure.sizes.values())
    trained = _train_and_measure(
        context, list(_NETWORK_LABELS), sizes, context.scale.figure_seed_count
    )
    rates = {
        label: [context.measure_method(s, name).rate for s in sizes]
        for name, label in _METHOD_LABELS.items()
    }
    rates |= {
        label: [fmean(trained[name, s]) for s in sizes] for name, label in _NETWORK_LABELS.items()
    }

    def build_panel(y_label: str, labels: Sequence[str]) -> Panel:
        lines = {label: list(zip(figure.sizes, rates[label], strict=True)) for label in labels}
        return Panel(figure.label, y_label, lines)

    full_panel = build_panel("Sum rate (bit/s/Hz)", list(rates))
    detail_panel = build_panel("Sum rate (bit/s/Hz), detail", list(_NETWORK_LABELS.values()))
    write_panels(context.output_directory / f"sunet-{section}.png", [full_panel, detail_panel])
    columns = [Column(figure.label, "d"), *(Column(label, ".1f") for label in rates)]
    return context.save_table(
        section, columns, list(zip(figure.sizes, *rates.values(), strict=True))
    )


def write_architecture_comparison(context: ReproductionContext) -> Table:
    """Compare architectures with Xavier initialization, equal training and the same test drops."""
    size = NetworkSize()
    rates = _train_and_measure(
        context, list(_ARCHITECTURE_LABELS), [size], context.scale.architecture_seed_count
    )
    converged_rate, rows = context.compute_converged_rate(size), list[list[Cell]]()
    for name, label in _ARCHITECTURE_LABELS.items():
        seed_rates, model = (
            rates[name, size],
            context.build_config(TrainingSpec(name)).build(context.draw_test_channel(size)),
        )
        count = sum(parameter.numel() for parameter in model.parameters())
        gain = (
            (None, None)
            if name == "hand-set"
            else compute_mean_difference(seed_rates, rates["hand-set", size])
        )
        rows.append(
            [
                label,
                count,
                fmean(seed_rates),
                min(seed_rates),
                max(seed_rates),
                100 * fmean(seed_rates) / converged_rate,
            ]
        )
        rows[-1] += gain
    columns = [Column("architecture"), Column("parameters", "d")]
    columns += [Column(title, ".1f") for title in ("sum rate", "worst seed", "best seed")]
    columns += [Column("% of converged", ".1f"), Column("gain", "+.1f"), Column("± (95%)", ".1f")]
    return context.save_table("winner", columns, rows)


def compute_mean_difference(
    first: Sequence[float], second: Sequence[float]
) -> tuple[float, float | None]:
    """Return the difference of the means, and the half-width of its Welch interval, if defined."""
    gain = fmean(first) - fmean(second)
    if min(len(first), len(second)) < 2:
        return gain, None
    interval = stats.ttest_ind(first, second, equal_var=False).confidence_interval(_CONFIDENCE)
    return gain, float(interval.high - gain)
