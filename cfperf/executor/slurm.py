"""Slurm job arrays, through submitit.

submitit exchanges pickles with its jobs. They are in a new private directory with a random name,
so that no file of an earlier run or of another user is ever read. Users' arguments are passed
inside those pickles, and never appear in a job script.
"""

import itertools
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any

from cfperf.executor.outcome import (
    Outcome,
    Reply,
    create_crash_reply,
    get_thread_limit_variables,
    handle_request,
    serialize_call,
)

_MAX_ARRAY_SIZE = 1000  # Slurm's default MaxArraySize is 1001
_MAX_REQUEUE_COUNT = 100
_SIGNAL_DELAY_SECONDS = 60
_POLL_INTERVAL_SECONDS, _SQUEUE_INTERVAL_SECONDS = 0.5, 10
# submitit and the executor depend on their own values of these.
_RESERVED_OPTIONS = (
    *("array", "clusters", "cpus-per-task", "error", "job-name", "no-requeue", "nodes", "ntasks"),
    *("ntasks-per-node", "output", "signal", "time", "wait", "wrap"),
)
# sbatch(1) names an option's environment variable SBATCH_OPTION_NAME, except for these.
_VARIABLE_SUFFIXES = {
    "array": "ARRAY_INX",
    "bb": "BURST_BUFFER",
    "mem": "MEM_PER_NODE",
    "switches": "REQ_SWITCH",
    "time": "TIMELIMIT",
}
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")  # sbatch accepts only one of them
_GPU_COUNT_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
_RESOURCE_LIST_OPTIONS = ("gres", "tres-per-task")  # these may name GPUs among other resources


@dataclass(frozen=True, kw_only=True)
class Slurm:
    """The resources that each job requests from Slurm.

    Args:
        partition: by default the cluster's own.
        minutes: the time limit. A job that reaches it is requeued, up to 100 times.
        options: further options of `sbatch`, such as ``{"mem": "8G", "gpus": 1}``.
        folder: the directory for job scripts and logs. Every node must have access to it.

    Example:
        >>> Slurm(partition="gpu", minutes=30, options={"mem": "8G"}).minutes
        30
    """

    partition: str | None = None
    minutes: int = 60
    options: Mapping[str, str | int | bool] = field(default_factory=dict)
    folder: str | PathLike[str] = "~/.cache/cfperf/slurm"

    def __post_init__(self) -> None:
        if type(self.minutes) is not int or self.minutes < 2:
            raise ValueError(f"minutes must be an integer of at least 2, not {self.minutes!r}")
        for name, value in {"partition": self.partition or "", **self.options}.items():
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise ValueError(f"{name!r} is not the long name of an option of sbatch")
            if name in _RESERVED_OPTIONS:
                raise ValueError(f"the sbatch option {name} is reserved: cfperf sets it itself")
            _validate_sbatch_text(f"the {name}", str(value), "\\")
        _validate_sbatch_text("the directory for job scripts", str(self.path), "\\%")

    @property
    def path(self) -> Path:
        return Path(self.folder).expanduser().absolute()

    def request_gpu(self) -> "Slurm":
        """Return a copy with ``gpus=1``, unless an option or its variable requests GPUs already."""
        if _find_gpu_options({**_read_gpu_variables(), **self.options}):
            return self
        return replace(self, options={**self.options, "gpus": 1})


def _find_gpu_options(options: Mapping[str, object]) -> list[str]:
    """Return the names of the options that request GPUs, or fractions of one (shard, mps)."""
    return [
        name
        for name, value in options.items()
        if name in _GPU_COUNT_OPTIONS
        or (name in _RESOURCE_LIST_OPTIONS and re.search(r"\b(gpu|shard|mps)\b", str(value)))
    ]


def _read_gpu_variables() -> dict[str, str]:
    """Return the options that can request GPUs and that the environment sets, by option name."""
    names = (*_GPU_COUNT_OPTIONS, *_RESOURCE_LIST_OPTIONS)
    return {name: value for name in names if (value := os.environ.get(_get_variable_name(name)))}


def _get_variable_name(option: str) -> str:
    return "SBATCH_" + _VARIABLE_SUFFIXES.get(option, option.upper().replace("-", "_"))


def _select_sbatch_variables(slurm: Slurm) -> dict[str, str]:
    """Return the environment variables that configure sbatch, except for the job's own options.

    sbatch prefers a variable to the ``#SBATCH`` line that sets the same option.
    """
    options = {*_RESERVED_OPTIONS, "open-mode", "requeue", *slurm.options}
    if slurm.partition:
        options.add("partition")
    if options.intersection(_MEMORY_OPTIONS):
        options.update(_MEMORY_OPTIONS)
    if _find_gpu_options(slurm.options):
        options.update(_find_gpu_options(_read_gpu_variables()))
    overridden = set(map(_get_variable_name, options))
    return {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("SBATCH_", "SLURM_CONF")) and name not in overridden
    }


def _validate_sbatch_text(description: str, text: str, special: str) -> None:
    """An #SBATCH line ends at a line break, drops backslashes, and expands % in a log's name."""
    if invalid := [c for c in text if c in special or not c.isprintable()]:
        raise ValueError(
            f"{description}, {text!r}, holds {invalid[0]!r}, which Slurm cannot take as text"
        )


