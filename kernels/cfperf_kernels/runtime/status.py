"""The quality of one drop's solution."""

from enum import IntEnum


class Status(IntEnum):
    """The values of a result's `status` array. Every solution is feasible, whatever its status.

    Result files store these integers, and ``cfperf/core/status.hpp`` has the same ones.

    Example:
        >>> Status(1).name
        'CERTIFIED'
    """

    UNCHECKED = 0  #: No optimality test was applied, as for a heuristic or a learned method.
    CERTIFIED = 1  #: A proven bound is within `tol` of the objective.
    CONVERGED = 2  #: The stopping rule was met. The optimum may be local.
    ITERATION_LIMIT = 3  #: `max_iterations` was reached first.
    STALLED = 4  #: Progress ended before the stopping rule was met.
