"""The interface between the pipeline and a problem domain: power control or beamforming."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from cfperf_kernels import to_numpy

#: A power budget may be exceeded by this fraction, which covers solutions rounded to float32.
FEASIBILITY_TOLERANCE = 1e-5

Fields = dict[str, NDArray[Any]]
#: Samples a chunk of a scenario. Its keyword arguments override the scenario's constants.
ScenarioSampler = Callable[..., Any]


@dataclass(frozen=True)
class InputDefinition:
    """One input of a problem: its axes after the batch axes, and the category of its values."""

    core_axes: tuple[str, ...] = ()
    category: Literal["constant", "count", "array"] = "constant"


@dataclass(frozen=True)
class ProblemChunk:
    """Consecutive drops of a problem. Methods design on `estimate` (imperfect CSI) if it is set."""

    problem: Any
    weights: Any = None
    estimate: Any = None
    #: A user's own powers or precoders, to be scored.
    candidate_solution: Any = None


class ProblemAdapter(Protocol):
    """A problem domain, with the options of its solvers."""

    #: The domain's package, with its METHODS, SCENARIOS, SCENARIO_VERSION and scenario().
    module: ClassVar[Any]
    #: The name of the input that sets the sizes.
    primary_input_name: ClassVar[str]
    #: The result fields that hold the per-user rates and the powers or precoders.
    rate_field: ClassVar[str]
    solution_field: ClassVar[str]
    #: The name of the per-user rate in tables and plots.
    rate_name: ClassVar[str]
    #: The method that runs a neural network.
    learned_method: ClassVar[str]

    @property
    def model(self) -> Path | None: ...

    @property
    def threads(self) -> int | None: ...

    @property
    def inputs(self) -> Mapping[str, InputDefinition]: ...

    @property
    def result_axes(self) -> Mapping[str, tuple[str, ...]]:
        """The axes, after the batch axes, of each field of `solve` and `evaluate`."""

    @property
    def objective(self) -> str:
        """The identifier of the objective, such as "max-min" or "sum-rate"."""

    @property
    def objective_name(self) -> str: ...

    @property
    def baselines(self) -> tuple[str, ...]:
        """The methods to score a candidate solution against, with the default method first."""

    @property
    def derived_inputs(self) -> tuple[str, ...]:
        """The inputs that `build` chooses, which are therefore stored with the results."""

    def build(
        self, values: dict[str, Any], sample_scenario: ScenarioSampler | None, first: int
    ) -> ProblemChunk:
        """Make a problem from `values`, or sample one. `first` is the index of its first drop."""

    def get_input(self, problem: Any, name: str) -> Any:
        """Return an input of `problem` in the convention in which `build` takes it."""

    def solve(self, chunk: ProblemChunk, method: str) -> Fields: ...

    def evaluate(self, chunk: ProblemChunk) -> Fields:
        """Project the candidate solution onto the constraints, and evaluate it."""

    def evaluate_conjugate(self, chunk: ProblemChunk, fields: Fields) -> NDArray[Any] | None:
        """Return the objective of `evaluate`'s solution under the other convention, y = hᴴv or
        y = hv. None if the problem has no complex channel.
        """


def extract_result_fields(result: Any, adapter: ProblemAdapter) -> Fields:
    """Return the fields of a solver's result that can be stored, as NumPy arrays.

    The solution is by far the largest and often not stored, so it stays on its device.
    """
    names = [field.name for field in dataclasses.fields(result)]
    arrays = {name: getattr(result, name) for name in names if name in adapter.result_axes}
    return {
        name: x if name == adapter.solution_field else to_numpy(x) for name, x in arrays.items()
    }


def check_feasibility(load: NDArray[Any], forbidden_load: NDArray[Any]) -> Fields:
    """Return the fields "feasible" and "load" of a candidate solution.

    `load` is the fraction of each power budget that it uses, and `forbidden_load` is the fraction
    spent on links outside the serving mask or on negative powers. Both are [..., constraint].
    """
    max_load = load.max(axis=-1, initial=0)
    violation = np.maximum(max_load - 1, forbidden_load.max(axis=-1, initial=0))
    return {
        "feasible": np.asarray(violation <= FEASIBILITY_TOLERANCE),
        "load": np.asarray(max_load),
    }


def require_constants(values: Mapping[str, Any], names: Sequence[str]) -> None:
    """Raise one ValueError that lists all of `names` that are missing from `values`."""
    if missing := [f"`{name}`" for name in names if name not in values]:
        raise ValueError(f"physical constants have no defaults: give {', '.join(missing)}")
