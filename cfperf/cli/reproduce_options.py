"""The options that all subcommands of `cfperf reproduce` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from cfperf.cli.executor_options import LOCAL, ExecutorOptions
from cfperf.cli.learning import Quiet, RunThreads

if TYPE_CHECKING:
    from cfperf.executor import Executor

OutputDirectory = Annotated[
    Path, Parameter(name="--folder", help="The directory for the figures, tables and runs.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class RunOptions:
    device: str = "cpu"
    """The training device: cpu, cuda or cuda:N. Solvers are timed on one CPU thread."""
    threads: RunThreads = None
    quiet: Quiet = False
    executor_options: ExecutorOptions = LOCAL

    def create_executor(self) -> "Executor":
        return self.executor_options.create_executor(threads=self.threads, device=self.device)


DEFAULT_RUN_OPTIONS = RunOptions()
