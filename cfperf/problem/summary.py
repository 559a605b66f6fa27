"""Summaries of solver results: status counts, optimality gaps and the `repr`."""

from typing import Any

import numpy as np

from cfperf_kernels import Status
from cfperf_kernels.runtime.arrays import Array, to_numpy


def format_result(result: Any, solution_field: str) -> str:
    """Return the `repr` of a result: solution shape, objective, statuses and optimality gap."""
    objective = to_numpy(result.objective)
    mean = f"{objective.mean():.6g}" if objective.size else "none"
    details = [
        f"{solution_field} of shape {tuple(getattr(result, solution_field).shape)}",
        f"{'mean ' if objective.ndim else ''}objective {mean}",
    ]
    if result.status is not None:
        counts = count_statuses(result.status)
        details.append(format_status_counts(counts, " of "))
        bound = to_numpy(getattr(result, "upper_bound", np.inf))
        if counts[Status.CERTIFIED] < objective.size and np.isfinite(bound).all():
            gap = compute_relative_gap(objective, bound).max()
            details.append(f"{'up to ' if objective.ndim else ''}{gap:.2%} below the upper bound")
    return f"Result({', '.join(details)})"


def count_statuses(status: Array) -> np.ndarray:
    """Return the number of drops with each `Status`, indexed by its value."""
    return np.bincount(to_numpy(status).ravel(), minlength=len(Status))


def format_status_counts(counts: np.ndarray, separator: str = "/") -> str:
    """Write the result of `count_statuses` as ``9/10 certified, 1/10 iteration limit``."""
    descriptions = [
        f"{counts[status]}{separator}{counts.sum()} {status.name.lower().replace('_', ' ')}"
        for status in Status
        if counts[status]
    ]
    return ", ".join(descriptions) or f"0{separator}0 drops"


def compute_relative_gap(objective: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Return 1 - objective / reference, and 0 where `reference` is 0 or infinite."""
    shortfall = np.asarray(reference - objective, np.float64)
    is_defined = (reference > 0) & np.isfinite(reference)
    return np.divide(shortfall, reference, out=np.zeros_like(shortfall), where=is_defined)
