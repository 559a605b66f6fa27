"""Power control, adapted to the pipeline."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from cfperf import power
from cfperf.pipeline.adapter import (
    Fields,
    InputDefinition,
    ProblemChunk,
    ScenarioSampler,
    check_feasibility,
    extract_result_fields,
    require_constants,
)
from cfperf.problem.validation import validate_choice
from cfperf_kernels import to_numpy

_CHOICES = {
    "objective": power.OBJECTIVES,
    "link": ("downlink", "uplink"),
    "convention": ("watts", "amplitude", "eta", "mu"),
}
_OBJECTIVE_NAMES = {
    "max-min": "min SE",
    "sum-se": "sum SE",
    "proportional-fair": "geometric-mean SE",
}
_LINK_AXES = ("ap", "user")


@dataclass(frozen=True)
class PowerAdapter:
    """The options of `power.solve`, and of the AP selection and pilot assignment before it."""

    module: ClassVar[Any] = power
    primary_input_name: ClassVar[str] = "gain"
    rate_field: ClassVar[str] = "se"
    solution_field: ClassVar[str] = "power"
    rate_name: ClassVar[str] = "SE"
    learned_method: ClassVar[str] = "transformer"

    objective: str = "max-min"
    link: str = "downlink"
    tol: float = 1e-4
    max_iterations: int | None = None
    threads: int | None = None
    assign_pilots: str | None = None
    pilot_seed: int = 0
    strongest: int | None = None
    share: float | None = None
    convention: str = "watts"
    #: The weights for "transformer", in place of the pretrained weights.
    model: Path | None = None

    def __post_init__(self) -> None:
        for name, options in _CHOICES.items():
            vars(self)[name] = validate_choice(name, getattr(self, name), options)
        if self.link == "uplink" and self.convention in ("eta", "mu"):
            raise ValueError(f"{self.convention} is a downlink convention: give uplink watts")

    @property
    def inputs(self) -> Mapping[str, InputDefinition]:
        return {
            **dict.fromkeys(("gain", "serving"), InputDefinition(_LINK_AXES, "array")),
            **dict.fromkeys(
                ("noise", "pilot_power", "user_power", "weights"), InputDefinition(("user",))
            ),
            **dict.fromkeys(("ap_power", "ap_noise"), InputDefinition(("ap",))),
            **dict.fromkeys(
                ("pilot_length", "coherence_length", "antennas"), InputDefinition((), "count")
            ),
            "pilots": InputDefinition(("user",), "array"),
            "pilot_sequences": InputDefinition(("symbol", "user"), "array"),
            "answer": InputDefinition(self.result_axes["power"], "array"),
        }

    @property
    def result_axes(self) -> Mapping[str, tuple[str, ...]]:
        return {
            "power": ("user",) if self.link == "uplink" else _LINK_AXES,
            **dict.fromkeys(("se", "unserved"), ("user",)),
            **dict.fromkeys(("objective", "upper_bound", "converged", "iterations", "status"), ()),
        }

    @property
    def objective_name(self) -> str:
        return _OBJECTIVE_NAMES[self.objective]

    @property
    def baselines(self) -> tuple[str, ...]:
        return ("dual" if self.objective == "max-min" else "apg", "equal")

    @property
    def derived_inputs(self) -> tuple[str, ...]:
        selects_aps = self.strongest is not None or self.share is not None
        return ("serving",) * selects_aps + ("pilots",) * (self.assign_pilots is not None)

    def build(
        self, values: dict[str, Any], sample_scenario: ScenarioSampler | None, first: int
    ) -> ProblemChunk:
        weights = values.pop("weights", None)
        if "serving" in self.derived_inputs and "serving" in values:
            raise ValueError("give `serving`, or select it with `strongest` or `share`, not both")
        if self.assign_pilots and {"pilots", "pilot_sequences"} & set(values):
            raise ValueError("give the pilots, or choose them with `assign_pilots`, not both")
        if sample_scenario is None:
            budget = "user_power" if self.link == "uplink" else "ap_power"
            require_constants(
                values, ("noise", budget, "pilot_power", "pilot_length", "coherence_length")
            )
            if self.assign_pilots:  # a valid placeholder, which assign_pilots replaces
                values["pilots"] = np.zeros(values["gain"].shape[-1], int)
        network = (sample_scenario or power.Network)(**values)
        if "serving" in self.derived_inputs:
            serving = power.associate(network, strongest=self.strongest, share=self.share)
            network = network.replace(serving=serving)
        if self.assign_pilots:
            pilots = power.assign_pilots(
                network, self.assign_pilots, seed=self.pilot_seed, first=first, threads=self.threads
            )
            network = network.replace(pilots=pilots)
        return ProblemChunk(network, weights)

    def get_input(self, problem: power.Network, name: str) -> Any:
        return getattr(problem, name)

    def solve(self, chunk: ProblemChunk, method: str) -> Fields:
        is_learned = method == self.learned_method
        result = power.solve(
            chunk.problem,
            method,
            objective=self.objective,
            link=self.link,
            weights=chunk.weights,
            tol=None if is_learned else self.tol,
            max_iterations=self.max_iterations,
            model=self.model if is_learned else None,
            threads=self.threads,
        )
        return extract_result_fields(result, self)

    def evaluate(self, chunk: ProblemChunk) -> Fields:
        network, solution, link = chunk.problem, chunk.candidate_solution, self.link
        if np.iscomplexobj(solution):
            raise ValueError("the answer is complex, and powers are real")
        magnitude = to_numpy(self._convert_to_watts(network, np.abs(solution, dtype=np.float64)))
        allowed = solution >= 0
        if link == "downlink" and network.serving is not None:
            allowed = allowed & to_numpy(network.serving)
        watts = power.project(network, magnitude * allowed, link=link)
        se = power.spectral_efficiency(network, watts, link=link)
        objective = power.objective_value(
            network, se, objective=self.objective, weights=chunk.weights, link=link
        )
        unmasked = network.replace(serving=None)
        loads = (
            to_numpy(power.load(unmasked, magnitude * mask, link=link)) for mask in (1, ~allowed)
        )
        fields = {"power": watts, "se": se, "objective": objective}
        return {name: to_numpy(array) for name, array in fields.items()} | check_feasibility(*loads)

    def evaluate_conjugate(self, chunk: ProblemChunk, fields: Fields) -> NDArray[Any] | None:
        return None

    def _convert_to_watts(self, network: power.Network, solution: NDArray[Any]) -> Any:
        if self.convention == "eta":
            return power.from_eta(network, solution)
        if self.convention == "mu":
            return power.from_mu(network, solution)
        return solution**2 if self.convention == "amplitude" else solution