class SlurmArrayBackend:
    """Submits the jobs of a `map` as arrays, and collects their replies."""

    def __init__(self, slurm: Slurm, workers: int, threads: int) -> None:
        if not shutil.which("sbatch"):
            raise OSError("sbatch is not on the PATH: use Slurm from a node of the cluster")
        if not find_spec("submitit"):
            raise ImportError("Slurm needs submitit: pip install 'cfperf[slurm]'")
        self._slurm, self._workers, self._threads = slurm, workers, threads
        self._watchdogs: list[subprocess.Popen[bytes]] = []

    def map(
        self, function: Callable[[Any], Any], jobs: Iterator[tuple[int, Any]]
    ) -> Iterator[Outcome[Any, Any]]:
        while items := list(itertools.islice(jobs, _MAX_ARRAY_SIZE)):
            self._slurm.path.mkdir(parents=True, exist_ok=True)
            job_directory = Path(tempfile.mkdtemp(prefix="cfperf-", dir=self._slurm.path))
            self._watchdogs.append(_start_watchdog(job_directory.name))
            all_succeeded = True
            try:
                tasks = self._submit_array(
                    job_directory, [serialize_call(function, job) for _, job in items]
                )
                for task_index, reply in _collect_replies(tasks, job_directory.name):
                    all_succeeded &= reply[1] is None
                    index, job = items[task_index]
                    yield Outcome(index, job, *reply)
            finally:
                self.close()
                for path in job_directory.glob("*.pkl"):
                    path.unlink(missing_ok=True)
            if all_succeeded:  # otherwise keep the logs
                shutil.rmtree(job_directory, ignore_errors=True)

    def close(self) -> None:
        while self._watchdogs:
            self._watchdogs.pop().communicate()

    def _submit_array(self, job_directory: Path, requests: list[bytes]) -> list[Any]:
        import submitit

        limits = get_thread_limit_variables(self._threads)
        executor = submitit.SlurmExecutor(
            job_directory, _MAX_REQUEUE_COUNT, python=shlex.join([sys.executable, "-P"])
        )
        executor.update_parameters(
            job_name=job_directory.name,
            partition=self._slurm.partition,
            time=self._slurm.minutes,
            cpus_per_task=self._threads,
            srun_args=[f"--cpus-per-task={self._threads}"],  # Slurm 22.05 does not pass it on
            array_parallelism=self._workers,
            signal_delay_s=_SIGNAL_DELAY_SECONDS,
            stderr_to_stdout=True,
            wckey=None,
            setup=[f"export {name}={value}" for name, value in limits.items()],
            additional_parameters={"requeue": True, **self._slurm.options},
        )
        variables = _select_sbatch_variables(self._slurm)
        try:
            with submitit.helpers.clean_env():  # this process may itself be a job
                os.environ.update(variables)
                return executor.map_array(_RequeueableCall(), requests)
        except submitit.core.utils.FailedJobError as error:
            shutil.rmtree(job_directory)
            raise OSError(f"Slurm rejected the jobs: {error}") from None


class _RequeueableCall:
    """submitit requeues a job that has `checkpoint`. Ours resume from their own files."""

    def __call__(self, request: bytes) -> bytes:
        return handle_request(request)

    def checkpoint(self, request: bytes) -> Any:
        import submitit

        return submitit.helpers.DelayedSubmission(self, request)


def _start_watchdog(name: str) -> "subprocess.Popen[bytes]":
    """A process that cancels the named jobs when its input closes: even after `kill -9`."""
    # SIGINT first: submitit ignores a cancellation's SIGTERM, and a job that lingers holds a lock.
    cancel = 'scancel --quiet --name="$0"'
    script = f"trap '' TERM; read -r _; {cancel} --state=RUNNING --signal=INT; {cancel}"
    return subprocess.Popen(
        ["sh", "-c", script, name],
        stdin=subprocess.PIPE,
        env=_get_unfiltered_environment(),
        start_new_session=True,
    )


def _get_unfiltered_environment() -> dict[str, str]:
    """The environment, less the user's own filters, which could hide our jobs."""
    return {n: v for n, v in os.environ.items() if not n.startswith(("SQUEUE_", "SCANCEL_"))}


def _collect_replies(tasks: list[Any], name: str) -> Iterator[tuple[int, Reply]]:
    pending, absent, last_query_time = dict(enumerate(tasks)), set[str](), time.monotonic()
    while pending:
        time.sleep(_POLL_INTERVAL_SECONDS)
        lost = set[str]()
        if time.monotonic() - last_query_time > _SQUEUE_INTERVAL_SECONDS:
            # Twice in a row, since a shared disk may show a reply only after its job has ended.
            before, absent, last_query_time = (
                absent,
                _find_unlisted_job_ids(pending.values(), name),
                time.monotonic(),
            )
            lost = before & absent
        present = set(os.listdir(tasks[0].paths.folder))
        for task_index, task in list(pending.items()):
            if task.paths.result_pickle.name in present and not task.exception():
                yield task_index, pickle.loads(pending.pop(task_index).result())
            elif task.paths.result_pickle.name in present or task.job_id in lost:
                yield task_index, _create_failure_reply(pending.pop(task_index))


def _find_unlisted_job_ids(tasks: Iterable[Any], name: str) -> set[str]:
    """submitit would ask sacct, which fails on a cluster without accounting."""
    command = ["squeue", "--all", "--noheader", "--array", "--format=%i", f"--name={name}"]
    listing = subprocess.run(
        command, capture_output=True, text=True, env=_get_unfiltered_environment()
    )
    if listing.returncode:  # a busy controller says nothing about the jobs
        return set()
    return {task.job_id for task in tasks} - set(listing.stdout.split())


def _create_failure_reply(task: Any) -> Reply:
    log = task.paths.stdout
    cause = f"Slurm job {task.job_id} ended without a result"
    if not log.exists():
        return create_crash_reply(
            f"{cause} or a log: it was cancelled, or its node cannot see {log.parent}"
        )
    return create_crash_reply(f"{cause}: see {log}", log.read_text(errors="replace")[-4000:])
