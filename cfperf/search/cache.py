"""The cache directory of the teacher and the evaluated architectures, reusable across searches.

An evaluation depends on the architecture and its training settings, but not on the search strategy.
"""

import hashlib
import json
import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

from cfperf import learn
from cfperf.executor import Executor
from cfperf.io.variable import translate_read_errors
from cfperf.learn.storage import read_json, write_json
from cfperf.learn.weights import WEIGHTS_FILE
from cfperf.search.candidate import Candidate
from cfperf.search.space import Architecture, Genome, Space
from cfperf.search.trainer import Trainer


def to_json_value(value: Any) -> Any:
    """Convert `value` to JSON types: tuples to lists, and NumPy scalars to Python scalars."""
    return json.loads(json.dumps(value, default=lambda item: item.tolist(), allow_nan=False))


def hash_architecture(architecture: Architecture) -> str:
    return hashlib.sha256(
        json.dumps(to_json_value(architecture), sort_keys=True).encode()
    ).hexdigest()[:16]


def estimate_cost(space: Space, architecture: Architecture) -> float:
    """Return the cost known before training, or 0. Errors are left for the evaluation to report."""
    with suppress(Exception):
        return space.cost(architecture) or 0
    return 0


def get_weights_path(cache: Path, name: str) -> Path:
    return cache / f"{name}.safetensors"


def get_user_teacher_path(space: Space) -> Path | None:
    path = space.search.teacher
    return path / WEIGHTS_FILE if path and path.is_dir() else path


def get_evaluation_identity(space: Space) -> dict[str, dict[str, Any]]:
    """Validate the data and the teacher, and return the settings that all evaluations share."""
    task = space.base.task()
    inputs = {"fingerprint": task.fingerprint, "space": type(space).__name__, "teacher": None}
    if teacher := get_user_teacher_path(space):
        with torch.random.fork_rng(devices=[]):
            learn.load(teacher, type(task.build_model()))
        inputs["teacher"] = hashlib.sha256(teacher.read_bytes()).hexdigest()[:16]
    return space.base.plain() | {"inputs": inputs, "search": space.search.of_evaluation()}


@dataclass(frozen=True)
class Cache:
    path: Path
    trainer: Trainer
    executor: Executor

    @property
    def teacher_directory(self) -> Path | None:
        """The teacher's run directory, or None if no teacher has to be trained."""
        search = self.trainer.space.search
        return None if search.teacher or search.mapping == "off" else self.path / "teacher"

    def get_record_path(self, name: str) -> Path:
        return self.path / f"{name}.json"

    def evaluate(
        self, genomes: Sequence[Genome], generation: int
    ) -> Iterator[tuple[Candidate, bool]]:
        """Yield each genome's candidate as it is ready, and whether it was trained just now."""
        space = self.trainer.space
        pending: list[tuple[Genome, Architecture]] = []
        for genome in genomes:
            architecture = space.decode(genome)
            if self.get_record_path(hash_architecture(architecture)).exists():
                yield self._read_candidate(genome, generation), False
            else:
                pending.append((genome, architecture))
        # Highest cost first, so that the workers finish the generation at nearly the same time.
        pending.sort(key=lambda item: -estimate_cost(space, item[1]))
        jobs = [
            (
                pending_architecture,
                get_weights_path(self.path, hash_architecture(pending_architecture)),
            )
            for _, pending_architecture in pending
        ]
        teacher = (
            self.teacher_directory / WEIGHTS_FILE
            if self.teacher_directory
            else get_user_teacher_path(space)
        )
        for outcome in self.executor.map(partial(self.trainer.evaluate, teacher), jobs):
            genome, architecture = pending[outcome.index]
            result = outcome.value or {"error": outcome.error, "traceback": outcome.details}
            content = {"architecture": to_json_value(architecture)} | result
            write_json(self.get_record_path(hash_architecture(architecture)), "evaluation", content)
            yield self._read_candidate(genome, generation), True

    def _read_candidate(self, genome: Genome, generation: int) -> Candidate:
        space = self.trainer.space
        architecture = space.decode(genome)
        path = self.get_record_path(name := hash_architecture(architecture))
        record = read_json(path, "evaluation")
        create_candidate = partial(
            Candidate, name=name, architecture=architecture, genome=genome, generation=generation
        )
        if "error" in record:
            return create_candidate(fitness=math.nan, cost=math.nan, error=str(record["error"]))
        is_timed = space.search.cost == "time"
        with translate_read_errors(path):
            validation = {key: float(value) for key, value in record["validation"].items()}
            measured_cost = float(record["seconds" if is_timed else "parameters"])
            cpu_seconds = float(record["cpu_seconds"])
        counted_cost = None if is_timed else space.cost(architecture)
        return create_candidate(
            fitness=space.fitness(validation),
            cost=measured_cost if counted_cost is None else float(counted_cost),
            validation=validation,
            cpu_seconds=cpu_seconds,
        )
