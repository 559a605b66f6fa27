"""Stream a set of drops through a comparison, and write its outputs all together or not at all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from cfperf.io import results
from cfperf.io.atomic import write_atomically
from cfperf.io.overwrite import is_results_file, require_replaceable
from cfperf.pipeline.chunks import ChunkResult, iterate_spans, solve_chunks
from cfperf.pipeline.comparison import Comparison
from cfperf.pipeline.drop_reader import DropReader
from cfperf.pipeline.field_selection import FieldSelection
from cfperf.pipeline.summary import ComparisonSummary, is_comparison_table
from cfperf.report import style, table

if TYPE_CHECKING:
    from cfperf.pipeline.shards import Shards


@dataclass(frozen=True)
class Outputs:
    """The files to write. `fields` limits the results to those fields, or adds inputs to them."""

    results: Path | None = None
    plot: Path | None = None
    tables: Sequence[Path] = ()
    fields: Sequence[str] | None = None
    plot_objective: bool = False
    #: Whether `run_comparison` may replace files that cfperf did not write.
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.results:
            results.check_suffix(self.results)
        if self.plot:
            style.check_suffix(self.plot)
        for path in self.tables:
            table.check_suffix(path)

    @property
    def paths(self) -> list[Path]:
        return [path for path in (self.results, self.plot, *self.tables) if path]

    def require_replaceable(self) -> None:
        """Raise `ForeignFileError` if an output would replace another kind of file."""
        if self.overwrite:
            return
        if self.results:
            require_replaceable(self.results, is_results_file, "a results file of cfperf")
        if self.plot:
            require_replaceable(self.plot, style.is_plot_file, "a Matplotlib figure")
        for path in self.tables:
            require_replaceable(path, is_comparison_table, "a comparison table of cfperf")

    def write_report(
        self, summary: ComparisonSummary, temporary_paths: Mapping[Path, Path]
    ) -> None:
        """Write the plot and the tables to the temporary paths from `write_atomically`."""
        if self.plot:
            summary.write_plot(temporary_paths[self.plot], objective=self.plot_objective)
        for path in self.tables:
            summary.build_table().write(temporary_paths[path])


def run_comparison(
    reader: DropReader,
    comparison: Comparison,
    outputs: Outputs,
    settings: results.Settings,
    *,
    shards: "Shards | None" = None,
    report_progress: Callable[[int], None] = lambda completed_count: None,
) -> ComparisonSummary:
    """Solve every drop of `reader`, and write `outputs`.

    Args:
        reader: The drops to solve.
        comparison: The methods to solve them by.
        outputs: The files to write. None of them changes unless the run succeeds.
        settings: The options that the results file records, and that identify stored shards.
        shards: Solve on these workers, instead of in this process.
        report_progress: Receives the number of solved indices of the first batch axis.

    Returns:
        The totals over all drops.
    """
    summary = ComparisonSummary(comparison)
    selection = FieldSelection(reader, comparison, outputs.fields)
    stored_selection = selection if outputs.results else None
    # One thread reads the next chunk and writes the previous one while this one is solved.
    io_thread = ThreadPoolExecutor(1)
    source: AbstractContextManager[Iterator[ChunkResult]]
    if shards:
        source = shards.solve_chunks(
            reader, comparison, stored_selection, settings, report_progress
        )
    else:
        spans = iterate_spans(reader.get_chunk_starts())
        source = nullcontext(
            solve_chunks(reader, comparison, stored_selection, spans, io_thread, report_progress)
        )
    with (
        source as chunk_results,
        write_atomically(outputs.paths, inputs=reader.files) as temporary_paths,
    ):
        outputs.require_replaceable()
        with ExitStack() as stack:
            writer = None
            if outputs.results:
                layout = (temporary_paths[outputs.results], reader.batch_shape, selection.axes)
                writer = stack.enter_context(results.ResultWriter(*layout, settings))
            stack.enter_context(io_thread)  # joined before the writer closes
            pending_write: Future[None] | None = None
            for result in chunk_results:
                summary.add_statistics(result.statistics)
                if writer is not None:
                    if pending_write:
                        pending_write.result()
                    pending_write = io_thread.submit(_write_chunk, writer, result)
            if pending_write:
                pending_write.result()
        outputs.write_report(summary, temporary_paths)
    return summary


def _write_chunk(writer: results.ResultWriter, result: ChunkResult) -> None:
    writer.append(result.download_arrays())
