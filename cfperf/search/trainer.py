"""The jobs that a search gives to its workers."""

import timeit
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter, process_time
from typing import Any

import torch

from cfperf import learn
from cfperf.learn.inference import use_torch_threads
from cfperf.search.space import Architecture, Space
from cfperf.search.students import student

_TIMING_REPEATS = 5


@dataclass(frozen=True)
class Trainer:
    """Trains candidates. `threads` is the same for any worker count, since it affects rounding."""

    space: Space
    device: str
    threads: int

    def train(self, job: tuple[learn.Config, Path]) -> None:
        learn.train(*job, device=self.device, threads=self.threads)

    def evaluate(self, teacher: Path | None, job: tuple[Architecture, Path]) -> dict[str, Any]:
        """Train an architecture briefly, store its weights in the file, and return its record."""
        (architecture, weights), search = job, self.space.search
        start_time = process_time()
        config = self.space.config(architecture)
        overrides: dict[str, Any] = dict.fromkeys(
            ("steps", "validate_every"), search.candidate_steps
        )
        if search.candidate_learning_rate is not None:
            overrides["learning_rate"] = search.candidate_learning_rate
        config = config.override(**overrides)
        student_config = student(self.space, config, teacher, complete=False)
        run = learn.train(student_config, device=self.device, threads=self.threads)
        learn.save(run.model, weights)
        record = {
            "validation": run.validation,
            "parameters": sum(parameter.numel() for parameter in run.model.parameters()),
        }
        if search.cost == "time":
            record["seconds"] = self._measure_inference_seconds(config.task(), run.model)
        return record | {"cpu_seconds": round(process_time() - start_time, 3)}

    def _measure_inference_seconds(self, task: learn.Task[Any], model: learn.Model) -> float:
        def run_inference() -> None:
            self.space.infer(task, model)
            if model.device.type == "cuda":
                torch.cuda.synchronize(model.device)

        with torch.no_grad(), torch.random.fork_rng(devices=[]), use_torch_threads(self.threads):
            return min(
                timeit.repeat(run_inference, timer=perf_counter, number=1, repeat=_TIMING_REPEATS)
            )
