"""The interface between the training loop and a learning problem."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from torch import Tensor

from cfperf.learn.parallel import RANK_SLICE
from cfperf.learn.weights import Model

Metrics = dict[str, float]


class Task[M: Model](ABC):
    """A model, its loss and its data.

    Draw random numbers from torch's default generator, and keep no state between calls outside
    the model's parameters and buffers. The loop seeds the generator before every call from the
    run's seed and the step, which is what makes a resumed run equal an uninterrupted one.
    """

    #: Identifies data from outside the configuration, so that a run never resumes on other data.
    fingerprint: str = ""

    @abstractmethod
    def build_model(self) -> M:
        """Return the untrained model, on the CPU."""

    @abstractmethod
    def loss(self, model: M, step: int) -> Tensor:
        """Return the scalar loss on the batch of this step, which counts from 0."""

    @abstractmethod
    def validate(self, model: M) -> Metrics:
        """Return validation metrics by name. The weights with the lowest "loss" are kept."""

    def share(self, count: int) -> slice:
        """Return this process's slice of a batch of `count` samples.

        In `loss`, sample all random numbers for the full batch, apply this slice, and return the
        mean over it. The loop weights each process by its fraction of the batch, so the gradient is
        that of the full batch. Outside `loss`, or without `torchrun`, the slice is the full batch.
        """
        rank_slice = RANK_SLICE.get()
        return rank_slice.get_slice(count) if rank_slice else slice(0, count)

    def test(self, model: M) -> Metrics:
        """Return test metrics of the best weights, from data that validation did not use."""
        return {}

    def parameter_groups(self, model: M) -> list[dict[str, Any]]:
        """Return the optimiser's groups. A group may have its own "lr" and "weight_decay"."""
        return [{"params": list(model.parameters())}]

    def export(self, model: M, folder: Path) -> None:  # noqa: B027 (optional)
        """Write additional files for the best weights into `folder`."""
