"""Solve the chunks of a Monte Carlo run on an executor, and replay them in their order.

The chunks are those of a run in one process, and are added up in the same order. Each is stored as
soon as it is solved, so a stopped job loses only its current chunk.
"""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cfperf.executor import Executor
from cfperf.executor.lock import lock_directory
from cfperf.io.atomic import TEMPORARY_PREFIX, write_atomically
from cfperf.io.variable import FileError, translate_read_errors
from cfperf.pipeline.chunks import ChunkResult, iterate_spans, solve_chunks
from cfperf.pipeline.comparison import Comparison
from cfperf.pipeline.drop_reader import DropReader
from cfperf.pipeline.field_selection import FieldSelection

# Version 1 (releases 0.2.0 and 0.3.0) holds the results of older solvers and no status counts. The
# version enters the name of the run's directory, so those chunks are never read.
FORMAT_VERSION = 2
_MAX_ATTEMPTS = 3  # for a shard whose worker crashes
_GROUPS = ("tally", "stored")  # the key prefixes of the statistics and the arrays in a chunk file


@dataclass(frozen=True)
class Shards:
    """Splits a run into at most `count` jobs, which store chunks in a directory under `parent`."""

    executor: Executor
    count: int
    parent: Path = Path()

    @contextmanager
    def solve_chunks(
        self,
        reader: DropReader,
        comparison: Comparison,
        selection: FieldSelection | None,
        settings: Mapping[str, Any],
        report_progress: Callable[[int], None],
    ) -> Iterator[Iterator[ChunkResult]]:
        """Yield every chunk in order. The stored chunks stay unless the block succeeds."""
        directory = (
            self.parent / f"cfperf-shards-{_compute_run_digest(reader, selection, settings)}"
        )
        try:
            with lock_directory(directory):
                try:
                    results = self._iterate_results(
                        reader, comparison, selection, directory, report_progress
                    )
                    with closing(results):
                        yield results
                    _remove_files(directory, "*.npz")
                finally:
                    _remove_files(directory, f"{TEMPORARY_PREFIX}*")  # those of killed workers
        finally:
            with suppress(OSError):  # fails while solved chunks remain for resuming
                directory.rmdir()

    def _iterate_results(
        self,
        reader: DropReader,
        comparison: Comparison,
        selection: FieldSelection | None,
        directory: Path,
        report_progress: Callable[[int], None],
    ) -> Generator[ChunkResult, None, None]:
        starts = reader.get_chunk_starts()
        count = min(self.count, len(starts))
        boundaries = [
            *(starts[len(starts) * index // count] for index in range(count)),
            starts.stop,
        ]
        shards = [range(*span, starts.step) for span in itertools.pairwise(boundaries)]
        pending = {
            s for s in shards if not all(_get_chunk_path(directory, start).exists() for start in s)
        }
        adapter: Any = reader.adapter
        adapter = dataclasses.replace(adapter, threads=self.executor.threads)
        comparison = dataclasses.replace(comparison, adapter=adapter)
        solve_shard = partial(
            _solve_shard, reader.create_opener(adapter), comparison, selection, directory
        )
        jobs = [shard for shard in shards if shard in pending]
        with closing(run_shards(self.executor, solve_shard, jobs)) as finished:
            for shard in shards:
                while shard in pending:
                    pending.remove(next(finished))
                    report_progress(starts.stop - sum(s.stop - s.start for s in pending))
                yield from (
                    _read_chunk(_get_chunk_path(directory, start), start) for start in shard
                )
            next(finished, None)  # lets the executor clean up


def run_shards(
    executor: Executor, solve_shard: Callable[[range], ValueError | None], shards: Sequence[range]
) -> Generator[range, None, None]:
    """Yield each shard once it is done. An error ends the run, as it would in one process."""
    for attempts_left in reversed(range(_MAX_ATTEMPTS)):
        with closing(executor.map(solve_shard, shards)) as outcomes:
            shards = []
            for outcome in outcomes:
                if outcome.died and attempts_left:
                    shards.append(outcome.job)
                elif error := outcome.result():
                    raise error
                else:
                    yield outcome.job


def _compute_run_digest(
    reader: DropReader, selection: FieldSelection | None, settings: Mapping[str, Any]
) -> str:
    """Hash everything that determines the chunks, so that different runs never share them."""
    files = [*reader.files]
    if model := settings.get("model"):
        files += (
            sorted(Path(model).glob("*.safetensors")) if Path(model).is_dir() else [Path(model)]
        )
    file_metadata = [
        (file.resolve(), file.stat().st_size, file.stat().st_mtime_ns) for file in files
    ]
    run_identity = [
        FORMAT_VERSION,
        {**settings, "threads": None},
        file_metadata,
        reader.get_chunk_starts(),
        selection.names if selection else (),
    ]
    return hashlib.sha256(json.dumps(run_identity, default=str).encode()).hexdigest()[:12]


def _get_chunk_path(directory: Path, start: int) -> Path:
    return directory / f"{start}.npz"


def _remove_files(directory: Path, pattern: str) -> None:
    for path in directory.glob(pattern):
        path.unlink(missing_ok=True)


def _solve_shard(
    open_reader: Callable[[], DropReader],
    comparison: Comparison,
    selection: FieldSelection | None,
    directory: Path,
    shard: range,
) -> ValueError | None:
    """Solve and store the shard's missing chunks, in a worker.

    An input error is returned, because an executor would pass on its message without its type.
    """
    # The shard fixes the chunk size: a worker with another core count would choose another.
    spans = (s for s in iterate_spans(shard) if not _get_chunk_path(directory, s[0]).exists())
    try:
        with open_reader() as reader, ThreadPoolExecutor(1) as io_thread:
            for result in solve_chunks(reader, comparison, selection, spans, io_thread):
                _write_chunk(_get_chunk_path(directory, result.start), result)
    except ValueError as error:
        return error
    return None


def _write_chunk(path: Path, result: ChunkResult) -> None:
    arrays: dict[str, Any] = {"format_version": FORMAT_VERSION}
    for group, fields in zip(_GROUPS, (result.statistics, result.download_arrays()), strict=True):
        arrays |= {f"{group}.{name}": array for name, array in fields.items()}
    with write_atomically([path]) as temporary_paths:
        np.savez(temporary_paths[path], **arrays)


def _read_chunk(path: Path, start: int) -> ChunkResult:
    try:
        with (
            translate_read_errors(path),
            path.open("rb") as raw,
            np.load(raw, allow_pickle=False) as file,
        ):
            if (version := file["format_version"]) != FORMAT_VERSION:
                raise FileError(f"{path} has format version {version}, not {FORMAT_VERSION}")
            statistics, stored = (
                {key.partition(".")[2]: file[key] for key in file if key.startswith(group)}
                for group in _GROUPS
            )
    except FileError as error:
        raise FileError(f"{error}; delete it, and run the same command again") from error
    return ChunkResult(start, statistics, stored)
