"""The result of a search."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cfperf.learn.storage import write_bytes, write_json
from cfperf.learn.weights import WEIGHTS_FILE
from cfperf.search.cache import get_weights_path, to_json_value
from cfperf.search.candidate import Candidate, find_pareto_front
from cfperf.search.space import Space

BEST_FILE, FINAL_DIRECTORY = "best.json", "final"


@dataclass(repr=False)
class Result:
    """The state of a search. `learn.load(folder)` loads the best model of a finished one.

    Attributes:
        space: the search space, with its settings.
        folder: the output directory.
    """

    space: Space
    folder: Path
    #: The directory of the teacher and of each candidate's record and weights.
    cache: Path
    #: In the order in which they were proposed, failures included.
    candidates: list[Candidate] = field(default_factory=list)
    #: The survivors of each generation.
    populations: list[list[Candidate]] = field(default_factory=list)
    #: Known if the teacher was trained for this search or its cache.
    teacher_fitness: float | None = None
    #: Whether the search ended because it found no further architecture.
    exhausted: bool = False
    #: The final training's `fitness`, `validation` and `test`, or else its `error`.
    final: dict[str, Any] | None = None

    def __repr__(self) -> str:
        best = self.best if self.qualified else None
        return f"Result(evaluations={len(self.candidates)}, best={best})"

    @property
    def qualified(self) -> list[Candidate]:
        """The candidates that did not fail, and are within `max_cost`."""
        return [
            candidate
            for candidate in self.candidates
            if candidate.qualifies(self.space.search.max_cost)
        ]

    @property
    def failed(self) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.error is not None]

    @property
    def best(self) -> Candidate:
        """The candidate with the highest fitness. The lower cost breaks a tie."""
        return max(self.qualified, key=lambda candidate: (candidate.fitness, -candidate.cost))

    @property
    def front(self) -> list[Candidate]:
        """The Pareto front of fitness and cost, in order of increasing cost."""
        return find_pareto_front(self.qualified)

    @property
    def cost_unit(self) -> str:
        return "seconds" if self.space.search.cost == "time" else self.space.cost_unit

    @property
    def final_is_better(self) -> bool:
        return bool(self.final and self.final.get("fitness", -float("inf")) >= self.best.fitness)

    def weights(self, candidate: Candidate) -> Path:
        """The file of a candidate's weights after its short training."""
        return get_weights_path(self.cache, candidate.name)

    def write(self) -> None:
        """Write the best weights, and then `best.json`, which marks the search as finished."""
        final_weights = self.folder / FINAL_DIRECTORY / WEIGHTS_FILE
        source = final_weights if self.final_is_better else self.weights(self.best)
        write_bytes(self.folder / WEIGHTS_FILE, source.read_bytes())
        content = _describe_candidate(self.best) | {
            "cost_unit": self.cost_unit,
            "weights_from": "final" if self.final_is_better else "search",
            "final": self.final,
            "teacher_fitness": self.teacher_fitness,
            "evaluations": len(self.candidates),
            "failures": len(self.failed),
            "exhausted": self.exhausted,
            "front": [_describe_candidate(candidate) for candidate in self.front],
        }
        write_json(self.folder / BEST_FILE, "search", to_json_value(content))


def _describe_candidate(candidate: Candidate) -> dict[str, Any]:
    names = ("architecture", "fitness", "cost", "validation", "name", "generation")
    return {name: getattr(candidate, name) for name in names}
