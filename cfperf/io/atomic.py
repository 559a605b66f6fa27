"""Write a set of files so that a failure leaves every earlier file as it was."""

import errno
import os
import secrets
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

#: Starts the name of a file that is still being written.
TEMPORARY_PREFIX = ".partial-"
_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def write_atomically(
    targets: Iterable[Path], *, inputs: Iterable[Path] = ()
) -> Iterator[dict[Path, Path]]:
    """Yield a temporary file for each target, and rename them all if the block succeeds.

    A temporary file has its target's directory and suffix. It is created on entry, so an
    unwritable directory raises OSError before any work is done.
    """
    targets = list(targets)
    _check_targets(targets, list(inputs))
    temporary_paths: dict[Path, Path] = {}
    outer_exception = sys.exception()
    try:
        for target in targets:
            name = f"{TEMPORARY_PREFIX}{secrets.token_hex(6)}{target.suffix}"
            temporary_path = target.resolve().with_name(name)
            temporary_paths[target] = temporary_path
            try:
                temporary_path.touch(exist_ok=False)
            except OSError as error:
                raise OSError(f"cannot write {target}: {error.strerror}") from error
        yield temporary_paths
        for target, temporary_path in temporary_paths.items():
            with temporary_path.open("rb") as file:
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, temporary_path)
        for target, temporary_path in temporary_paths.items():
            temporary_path.replace(target.resolve())
    except Exception as error:
        # A library that fails again while it closes its file hides the first cause.
        causes = _list_exception_chain(error, since=outer_exception)
        if any(isinstance(cause, KeyboardInterrupt) for cause in causes):
            raise KeyboardInterrupt from error
        for cause in causes:
            if targets and isinstance(cause, OSError) and cause.errno in _DISK_FULL_ERRNOS:
                disk_full_error = OSError(
                    f"cannot write {', '.join(map(str, targets))}: {cause.strerror}"
                )
                disk_full_error.errno = cause.errno
                raise disk_full_error from error
        raise
    finally:
        for temporary_path in temporary_paths.values():
            if temporary_path.exists():
                temporary_path.unlink()


def _list_exception_chain(
    error: BaseException | None, since: BaseException | None
) -> list[BaseException]:
    return (
        []
        if error is None or error is since
        else [*_list_exception_chain(error.__context__, since), error]
    )


def _check_targets(targets: list[Path], inputs: list[Path]) -> None:
    resolved = [target.resolve() for target in targets]
    for target in targets:
        if resolved.count(target.resolve()) > 1:
            raise ValueError(f"{target} is named for two outputs")
        if not target.exists():
            continue
        if not target.is_file():
            raise ValueError(f"cannot write {target}: it is not a regular file")
        if any(target.samefile(source) for source in inputs):
            raise ValueError(f"{target} is an input and will not be overwritten")
