"""Sum-rate beamforming, adapted to the pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cfperf import beamforming
from cfperf.pipeline.adapter import (
    Fields,
    InputDefinition,
    ProblemChunk,
    ScenarioSampler,
    check_feasibility,
    extract_result_fields,
    require_constants,
)
from cfperf_kernels import to_numpy

_POWER_CONSTRAINTS = {"ap_power", "antenna_power", "total_power"}


@dataclass(frozen=True)
class BeamformingAdapter:
    """The options of `beamforming.solve`."""

    module: ClassVar[Any] = beamforming
    primary_input_name: ClassVar[str] = "h"
    rate_field: ClassVar[str] = "rate"
    solution_field: ClassVar[str] = "precoder"
    rate_name: ClassVar[str] = "rate"
    objective: ClassVar[str] = "sum-rate"
    learned_method: ClassVar[str] = "sunet"

    #: By default as many as the candidate solution has, or one.
    streams: int | None = None
    starts: int | None = None
    tol: float = 1e-4
    max_iterations: int | None = None
    threads: int | None = None
    #: The weights for "sunet", in place of the pretrained weights.
    model: Path | None = None
    #: Whether `build` takes channels in the convention y = hᴴv.
    conjugate: bool = False

    @property
    def inputs(self) -> Mapping[str, InputDefinition]:
        return {
            **dict.fromkeys(
                ("h", "estimate"), InputDefinition(("user", "user_ant", "ap", "ap_ant"), "array")
            ),
            **dict.fromkeys(("noise", "weights"), InputDefinition(("user",))),
            "ap_power": InputDefinition(("ap",)),
            "antenna_power": InputDefinition(("ap", "ap_ant")),
            "total_power": InputDefinition(),
            "serving": InputDefinition(("ap", "user"), "array"),
            "answer": InputDefinition(self.result_axes["precoder"], "array"),
        }

    @property
    def result_axes(self) -> Mapping[str, tuple[str, ...]]:
        return {
            "precoder": ("ap", "ap_ant", "stream"),
            "rate": ("user",),
            **dict.fromkeys(("objective", "converged", "iterations", "status"), ()),
        }

    @property
    def objective_name(self) -> str:
        return "sum rate"

    @property
    def baselines(self) -> tuple[str, ...]:
        return ("dual", "wmmse", "rzf", "mrt")

    @property
    def derived_inputs(self) -> tuple[str, ...]:
        return ()

    def build(
        self, values: dict[str, Any], sample_scenario: ScenarioSampler | None, first: int
    ) -> ProblemChunk:
        weights, estimate = values.pop("weights", None), values.pop("estimate", None)
        if sample_scenario is None:
            require_constants(
                values, ("noise",) if _POWER_CONSTRAINTS & set(values) else ("noise", "ap_power")
            )
        channel = (sample_scenario or beamforming.Channel)(**values, conjugate=self.conjugate)
        if estimate is not None:
            estimate = channel.replace(h=estimate, conjugate=self.conjugate)
        return ProblemChunk(channel, weights, estimate)

    def get_input(self, problem: beamforming.Channel, name: str) -> Any:
        return problem.h.conj() if name == "h" and self.conjugate else getattr(problem, name)

    def solve(self, chunk: ProblemChunk, method: str) -> Fields:
        result = beamforming.solve(
            chunk.problem if chunk.estimate is None else chunk.estimate,
            method,
            weights=chunk.weights,
            streams=_count_streams(chunk) if self.streams is None else self.streams,
            starts=self.starts if method == "dual" else None,
            tol=self.tol,
            max_iterations=self.max_iterations,
            model=self.model if method == self.learned_method else None,
            threads=self.threads,
        )
        return extract_result_fields(result, self)

    def evaluate(self, chunk: ProblemChunk) -> Fields:
        channel, solution = chunk.problem, chunk.candidate_solution
        precoder = beamforming.project(channel, solution)
        forbidden: Any = False
        if channel.serving is not None:
            forbidden = ~to_numpy(channel.serving).repeat(_count_streams(chunk), axis=-1)[
                ..., None, :
            ]
        unmasked = channel.replace(serving=None)
        loads = (to_numpy(beamforming.load(unmasked, solution * mask)) for mask in (1, forbidden))
        rate = to_numpy(beamforming.rates(channel, precoder))
        objective = _compute_weighted_sum_rate(rate, chunk)
        fields = {"precoder": to_numpy(precoder), "rate": rate, "objective": objective}
        return fields | check_feasibility(*loads)

    def evaluate_conjugate(self, chunk: ProblemChunk, fields: Fields) -> NDArray[Any] | None:
        # Conjugating the precoder gives the same rates as conjugating the channel.
        rate = beamforming.rates(chunk.problem, fields["precoder"].conj())
        return _compute_weighted_sum_rate(to_numpy(rate), chunk)


def _compute_weighted_sum_rate(rate: NDArray[Any], chunk: ProblemChunk) -> NDArray[Any]:
    weights = to_numpy(1 if chunk.weights is None else chunk.weights)
    return np.asarray((rate * weights).sum(axis=-1))


def _count_streams(chunk: ProblemChunk) -> int:
    return (
        1
        if chunk.candidate_solution is None
        else chunk.candidate_solution.shape[-1] // chunk.problem.users
    )
