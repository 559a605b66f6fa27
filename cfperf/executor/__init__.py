"""Run many independent jobs in this process, in local processes or as Slurm job arrays."""

from collections.abc import Callable, Generator, Iterable
from contextlib import ExitStack
from typing import Any

from cfperf.executor.local import ProcessPoolBackend
from cfperf.executor.outcome import JobFailed, Outcome, try_call
from cfperf.executor.slurm import Slurm, SlurmArrayBackend
from cfperf_kernels.runtime.backends import resolve_thread_count

__all__ = ["Executor", "JobFailed", "Outcome", "Slurm"]


_MAX_WORKERS = 4096


class Executor(ExitStack):
    """Maps a function over jobs. Leaving its `with` block ends whatever is still running.

    Args:
        workers: how many jobs run at once. By default one for each core, or on Slurm all of them.
            A single local worker is this process itself.
        threads: the cores for each job. By default an equal fraction, or on Slurm one.
        slurm: run on a cluster, with these resources for each job.
        isolated: give even a single worker its own process, so that a crash is only a failure.

    Example:
        >>> with Executor(workers=1) as executor:
        ...     [done.error or done.value for done in executor.map(lambda x: 1 / x, [4, 0])]
        [0.25, 'ZeroDivisionError: division by zero']
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        threads: int | None = None,
        slurm: Slurm | None = None,
        isolated: bool = False,
    ) -> None:
        super().__init__()
        for name, count in (("workers", workers), ("threads", threads)):
            if count is not None and not (type(count) is int and 1 <= count <= _MAX_WORKERS):
                raise ValueError(f"{name} must be from 1 to {_MAX_WORKERS}, not {count!r}")
        self.slurm, core_count = slurm, resolve_thread_count(None)
        self.workers = workers or (_MAX_WORKERS if slurm else max(core_count // (threads or 1), 1))
        threads_per_job = threads or (1 if slurm else max(core_count // self.workers, 1))
        self._backend: ProcessPoolBackend | SlurmArrayBackend | None = None
        if slurm:
            self._backend = SlurmArrayBackend(slurm, self.workers, threads_per_job)
        elif self.workers > 1 or isolated:
            self._backend = ProcessPoolBackend(self.workers, threads_per_job)
        if self._backend:
            self.callback(self._backend.close)
        #: What a job should pass to the solvers or to `learn.train` as `threads`.
        self.threads = threads_per_job if self._backend else threads

    def map[J, R](
        self, function: Callable[[J], R], jobs: Iterable[J]
    ) -> Generator[Outcome[J, R], Any, None]:
        """Yield the outcome of `function(job)` for each job, in the order in which they finish.

        A job that raises, or whose process dies, yields an outcome with an `error`, and the rest
        go on. The function, the jobs and the values are cloudpickled; bind shared arguments
        with `functools.partial`. Local workers last from one `map` to the next, and so does what
        they import or cache. Slurm may stop a job and call it again, so a long one should resume
        from files of its own. Finish or close one `map` before starting the next.
        """
        if self._backend:
            yield from self._backend.map(function, enumerate(jobs))
        else:
            for index, job in enumerate(jobs):
                yield Outcome(index, job, *try_call(function, job))
