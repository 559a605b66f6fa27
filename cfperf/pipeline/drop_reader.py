"""Read the drops of a file or a scenario in chunks, so that memory use stays bounded."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cfperf.io.batches import BatchedArray, open_matching_array, open_primary_array
from cfperf.io.files import DataFile
from cfperf.io.limits import require_memory
from cfperf.io.units import to_linear
from cfperf.io.variable import Variable, wrap_array
from cfperf.pipeline.adapter import ProblemAdapter, ProblemChunk, ScenarioSampler
from cfperf.pipeline.input_spec import InputSpec

_CHUNK_ELEMENTS = 1 << 21  # 16 MiB of float64: the allocator reuses blocks of this size
_MAX_CHUNK_ELEMENTS = 1 << 23
# A GPU holds hundreds of drops at once, and each chunk needs several rounds of them.
_GPU_CHUNK_ELEMENTS, _MAX_GPU_CHUNK_DROPS = 1 << 25, 1 << 17
_DROPS_PER_CORE = 16  # so that threads finish a chunk at nearly the same time


@dataclass(frozen=True)
class Scenario:
    """A named scenario. `sizes` holds the arguments that change its size."""

    name: str
    seed: int = 0
    sizes: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class _OpenInput:
    array: BatchedArray
    spec: InputSpec
    offset: int


class DropReader(ExitStack):
    """Drops `first` to `first + count` of a scenario, or of the first batch axis of a file.

    Register each further input with `add`. Problems are built on the torch `device`.
    """

    def __init__(
        self,
        adapter: ProblemAdapter,
        source: Scenario | InputSpec,
        first: int = 0,
        count: int | None = None,
        device: str | None = None,
    ) -> None:
        super().__init__()
        self.adapter, self.source, self.first, self.device = adapter, source, first, device
        self.files: dict[Path, DataFile] = {}
        self._open_inputs: dict[str, _OpenInput] = {}
        #: The axes of the file's gain or channel, which an estimate of the same shape shares.
        self._axes_by_stored_shape: dict[tuple[int, ...], str | tuple[str, ...]] = {}
        self._count = count
        self._added_inputs: list[tuple[str, InputSpec, bool]] = []
        if first < 0 or (count is not None and count < 1):
            raise ValueError("`drops` must be at least 1, and `first` at least 0")
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            if isinstance(source, Scenario):
                self._open_scenario(count or 1)
            else:
                self._open_file(source)
            self.batch_shape = self._select_batch_shape(count)
            on_failure.pop_all()

    @property
    def selected_sizes(self) -> dict[str, int]:
        """The length of each axis, counting only the selected drops."""
        return self.sizes | dict(zip(self.batch_axes, self.batch_shape, strict=True))

    def add(self, name: str, spec: InputSpec, *, selected: bool = False) -> None:
        """Open an input that covers the file's drops, or with `selected` only the selected ones."""
        if name == "estimate" and isinstance(self.source, InputSpec):
            spec = replace(spec, no_path=self.source.no_path)
        with _annotate_errors(name):
            variable = self._find_variable(name, spec)
            axes = spec.axes or variable.axes
            if name == "estimate" and not axes:
                axes = self._axes_by_stored_shape.get(variable.shape)
            selected = selected or isinstance(self.source, Scenario)
            sizes = self.selected_sizes if selected else self.sizes
            core_axes = self.adapter.inputs[name].core_axes
            array = open_matching_array(variable, axes, self.batch_axes, core_axes, sizes)
        self._open_inputs[name] = _OpenInput(array, spec, 0 if selected else self.first)
        self._added_inputs.append((name, spec, selected))

    def create_opener(self, adapter: ProblemAdapter) -> Callable[[], "DropReader"]:
        """Return a function with which another process opens the same drops, for `adapter`."""
        return partial(
            _reopen_reader,
            (adapter, self.source, self.first, self._count, self.device),
            self._added_inputs,
        )

    def get_chunk_starts(self) -> range:
        """Split the first batch axis into chunks that are small, yet occupy every CPU core."""
        if not self.batch_shape:
            return range(1)
        row_size = math.prod(list(self.sizes.values())[1:])
        if self.device == "cuda":
            return range(
                0,
                self.batch_shape[0],
                min(max(_GPU_CHUNK_ELEMENTS // row_size, 1), _MAX_GPU_CHUNK_DROPS),
            )
        min_row_count = math.ceil(
            _DROPS_PER_CORE * (os.cpu_count() or 1) / math.prod(self.batch_shape[1:])
        )
        step = max(
            _CHUNK_ELEMENTS // row_size // min_row_count * min_row_count,
            min(min_row_count, _MAX_CHUNK_ELEMENTS // row_size),
            1,
        )
        return range(0, self.batch_shape[0], min(step, 256 * min_row_count))

    def read(self, start: int, stop: int) -> dict[str, Any]:
        """Read every input's values for one chunk. This may run beside `build`, in a thread."""
        values = {}
        for name, open_input in self._open_inputs.items():
            with _annotate_errors(name):
                array = open_input.array.read(open_input.offset + start, open_input.offset + stop)
                array = to_linear(array, open_input.spec.unit, open_input.spec.no_path)
                values[name] = self._broadcast_input(name, array, stop - start)
        if self.device is not None:
            from cfperf_kernels.runtime.torch_transfers import upload_array

            for name in {self.adapter.primary_input_name, "estimate"} & set(values):
                values[name] = upload_array(values[name], self.device)
        return values

    def build(self, values: dict[str, Any], start: int, stop: int) -> ProblemChunk:
        """Make the problem of one chunk from what `read` returned."""
        first = (self.first + start) * math.prod(self.batch_shape[1:])
        solution = values.pop("answer", None)
        sample_scenario = (
            self._create_sampler(first, stop - start) if isinstance(self.source, Scenario) else None
        )
        return replace(
            self.adapter.build(values, sample_scenario, first), candidate_solution=solution
        )

    def _create_sampler(self, first: int, count: int) -> ScenarioSampler:
        assert isinstance(self.source, Scenario)
        options = {
            "seed": self.source.seed,
            "first": first,
            "threads": self.adapter.threads,
            "device": self.device,
        }
        sample_scenario = self.adapter.module.scenario
        return partial(sample_scenario, self.source.name, count, **options, **self.source.sizes)

    def _open_scenario(self, count: int) -> None:
        shape = getattr(self._create_sampler(0, 0)(), self.adapter.primary_input_name).shape
        self.batch_axes: tuple[str, ...] = ("drop",)
        core_axes = self.adapter.inputs[self.adapter.primary_input_name].core_axes
        self.sizes = {"drop": self.first + count, **dict(zip(core_axes, shape[1:], strict=True))}

    def _open_file(self, source: InputSpec) -> None:
        variable = self._find_variable(self.adapter.primary_input_name, source)
        core_axes = self.adapter.inputs[self.adapter.primary_input_name].core_axes
        axes = source.axes or variable.axes
        if axes is None:
            raise ValueError(
                f"name the axes of {variable.name!r}, shape {variable.shape}, with `axes`, "
                f"from: drop, {', '.join(core_axes)}"
            )
        if variable.size == 0:
            raise ValueError(f"{variable.name!r} is empty: its shape is {variable.shape}")
        array = open_primary_array(variable, axes, core_axes)
        self._axes_by_stored_shape[variable.shape] = axes
        self.batch_axes, self.sizes = array.batch, array.sizes
        self._open_inputs[self.adapter.primary_input_name] = _OpenInput(array, source, self.first)

    def _select_batch_shape(self, count: int | None) -> tuple[int, ...]:
        total, *inner_shape = [self.sizes[axis] for axis in self.batch_axes] or [1]
        count = count or max(total - self.first, 1)
        if self.first + count > total:
            raise ValueError(f"`first` and `drops` select {self.first + count} drops, of {total}")
        row_size = math.prod(self.sizes.values()) // total
        require_memory(16 * row_size, f"one drop of sizes {self.sizes}")
        return (count, *inner_shape) if self.batch_axes else ()

    def _find_variable(self, name: str, spec: InputSpec) -> Variable:
        if spec.numbers is not None:
            return wrap_array(Path(), "NAME", np.array(spec.numbers))
        path = spec.file or (self.source.file if isinstance(self.source, InputSpec) else None)
        if path is None:
            raise ValueError(f"{spec.name!r} is not a number, and names no file")
        if path not in self.files:
            layout = spec.table_layout.with_marker(spec.no_path)
            self.files[path] = self.enter_context(DataFile(path, layout))
        file = self.files[path]
        stored_name = self.adapter.solution_field if name == "answer" else name
        return file.find(spec.name or (stored_name if file.settings else None))

    def _broadcast_input(self, name: str, array: Any, row_count: int) -> Any:
        definition = self.adapter.inputs[name]
        if definition.category == "array":
            batch = (row_count, *self.batch_shape[1:]) if self.batch_shape else ()
            core_sizes = dict(zip(definition.core_axes, array.shape[len(batch) :], strict=True))
            return np.broadcast_to(
                array, (*batch, *(self.sizes.get(a, n) for a, n in core_sizes.items()))
            )
        # Stored problems repeat their counts for every drop.
        is_one_number = array.size == 1 or (definition.category == "count" and np.ptp(array) == 0)
        return array.flat[0].item() if is_one_number else array


def _reopen_reader(
    arguments: tuple[Any, ...], added_inputs: list[tuple[str, InputSpec, bool]]
) -> DropReader:
    drops = DropReader(*arguments)
    for name, spec, selected in added_inputs:
        drops.add(name, spec, selected=selected)
    return drops


@contextmanager
def _annotate_errors(name: str) -> Iterator[None]:
    """Start an error's message with the option that caused it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"`{name}`: {error}") from error
