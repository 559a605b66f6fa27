"""How a MINN is trained and measured."""

import dataclasses
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from cfperf.io.limits import require_memory
from cfperf.learn import Config, Task
from cfperf.learn.task import Metrics
from cfperf.sim.nn.datasets import Dataset
from cfperf.sim.nn.export import export_phases
from cfperf.sim.nn.minn import MINN, draw_positions
from cfperf.sim.nn.settings import DataSettings, FitSettings, MINNSettings

PHASES_FILE = "phases.npz"
# Each sample is sent this many times, to new positions with new noise.
_VALIDATION_DRAWS, _TEST_DRAWS = 2, 10
_NORMALIZATION_SAMPLE_COUNT = 10_000
_POWER_UNSET = {"gamma": None, "mean_power_dbm": None}


@dataclass(frozen=True, kw_only=True)
class MINNConfig(Config):
    """`arrays` holds data that is already in memory, in place of the table `data`'s source."""

    model: MINNSettings = field(default_factory=MINNSettings)
    data: DataSettings = field(default_factory=DataSettings)
    fit: FitSettings = field(default_factory=FitSettings)
    arrays: Dataset | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.arrays, Dataset | None):
            raise ValueError("arrays must be a sim.nn.Dataset; a file or a directory goes in data")
        if (self.fit.gamma is None) == (self.model.mean_power_dbm is None):
            raise ValueError(
                "give either gamma or mean_power_dbm, and not both: each sets the power"
            )

    def override(self, **overrides: Any) -> Self:
        """Either of `gamma` and `mean_power_dbm` unsets the other."""
        if overrides.keys() & _POWER_UNSET:
            overrides = _POWER_UNSET | overrides
        return super().override(**overrides)

    def task(self) -> "MINNTask":
        return MINNTask(self, self.arrays or Dataset.load(self.data.dataset, self.data.data))


