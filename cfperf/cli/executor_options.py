"""The options that say where a command's jobs run.

A command takes an `ExecutorOptions`, and runs inside the context of its `create_executor`.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

if TYPE_CHECKING:
    from cfperf.executor import Executor
    from cfperf.pipeline.shards import Shards

EXECUTOR_GROUP = Group("Workers and clusters", sort_key=4)


@Parameter(name="*", group=EXECUTOR_GROUP)
@dataclass(frozen=True, kw_only=True)
class ExecutorOptions:
    workers: int | None = None
    """Run this many jobs at once: local processes, or the tasks of a Slurm array."""
    slurm: bool = False
    """Submit the jobs to Slurm, and wait for them."""
    slurm_partition: str | None = None
    """The partition, unless it is the cluster's default."""
    slurm_minutes: int | None = None
    """Each job's time limit: 60, unless given. A job that reaches it requeues and resumes."""
    slurm_option: Annotated[tuple[str, ...], Parameter(show_default=False)] = ()
    """A further option of sbatch, such as mem=8G or account=lab. May be repeated."""
    slurm_folder: Path | None = None
    """The directory for job scripts and logs, shared by all nodes: ~/.cache/cfperf/slurm."""

    def create_executor(
        self, *, threads: int | None = None, device: str | None = None, isolated: bool = False
    ) -> "Executor":
        """Return the executor, with `threads` for each job.

        Without --workers it has a local worker for each core, but only one if the user specifies
        `threads` or a GPU. On Slurm, a CUDA `device` requests a GPU for each job.
        """
        from cfperf.executor import Executor, Slurm
        from cfperf.executor.ranks import get_torchrun_world_size

        if get_torchrun_world_size() > 1:
            raise ValueError("torchrun is for cfperf train alone: use --workers or --slurm here")
        pairs = (text.lstrip("-").partition("=") for text in self.slurm_option)
        options = {name: value if equals else True for name, equals, value in pairs}
        slurm_arguments: dict[str, Any] = {
            "partition": self.slurm_partition,
            "minutes": self.slurm_minutes,
            "options": options or None,
            "folder": self.slurm_folder,
        }
        specified = {name: value for name, value in slurm_arguments.items() if value is not None}
        if self.slurm:
            slurm = Slurm(**specified)
            if device is not None and device.startswith("cuda"):
                slurm = slurm.request_gpu()
            return Executor(self.workers, threads=threads, slurm=slurm)
        if specified:
            raise ValueError("the options --slurm-... apply to a cluster: add --slurm")
        uses_one_worker = self.workers is None and (
            threads is not None or device not in (None, "cpu")
        )
        return Executor(1 if uses_one_worker else self.workers, threads=threads, isolated=isolated)


LOCAL = ExecutorOptions()


@Parameter(name="*", group=EXECUTOR_GROUP)
@dataclass(frozen=True, kw_only=True)
class Sharding(ExecutorOptions):
    """A Monte Carlo run stays in one process unless one of these options is given."""

    shards: int | None = None
    """Split the drops into this many jobs: 16 per local worker, or on Slurm --workers or 32."""
    shard_dir: Path | None = None
    """The directory for solved chunks, shared by all nodes. Default: the working directory."""

    @contextmanager
    def open_shards(self, threads: int | None, device: str | None) -> Iterator["Shards | None"]:
        if self == Sharding():
            yield None
            return
        from cfperf.pipeline.shards import Shards

        if self.shards is not None and self.shards < 1:
            raise ValueError(f"--shards must be at least 1, not {self.shards}")
        with self.create_executor(threads=threads, device=device) as executor:
            default_count = (self.workers or 32) if self.slurm else 16 * executor.workers
            yield Shards(executor, self.shards or default_count, self.shard_dir or Path())
