"""The configurations, runs and test drops shared by the sections of the SUNet reproduction."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from cfperf import beamforming, learn, search
from cfperf.executor import Executor
from cfperf.experiments.sunet import presets
from cfperf.experiments.sunet.paper_presets import (
    DENSE,
    PAPER,
    PAPER_TRAINING,
    SEARCHED_ARCHITECTURE,
)
from cfperf.experiments.sunet.task import BeamformerConfig, ChannelData
from cfperf.experiments.sweep import train_all
from cfperf.io.variable import FileError, translate_read_errors
from cfperf.learn.repair import WITHOUT_REPAIR
from cfperf.learn.storage import read_json
from cfperf.problem.validation import validate_integer
from cfperf.report.table import Cell, Column, Table
from cfperf.reproduction.timing import measure_time
from cfperf.search.result import BEST_FILE

#: No training, validation or search draws from this seed.
TEST_SEED = 2**42
_MIN_TEST_DROP_COUNT = 64
_TIGHT_TOLERANCE = 1e-9


class NetworkSize(NamedTuple):
    """The defaults are the set-up that the paper trains on."""

    aps: int = 16
    users: int = 16
    ap_antennas: int = 4
    side: float = 500


class TrainingSpec(NamedTuple):
    """One training run. Seed 0 is reserved for the search."""

    network: str
    size: NetworkSize = NetworkSize()
    seed: int = 1

    @property
    def name(self) -> str:
        """The run directory name. Resuming depends on it, and thus on the values of `network`."""
        sizes = ",".join(f"{key}={value:g}" for key, value in self.size._asdict().items())
        return f"{self.network.replace(' ', '-')},{sizes},seed={self.seed}"


class Measurement(NamedTuple):
    """Means over the test drops."""

    rate: float
    seconds: float
    solves: float


@dataclass(frozen=True, kw_only=True)
class ReproductionScale:
    #: The training of the published model. The other models keep their learning rates and use its
    #: step count; the default SUNet, which starts near its optimum, uses a quarter of it.
    training: learn.Training
    #: Whether batches and test sets shrink as networks grow, so that all cost about the same.
    is_size_adaptive: bool
    figure_seed_count: int
    architecture_seed_count: int = 5
    drop_count: int = 640

    def override(
        self, *, steps: int | None, seeds: int | None, drops: int | None
    ) -> "ReproductionScale":
        changes: dict[str, Any] = {}
        if steps is not None:
            changes["training"] = dataclasses.replace(self.training, steps=steps)
        if seeds is not None:
            changes["figure_seed_count"] = validate_integer("seeds", seeds)
            changes["architecture_seed_count"] = changes["figure_seed_count"]
        if drops is not None:
            changes["drop_count"] = validate_integer("drops", drops)
        return dataclasses.replace(self, **changes)

    def scale_drop_count(self, drops: int, size: NetworkSize, min_count: int) -> int:
        """Return the drop count at `size` that costs as much as `drops` at the default size."""
        link_ratio = size.aps * size.users / (NetworkSize().aps * NetworkSize().users)
        return (
            min(drops, max(round(drops / link_ratio), min_count))
            if self.is_size_adaptive
            else drops
        )


QUICK_SCALE = ReproductionScale(training=PAPER.training, is_size_adaptive=True, figure_seed_count=1)
FULL_SCALE = ReproductionScale(training=PAPER_TRAINING, is_size_adaptive=False, figure_seed_count=5)


def read_best_architecture(path: Path) -> search.Architecture:
    """Read the architecture from `path`: a search's `best.json`, or its run directory."""
    path = path / BEST_FILE if path.is_dir() else path
    if not path.is_file():
        raise FileError(f"{path} does not exist")
    with translate_read_errors(path):
        architecture = dict(read_json(path, "search")["architecture"])
    if unknown_names := architecture.keys() - vars(PAPER.model):
        raise FileError(f"{path} is not from a search of sunet-paper: it sets {min(unknown_names)}")
    with translate_read_errors(path):
        complete = {"layers": len(architecture["ap_kernels"])} | architecture
        PAPER.override(**complete)
    return complete


