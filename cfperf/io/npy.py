"""NumPy's .npy and .npz files. Pickled objects are listed but never loaded."""

import math
import os
import zipfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from cfperf.io.limits import format_size
from cfperf.io.variable import NUMERIC_KINDS, FileError, Variable, get_read_dtype


@dataclass(frozen=True)
class _Header:
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]
    offset: int


def list_npy_variables(path: Path, resources: ExitStack) -> list[Variable]:
    """List the one array of a .npy file. It streams along any axis."""
    file = resources.enter_context(path.open("rb"))
    header = _read_header(file, path.stat().st_size, path)
    if header.dtype.kind not in NUMERIC_KINDS:
        return [Variable(path, path.stem, header.shape, _get_type_name(header.dtype))]
    load = partial(np.load, path, allow_pickle=False)
    load_range = partial(_read_range, file.fileno(), header)
    layout = (header.shape, header.dtype.name, get_read_dtype(header.dtype).itemsize)
    outer_axis = len(header.shape) - 1 if header.fortran_order else 0
    return [Variable(path, path.stem, *layout, load, load_range, outer_axis)]


def list_npz_variables(path: Path, resources: ExitStack) -> list[Variable]:
    """List the arrays of a .npz file."""
    if not zipfile.is_zipfile(path):
        raise FileError(f"{path} is truncated or not a .npz file: it has no table of contents")
    archive = resources.enter_context(zipfile.ZipFile(path))
    members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
    return [_describe_npz_member(path, archive, member) for member in members]


def _describe_npz_member(path: Path, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Variable:
    def load() -> NDArray[Any]:
        with archive.open(member) as file:
            return npy_format.read_array(file, allow_pickle=False)

    with archive.open(member) as file:
        header = _read_header(file, member.file_size, path)
    name, dtype = member.filename.removesuffix(".npy"), header.dtype
    if dtype.kind == "U" and header.shape == ():
        return Variable(path, name, (), "text", load_text=lambda: str(load()))
    if dtype.kind not in NUMERIC_KINDS:
        return Variable(path, name, header.shape, _get_type_name(dtype))
    return Variable(path, name, header.shape, dtype.name, get_read_dtype(dtype).itemsize, load)


def _get_type_name(dtype: np.dtype[Any]) -> str:
    return "record" if dtype.names else "text" if dtype.kind in "SU" else dtype.name


def _read_header(file: IO[bytes], file_size: int, path: Path) -> _Header:
    is_first_version = npy_format.read_magic(file) == (1, 0)
    read = (
        npy_format.read_array_header_1_0 if is_first_version else npy_format.read_array_header_2_0
    )
    header = _Header(*read(file), offset=file.tell())
    if any(length < 0 for length in header.shape):
        raise ValueError(f"its header gives the shape {header.shape}")
    required_bytes = math.prod(header.shape) * header.dtype.itemsize
    if not header.dtype.hasobject and required_bytes > file_size - header.offset:
        raise FileError(
            f"{path} is truncated: an array of shape {header.shape} needs "
            f"{format_size(required_bytes)}, and "
            f"{format_size(required_bytes - file_size + header.offset)} of it is missing"
        )
    return header


def _read_range(descriptor: int, header: _Header, axis: int, start: int, stop: int) -> NDArray[Any]:
    """Read contiguous runs. A memory map would keep every page it touched resident."""
    shape = header.shape
    if header.fortran_order:
        shape, axis = shape[::-1], len(shape) - 1 - axis
    chunk = np.empty((*shape[:axis], stop - start, *shape[axis + 1 :]), header.dtype)
    step = math.prod(shape[axis + 1 :]) * header.dtype.itemsize
    for index, run in enumerate(chunk.reshape(math.prod(shape[:axis]), -1).view(np.uint8)):
        position, remaining = header.offset + (index * shape[axis] + start) * step, run.data
        while remaining:
            count = os.preadv(descriptor, [remaining], position)
            if count == 0:
                raise EOFError("it became shorter while it was being read")
            position, remaining = position + count, remaining[count:]
    return chunk.T if header.fortran_order else chunk
