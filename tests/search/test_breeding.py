"""The genetic algorithm alone, on made-up fitness."""

import itertools
import statistics
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("torch")
from cfperf.search import PAPER, Candidate, Search, Space
from cfperf.search.breeding import OffspringGenerator
from cfperf.search.candidate import find_pareto_front
from support.toy_task import TOY


@dataclass(frozen=True, kw_only=True)
class Digits(Space):
    """The last gene means nothing, and genomes that start with 0, 0 are not valid."""

    counts: tuple

    def genes(self):
        return self.counts

    def decode(self, genome):
        return {"digits": genome[:-1]}

    def valid(self, genome):
        return genome[:2] != (0, 0)

    def cost(self, architecture):
        return sum(architecture["digits"])


def candidate(fitness, cost, genome=(), error=None):
    fields = {"name": "", "architecture": {}, "generation": 0, "error": error}
    return Candidate(genome=genome, fitness=fitness, cost=cost, **fields)


def create_generator(counts, **search):
    return OffspringGenerator(Digits(base=TOY, counts=tuple(counts), search=Search(**search)))


def run(counts, generations, fitness=sum, **search):
    generator, seen = create_generator(counts, **search), []
    for _ in range(generations):
        genomes = generator.propose_genomes(generator.search.population)
        generator.select_survivors([candidate(fitness(g[:-1]), sum(g[:-1]), g) for g in genomes])
        seen += [genome[:-1] for genome in genomes]
    return seen


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.lists(st.integers(1, 3), min_size=3, max_size=4),
    st.sampled_from(["quality", "front"]),
    st.sampled_from([None, 1, 3]),
)
def test_each_valid_architecture_comes_exactly_once(counts, objective, limit):
    seen = run(counts, 5, population=6, objective=objective, max_cost=limit)
    every = itertools.product(*map(range, counts[:-1]))
    assert sorted(seen) == [d for d in every if d[:2] != (0, 0) and sum(d) <= (limit or 99)]


def test_architectures_that_sampling_never_draws_are_found_too(monkeypatch):
    monkeypatch.setattr(Digits, "sample", lambda self, random: (1, 1, 0))
    assert len(run([4, 4, 1], 3, strategy="random")) == 15


@pytest.mark.parametrize("counts", [[2] * 41, [5] * 13])
def test_evolution_beats_random_search_at_equal_budget(counts):
    best = {}
    for strategy in ("evolution", "random"):
        runs = [run(counts, 15, population=12, strategy=strategy, seed=seed) for seed in range(3)]
        assert [len(set(seen)) for seen in runs] == [180] * 3
        best[strategy] = [max(map(sum, seen)) for seen in runs]
    assert min(best["evolution"]) > max(best["random"])


def test_mutation_flips_each_bit_with_the_given_probability():
    generator = create_generator([2] * 2000, mutation=PAPER.mutation)
    generator.select_survivors([candidate(0, 0, (1,) * 2000)])
    flips = [genome.count(0) for genome in generator.propose_genomes(60)]
    assert statistics.fmean(flips) == pytest.approx(10, abs=1.3)  # three standard errors


def test_tournaments_favour_the_fitter_parent():
    generator = create_generator([2] * 200, crossover=0, mutation=0.05)
    generator.select_survivors([candidate(f, 0, (1, 1) + (f > 1,) * 198) for f in range(4)])
    from_the_better_half = [sum(genome) > 100 for genome in generator.propose_genomes(300)]
    assert np.mean(from_the_better_half) == pytest.approx(5 / 6, abs=0.07)


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ({}, [(9, 9), (8, 10), (7, 5)]),
        ({"objective": "front"}, [(9, 9), (1, 1), (7, 5)]),
        ({"max_cost": 2}, [(1, 1), (0, 2), (7, 5)]),
        ({"max_cost": 2, "objective": "front"}, [(1, 1), (0, 2), (7, 5)]),
    ],
)
def test_survival(search, expected):
    generator = create_generator([2, 2], population=3, **search)
    generator.select_survivors(
        [candidate(9, 9), candidate(0, 2), candidate(np.nan, np.nan, error="failed")]
    )
    generator.select_survivors([candidate(8, 10), candidate(7, 5), candidate(1, 1)])
    survivors = [(candidate.fitness, candidate.cost) for candidate in generator.population]
    assert (set(survivors), survivors[-1]) == (set(expected), expected[-1])


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), max_size=12))
def test_front_is_what_nothing_dominates(points):
    def is_dominated(f, c):
        return any(g >= f and d <= c and (g, d) != (f, c) for g, d in points)

    actual = [
        (candidate.fitness, candidate.cost)
        for candidate in find_pareto_front([candidate(*point) for point in points])
    ]
    assert actual == sorted(point for point in points if not is_dominated(*point))