class MINNTask(Task[MINN]):
    """Minimises the cross-entropy plus γ times the power in mW."""

    def __init__(self, config: MINNConfig, data: Dataset) -> None:
        self.config, self.data, self.fingerprint = config, data, data.fingerprint()
        self.settings = _apply_data_shape(config.model, data)
        if config.data.shift and len(data.input_shape) == 1:
            raise ValueError("shift moves images, but the inputs are features: set shift = 0")
        self.gamma = config.fit.gamma or 0.0
        model = config.model
        paths = model.receive_antennas * (model.scatterers + model.transmit_antennas * model.slots)
        per_sample = 32 * _TEST_DRAWS * paths + 128 * math.prod(data.input_shape)
        require_memory(config.training.batch_size * per_sample, "a batch", "lower batch_size")
        # The split does not depend on the seed, so that runs are compared on the same samples.
        order = torch.randperm(len(data.train_labels), generator=torch.Generator().manual_seed(0))
        validation_indices = min(
            max(round(config.data.validation_share * len(order)), 1), len(order) - 1
        )
        self.validation_indices, self.training_indices = (
            order[:validation_indices],
            order[validation_indices:],
        )
        self.inputs, self.labels = map(torch.from_numpy, (data.train_inputs, data.train_labels))
        self._epoch, self._order = -1, order

    def build_model(self) -> MINN:
        model = MINN(self.settings)
        model.encoder.fit_normalization(
            self.inputs[self.training_indices[:_NORMALIZATION_SAMPLE_COUNT]].float()
        )
        return model

    def parameter_groups(self, model: MINN) -> list[dict[str, Any]]:
        """Only the encoder has weight decay, which would bias the phases and the power."""
        groups: list[dict[str, Any]] = [{"params": list(model.encoder.parameters())}]
        if not self.settings.digital:
            others = [*model.receiver.parameters(), *model.power.parameters()]
            groups.append({"params": others, "weight_decay": 0})
        if model.layer:
            rate = self.config.fit.phase_learning_rate
            groups.append({"params": [model.layer.phases], "lr": rate, "weight_decay": 0})
        return groups

    def loss(self, model: MINN, step: int) -> Tensor:
        fit, device, samples = self.config.fit, model.device, self._get_batch_indices(step)
        # All is drawn for the whole batch, so that no sample depends on the number of processes.
        count, rank_slice = len(samples), self.share(len(samples))
        inputs = _shift_images(self.inputs[samples], self.config.data.shift)[rank_slice].to(device)
        positions = draw_positions(count)[rank_slice].to(device)
        received = (count, self.settings.receive_antennas, self.settings.slots)
        noise = torch.randn(received, dtype=torch.complex64, device=device)[rank_slice]
        with torch.autocast(device.type, torch.bfloat16, enabled=fit.bfloat16):
            encoded = model.encoder(inputs.float())
        is_warming_up = step < fit.warm_up * self.config.training.steps
        logits, power = model.classify(
            encoded.float(), positions, hold_power=is_warming_up, noise=noise
        )
        return self._compute_objective(logits, self.labels[samples[rank_slice]].to(device), power)

    def validate(self, model: MINN) -> Metrics:
        inputs, labels = self.inputs[self.validation_indices], self.labels[self.validation_indices]
        return self._compute_metrics(model, inputs, labels, _VALIDATION_DRAWS)

    def test(self, model: MINN) -> Metrics:
        inputs, labels = map(torch.from_numpy, (self.data.test_inputs, self.data.test_labels))
        return self._compute_metrics(model, inputs, labels, _TEST_DRAWS)

    def export(self, model: MINN, folder: Path) -> None:
        if model.layer:
            export_phases(model, folder / PHASES_FILE)

    def _compute_objective(self, logits: Tensor, labels: Tensor, power: Tensor) -> Tensor:
        return cross_entropy(logits, labels) + self.gamma * 1e3 * power.mean()

    def _get_batch_indices(self, step: int) -> Tensor:
        """Each epoch has its own shuffle, which the seed and the step alone decide."""
        training, count = self.config.training, len(self.training_indices)
        epoch, index = divmod(step, max(count // training.batch_size, 1))
        if epoch != self._epoch:
            shuffle = np.random.default_rng([training.seed, epoch]).permutation(count)
            self._epoch, self._order = epoch, self.training_indices[shuffle]
        return self._order[index * training.batch_size : (index + 1) * training.batch_size]

    def _compute_metrics(
        self, model: MINN, inputs: Tensor, labels: Tensor, repeat_count: int
    ) -> Metrics:
        device, size = model.device, self.config.training.batch_size
        totals = np.zeros(3)
        for start in range(0, len(labels), size):
            batch_inputs, batch_labels = (
                array[start : start + size].to(device) for array in (inputs, labels)
            )
            encoded = model.encoder(batch_inputs.float())
            logits, power = model.classify(
                encoded, draw_positions(repeat_count, len(batch_inputs)).to(device)
            )
            loss = self._compute_objective(
                logits.flatten(0, 1), batch_labels.repeat(repeat_count), power
            )
            correct = (logits.argmax(-1) == batch_labels).sum().item()
            totals += (loss.item() * power.numel(), correct, 1e3 * power.sum().item())
        means = totals / (repeat_count * len(labels))
        metrics = dict(zip(("loss", "accuracy", "power_mw"), means, strict=True))
        if self.settings.digital:
            del metrics["power_mw"]
        return metrics


def _apply_data_shape(settings: MINNSettings, data: Dataset) -> MINNSettings:
    """The data decides the input's shape and the number of classes."""
    data_settings: dict[str, Any] = {"input_shape": data.input_shape, "classes": data.classes}
    for name, value in data_settings.items():
        if getattr(settings, name) not in (value, getattr(MINNSettings, name)):
            raise ValueError(f"{name} is {getattr(settings, name)}, but the data has {value}")
    return dataclasses.replace(settings, **data_settings)


def _shift_images(images: Tensor, max_shift: int) -> Tensor:
    """Move each image by up to `max_shift` pixels along each axis, filling with zeros."""
    if not max_shift:
        return images
    count, _, rows, columns = images.shape
    windows = pad(images, (max_shift,) * 4).unfold(2, rows, 1).unfold(3, columns, 1)
    row_offsets, column_offsets = torch.randint(2 * max_shift + 1, (2, count))
    return windows[torch.arange(count), :, row_offsets, column_offsets]
