"""An array in a file, loaded on demand, entirely or in slices."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io.limits import require_memory

NUMERIC_KINDS = "biufc"
_ADVICE = {
    "MATLAB table": ": convert it with table2array",
    "object": ": save the arrays themselves, as with numpy.savez",
}


class FileError(ValueError):
    """A file cannot be read. The message names the file and the cause."""


@contextmanager
def translate_read_errors(path: Path) -> Iterator[None]:
    """Convert any exception that a format's library raises on a damaged file to FileError."""
    try:
        yield
    except (FileError, MemoryError):
        raise
    except Exception as error:
        raise FileError(f"{path} is damaged or not a {path.suffix} file: {error}") from error


@contextmanager
def name_file_in_errors(path: Path) -> Iterator[None]:
    """Prefix the message of a ValueError about a file's content with the file's path."""
    try:
        yield
    except FileError:
        raise
    except ValueError as error:
        raise FileError(f"{path}: {str(error).strip()}") from error


@dataclass(frozen=True)
class Variable:
    """A named array in a file."""

    #: The file that holds the variable.
    path: Path
    #: The variable's name in that file.
    name: str
    #: The lengths of its axes.
    shape: tuple[int, ...]
    #: Its type, as the file format names it.
    kind: str
    #: The bytes that an element takes once it is read.
    itemsize: int = 8
    #: Reads the whole array. None if the variable holds no numbers.
    load: Callable[[], NDArray[Any]] | None = None
    #: Reads `(axis, start, stop)` alone, in the formats that stream.
    load_range: Callable[[int, int, int], NDArray[Any]] | None = None
    #: The axis whose slices are contiguous in the file.
    outer_axis: int = 0
    #: Reads the variable as a string. None if it holds no text.
    load_text: Callable[[], str] | None = None
    #: Returns the fields of a MATLAB struct, by name.
    load_fields: "Callable[[], dict[str, Variable]] | None" = None
    #: Returns an element of a MATLAB cell or struct array, by its column-major index from 0.
    load_element: "Callable[[int], Variable] | None" = None
    #: Returns a table's columns, by a heading or a range of headings, if it has them.
    find_columns: "Callable[[str], Variable | None] | None" = None
    #: The axis names, where the file records them.
    axes: tuple[str, ...] | None = None
    #: For a table with index columns, the heading behind each axis.
    axis_headings: tuple[str, ...] | None = None
    #: MATLAB and Octave omit trailing axes of length one, and usually put the drops last.
    is_matlab: bool = False
    #: Why the variable cannot be read, where its `kind` does not say so.
    error: str | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def read(self) -> NDArray[Any]:
        """Return the whole array, with integers widened to float64."""
        return _convert_to_read_dtype(self._cached_array)

    def read_range(self, axis: int, start: int, stop: int) -> NDArray[Any]:
        """Return the slice from `start` to `stop` along `axis`, with integers widened."""
        if self.load_range is None or self.size == 0:
            return _convert_to_read_dtype(
                self._cached_array[(*[slice(None)] * axis, slice(start, stop))]
            )
        size = self.size // self.shape[axis] * (stop - start) * self.itemsize
        require_memory(size, f"one chunk of {self._description}")
        with translate_read_errors(self.path):
            return _convert_to_read_dtype(self.load_range(axis, start, stop))

    def require_numbers(self) -> None:
        if self.error:
            raise FileError(f"{self.path}: {self.error}")
        if self.load is None:
            advice = _ADVICE.get(self.kind, "")
            raise FileError(
                f"{self.name!r} in {self.path} is of type {self.kind}, not a numeric array{advice}"
            )

    @property
    def _description(self) -> str:
        return f"{self.name!r} in {self.path}, of shape {self.shape},"

    @cached_property
    def _cached_array(self) -> NDArray[Any]:
        self.require_numbers()
        assert self.load is not None
        advice = "" if self.load_range else "save it as .npy, HDF5 or MAT v7.3, which stream"
        require_memory(self.size * self.itemsize, self._description, advice)
        with translate_read_errors(self.path):
            array = self.load()
            if array.shape != self.shape or array.dtype.kind not in NUMERIC_KINDS:
                raise ValueError(
                    f"{self.name!r} has another shape or dtype than its header declares"
                )
        return array


def wrap_array(path: Path, name: str, array: NDArray[Any]) -> Variable:
    """Describe an array that has been read already."""
    load = (lambda: array) if array.dtype.kind in NUMERIC_KINDS else None
    return Variable(
        path, name, array.shape, array.dtype.name, get_read_dtype(array.dtype).itemsize, load
    )


def get_read_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    """Integers widen, since MATLAB stores integral doubles as uint8, in which arithmetic wraps."""
    if stored.kind not in "iufc":
        return stored
    single, double = ("c8", "c16") if stored.kind == "c" else ("f4", "f8")
    return np.dtype(single if stored.newbyteorder("=") == single else double)


def _convert_to_read_dtype(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(get_read_dtype(array.dtype), copy=False)
