"""Accumulate a comparison's statistics, and report them as a table, a CDF plot and warnings."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io.overwrite import read_file_start
from cfperf.pipeline.adapter import Fields
from cfperf.pipeline.comparison import LARGE_GAP, Comparison
from cfperf.problem import format_status_counts
from cfperf.report.cdf import write_cdf
from cfperf.report.distribution import Distribution
from cfperf.report.method_names import get_display_name
from cfperf.report.table import Cell, Column, Table
from cfperf_kernels import Status

# The start of the table as text, CSV or LaTeX. Every release has written these headings.
_TABLE_START = re.compile(
    rb'(\\begin\{tabular\}\S+\s+\\toprule\s+)?"?method[ ,&"]+mean .+mean user '
)
# The other convention must add this fraction of the reference, which rounding and noise do not.
_MIN_CONJUGATE_GAIN = 0.05


@dataclass
class _Totals:
    rate: Distribution = field(default_factory=Distribution)
    objective: Distribution = field(default_factory=Distribution)
    gap: Distribution = field(default_factory=Distribution)
    #: A method's number of drops with each `Status`.
    status_counts: NDArray[Any] = field(default_factory=lambda: np.zeros(len(Status), int))
    #: The drops whose gap to a proven bound exceeds `LARGE_GAP`.
    large_gap_count: int = 0
    seconds: float = 0.0


class ComparisonSummary:
    """Running totals over the chunks of a `Comparison`, for its table, plot and warnings."""

    def __init__(self, comparison: Comparison) -> None:
        self.adapter, self.methods = comparison.adapter, comparison.methods
        self.label = comparison.label
        self._totals = {name: _Totals() for name in comparison.row_names}
        self._drop_count = self._unserved_count = self._feasible_count = 0
        self._reference_sum = self._conjugate_sum = 0.0
        self._is_bounded = self._is_weighted = False

    def add_statistics(self, statistics: Fields) -> None:
        """Add the statistics that `Comparison.solve_chunk` returned, in any process."""
        self._is_bounded |= bool(statistics["is_bounded"])
        self._is_weighted |= bool(statistics["is_weighted"])
        self._drop_count += int(statistics["drops"])
        self._unserved_count += int(statistics["unserved"])
        for row, (name, totals) in enumerate(self._totals.items()):
            totals.rate.add(statistics[f"rate{row}"])
            totals.objective.add(statistics[f"objective{row}"])
            totals.gap.add(statistics[f"gap{row}"])
            totals.large_gap_count += int(statistics[f"large_gap_count{row}"])
            totals.seconds += float(statistics[f"seconds{row}"])
            if name == self.label:
                self._feasible_count += int(statistics["feasible_count"])
                self._reference_sum += float(statistics["reference_sum"])
                self._conjugate_sum += float(statistics["conjugate_sum"])
            else:
                totals.status_counts += statistics[f"status_counts{row}"]

    def build_table(self) -> Table:
        """Return one row for each method. Rates are in bit/s/Hz; times cover only the solver."""
        rate = self.adapter.rate_name
        columns = [
            Column("method"),
            Column(f"mean {self._objective_name}", ".4f"),
            Column(f"mean user {rate}", ".4f"),
            Column(f"5th pct. user {rate}", ".4f"),
            Column("gap (%)", "z.3f"),
            Column("status"),
            Column("time (s)", ".3f"),
        ]
        return Table(
            columns, [self._build_row(name, totals) for name, totals in self._totals.items()]
        )

    def format_caption(self) -> str:
        """Return the table's units and the reference of its gap."""
        text = f"{self.adapter.rate_name[0].upper()}{self.adapter.rate_name[1:]} in bit/s/Hz."
        if self._is_bounded:
            return f"{text} The gap is to the proven upper bound."
        if len(self._totals) == 1:
            return f"{text} One method with no bound has no gap."
        names = ", ".join(map(self._get_display_name, self.methods))
        return f"{text} The gap is to the best of {names} on each drop."

    def list_warnings(self, conjugate_advice: str) -> list[str]:
        """Return warnings about infeasible, unconverged or unserved results.

        `conjugate_advice` tells the caller's users how to select the other channel convention.
        """
        messages = [] if self.label is None else self._list_solution_warnings(conjugate_advice)
        for method in self.methods:
            messages += self._list_method_warnings(method)
        if self._unserved_count:
            noun = "user" if self._unserved_count == 1 else "users"
            messages.append(
                f"no AP reaches {self._unserved_count} {noun} (zero gains or budgets, "
                "no serving AP, or "
                "an SNR under -80 dB): the SE of an unserved user is 0, and is left out of the "
                "objective"
            )
        return messages

    def write_plot(self, path: Path, *, objective: bool = False) -> None:
        """Write the CDF of the users' rates, or of each drop's objective, in place."""
        curves = {
            self._get_display_name(name): totals.objective if objective else totals.rate
            for name, totals in self._totals.items()
        }
        quantity = self._objective_name if objective else f"per-user {self.adapter.rate_name}"
        write_cdf(path, curves, f"{quantity[0].upper()}{quantity[1:]} (bit/s/Hz)")

    def _list_solution_warnings(self, conjugate_advice: str) -> list[str]:
        assert self.label is not None
        messages = []
        if infeasible_count := self._drop_count - self._feasible_count:
            messages.append(
                f"{self.label} violates a constraint on "
                f"{infeasible_count} of {self._drop_count} drops, "
                "and was projected before scoring"
            )
        objective = self._totals[self.label].objective.mean or 0.0
        reference, conjugate = (
            total / max(self._drop_count, 1) for total in (self._reference_sum, self._conjugate_sum)
        )
        # Far better: the objective doubles, or the gap to the reference halves.
        required_gain = min(objective, (reference - objective) / 2)
        if conjugate - objective > max(required_gain, _MIN_CONJUGATE_GAIN * reference):
            messages.append(
                f"{self.label} reaches {conjugate:.4f} bit/s/Hz on the complex conjugate of the "
                f"channel, and {objective:.4f} as given, so it seems to be designed for the other "
                f"of the conventions y = h v and y = h^H v: {conjugate_advice}"
            )
        return messages

    def _list_method_warnings(self, method: str) -> list[str]:
        totals, messages = self._totals[method], []
        counts, display_name = totals.status_counts, self._get_display_name(method)
        if unconverged_count := counts[Status.ITERATION_LIMIT] + counts[Status.STALLED]:
            messages.append(
                f"{display_name} did not converge on "
                f"{unconverged_count} of {self._drop_count} drops: see the "
                "field `status`"
            )
        is_heuristic = (
            counts[Status.UNCHECKED] == self._drop_count and method != self.adapter.learned_method
        )
        if totals.large_gap_count and not is_heuristic:
            messages.append(
                f"{display_name} is more than {LARGE_GAP:.0%} below the proven upper bound on "
                f"{totals.large_gap_count} of {self._drop_count} drops"
            )
        return messages

    def _format_status(self, name: str) -> str:
        if name == self.label:
            return f"{self._feasible_count}/{self._drop_count} feasible"
        counts = self._totals[name].status_counts
        repaired_count = (
            self._drop_count - counts[Status.UNCHECKED]
            if name == self.adapter.learned_method
            else 0
        )
        return format_status_counts(counts) + (
            f" ({repaired_count} repaired)" if repaired_count else ""
        )

    def _get_display_name(self, name: str) -> str:
        if name == self.label:
            return name
        display_name = get_display_name(name, self.adapter.objective)
        # A user may label their own solution "WMMSE", and both rows must remain distinct.
        return f"{display_name} (cfperf)" if display_name == self.label else display_name

    @property
    def _objective_name(self) -> str:
        return "weighted " * self._is_weighted + self.adapter.objective_name

    def _build_row(self, name: str, totals: _Totals) -> list[Cell]:
        has_gap = totals.gap.mean is not None and (self._is_bounded or len(self._totals) > 1)
        return [
            self._get_display_name(name),
            totals.objective.mean,
            totals.rate.mean,
            float(totals.rate.quantiles(0.05)) if totals.rate.count else None,
            100 * (totals.gap.mean or 0) if has_gap else None,
            self._format_status(name),
            None if name == self.label else totals.seconds,
        ]


def is_comparison_table(path: Path) -> bool:
    """Return whether `path` starts with the header of a comparison's table."""
    return _TABLE_START.match(read_file_start(path)) is not None
