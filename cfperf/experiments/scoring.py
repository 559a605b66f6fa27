"""Score a user's own powers or precoders against the optimum and the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf import beamforming, power
from cfperf.io.atomic import write_atomically
from cfperf.pipeline.adapter import ProblemAdapter, ProblemChunk
from cfperf.pipeline.beamforming_adapter import BeamformingAdapter
from cfperf.pipeline.comparison import Comparison
from cfperf.pipeline.power_adapter import PowerAdapter
from cfperf.pipeline.run import Outputs
from cfperf.pipeline.summary import ComparisonSummary
from cfperf.problem.validation import validate_choice
from cfperf.report.table import Table
from cfperf_kernels import to_numpy


@dataclass(frozen=True, repr=False, eq=False)
class Score:
    """The result of `score`, for each drop. Printing it shows the table."""

    #: [...], whether the solution satisfies every power constraint and the serving mask.
    feasible: NDArray[np.bool_]
    #: [...], the largest fraction of any power budget that the solution uses.
    load: NDArray[np.float64]
    #: [..., user], each user's SE or rate in bit/s/Hz, after projection onto the constraints.
    rate: NDArray[np.float64]
    #: [...], the objective of those rates.
    objective: NDArray[np.float64]
    #: [...], the proven upper bound or, where there is none, the best baseline's objective.
    reference: NDArray[np.float64]
    #: [...], 1 - objective / reference. Negative if the solution exceeds the reference.
    gap: NDArray[np.float64]
    _summary: ComparisonSummary = field(kw_only=True)

    def __repr__(self) -> str:
        warning_lines = (f"Warning: {note}." for note in self.warnings)
        return "\n".join([str(self.table), self._summary.format_caption(), *warning_lines])

    @property
    def table(self) -> Table:
        """The comparison, with `.text()`, `.csv()` and `.latex()`."""
        return self._summary.build_table()

    @property
    def warnings(self) -> list[str]:
        """The warnings that are printed under the table."""
        is_conjugated = getattr(self._summary.adapter, "conjugate", False)
        return self._summary.list_warnings(f"pass conjugate={not is_conjugated} to score")

    def plot(self, path: str | PathLike[str], *, objective: bool = False) -> None:
        """Plot the CDF of the users' rates, or of the objective, as .png, .pdf, .svg or .eps."""
        self._write_outputs(Outputs(plot=Path(path), plot_objective=objective))

    def save_table(self, path: str | PathLike[str]) -> None:
        """Write the table as .csv, .tex or .txt."""
        self._write_outputs(Outputs(tables=[Path(path)]))

    def _write_outputs(self, outputs: Outputs) -> None:
        with write_atomically(outputs.paths) as temporary_paths:
            outputs.write_report(self._summary, temporary_paths)


def score(
    problem: power.Network | beamforming.Channel,
    answer: Any,
    *,
    label: str = "yours",
    baselines: Sequence[str] | None = None,
    weights: Any = None,
    **options: Any,
) -> Score:
    """Compare your own powers or precoders with the optimum and with the baselines.

    The gap of a drop is 1 - objective / reference. The reference is the proven upper bound, or
    the best baseline where there is no bound. A solution that violates a power constraint or the
    serving mask is flagged and projected first, so the violation gains it nothing.

    Args:
        problem: A `power.Network` or a `beamforming.Channel`.
        answer: A solver's result, an array or a tensor. For a `Network`, powers in watts,
            [..., ap, user] on the downlink and [..., user] on the uplink. For a `Channel`,
            precoders [..., ap, ap_ant, stream].
        label: The name of `answer` in the table and the plot.
        baselines: The methods to show beside it. The default solver always runs.
        weights: The users' weights in the objective, [..., user].
        **options: `tol`, `max_iterations` and `threads`. For a `Network` also `objective`, `link`
            and `convention` ("watts", "amplitude", "eta" or "mu"). For a `Channel` also `streams`,
            `starts`, and `conjugate`, for precoders designed for y = hᴴv with the channel's `h`.

    Returns:
        The feasibility, rates and gap of each drop, with a table and a plot.

    Raises:
        TypeError: If `problem` has another type, or `answer` is not numeric.
        ValueError: If `answer` has the wrong shape or is not finite, or an option is unknown.

    Example:
        >>> network = power.scenario("thesis-c0", drops=10)
        >>> bool(score(network, power.solve(network)).gap.max() < 1e-3)
        True
    """
    adapter = _create_adapter(problem, options)
    if options.get("conjugate"):
        problem = problem.replace(conjugate=True)
    answer = _validate_solution(adapter, problem, getattr(answer, adapter.solution_field, answer))
    comparison = Comparison(adapter, select_scoring_methods(adapter, baselines), label)
    results, statistics = comparison.solve_chunk(
        ProblemChunk(problem, weights, candidate_solution=answer)
    )
    summary = ComparisonSummary(comparison)
    summary.add_statistics(statistics)
    names = ("feasible", "load", adapter.rate_field, "objective", "reference", "gap")
    return Score(*(results[label][name] for name in names), _summary=summary)


def select_scoring_methods(
    adapter: ProblemAdapter, baselines: Sequence[str] | None
) -> Sequence[str]:
    """Return `baselines` and the default solver, without which the gap would be understated."""
    if baselines is None:
        return adapter.baselines
    return (adapter.baselines[0], *([baselines] if isinstance(baselines, str) else baselines))


def _create_adapter(problem: object, options: dict[str, Any]) -> ProblemAdapter:
    if not isinstance(problem, power.Network | beamforming.Channel):
        raise TypeError(f"problem must be a Network or a Channel, not {type(problem).__name__}")
    is_network = isinstance(problem, power.Network)
    domain_options = (
        ("objective", "link", "convention") if is_network else ("streams", "starts", "conjugate")
    )
    for name in options:
        validate_choice(
            "an option of score", name, (*domain_options, "tol", "max_iterations", "threads")
        )
    return PowerAdapter(**options) if is_network else BeamformingAdapter(**options)


def _validate_solution(adapter: ProblemAdapter, problem: Any, answer: Any) -> NDArray[Any]:
    array = to_numpy(answer)
    if array.dtype.kind not in "iufc":
        raise TypeError(f"the answer must hold numbers, not {array.dtype}")
    core_axes = adapter.inputs["answer"].core_axes
    lengths = {"ap": problem.aps, "user": problem.users}
    if "stream" in core_axes:  # any number of them
        lengths |= {"ap_ant": problem.ap_antennas, "stream": (1, *array.shape)[-1]}
    shape = (*problem.batch_shape, *(lengths[axis] for axis in core_axes))
    if array.shape not in (shape, shape[-len(core_axes) :]):
        raise ValueError(
            f"the answer has shape {array.shape}, and this problem needs "
            f"[..., {', '.join(core_axes)}] "
            f"= {shape}"
        )
    return np.broadcast_to(array, shape)
