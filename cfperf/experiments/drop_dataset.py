"""The drops that a learned solver is trained, validated and tested on. No labels are needed."""

import dataclasses
import hashlib
import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from cfperf import learn
from cfperf.io.limits import require_memory
from cfperf.io.table_layout import TableLayout
from cfperf.io.units import select_gain_unit, to_linear
from cfperf.pipeline.adapter import ProblemAdapter, ProblemChunk
from cfperf.pipeline.drop_reader import DropReader
from cfperf.pipeline.input_spec import InputSpec, parse_input_specs
from cfperf.problem import Problem, select_flat_drops
from cfperf_kernels import to_numpy

# Large seeds, so that the test sets that users generate never contain these drops.
_TRAINING_SEEDS, _VALIDATION_SEED, _TEST_SEED = 2**40, 2**41, 2**41 + 1
_MAX_HELD_OUT_FRACTION = 0.1
_READING_SETTINGS = (
    "index_columns",
    "value_columns",
    "header",
    "no_path",
    "gain_in_db",
    "path_loss_db",
)

#: A number or, with a file, a variable as ``[FILE:]NAME[:AXES]``.
Constant = float | str | None


@dataclass(frozen=True, kw_only=True)
class DatasetSettings(learn.Settings):
    """The table ``[data]``. A problem domain adds its own sizes and constants.

    Each list that is not empty holds one value, or one for each *case*. Training steps cycle
    through the cases. With a `file`, the lists are not used.
    """

    #: The problem domain's `ProblemAdapter`, which turns values into a problem.
    task: ClassVar[ProblemAdapter]

    scenario: tuple[str, ...]
    aps: tuple[int, ...] = ()
    users: tuple[int, ...] = ()
    file: Path | None = None
    variable: str | None = None
    axes: str | None = None
    index_columns: str | None = None
    value_columns: str | None = None
    header: bool | None = None
    #: The file's marker for a link with no path: a number, or "nan", "inf" or "-inf".
    no_path: float | str | None = None
    gain_in_db: bool | None = None
    path_loss_db: bool | None = None
    noise: Constant = None
    noise_dbm: Constant = None
    ap_power: Constant = None
    ap_power_dbm: Constant = None
    serving: str | None = None
    weights: str | None = None
    #: For each case. At most 10% of a file's drops are held out for either split.
    validation_drops: int = 256
    test_drops: int = 256

    def check(self) -> None:
        self.require_range(1, 10**5, "aps", "users", "validation_drops", "test_drops")
        if not self.scenario:
            raise ValueError("scenario must name at least one scenario")

    def plain(self) -> dict[str, Any]:
        """Omit unset reading settings, so that the cache keys of stored searches stay valid."""
        values = super().plain().items()
        return {name: v for name, v in values if v is not None or name not in _READING_SETTINGS}

    def describe_source(self) -> InputSpec:
        """Return where the file's gain or channel is, and how to read it."""
        try:
            no_path = None if self.no_path is None else float(self.no_path)
        except ValueError as error:
            raise ValueError(f"no_path must be a number or nan, not {self.no_path!r}") from error
        return InputSpec(
            file=self.file,
            name=self.variable,
            axes=self.axes,
            unit=select_gain_unit(self.gain_in_db, self.path_loss_db),
            no_path=no_path,
            table_layout=TableLayout.parse(self.index_columns, self.value_columns, self.header),
        )

    def list_cases(self) -> list[dict[str, Any]]:
        """The values of the lists, case by case."""
        lists = {name: v for name, v in vars(self).items() if isinstance(v, tuple) and v}
        count = max(map(len, lists.values()))
        if any(len(values) not in (1, count) for values in lists.values()):
            lengths = ", ".join(f"{name} has {len(values)}" for name, values in lists.items())
            raise ValueError(f"each list in [data] needs one value or {count}, but {lengths}")
        return [{name: v[index % len(v)] for name, v in lists.items()} for index in range(count)]

    def draw(self, case: dict[str, Any], drops: range, seed: int, **constants: Any) -> ProblemChunk:
        """Some drops of one case, whose values are arguments of the problem domain's `scenario`."""
        sizes = {name: value for name, value in case.items() if name != "scenario"}
        options = {"seed": seed, "first": drops.start, "threads": 1}
        draw = self.task.module.scenario
        return ProblemChunk(draw(case["scenario"], len(drops), **options, **sizes, **constants))

    def parse_constants(self) -> dict[str, InputSpec]:
        inputs = self.task.inputs
        return parse_input_specs(
            {
                name: value
                for name, value in vars(self).items()
                if name.removesuffix("_dbm") in inputs and not isinstance(value, tuple)
            }
        )


