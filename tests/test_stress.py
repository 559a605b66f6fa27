"""A short run of the checks in tools/run_stress_test.py."""

import pytest

from support.stress_test import SOLVERS


@pytest.mark.parametrize("solver", SOLVERS)
def test_solvers_return_valid_solutions_for_edge_cases(solver):
    for seed in range(5000, 5008):
        assert SOLVERS[solver](seed, 6).objective.min() >= 0
