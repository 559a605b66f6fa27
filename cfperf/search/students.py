"""A training run that starts from mapped weights."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch import Tensor

from cfperf.learn import Config, Task
from cfperf.learn.settings import Settings
from cfperf.learn.storage import read_tensors
from cfperf.learn.task import Metrics
from cfperf.search.mapping import refresh_batch_norm
from cfperf.search.space import Space


@dataclass(frozen=True, kw_only=True)
class Student(Config):
    """The run `inner`, from the weights in the file `start`. Unless `complete`, it has no test."""

    inner: Config
    space: Space
    start: Path | None
    complete: bool

    def tables(self) -> dict[str, Settings]:
        return self.inner.tables()

    def override(self, **overrides: Any) -> "Student":
        if overrides:
            raise ValueError("change the settings of a run before making it a student")
        return self

    def task(self) -> "_StudentTask":
        return _StudentTask(self)


def student(space: Space, run: Config, start: Path | None, *, complete: bool = True) -> Student:
    """Return a configuration for `learn.train` that starts from mapped weights.

    Args:
        space: its `inherit` method maps the weights.
        run: the training configuration of the student.
        start: the teacher's weights file. None keeps the random initialization.
        complete: whether to compute the test metrics after training.

    Returns:
        A configuration whose task builds the model of `run` and then inherits from `start`.

    Example:
        >>> from cfperf import search
        >>> space = search.configure("sunet")
        >>> student(space, space.base, start=None).training == space.base.training
        True
    """
    return Student(training=run.training, inner=run, space=space, start=start, complete=complete)


class _StudentTask(Task[Any]):
    def __init__(self, config: Student) -> None:
        self.config, self.inner = config, config.inner.task()
        self.fingerprint = self.inner.fingerprint

    def build_model(self) -> Any:
        model, space = self.inner.build_model(), self.config.space
        if self.config.start is not None:
            teacher: Mapping[str, Tensor] = read_tensors(self.config.start, "weights")[0]
            changed_names = space.inherit(teacher, model, float(space.search.mapping == "one"))
            if changed_names or teacher.keys() != model.state_dict().keys():
                refresh_batch_norm(model, lambda: self.inner.loss(model, 0))
        return model

    def loss(self, model: Any, step: int) -> Tensor:
        return self.inner.loss(model, step)

    def validate(self, model: Any) -> Metrics:
        return self.inner.validate(model)

    def test(self, model: Any) -> Metrics:
        return self.inner.test(model) if self.config.complete else {}

    def parameter_groups(self, model: Any) -> list[dict[str, Any]]:
        return self.inner.parameter_groups(model)

    def export(self, model: Any, folder: Path) -> None:
        self.inner.export(model, folder)
