"""A job's outcome, and the serialization of requests and replies between processes."""

import os
import pickle
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import cloudpickle

from cfperf.executor.ranks import TORCHRUN_VARIABLE

#: An outcome's value, error, details and died.
Reply = tuple[Any, str | None, str, bool]

# Their messages are written for users; any other exception is clearer with its class.
_USER_FACING_ERRORS = (ValueError, OSError, RuntimeError)


class JobFailed(RuntimeError):
    """A job raised an exception, or its process died."""


@dataclass(frozen=True)
class Outcome[J, R]:
    """The return value or the error of one job.

    Example:
        >>> Outcome(index=0, job=3, value=9).result()
        9
    """

    #: The index of the job in the submitted sequence.
    index: int
    #: The argument that the function was called with.
    job: J
    #: The return value, or None if the job failed.
    value: R | None = None
    #: The error message, or None if the job succeeded.
    error: str | None = None
    #: The traceback, where there is one.
    details: str = field(default="", repr=False)
    #: Whether the job's process ended without a reply, so that a retry may succeed.
    died: bool = False

    def result(self) -> R:
        """Return the value, or raise `JobFailed`."""
        if self.error is not None:
            failure = JobFailed(self.error)
            failure.add_note(self.details)
            raise failure
        return self.value  # type: ignore[return-value]


def try_call(function: Callable[[Any], Any], job: Any) -> Reply:
    try:
        return function(job), None, "", False
    except Exception as error:
        message = isinstance(error, _USER_FACING_ERRORS) and str(error)
        cause = message or f"{type(error).__name__}: {error}".removesuffix(": ")
        return None, cause, traceback.format_exc(), False


def create_crash_reply(cause: str, details: str = "") -> Reply:
    return None, cause, details, True


def serialize_call(function: Callable[[Any], Any], job: Any) -> bytes:
    """Pickle the call with the working directory and `sys.path` that it depends on."""
    return pickle.dumps((os.getcwd(), sys.path, cloudpickle.dumps((function, job))))


def handle_request(request: bytes) -> bytes:
    """Execute a request from `serialize_call`, and return its pickled `Reply`."""
    reply = try_call(_execute_request, request)
    return reply[0] or pickle.dumps(reply)


def _execute_request(request: bytes) -> bytes:
    working_directory, sys.path[:], call = pickle.loads(request)
    os.chdir(working_directory)
    os.environ.pop(TORCHRUN_VARIABLE, None)
    function, job = pickle.loads(call)
    return cloudpickle.dumps((function(job), None, "", False))


def get_thread_limit_variables(threads: int) -> dict[str, str]:
    """Return the environment variables that limit torch and BLAS to `threads` threads."""
    return {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "OPENBLAS", "MKL")}
