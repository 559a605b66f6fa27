"""Table II and Fig. 3 of the SUNet paper: the speedup of weight mapping, and a search."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from cfperf import learn, search
from cfperf.executor import Executor
from cfperf.experiments.searching import candidate_table, search_and_draw, trajectory_panel
from cfperf.experiments.sunet.paper_presets import PAPER_TRAINING
from cfperf.experiments.sunet.paper_space import ModulusSpace
from cfperf.experiments.sweep import train_all
from cfperf.learn.weights import WEIGHTS_FILE
from cfperf.report.panels import Panel, write_panels
from cfperf.report.table import Cell, Column, Table
from cfperf.reproduction.sunet.channel_ranking import sort_channels_by_importance

Curve = Sequence[tuple[float, float]]


class Initialization(NamedTuple):
    label: str
    mapping: str
    learning_rate: float
    teacher: str = "teacher"


#: The paper names these four changes to its teacher, but not their sizes.
CASES: Mapping[str, search.Architecture] = {
    "6 channels": {"widths": 6},
    "2 channels": {"widths": 2},
    "9x9 kernels": {"ap_kernels": 9, "user_kernels": 9},
    "5x5 kernels": {"ap_kernels": 5, "user_kernels": 5},
}
_LEARNING_RATE = PAPER_TRAINING.learning_rate
#: Keyed by the name in the run directories. Each mapping runs at the paper's learning rate and at
#: a lower one. "ranked" is not in the paper: its teacher's channels are sorted by importance.
INITIALIZATIONS = {
    "Xavier": Initialization("Xavier", "off", _LEARNING_RATE),
    "Xavier gently": Initialization("Xavier, low LR", "off", _LEARNING_RATE / 2),
    "fill 0": Initialization("Fill 0", "zero", _LEARNING_RATE),
    "fill 1": Initialization("Fill 1", "one", _LEARNING_RATE),
    "fill 0 gently": Initialization("Fill 0, low LR", "zero", _LEARNING_RATE / 10),
    "fill 1 gently": Initialization("Fill 1, low LR", "one", _LEARNING_RATE / 10),
    "ranked": Initialization("Ranked", "zero", _LEARNING_RATE / 5, "ranked"),
}
_VALIDATION_COUNT, _MAX_VALIDATION_DROP_COUNT, _CONVERGED_FRACTION = 30, 128, 0.2
# Well apart from the teacher's, whose drops the mapped weights have already seen.
_FIRST_SEED = 100


@dataclass(frozen=True, kw_only=True)
class SearchReproduction:
    """In Table II, "Xavier" trains for `baseline_step_count` steps, the others for half."""

    space: ModulusSpace
    baseline_step_count: int
    seeds: int
    output_directory: Path
    executor: Executor
    device: str = "cpu"
    log: Callable[[str], None] | None = None

    def write_table2(self) -> Table:
        drops = self.space.base.task().dataset.validation[0].problem
        learn.save(
            sort_channels_by_importance(self._train_teacher().model, drops),
            self._get_teacher_path("ranked"),
        )
        seeds = range(_FIRST_SEED, _FIRST_SEED + self.seeds)
        keys = [
            (case, initialization, seed)
            for case in CASES
            for initialization in INITIALIZATIONS
            for seed in seeds
        ]
        runs = self._train_models(
            {_format_run_name(*key): self._build_student_config(*key) for key in keys}
        )
        rows, panels = list[list[Cell]](), []
        for case in CASES:
            curves = {
                initialization: _compute_mean_curve(
                    [runs[_format_run_name(case, initialization, seed)] for seed in seeds]
                )
                for initialization in INITIALIZATIONS
            }
            rows.append([case, *compute_steps_to_target(curves)])
            lines = {INITIALIZATIONS[name].label: curve for name, curve in curves.items()}
            panels.append(Panel(f"Step, with {case}", "Sum rate (bit/s/Hz)", lines, log_x=True))
        write_panels(self.output_directory / "search-table2.png", panels)
        columns = [Column("student"), Column("fitness", ".1f")]
        columns += [
            Column(initialization.label, "g") for initialization in INITIALIZATIONS.values()
        ]
        table = Table([*columns, Column("saving, at least", ".1f")], rows)
        table.save(self.output_directory / "search-table2.csv")
        return table

    def write_fig3(self) -> Table:
        """Run the search, plot its trajectory, and return the table of its best candidate."""
        teacher = self._train_teacher()
        options: dict[str, Any] = {"executor": self.executor, "device": self.device}
        options |= {"teacher": self._get_teacher_path("teacher"), "log": self.log}
        result = search_and_draw(self.space, self.output_directory / "search", **options)
        result.teacher_fitness = self.space.fitness(teacher.validation)
        write_panels(self.output_directory / "search-fig3.png", [trajectory_panel(result)])
        return candidate_table(result, [result.best])

    def _get_teacher_path(self, teacher: str) -> Path:
        trained = self.output_directory / "runs" / "teacher" / WEIGHTS_FILE
        return (
            trained
            if teacher == "teacher"
            else self.output_directory / "ranked-teacher.safetensors"
        )

    def _train_teacher(self) -> learn.Run:
        return self._train_models({"teacher": self.space.base})["teacher"]

    def _train_models(self, configs: Mapping[str, learn.Config]) -> dict[str, learn.Run]:
        options: dict[str, Any] = {"device": self.device, "log": self.log}
        return train_all(configs, self.output_directory / "runs", self.executor, **options)

    def _build_student_config(self, case: str, initialization: str, seed: int) -> learn.Config:
        """The learning rate is constant, so that all steps are comparable stopping points."""
        _, mapping, rate, teacher = INITIALIZATIONS[initialization]
        config = self.space.config(CASES[case])
        config = config.override(
            steps=self.baseline_step_count
            if initialization == "Xavier"
            else -(-self.baseline_step_count // 2),
            validate_every=-(-self.baseline_step_count // _VALIDATION_COUNT),
            validation_drops=min(
                config.plain()["data"]["validation_drops"], _MAX_VALIDATION_DROP_COUNT
            ),
            schedule="constant",
            learning_rate=rate,
            seed=seed,
        )
        weights = None if mapping == "off" else self._get_teacher_path(teacher)
        return search.student(self.space.override(mapping=mapping), config, weights, complete=False)


def _format_run_name(case: str, initialization: str, seed: int) -> str:
    return f"{case},{initialization},seed={seed}".replace(" ", "-")


def _compute_mean_curve(runs: Sequence[learn.Run]) -> Curve:
    logs = [[(row["step"], row["validation_sum_rate"]) for row in run.history] for run in runs]
    return [(step, rate) for step, rate in np.mean(logs, axis=0).tolist()]


def compute_steps_to_target(curves: Mapping[str, Curve]) -> list[Cell]:
    """Return a row of Table II for one student.

    It holds the converged rate of "Xavier", the steps that each initialization needs to reach it
    (None if it does not), and the speedup of the fastest mapped over the fastest unmapped one.
    """
    converged_step = (1 - _CONVERGED_FRACTION) * curves["Xavier"][-1][0]
    converged_rates = [rate for step, rate in curves["Xavier"] if step > converged_step]
    target_rate = min(fmean(converged_rates), max(converged_rates))  # a mean can round upwards
    steps = {
        initialization: next((step for step, rate in curve if rate >= target_rate), None)
        for initialization, curve in curves.items()
    }
    unmapped = [
        initialization
        for initialization in curves
        if INITIALIZATIONS[initialization].mapping == "off"
    ]
    # If the target is not reached, the last step is a lower bound on the step count.
    unmapped_step_count = min(
        steps[initialization] or curves[initialization][-1][0] for initialization in unmapped
    )
    mapped_step_counts = [
        count for initialization, count in steps.items() if count and initialization not in unmapped
    ]
    return [
        target_rate,
        *steps.values(),
        unmapped_step_count / min(mapped_step_counts) if mapped_step_counts else None,
    ]
