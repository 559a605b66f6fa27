"""Evaluated architectures and their Pareto front."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from pymoo.util.nds.non_dominated_sorting import find_non_dominated

from cfperf.search.space import Architecture, Genome


@dataclass(frozen=True, kw_only=True)
class Candidate:
    """An evaluated architecture. Higher `fitness` is better; after an `error` it and `cost` are
    NaN.

    Attributes:
        architecture: the decoded settings.
        genome: the genes that encode them.
        generation: the generation that proposed it, from 0.
        fitness: the validation metric to maximize.
        cost: the cost of inference, in `Result.cost_unit`.
        validation: all validation metrics.
        cpu_seconds: CPU time of the evaluation.
        error: the message of a failed evaluation, or None.
    """

    #: Depends on the architecture alone, and names its files.
    name: str
    architecture: Architecture
    genome: Genome = field(repr=False)
    generation: int
    fitness: float
    cost: float
    validation: dict[str, float] = field(default_factory=dict, repr=False)
    cpu_seconds: float = field(default=0.0, repr=False)
    error: str | None = None

    def qualifies(self, max_cost: float | None) -> bool:
        """Whether the evaluation succeeded and its cost is at most `max_cost`."""
        return self.error is None and (max_cost is None or self.cost <= max_cost)


def stack_objectives(candidates: Sequence[Candidate]) -> np.ndarray:
    """Return ``[candidate, 2]``: negative fitness and cost, both to be minimized."""
    return np.array([(-candidate.fitness, candidate.cost) for candidate in candidates]).reshape(
        -1, 2
    )


def find_pareto_front(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return the non-dominated candidates, in order of increasing cost."""
    non_dominated = [
        candidates[index] for index in find_non_dominated(stack_objectives(candidates))
    ]
    return sorted(non_dominated, key=lambda candidate: candidate.cost)
