"""The search space of the default transformer."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from cfperf import search
from cfperf.experiments.transformer.presets import DEFAULT
from cfperf.power.nn.transformer import FEATURE_COUNT, GATE_COUNT, TransformerSettings

_SIZES = {
    "iterations": (4, 5, 6, 7, 8, 9),
    "layers": (0, 1, 2),
    "heads": (1, 2, 3, 4),
    "head_size": (8, 12, 16),
    "expansion": (1, 2, 4),
}
_PER_ITERATION_WEIGHTS = ("steering.clock", "steering.paces")


def count_multiply_adds(model: TransformerSettings, aps: int = 100, users: int = 40) -> int:
    """Count the multiply-adds of the matrix products for one drop."""
    pairs, links, width = users * users, users * aps, model.width
    refit_count = sum(number not in model.skipped_fits for number in range(1, model.iterations + 1))
    iteration_cost = pairs * aps * (3 + 5 * refit_count + model.iterations) + links * (
        refit_count + 4 * model.iterations
    )
    matrix_count = 4 * model.layers + 2 * model.expansion * max(model.layers, 1)
    controller_cost = (
        users * width * (FEATURE_COUNT + GATE_COUNT + matrix_count * width)
        + 2 * model.layers * pairs * width
    )
    balancing_cost = 0
    if model.balancing_steps:
        balancing_cost = 2 * pairs * aps + links + pairs + model.balancing_steps * (pairs + links)
    return iteration_cost + (model.iterations - 1) * controller_cost + balancing_cost


@dataclass(frozen=True, kw_only=True)
class TransformerSpace(search.Space):
    """A gene for each size, and a bit for each iteration: whether it refits the beams."""

    def genes(self) -> list[int]:
        return [len(values) for values in _SIZES.values()] + [2] * max(_SIZES["iterations"])

    def decode(self, genome: search.Genome) -> search.Architecture:
        sizes = {
            name: values[gene] for (name, values), gene in zip(_SIZES.items(), genome, strict=False)
        }
        refits = genome[len(_SIZES) :][: sizes["iterations"]]
        return sizes | {"skipped_fits": [n for n, refit in enumerate(refits, 1) if not refit]}

    def cost(self, architecture: search.Architecture) -> float:
        config: Any = self.config(architecture)
        return count_multiply_adds(config.model) / 1e6

    def inherit(self, teacher: Mapping[str, Tensor], student: Any, fill: float) -> list[str]:
        """The teacher's iterations are spread evenly. A new layer adds nothing at first."""
        last_index = len(teacher[_PER_ITERATION_WEIGHTS[0]]) - 1
        rows = torch.linspace(0, last_index, student.iterations - 1).round().long()
        teacher_weights = {**teacher} | {
            name: teacher[name][rows] for name in _PER_ITERATION_WEIGHTS
        }
        for name, new in student.state_dict().items():
            if name not in teacher_weights and name.rpartition(".")[0].endswith(
                ("merge", "narrow")
            ):
                new.zero_()
        return search.map_weights(teacher_weights, student, fill=fill)


SPACE = TransformerSpace(
    base=DEFAULT,
    metric="percent",
    cost_unit="million multiply-adds",
    search=search.Search(
        objective="front",
        max_cost=count_multiply_adds(DEFAULT.model) / 1e6,
        initial_population=12,
        population=6,
        generations=4,
        candidate_steps=160,
    ),
)
