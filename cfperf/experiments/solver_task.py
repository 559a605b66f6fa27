"""The dataset and the metrics that the training tasks of all learned solvers share."""

import statistics
from abc import abstractmethod
from typing import Any, ClassVar

import torch

from cfperf import learn
from cfperf.experiments.drop_dataset import DropDataset
from cfperf.learn.task import Metrics
from cfperf.pipeline.adapter import ProblemChunk


class SolverTask[M: learn.Model](learn.Task[M]):
    """Unsupervised training of a solver. `config` has `data`, `problem` and `build`.

    The default solver is used only as the reference of the metric `percent`.
    """

    #: The name of the objective among the metrics.
    metric: ClassVar[str]

    def __init__(self, config: Any) -> None:
        self.config = config
        self.dataset = DropDataset(config.data, config.training, config.problem)
        self.fingerprint = self.dataset.fingerprint
        self._reference_objectives: dict[int, float] = {}

    @abstractmethod
    def compute_mean_objective(self, model: M, chunk: ProblemChunk) -> float:
        """The model's mean objective."""

    def build_model(self) -> M:
        return self.config.build(self.dataset.validation[0].problem)

    def load_batch(self, model: M, step: int) -> ProblemChunk:
        """Return this rank's slice of the batch of `step`, on the model's device."""
        chunk = self.dataset.get_batch(step, self.share(self.config.training.batch_size))
        weights = (
            None if chunk.weights is None else torch.tensor(chunk.weights, device=model.device)
        )
        return ProblemChunk(chunk.problem.to(model.device), weights)

    def validate(self, model: M) -> Metrics:
        metrics = self._compute_metrics(model, self.dataset.validation)
        return {"loss": 100 - metrics["percent"]} | metrics

    def test(self, model: M) -> Metrics:
        return self._compute_metrics(model, self.dataset.test)

    def _compute_metrics(self, model: M, chunks: list[ProblemChunk]) -> Metrics:
        """The objective, and its percentage of the solver's, each averaged over the cases."""
        objectives = [self.compute_mean_objective(model, chunk) for chunk in chunks]
        ratios = [
            value / self._get_reference_objective(chunk)
            for value, chunk in zip(objectives, chunks, strict=True)
        ]
        return {
            self.metric: statistics.fmean(objectives),
            "percent": 100 * statistics.fmean(ratios),
        }

    def _get_reference_objective(self, chunk: ProblemChunk) -> float:
        if id(chunk) not in self._reference_objectives:
            solve = self.config.data.task.module.solve
            reference = solve(chunk.problem, weights=chunk.weights, threads=torch.get_num_threads())
            self._reference_objectives[id(chunk)] = float(reference.objective.mean())
        if not self._reference_objectives[id(chunk)]:
            raise ValueError("no user can be served in the held-out drops: check gains and budgets")
        return self._reference_objectives[id(chunk)]