@dataclass(frozen=True, kw_only=True)
class ReproductionContext:
    output_directory: Path
    executor: Executor
    scale: ReproductionScale = QUICK_SCALE
    best_architecture: Mapping[str, Any] = field(default_factory=lambda: SEARCHED_ARCHITECTURE)
    device: str = "cpu"
    log: Callable[[str], None] | None = None

    def build_base_config(self, name: str) -> BeamformerConfig:
        published = dataclasses.replace(PAPER, training=self.scale.training)
        steps = self.scale.training.steps
        short_training = {"steps": -(-steps // 4), "validate_every": 250}
        # The paper's Rayleigh channels have no inseparable users.
        without_selection = {"selection_rounds": None}
        return {
            "hand-set": published,
            "searched": published.override(**self.best_architecture),
            "wide 3x3": published.override(widths=8, ap_kernels=3, user_kernels=3),
            "wide 1x1": published.override(widths=8, ap_kernels=1, user_kernels=1),
            "dense": DENSE.override(steps=steps),
            "default": presets.DEFAULT.override(**short_training, **without_selection),
            "scalars": presets.SCALARS.override(steps=steps, **without_selection),
        }[name]

    def build_config(self, spec: TrainingSpec) -> BeamformerConfig:
        config = self.build_base_config(spec.network)
        data: dict[str, Any] = spec.size._asdict()
        data["validation_drops"] = self.scale.scale_drop_count(
            min(self.scale.drop_count, 256), spec.size, 8
        )
        config = dataclasses.replace(config, data=ChannelData(**data, test_drops=1))
        batch_size = self.scale.scale_drop_count(config.training.batch_size, spec.size, 1)
        return config.override(batch_size=batch_size, seed=spec.seed)

    def train_specs(self, specs: Iterable[TrainingSpec]) -> dict[TrainingSpec, learn.Run]:
        spec_list = list(specs)
        runs = self.train_configs({spec.name: self.build_config(spec) for spec in spec_list})
        return {spec: runs[spec.name] for spec in spec_list}

    def train_configs(self, configs: Mapping[str, learn.Config]) -> dict[str, learn.Run]:
        options: dict[str, Any] = {"device": self.device, "log": self.log}
        return train_all(configs, self.output_directory / "runs", self.executor, **options)

    def draw_test_channel(self, size: NetworkSize) -> beamforming.Channel:
        drops = self.scale.scale_drop_count(self.scale.drop_count, size, _MIN_TEST_DROP_COUNT)
        return beamforming.scenario("sunet", drops, seed=TEST_SEED, **size._asdict())

    def measure_method(self, size: NetworkSize, method: str, **options: Any) -> Measurement:
        """`beamforming.solve` on one thread. A network's drops are not repaired."""
        if method == "sunet":
            options = {**WITHOUT_REPAIR, **options}
        channel = self.draw_test_channel(size)
        beamforming.solve(channel[:1], method, threads=1, **options)  # warm-up
        result, seconds = measure_time(
            lambda: beamforming.solve(channel, method, threads=1, **options)
        )
        seconds /= len(channel.h)
        return Measurement(float(result.objective.mean()), seconds, float(result.iterations.mean()))

    def compute_converged_rate(self, size: NetworkSize) -> float:
        best = beamforming.solve(self.draw_test_channel(size), tol=_TIGHT_TOLERANCE)
        return float(best.objective.mean())

    def save_table(
        self, section: str, columns: Sequence[Column], rows: Sequence[Sequence[Cell]]
    ) -> Table:
        self.output_directory.mkdir(parents=True, exist_ok=True)
        table = Table(columns, rows)
        table.save(self.output_directory / f"sunet-{section}.csv")
        return table
