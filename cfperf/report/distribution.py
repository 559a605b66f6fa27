"""The mean and percentiles of any number of values, in bounded memory."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

MAX_EXACT_COUNT = 1 << 20
# Beyond MAX_EXACT_COUNT, values enter a histogram with 14 mantissa bits: relative error 3e-5.
_DROPPED_BITS = 9


class Distribution:
    """Accumulates values in chunks. The mean is always exact."""

    def __init__(self, values: ArrayLike = ()) -> None:
        self.count = self._rounded_count = 0
        self._sum = 0.0
        self._exact_chunks: list[NDArray[np.float64]] = []
        self._bin_values = np.empty(0, np.float32)
        self._bin_counts = np.empty(0, np.int64)
        self.add(values)

    def add(self, values: ArrayLike) -> None:
        flat = np.array(values, np.float64).ravel()
        self.count += flat.size
        self._sum += float(flat.sum())
        self._exact_chunks.append(flat)
        if self.count - self._rounded_count > MAX_EXACT_COUNT:
            self._merge_into_histogram()

    @property
    def mean(self) -> float | None:
        """The mean, or None if there are no values."""
        return self._sum / self.count if self.count else None

    def quantiles(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        """Interpolate between neighbours in rank, as `numpy.quantile` does."""
        exact_values = np.concatenate([np.empty(0), *self._exact_chunks])
        values = np.concatenate([self._bin_values, exact_values])
        order = np.argsort(values)
        cumulative_counts = np.concatenate(
            [self._bin_counts, np.ones(exact_values.size, np.int64)]
        )[order].cumsum()
        rank = np.asarray(probabilities, np.float64) * (self.count - 1)
        below, above = (
            values[order[np.searchsorted(cumulative_counts, integer_rank, side="right")]]
            for integer_rank in (np.floor(rank), np.ceil(rank))
        )
        step = np.subtract(above, below, out=np.zeros_like(rank), where=np.isfinite(below))
        return below + step * (rank % 1)

    def _merge_into_histogram(self) -> None:
        bits = np.concatenate(self._exact_chunks, dtype=np.float32).view(np.uint32)
        rounded = (bits + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS
        levels, counts = np.unique(rounded.view(np.float32), return_counts=True)
        merged = np.union1d(self._bin_values, levels)
        totals = np.zeros(merged.size, np.int64)
        totals[np.searchsorted(merged, self._bin_values)] = self._bin_counts
        totals[np.searchsorted(merged, levels)] += counts
        self._bin_values, self._bin_counts, self._exact_chunks = merged, totals, []
        self._rounded_count = self.count
