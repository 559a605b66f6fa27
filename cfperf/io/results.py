"""Store results with their settings, in chunks, as .npz, .mat, HDF5 or CSV."""

import json
import math
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io import results_csv
from cfperf.io.limits import format_size, require_disk, require_memory

FORMAT = "cfperf-results"
#: Version 2 stores a .mat file's integers as doubles, and numbers its pilots from 1.
FORMAT_VERSION = 2
#: The variables of a results file besides its fields.
METADATA_NAMES = ("format_version", "settings")
MAX_MAT_VARIABLE = 2**31 - 1024  # MATLAB's limit below v7.3, less the variable's header

Arrays = Mapping[str, NDArray[Any]]
Settings = Mapping[str, Any]
_Store = Callable[[Any, Arrays], None]
_STREAM_ADVICE = "write .h5, which streams, or store fewer fields"


class ResultWriter(ExitStack):
    """Collects chunks along the first batch axis. The file is complete when the block ends.

    `axes` gives each field's axis names, batch axes included. `path` is not written atomically, so
    take it from `atomic.write_atomically`.
    """

    def __init__(
        self,
        path: Path,
        batch_shape: tuple[int, ...],
        axes: Mapping[str, Sequence[str]],
        settings: Settings,
    ) -> None:
        super().__init__()
        check_suffix(path)
        self._path, self._batch_shape = path, batch_shape
        self._axes, self._settings = axes, settings
        self._store: _Store | None = None
        self._written_count = 0

    def append(self, arrays: Arrays) -> None:
        """Add the next drops. Every chunk has the same fields."""
        if self._store is None:
            self._store = self.enter_context(self._open_writer(arrays))
        if not self._batch_shape:
            self._store(..., arrays)
            return
        count = len(next(iter(arrays.values())))
        self._store(slice(self._written_count, self._written_count + count), arrays)
        self._written_count += count

    def _open_writer(self, arrays: Arrays) -> AbstractContextManager[_Store]:
        fields = {
            name: {
                "axes": list(self._axes[name]),
                "shape": [*self._batch_shape, *array.shape[len(self._batch_shape) :]],
                "dtype": array.dtype.name,
            }
            for name, array in arrays.items()
        }
        layout = {"batch_shape": list(self._batch_shape), "fields": fields}
        settings = {"format": FORMAT, "format_version": FORMAT_VERSION, **self._settings, **layout}
        require_disk(sum(map(_get_field_bytes, fields.values())), self._path.parent, "the results")
        return _WRITERS[self._path.suffix.lower()](self._path, settings)


def check_suffix(path: Path) -> None:
    """Raise ValueError unless results can be written in the format that `path` names."""
    if path.suffix.lower() not in _WRITERS:
        raise ValueError(f"cannot write results to {path}: use {', '.join(_WRITERS)}")


def _get_field_bytes(field: Settings) -> int:
    return math.prod(field["shape"]) * np.dtype(field["dtype"]).itemsize


def _create_metadata(settings: Settings) -> dict[str, Any]:
    return dict(zip(METADATA_NAMES, (FORMAT_VERSION, json.dumps(settings)), strict=True))


def _create_store_function(destination: Mapping[str, Any]) -> _Store:
    def store_chunk(rows: Any, arrays: Arrays) -> None:
        for name, array in arrays.items():
            destination[name][rows] = array

    return store_chunk


def _allocate_fields(settings: Settings) -> dict[str, Any]:
    fields = settings["fields"]
    require_memory(sum(map(_get_field_bytes, fields.values())), "the results", _STREAM_ADVICE)
    return {name: np.empty(field["shape"], field["dtype"]) for name, field in fields.items()}


@contextmanager
def _write_npz(path: Path, settings: Settings) -> Iterator[_Store]:
    arrays = _allocate_fields(settings)
    yield _create_store_function(arrays)
    with path.open("wb") as file:
        np.savez(file, **arrays, **_create_metadata(settings))


@contextmanager
def _write_mat(path: Path, settings: Settings) -> Iterator[_Store]:
    import scipy.io

    # MATLAB rounds every expression that has an integer operand: 1 - int64(20) / 200 is 1.
    fields = settings["fields"]
    integer_names = [name for name in fields if np.dtype(fields[name]["dtype"]).kind in "iu"]
    as_double = {name: {**fields[name], "dtype": "float64"} for name in integer_names}
    settings = {**settings, "fields": fields | as_double}
    for name, field in settings["fields"].items():
        if _get_field_bytes(field) > MAX_MAT_VARIABLE:
            raise ValueError(
                f"{name} would need {format_size(_get_field_bytes(field))}, and a variable in a "
                f".mat file holds 2 GiB: {_STREAM_ADVICE}"
            )
    arrays = _allocate_fields(settings)
    yield _create_store_function(arrays)
    if (pilots := arrays.get("pilots")) is not None:
        # cfperf's own labels are integers from 0. Labels from a file are floats in any numbering.
        pilots += 1 if "pilots" in integer_names else 1 - pilots.min(initial=1)
    metadata = _create_metadata(settings) | {"format_version": float(FORMAT_VERSION)}
    scipy.io.savemat(str(path), arrays | metadata, appendmat=False, oned_as="column")


@contextmanager
def _write_hdf5(path: Path, settings: Settings) -> Iterator[_Store]:
    import h5py

    # Through a Python file, a full disk is an ordinary OSError that leaves HDF5 able to close.
    with path.open("w+b") as raw:
        file = h5py.File(raw, "w")
        try:
            file.update(_create_metadata(settings))
            datasets = {
                name: file.create_dataset(name, tuple(field["shape"]), field["dtype"])
                for name, field in settings["fields"].items()
            }
            assign = _create_store_function(datasets)

            def store_chunk(rows: Any, arrays: Arrays) -> None:
                assign(rows, arrays)
                # Starts writeback while the next chunk is solved, and frees the cached pages.
                if sys.platform == "linux":
                    os.posix_fadvise(raw.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

            yield store_chunk
        except BaseException:
            with suppress(Exception):
                file.close()
            raise
        file.close()


@contextmanager
def _write_csv(path: Path, settings: Settings) -> Iterator[_Store]:
    def store_chunk(rows: Any, arrays: Arrays) -> None:
        drops = math.prod(next(iter(arrays.values())).shape[: len(settings["batch_shape"])])
        if drops:
            results_csv.write_rows(file, arrays, drops)

    with path.open("w", encoding="utf-8", newline="") as file:
        results_csv.write_header(file, settings)
        yield store_chunk


_WRITERS = {
    ".npz": _write_npz,
    ".mat": _write_mat,
    ".h5": _write_hdf5,
    ".hdf5": _write_hdf5,
    ".csv": _write_csv,
}
