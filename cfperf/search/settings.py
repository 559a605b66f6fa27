"""The settings of a search: the table `[search]`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from cfperf.learn import Settings


@dataclass(frozen=True, kw_only=True)
class Search(Settings):
    """How to search, and how to train each candidate. See docs/guide/search.md for each setting.

    Attributes:
        strategy: a genetic algorithm, or random sampling.
        objective: maximize fitness, or find the Pareto front of fitness and cost.
        initial_population: size of generation 0; None uses `population`.
        population: number of survivors, and of offspring, per generation.
        generations: number of generations after the initial one.
        crossover: probability that a pair of parents is recombined.
        mutation: probability per gene; None is one over the gene count, at most 0.5.
        max_evaluations: upper limit on the number of evaluated architectures.
        max_cost: upper limit on an architecture's cost.
        seed: seed of the genetic algorithm.
        final_steps: steps of further training for the best architecture; 0 skips it.
        cost: the result of `Space.cost`, or the measured inference time.
        mapping: the fill value for weights that the teacher lacks; "off" uses no teacher.
        teacher: weights file or run directory of a trained teacher; None trains one.
        candidate_steps: training steps per candidate.
        candidate_learning_rate: peak learning rate of candidates; None uses the teacher's.

    Example:
        >>> Search(population=8, generations=3).population
        8
    """

    strategy: Literal["evolution", "random"] = "evolution"
    objective: Literal["quality", "front"] = "quality"
    initial_population: int | None = None
    population: int = 8
    generations: int = 5
    crossover: float = 0.8
    mutation: float | None = None
    max_evaluations: int | None = None
    max_cost: float | None = None
    seed: int = 0
    final_steps: int = 0

    cost: Literal["counted", "time"] = "counted"
    mapping: Literal["zero", "one", "off"] = "zero"
    teacher: Path | None = None
    candidate_steps: int = 100
    candidate_learning_rate: float | None = None

    def check(self) -> None:
        self.require_range(1, 10**4, "initial_population", "population")
        self.require_range(0, 10**6, "generations")
        self.require_range(0, 1, "crossover", "mutation")
        self.require_range(1, 10**9, "max_evaluations", "candidate_steps")
        self.require_range(0, 10**9, "final_steps")
        self.require_range(0, math.inf, "max_cost", "candidate_learning_rate")
        self.require_range(0, 2**32 - 1, "seed")
        if self.teacher and self.mapping == "off":
            raise ValueError("a teacher is given, but mapping is off: leave out one of them")

    @property
    def first_generation(self) -> int:
        return self.initial_population or self.population

    @property
    def budget(self) -> int:
        """The number of architectures that the search evaluates, if the space has so many."""
        planned = self.first_generation + self.generations * self.population
        return min(planned, self.max_evaluations or planned)

    def of_evaluation(self) -> dict[str, Any]:
        """The settings on which a candidate's result depends."""
        names = ("cost", "mapping", "candidate_steps", "candidate_learning_rate")
        return {name: getattr(self, name) for name in names}


# The paper's H = 40 counts passes over 6400 drops in batches of 64.
PAPER = Search(
    initial_population=50,
    population=25,
    generations=100,
    crossover=0.8,
    mutation=0.005,
    candidate_steps=40 * 6400 // 64,
)
PRESETS = {"paper": PAPER}
