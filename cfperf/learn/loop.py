"""The training loop."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cfperf.learn.config import Config, Training, configure
from cfperf.learn.inference import use_torch_threads
from cfperf.learn.parallel import (
    SingleProcessGroup,
    get_local_device,
    is_rank_zero,
    join_process_group,
)
from cfperf.learn.run_directory import RunDirectory, Tables, lock_run_directory
from cfperf.learn.state import State
from cfperf.learn.task import Metrics, Task
from cfperf.problem.validation import validate_choice

#: Takes the steps done and the rows of the metrics log so far.
Progress = Callable[[int, list[Metrics]], None]

_BUILD, _STEP, _VALIDATE, _TEST = range(4)


class Diverged(RuntimeError):
    """A loss, a gradient or a metric was not finite."""


@dataclass(frozen=True)
class Run:
    """The result of `train`.

    Attributes:
        model: the model, with the weights of `best_step`.
        best_step: the step with the lowest validation loss.
        validation: the validation metrics at `best_step`.
        test: the test metrics of `model`.
        cpu_seconds: CPU time of training and validation, summed over all processes.
        history: one row of metrics per validation.
    """

    model: Any = field(repr=False)
    best_step: int
    validation: Metrics
    test: Metrics
    cpu_seconds: float
    history: list[Metrics] = field(repr=False)


def train(
    config: Config | str | PathLike[str],
    /,
    run_dir: str | PathLike[str] | None = None,
    *,
    device: str | torch.device = "cpu",
    threads: int | None = None,
    progress: Progress | None = None,
    **overrides: Any,
) -> Run:
    """Train a model, or resume the run in `run_dir`.

    Under `torchrun` each batch is split among the processes, and all return the same `Run`. Only
    rank 0 validates, writes files and calls `progress`.

    Args:
        config: a preset name, the path of a TOML file, or a `Config`.
        run_dir: directory for the checkpoint, weights and metrics. None writes nothing.
        device: "cpu", "cuda" or "cuda:N".
        threads: PyTorch's thread count during the run. None leaves it unchanged.
        progress: called after each step with the step count and the metrics history.
        **overrides: settings by name.

    Returns:
        The trained model and its metrics.

    Raises:
        Diverged: a loss, gradient or metric is not finite.
        ValueError: a setting is invalid, or `run_dir` holds other files or another run.

    Example:
        >>> run = train("transformer", "runs/first", steps=200)  # doctest: +SKIP
    """
    config, device = configure(config, **overrides), _validate_device(device)
    with (
        _isolate_torch_state(device, threads),
        join_process_group(device) as process_group,
        ExitStack() as resources,
    ):
        task = config.task()
        identity = config.plain() | {"inputs": {"fingerprint": task.fingerprint}}
        if process_group.sum_over_ranks(
            identity != process_group.run_on_rank_zero(lambda: identity)
        ):
            raise ValueError("the processes of torchrun differ in their configuration or data")
        loop = _TrainingLoop(task, config.training, device, process_group)
        if run_dir is not None:
            process_group.run_on_rank_zero(
                lambda: loop.restore_checkpoint(resources, Path(run_dir), identity)
            )
        if process_group.is_distributed:
            loop.state.restore(*process_group.run_on_rank_zero(loop.state.snapshot))
        if progress is None or not is_rank_zero():
            progress = _ignore_progress
        while loop.state.step < config.training.steps:
            loop.train_until_validation(progress)
        return loop.finish_run()


def _ignore_progress(step_count: int, history: list[Metrics]) -> None:
    pass


class _TrainingLoop:
    def __init__(
        self,
        task: Task[Any],
        training: Training,
        device: torch.device,
        process_group: SingleProcessGroup,
    ) -> None:
        self.task, self.training, self.device, self.process_group = (
            task,
            training,
            device,
            process_group,
        )
        self.run_directory: RunDirectory | None = None
        self._seed_generators(_BUILD)
        model = task.build_model().to(device)
        optimizer = torch.optim.AdamW(
            task.parameter_groups(model),
            lr=training.learning_rate,
            weight_decay=training.weight_decay,
            fused=not any(parameter.is_complex() for parameter in model.parameters()),
        )
        self.peak_rates = [group["lr"] for group in optimizer.param_groups]
        self.parameters = list(model.parameters())
        self.state = State(model, optimizer)

    def restore_checkpoint(self, resources: ExitStack, path: Path, identity: Tables) -> None:
        self.run_directory = resources.enter_context(lock_run_directory(path, identity))
        self.run_directory.restore_checkpoint(self.state)

    def train_until_validation(self, progress: Progress) -> None:
        """Train up to the next validation, and write a checkpoint."""
        state, first_step = self.state, self.state.step
        last_step = min(first_step + self.training.validate_every, self.training.steps)
        cpu_seconds = state.history[-1]["cpu_seconds"] if state.history else 0.0
        start_time, loss_sum = time.process_time(), 0.0
        state.model.train()
        for step in range(first_step, last_step):
            loss_sum += self._run_step(step)
            if step + 1 < last_step:
                progress(step + 1, state.history)
        self.process_group.broadcast_from_rank_zero(state.model.buffers())
        metrics = self._compute_metrics(_VALIDATE, self.task.validate, "validation", last_step)
        cpu_seconds += self.process_group.sum_over_ranks(time.process_time() - start_time)
        state.record_validation(
            {"step": last_step, "training_loss": loss_sum / (last_step - first_step)}
            | {f"validation_{name}": value for name, value in metrics.items()}
            | {"cpu_seconds": round(cpu_seconds, 3)}
        )
        if self.run_directory:
            self.run_directory.write_checkpoint(state)
        progress(last_step, state.history)

    def finish_run(self) -> Run:
        state, best = self.state, self.state.best_row
        state.model.load_state_dict(state.best)
        result: dict[str, Any] = {
            "best_step": best["step"],
            "validation": {
                name.removeprefix("validation_"): value
                for name, value in best.items()
                if name.startswith("validation_")
            },
            "test": self._compute_metrics(_TEST, self.task.test, "test", state.step),
            "cpu_seconds": state.history[-1]["cpu_seconds"],
        }
        if self.run_directory:
            self.task.export(state.model, self.run_directory.path)
            self.run_directory.write_result(result)
        self.process_group.run_on_rank_zero(lambda: None)  # barrier: wait for the files
        return Run(model=state.model, history=state.history, **result)

    def _run_step(self, step: int) -> float:
        optimizer = self.state.optimizer
        for group, peak in zip(optimizer.param_groups, self.peak_rates, strict=True):
            group["lr"] = peak * self.training.rate_factor(step)
        self._seed_generators(_STEP, step)
        optimizer.zero_grad()
        loss = self.process_group.backward(
            lambda: self.task.loss(self.state.model, step), self.parameters
        )
        self._require_finite("the loss", loss, step + 1)
        gradients = [p.grad for p in self.parameters if p.grad is not None]
        norm = torch.nn.utils.get_total_norm(gradients, foreach=True)
        self._require_finite("the gradient's norm", norm.item(), step + 1)
        if (limit := self.training.max_gradient_norm) is not None and norm > limit:
            torch.nn.utils.clip_grads_with_norm_(self.parameters, limit, norm, foreach=True)
        optimizer.step()
        return loss

    def _compute_metrics(
        self, phase: int, measure: Callable[[Any], Metrics], label: str, step: int
    ) -> Metrics:
        self._seed_generators(
            phase
        )  # the same samples every time, so that validations are comparable
        model = self.state.model.eval()
        with torch.no_grad():
            metrics = self.process_group.run_on_rank_zero(
                lambda: {name: float(value) for name, value in measure(model).items()}
            )
        if phase == _VALIDATE and "loss" not in metrics:
            raise ValueError(f'validate must return a "loss", but returned {", ".join(metrics)}')
        return {
            name: self._require_finite(f"the {label} {name}", value, step)
            for name, value in metrics.items()
        }

    def _require_finite(self, label: str, value: float, step: int) -> float:
        if math.isfinite(value):
            return value
        checkpoint_note = ""
        if self.run_directory and self.state.step:
            checkpoint_note = (
                f"; {self.run_directory.path} keeps the checkpoint of step {self.state.step}"
            )
        raise Diverged(
            f"{label} is {value} at step {step}{checkpoint_note}; try a lower learning_rate"
        )

    def _seed_generators(self, phase: int, step: int = 0) -> None:
        seed = int(np.random.SeedSequence([self.training.seed, phase, step]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            with torch.cuda.device(self.device):
                torch.cuda.manual_seed(seed)


def _validate_device(device: str | torch.device) -> torch.device:
    validate_choice("device", str(device).partition(":")[0], ("cpu", "cuda"))
    device = get_local_device(torch.device(device))
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ValueError(f"device is {device}, but torch finds {torch.cuda.device_count()} GPUs")
    return device


@contextmanager
def _isolate_torch_state(device: torch.device, threads: int | None) -> Iterator[None]:
    """Restore the caller's random state and thread count on exit."""
    devices = [device] if device.type == "cuda" else []
    with use_torch_threads(threads), torch.random.fork_rng(devices=devices):
        yield
