"""What the problem domains share: the base class, validation and the summaries of results."""

from cfperf.problem.base import Problem, select_flat_drops
from cfperf.problem.constraints import compute_load, convert_like
from cfperf.problem.summary import (
    compute_relative_gap,
    count_statuses,
    format_result,
    format_status_counts,
)
from cfperf.problem.validation import raise_on_overflow
from cfperf_kernels import Status

__all__ = [
    "Problem",
    "Status",
    "compute_load",
    "compute_relative_gap",
    "convert_like",
    "count_statuses",
    "format_result",
    "format_status_counts",
    "raise_on_overflow",
    "select_flat_drops",
]
