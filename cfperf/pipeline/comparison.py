"""Solve a chunk of drops by several methods, and measure each against a common reference."""

import importlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfperf.pipeline.adapter import Fields, ProblemAdapter, ProblemChunk
from cfperf.problem import compute_relative_gap, count_statuses
from cfperf.problem.validation import require_torch, validate_choice
from cfperf_kernels import to_numpy

#: A gap to the upper bound beyond this gives a warning. Learned drops are repaired at the same gap.
LARGE_GAP = 0.1


@dataclass
class Comparison:
    """The methods to run on each chunk. It holds no data, so it can be sent to a worker."""

    adapter: ProblemAdapter
    methods: Sequence[str]
    #: The name of `ProblemChunk.candidate_solution`, or None if there is none.
    label: str | None = None

    def __post_init__(self) -> None:
        adapter = self.adapter
        methods = (validate_choice("method", name, adapter.module.METHODS) for name in self.methods)
        self.methods = tuple(dict.fromkeys(methods))
        if adapter.model is not None and adapter.learned_method not in self.methods:
            raise ValueError(
                f"`model` is for a learned method: give `method={adapter.learned_method}`"
            )
        if self.label in self.methods:
            raise ValueError(f"the label {self.label!r} is also a method's name: choose another")

    @property
    def row_names(self) -> Sequence[str]:
        """The candidate solution's label, if there is one, and then the methods."""
        return self.methods if self.label is None else (self.label, *self.methods)

    def solve_chunk(self, chunk: ProblemChunk) -> tuple[dict[str, Fields], Fields]:
        """Solve `chunk` by every method, and evaluate its candidate solution.

        Returns:
            The result fields for each of `row_names`, and the statistics that
            `ComparisonSummary.add_statistics` takes.
        """
        adapter = self.adapter
        results, seconds = {}, {}
        if self.label is not None:
            if not np.isfinite(chunk.candidate_solution).all():
                raise ValueError("the answer holds NaN or infinity")
            results[self.label] = adapter.evaluate(chunk)
        for method in self.methods:
            if method == adapter.learned_method:  # keeps the import of torch out of the timing
                require_torch(f"method {method!r}")
                importlib.import_module(".nn", adapter.module.__name__)
            start_time = time.perf_counter()
            results[method] = adapter.solve(chunk, method)
            seconds[method] = time.perf_counter() - start_time
            if chunk.estimate is not None:
                results[method] |= self._evaluate_on_true_channel(chunk, results[method])
        return results, self._compute_statistics(chunk, results, seconds)

    def _evaluate_on_true_channel(self, chunk: ProblemChunk, fields: Fields) -> Fields:
        """Return the achieved rates and objective. The solver's own refer to the estimate."""
        solution = to_numpy(fields[self.adapter.solution_field])
        achieved = self.adapter.evaluate(replace(chunk, candidate_solution=solution))
        return {name: achieved[name] for name in (self.adapter.rate_field, "objective")}

    def _compute_statistics(
        self, chunk: ProblemChunk, results: Mapping[str, Fields], seconds: Mapping[str, float]
    ) -> Fields:
        """Return the chunk's statistics, and add "reference" and "gap" to the candidate's fields.

        The reference is a drop's proven upper bound, or else the best objective of any method.
        """
        method_results = [results[method] for method in self.methods]
        best = np.max([fields["objective"] for fields in method_results], axis=0)
        bound = np.min(
            [fields.get("upper_bound", best + np.inf) for fields in method_results], axis=0
        )
        reference = np.asarray(np.where(np.isfinite(bound), bound, best))
        statistics: dict[str, Any] = {
            "is_bounded": np.isfinite(bound).any(),
            "is_weighted": chunk.weights is not None,
            "drops": reference.size,
            "unserved": np.sum(method_results[0].get("unserved", 0)),
        }
        for row, (name, fields) in enumerate(results.items()):
            gap = compute_relative_gap(fields["objective"], reference)
            statistics |= {
                f"rate{row}": fields[self.adapter.rate_field],
                f"objective{row}": fields["objective"],
                f"gap{row}": gap,
                f"large_gap_count{row}": np.sum((gap > LARGE_GAP) & np.isfinite(bound)),
                f"seconds{row}": seconds.get(name, 0.0),
            }
            if name == self.label:
                conjugate_objective = self.adapter.evaluate_conjugate(chunk, fields)
                fields.update(reference=reference, gap=gap)
                statistics |= {
                    "feasible_count": fields["feasible"].sum(),
                    "reference_sum": reference.sum(),
                    "conjugate_sum": 0.0
                    if conjugate_objective is None
                    else conjugate_objective.sum(),
                }
            else:
                statistics[f"status_counts{row}"] = count_statuses(fields["status"])
        return statistics
