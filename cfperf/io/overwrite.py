"""Recognize earlier outputs, so that a mistyped output name replaces no other file."""

from collections.abc import Callable
from pathlib import Path

from cfperf.io.files import DataFile
from cfperf.io.results import METADATA_NAMES
from cfperf.io.results_csv import is_settings_line
from cfperf.io.variable import FileError

_SIGNATURE_BYTES = 1024  # holds the signature of every format that cfperf writes


class ForeignFileError(FileExistsError):
    """An output would replace a non-empty file that cfperf did not write."""


def require_replaceable(path: Path, is_own_file: Callable[[Path], bool], description: str) -> None:
    """Raise `ForeignFileError` unless `path` is missing, empty, or accepted by `is_own_file`."""
    if path.is_file() and path.stat().st_size > 0 and not is_own_file(path):
        raise ForeignFileError(f"{path} exists and is not {description}")


def read_file_start(path: Path) -> bytes:
    """Return enough of a file's first bytes to recognize its format."""
    with path.open("rb") as file:
        return file.read(_SIGNATURE_BYTES)


def is_results_file(path: Path) -> bool:
    """Return whether `path` holds cfperf's results, and no variable that was added to them."""
    if path.suffix.lower() == ".csv":  # opening it would parse every row
        return is_settings_line(read_file_start(path))
    try:
        with DataFile(path) as file:
            if file.settings is None:
                return False
            expected_names = {*file.settings["fields"], *METADATA_NAMES}
            return all(variable.name in expected_names for variable in file.variables())
    except (FileError, MemoryError):
        return False
