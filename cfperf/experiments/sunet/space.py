"""The search space of the default SUNet: its width, depth, pooling and number of solves."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from cfperf import search
from cfperf.beamforming.nn import SUNet, SUNetSettings
from cfperf.experiments.sunet.presets import DEFAULT
from cfperf.search.space import Architecture, Genome

# Costs are counted at the paper's size, whatever the training data.
_AP_COUNT, _ANTENNA_COUNT, _USER_COUNT, _USER_ANTENNA_COUNT = 16, 64, 16, 2
_NEW_BLOCK_SCALE = 0.1


def count_multiply_adds(settings: SUNetSettings) -> int:
    """Real multiply-adds for one drop, in the solves and in the network."""
    solve_cost = (
        3 * _USER_COUNT**2 * _ANTENNA_COUNT
        + _USER_COUNT**3
        + 2 * _USER_COUNT * _USER_ANTENNA_COUNT * _ANTENNA_COUNT
    )
    total = 4 * solve_cost * settings.solves
    if settings.selection_rounds:
        total += 4 * _USER_COUNT**2 * (_ANTENNA_COUNT + settings.selection_rounds * _USER_COUNT)
    with torch.device("meta"):  # draws no random numbers
        network = SUNet(settings)
    for controller, call_count in (
        (network.start, 1),
        (network.step, settings.solves - 1),
        (network.finish, 1),
    ):
        if controller.network is not None:
            total += call_count * controller.network.count_multiply_adds(_AP_COUNT, _USER_COUNT)
    return total


class SUNetSpace(search.Choices):
    def decode(self, genome: Genome) -> Architecture:
        architecture = super().decode(genome)
        if architecture.get("depth") == 0 and "pooling" in architecture:
            architecture["pooling"] = "none"  # only blocks pool
        return architecture

    def cost(self, architecture: Architecture) -> float:
        settings: Any = self.config(architecture).tables()["model"]
        return count_multiply_adds(settings) / 1e6

    def inherit(self, teacher: Mapping[str, Tensor], student: Any, fill: float) -> list[str]:
        """Blocks that the teacher lacks start close to the identity."""
        for name, tensor in student.state_dict().items():
            if ".blocks." in name and name not in teacher:
                tensor *= _NEW_BLOCK_SCALE
        return super().inherit(teacher, student, fill)


SPACE = SUNetSpace(
    base=DEFAULT,
    search=search.Search(
        objective="front",
        population=6,
        generations=3,
        candidate_steps=140,
        candidate_learning_rate=5e-3,
    ),
    metric="percent",
    cost_unit="million multiply-adds",
    choices={
        "width": (3, 4, 6, 8, 12, 16),
        "depth": (0, 1, 2),
        "pooling": ("both", "rows", "columns", "none"),
        "solves": (2, 3, 4, 5),
    },
)
