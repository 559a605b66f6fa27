"""Worker processes on this machine.

The standard pools fail every job when one worker dies, and their workers outlive a killed parent.
"""

import itertools
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from cfperf.executor.outcome import (
    Outcome,
    Reply,
    create_crash_reply,
    get_thread_limit_variables,
    handle_request,
    serialize_call,
)

# Ctrl-C, SIGHUP and a batch system's SIGTERM reach every process. They are the parent's to handle,
# and must not look to it like the failure of a job.
_WORKER_SCRIPT = """
import signal, sys
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
sys.path[:] = sys.argv[2:]
from cfperf.executor.local import serve_requests
serve_requests(int(sys.argv[1]))
""".strip()


class ProcessPoolBackend:
    """Starts workers as they are needed, and replaces any that die."""

    def __init__(self, size: int, threads: int) -> None:
        self._size, self._threads = size, threads
        self._workers: list[_Worker] = []

    def map(
        self, function: Callable[[Any], Any], jobs: Iterator[tuple[int, Any]]
    ) -> Iterator[Outcome[Any, Any]]:
        busy: dict[Any, tuple[_Worker, int, Any]] = {}

        def start_jobs() -> None:
            for index, job in itertools.islice(jobs, self._size - len(busy)):
                request, worker = serialize_call(function, job), self._get_idle_worker()
                busy[worker.connection] = (worker, index, job)
                worker.send(request)

        try:
            start_jobs()
            while busy:
                worker, index, job = busy[connection := wait(list(busy))[0]]
                outcome = Outcome(index, job, *worker.receive())
                del busy[connection]
                start_jobs()  # first, so that no worker waits for the caller
                yield outcome
        finally:
            for worker, *_ in busy.values():
                worker.stop()

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()

    def _get_idle_worker(self) -> "_Worker":
        for worker in [w for w in self._workers if not w.is_busy]:
            if worker.process.poll() is None:
                return worker
            worker.stop()
            self._workers.remove(worker)
        self._workers.append(_Worker(self._threads))
        return self._workers[-1]


class _Worker:
    def __init__(self, threads: int) -> None:
        self.is_busy = False
        self.connection, child_connection = Pipe()
        with child_connection:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    _WORKER_SCRIPT,
                    str(child_connection.fileno()),
                    *map(str, sys.path),
                ],
                stdin=subprocess.PIPE,
                pass_fds=[child_connection.fileno()],
                env=os.environ | get_thread_limit_variables(threads),
            )

    def send(self, request: bytes) -> None:
        self.is_busy = True
        with suppress(ConnectionError):  # `receive` reports the crash
            self.connection.send_bytes(request)

    def receive(self) -> Reply:
        try:
            reply = self.connection.recv_bytes()
        except (EOFError, OSError):
            status = self.process.wait()
            self.stop()
            if status < 0:
                hint = "; it may have run out of memory" * (status == -signal.SIGKILL)
                return create_crash_reply(f"its process died of signal {-status}{hint}")
            return create_crash_reply(f"its process exited with status {status}")
        self.is_busy = False
        return pickle.loads(reply)

    def stop(self) -> None:
        with self.process, self.connection:
            self.process.kill()
        self.is_busy = False


def serve_requests(descriptor: int) -> None:
    """Run a worker's main loop: handle requests until the parent process exits."""
    os.set_inheritable(descriptor, False)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    connection: Connection[Any, Any] = Connection(descriptor)
    with suppress(EOFError, ConnectionError):
        while True:
            reply = handle_request(connection.recv_bytes())
            sys.stdout.flush()
            connection.send_bytes(reply)


def _exit_with_parent() -> None:
    os.read(0, 1)  # nothing is ever written: this returns when the parent's end closes
    os._exit(1)
