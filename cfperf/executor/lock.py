"""A directory that one process at a time may work in, on any node."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOCK_FILE = ".lock"


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and take an exclusive `flock`, which the OS releases on exit.

    The lock is on a file that is open for writing, because NFS passes only such a lock to the
    server: a lock on the directory would be local to one node.
    """
    path = directory / LOCK_FILE
    while True:
        directory.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise OSError(f"another process is working in {directory}") from None
            if not _is_linked(file.fileno(), path):
                continue  # the previous owner removed the file between `open` and `flock`
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return


def _is_linked(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False
