"""The solve loop: solve one chunk of drops while another thread reads the next."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from cfperf.pipeline.adapter import Fields
from cfperf.pipeline.comparison import Comparison
from cfperf.pipeline.drop_reader import DropReader
from cfperf.pipeline.field_selection import FieldSelection
from cfperf_kernels.runtime.arrays import is_tensor


@dataclass(frozen=True)
class ChunkResult:
    """The statistics and the arrays to store for the chunk that begins at index `start`."""

    start: int
    statistics: Fields
    #: A solution stays on its device, so that the writer thread can download it.
    arrays: dict[str, Any]

    def download_arrays(self) -> Fields:
        """Return `arrays` as NumPy arrays. A GPU solves the next chunk meanwhile."""
        if not any(map(is_tensor, self.arrays.values())):
            return self.arrays
        from cfperf_kernels.runtime.torch_transfers import download_array

        return {name: download_array(x) if is_tensor(x) else x for name, x in self.arrays.items()}


def iterate_spans(chunk_starts: range) -> Iterator[tuple[int, int]]:
    """Yield the start and the stop index of each chunk."""
    return ((start, min(start + chunk_starts.step, chunk_starts.stop)) for start in chunk_starts)


def solve_chunks(
    reader: DropReader,
    comparison: Comparison,
    selection: FieldSelection | None,
    spans: Iterable[tuple[int, int]],
    io_thread: ThreadPoolExecutor,
    report_progress: Callable[[int], None] = lambda completed_count: None,
) -> Iterator[ChunkResult]:
    """Yield the result of each chunk, while `io_thread` reads and uploads the next.

    `spans` holds each chunk's start and stop index. With no `selection`, the results
    hold only statistics.
    """
    for start, stop, values in _prefetch_chunks(reader, spans, io_thread):
        try:
            chunk = reader.build(values, start, stop)
            results, statistics = comparison.solve_chunk(chunk)
        except ValueError as error:
            if reader.first + start > 0:  # keeps the type, by which a command adds its advice
                error.args = (f"counting from drop {reader.first + start}: {error}",)
            raise
        arrays = selection.select_arrays(chunk, results) if selection else {}
        yield ChunkResult(start, statistics, arrays)
        report_progress(stop)


def _prefetch_chunks(
    reader: DropReader, spans: Iterable[tuple[int, int]], io_thread: ThreadPoolExecutor
) -> Iterator[tuple[int, int, dict[str, Any]]]:
    reads = ((*span, io_thread.submit(reader.read, *span)) for span in spans)
    # pairwise submits the next read before it yields the current one.
    for current, _ in itertools.pairwise(itertools.chain(reads, [None])):
        assert current is not None
        start, stop, future = current
        yield start, stop, future.result()
