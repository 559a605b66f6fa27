"""Evolutionary search over any family of networks. Needs the `torch` extra."""

from cfperf.search.candidate import Candidate
from cfperf.search.config import configure
from cfperf.search.evolution import evolve
from cfperf.search.mapping import map_weights, refresh_batch_norm
from cfperf.search.result import Result
from cfperf.search.settings import PAPER, Search
from cfperf.search.space import Architecture, Choices, Genome, Space
from cfperf.search.students import student

__all__ = [
    "PAPER",
    "Architecture",
    "Candidate",
    "Choices",
    "Genome",
    "Result",
    "Search",
    "Space",
    "configure",
    "evolve",
    "map_weights",
    "refresh_batch_norm",
    "student",
]