class DropDataset:
    """Chunks with one batch axis, from `problem` if given, else from a file or from scenarios."""

    def __init__(
        self, data: DatasetSettings, training: learn.Training, problem: Problem | None = None
    ):
        self.data, self.seed, self.batch_size = data, training.seed, training.batch_size
        self._in_memory_drops: ProblemChunk | None = None
        if problem is not None:
            if data.file is not None or data.parse_constants():
                raise ValueError("give a problem, or a file and constants in [data], not both")
            self._in_memory_drops = ProblemChunk(problem)
        elif data.file is not None:
            self._in_memory_drops = _read_file_drops(data, data.file)
        else:
            self._cases, self._scenario_constants = (
                data.list_cases(),
                _parse_scenario_constants(data),
            )
        if self._in_memory_drops is not None:
            self._split_indices(self._in_memory_drops.problem.batch_shape)

    def get_batch(self, step: int, rank_slice: slice = slice(None)) -> ProblemChunk:
        """Return `rank_slice` of the batch of `step`. Generated drops never repeat."""
        if self._in_memory_drops is not None:
            rng = np.random.default_rng([self.seed, step])
            count = min(self.batch_size, len(self._training_indices))
            selected = rng.choice(len(self._training_indices), count, replace=False)
            return self._select_drops(
                self._training_indices[np.resize(selected, self.batch_size)[rank_slice]]
            )
        drops = range(step * self.batch_size, (step + 1) * self.batch_size)[rank_slice]
        case = self._cases[step % len(self._cases)]
        return self.data.draw(case, drops, _TRAINING_SEEDS + self.seed, **self._scenario_constants)

    @cached_property
    def validation(self) -> list[ProblemChunk]:
        """A chunk for each case. They do not depend on the run's seed, so runs are comparable."""
        if self._in_memory_drops is not None:
            return [self._select_drops(self._validation_indices)]
        return self._draw_held_out(self.data.validation_drops, _VALIDATION_SEED)

    @cached_property
    def test(self) -> list[ProblemChunk]:
        if self._in_memory_drops is not None:
            return [self._select_drops(self._test_indices)]
        return self._draw_held_out(self.data.test_drops, _TEST_SEED)

    @cached_property
    def fingerprint(self) -> str:
        if self._in_memory_drops is None:
            return f"scenario version {self.data.task.module.SCENARIO_VERSION}"
        problem, digest = self._in_memory_drops.problem, hashlib.sha256()
        values = [getattr(problem, field.name) for field in dataclasses.fields(problem)]
        for value in (*values, self._in_memory_drops.weights):
            array = np.ascontiguousarray(() if value is None else to_numpy(value))
            digest.update(str(array.shape).encode())
            digest.update(array.data)
        return digest.hexdigest()[:16]

    def _draw_held_out(self, count: int, seed: int) -> list[ProblemChunk]:
        return [
            self.data.draw(case, range(count), seed, **self._scenario_constants)
            for case in self._cases
        ]

    def _split_indices(self, batch_shape: tuple[int, ...]) -> None:
        """Along the first batch axis, so that a drop's subcarriers stay in one split."""
        row_count = batch_shape[0] if batch_shape else 1
        if row_count < 3:
            raise ValueError(
                f"training needs 3 drops or more on the first batch axis, not {row_count}"
            )
        indices = np.arange(math.prod(batch_shape)).reshape(row_count, -1)
        indices = indices[np.random.default_rng(0).permutation(row_count)]
        held_out_counts = [
            max(min(drops // indices.shape[1], int(row_count * _MAX_HELD_OUT_FRACTION)), 1)
            for drops in (self.data.validation_drops, self.data.test_drops)
        ]
        self._validation_indices, self._test_indices, self._training_indices = (
            split_indices.ravel() for split_indices in np.split(indices, np.cumsum(held_out_counts))
        )

    def _select_drops(self, indices: np.ndarray) -> ProblemChunk:
        assert self._in_memory_drops is not None
        problem, weights = self._in_memory_drops.problem, self._in_memory_drops.weights
        if weights is not None:
            weights = np.ones(problem.users) * weights
            weights = select_flat_drops(weights, 1, indices, problem.batch_shape)
        return ProblemChunk(problem.select_drops(indices), weights)


def _read_file_drops(data: DatasetSettings, file: Path) -> ProblemChunk:
    with DropReader(data.task, data.describe_source()) as drops:
        require_memory(16 * math.prod(drops.sizes.values()), f"training on {file}")
        for name, value in data.parse_constants().items():
            drops.add(name, value)
        row_count = (*drops.batch_shape, 1)[0]
        return drops.build(drops.read(0, row_count), 0, row_count)


def _parse_scenario_constants(data: DatasetSettings) -> dict[str, Any]:
    """The constants that replace a scenario's own."""
    values = data.parse_constants()
    file_only_names = [
        name for name, value in values.items() if value.numbers is None or name == "weights"
    ]
    file_settings = ("variable", "axes", *_READING_SETTINGS)
    if file_only_names := file_only_names or [
        name for name in file_settings if getattr(data, name) is not None
    ]:
        raise ValueError(f"{file_only_names[0]} is for drops from a file: give file too")
    arrays = {name: to_linear(np.array(v.numbers), v.unit) for name, v in values.items()}
    return {name: array.item() if array.size == 1 else array for name, array in arrays.items()}
