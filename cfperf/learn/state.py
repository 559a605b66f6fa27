"""The training state that a checkpoint stores."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from cfperf.io.variable import translate_read_errors
from cfperf.learn.storage import read_tensors, write_tensors
from cfperf.learn.weights import Model


@dataclass
class State:
    """`history` has a row for each validation, and `best` the weights of the lowest loss."""

    model: Model
    optimizer: torch.optim.Optimizer
    history: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, torch.Tensor] = field(default_factory=dict)

    @property
    def step(self) -> int:
        return int(self.history[-1]["step"]) if self.history else 0

    @property
    def best_row(self) -> dict[str, float]:
        return min(self.history, key=lambda row: row["validation_loss"])

    def record_validation(self, row: dict[str, float]) -> None:
        self.history.append(row)
        if self.best_row is row:
            self.best = {name: value.clone() for name, value in self.model.state_dict().items()}

    def write(self, path: Path) -> None:
        """Write the state to a single file, so that a checkpoint is replaced atomically."""
        write_tensors(path, "checkpoint", *self.snapshot())

    def read(self, path: Path) -> None:
        stored = read_tensors(path, "checkpoint")
        with translate_read_errors(path):
            self.restore(*stored)

    def snapshot(self) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
        sections = {"model": self.model.state_dict(), "best": self.best}
        sections |= {
            str(index): section for index, section in self.optimizer.state_dict()["state"].items()
        }
        tensors = {
            f"{p}/{key}": t.cpu() for p, section in sections.items() for key, t in section.items()
        }
        return tensors, {"history": self.history}

    def restore(self, tensors: dict[str, torch.Tensor], description: dict[str, Any]) -> None:
        sections: dict[str, Any] = {}
        for name, tensor in tensors.items():
            section, key = name.split("/", 1)
            sections.setdefault(section, {})[key] = tensor
        self.model.load_state_dict(sections.pop("model"))
        self.history = description["history"]
        self.best = sections.pop("best") if self.history else {}
        moments = {int(index): section for index, section in sections.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        # Fused Adam ignores strides, so each moment needs the memory layout of its parameter.
        for parameter, moment in self.optimizer.state.items():
            for key in ("exp_avg", "exp_avg_sq"):
                moment[key] = torch.empty_like(parameter).copy_(moment[key])
