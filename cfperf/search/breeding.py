"""The genetic algorithm that proposes architectures, built from pymoo's operators."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import FitnessSurvival
from pymoo.core.population import Population
from pymoo.core.problem import Problem
from pymoo.core.variable import Choice
from pymoo.operators.crossover.pntx import SinglePointCrossover
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.mutation.bitflip import BitflipMutation
from pymoo.operators.mutation.rm import ChoiceRandomMutation
from pymoo.operators.selection.tournament import TournamentSelection
from pymoo.operators.survival.rank_and_crowding import RankAndCrowding

from cfperf.search.cache import estimate_cost, hash_architecture
from cfperf.search.candidate import Candidate, stack_objectives
from cfperf.search.space import Genome, Space

# A source of genomes is exhausted after this many consecutive invalid or duplicate ones.
_MAX_REJECTED_SAMPLES = 1000
_MAX_ENUMERATED_GENOMES = 1 << 16
# Determines the random stream: with another value, stored searches would not resume.
_MATINGS_PER_BATCH = 32


class OffspringGenerator:
    """Proposes each valid architecture at most once, deterministically for a seed and results."""

    def __init__(self, space: Space) -> None:
        self.space, self.search = space, space.search
        self.rng = np.random.default_rng(self.search.seed)
        self.genes = [int(count) for count in space.genes()]
        self.is_binary = set(self.genes) == {2}
        #: The survivors, best first.
        self.population: list[Candidate] = []
        self.genomes_seen: set[int] = set()  # hashes, since most are long and invalid
        self.names_seen: set[str] = set()
        variables = {str(i): Choice(options=np.arange(n)) for i, n in enumerate(self.genes)}
        self.problem = Problem(vars=variables, n_ieq_constr=1)
        crossover = SinglePointCrossover if self.is_binary else UniformCrossover
        mutation = BitflipMutation if self.is_binary else ChoiceRandomMutation
        # The population is sorted best first, so the lower index wins a tournament.
        self.selection = TournamentSelection(lambda _, pairs, **options: pairs.min(axis=1))
        self.crossover = crossover(prob=self.search.crossover)
        self.mutation = mutation(prob_var=self.search.mutation)
        self.random_genomes = itertools.chain(
            self._filter_new(space.sample(self.rng) for _ in itertools.count()),
            self._filter_new(self._enumerate_genomes(), max_rejections=math.inf),
        )

    def propose_genomes(self, count: int) -> list[Genome]:
        """Return up to `count` new genomes: offspring first, then random samples."""
        has_parents = self.search.strategy == "evolution" and self.population
        offspring = self._filter_new(self._generate_offspring()) if has_parents else ()
        return list(itertools.islice(itertools.chain(offspring, self.random_genomes), count))

    def select_survivors(self, new_candidates: Sequence[Candidate]) -> None:
        """Replace the population by the best of itself and `new_candidates`."""
        candidates = [
            *self.population,
            *(candidate for candidate in new_candidates if candidate.error is None),
        ]
        if not candidates:
            return
        values, max_cost = stack_objectives(candidates), self.search.max_cost
        excess = (
            values[:, 1:] - max_cost if max_cost is not None else np.zeros((len(candidates), 1))
        )
        is_multi_objective = self.search.objective == "front"
        pool = Population.new(F=values if is_multi_objective else values[:, :1], G=excess)
        survivor_indices = (RankAndCrowding if is_multi_objective else FitnessSurvival)().do(
            self.problem,
            pool,
            n_survive=self.search.population,
            random_state=self.rng,
            return_indices=True,
        )
        if is_multi_objective:  # those over the limit have no rank, and stay last
            ranked = [index for index in survivor_indices if excess[index] <= 0]
            ranked.sort(key=lambda index: (pool[index].get("rank"), -pool[index].get("crowding")))
            survivor_indices = ranked + survivor_indices[len(ranked) :]
        self.population = [candidates[index] for index in survivor_indices]

    def _generate_offspring(self) -> Iterator[Iterable[int]]:
        genomes = np.array(
            [candidate.genome for candidate in self.population], bool if self.is_binary else int
        )
        parents = Population.new(X=genomes)
        options = {"random_state": self.rng}
        # `Mating.do` would add duplicate elimination and retries, which `_filter_new` replaces.
        while True:
            pairs = self.selection(
                self.problem, parents, _MATINGS_PER_BATCH, n_parents=2, **options
            )
            offspring = self.crossover(self.problem, pairs, **options)
            offspring = self.mutation(self.problem, offspring, **options)
            # pymoo lists all first children before the second ones, and only a prefix may be used.
            yield from self.rng.permutation(offspring.get("X"))

    def _enumerate_genomes(self) -> Iterator[Iterable[int]]:
        """Every genome of a small space, since sampling can miss the last few."""
        if (size := math.prod(self.genes)) <= _MAX_ENUMERATED_GENOMES:
            yield from np.transpose(np.unravel_index(self.rng.permutation(size), self.genes))

    def _filter_new(
        self, genomes: Iterable[Iterable[int]], max_rejections: float = _MAX_REJECTED_SAMPLES
    ) -> Iterator[Genome]:
        rejection_count = 0
        for genes in genomes:
            if self._register_genome(genome := tuple(map(int, genes))):
                rejection_count = 0
                yield genome
            elif (rejection_count := rejection_count + 1) >= max_rejections:
                return

    def _register_genome(self, genome: Genome) -> bool:
        if hash(genome) in self.genomes_seen:
            return False
        self.genomes_seen.add(hash(genome))
        if not self.space.valid(genome):
            return False
        architecture = self.space.decode(genome)
        if (name := hash_architecture(architecture)) in self.names_seen:
            return False
        self.names_seen.add(name)
        if self.search.max_cost is None or self.search.cost == "time":
            return True
        return estimate_cost(self.space, architecture) <= self.search.max_cost
