"""List the variables of a MAT v5 file, and check the framing of one before SciPy reads it.

SciPy cannot list a file that holds a string, table or other object. It lists a truncated file
without an error, and crashes the interpreter on an element of an unknown type.
"""

import itertools
import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from cfperf.io.limits import format_size
from cfperf.io.variable import FileError

HEADER_SIZE = 128
#: Octave stores the indices of a sparse logical under a dense class, where SciPy misreads them.
OCTAVE_SPARSE_LOGICAL = "sparse logical (save full() of it)"

_DATA_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_INT32, _MATRIX, _COMPRESSED = 5, 14, 15
_INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]
_LEAF_CLASSES = ["char", "sparse", "double", "single", *_INTEGERS]
_CLASSES = dict(enumerate(["cell", "struct", "object", *_LEAF_CLASSES, "function", "opaque"], 1))
_COMPLEX_FLAG, _LOGICAL_FLAG = 0x800, 0x200
_MAX_FIELD_BYTES = 1024  # of a name or a shape, in bytes


class Entry(NamedTuple):
    """What a variable's header says. `size` is in bytes, once it is decompressed."""

    name: str
    shape: tuple[int, ...]
    kind: str
    is_complex: bool
    position: int
    size: int


class _Element(NamedTuple):
    kind: int
    start: int
    stop: int


class _VariableReader:
    """One variable's bytes, which are read forwards and decompressed only as far as needed."""

    def __init__(self, file: BinaryIO, position: int) -> None:
        file.seek(HEADER_SIZE - 2)
        self.order = "<" if file.read(2) == b"IM" else ">"
        file.seek(position)
        kind, length = struct.unpack(f"{self.order}II", file.read(8).ljust(8, b"\0"))
        self.end_in_file, self._file, self._position = position + 8 + length, file, position
        self._inflater = zlib.decompressobj() if kind == _COMPRESSED else None
        self._buffer, self._buffer_start = b"", 0

    def read(self, start: int, stop: int) -> bytes:
        if self._inflater is None:
            self._file.seek(self._position + start)
            return self._file.read(stop - start)
        while (missing := stop - self._buffer_start - len(self._buffer)) > 0:
            compressed = self._inflater.unconsumed_tail or self._file.read(1 << 16)
            decompressed = self._inflater.decompress(compressed, min(missing, 1 << 20))
            if not decompressed and (self._inflater.eof or not compressed):
                raise ValueError("a compressed variable ends early")
            consumed_count = max(min(start - self._buffer_start, len(self._buffer)), 0)
            self._buffer_start += consumed_count
            self._buffer = self._buffer[consumed_count:] + decompressed
        return self._buffer[start - self._buffer_start : stop - self._buffer_start]

    def read_integers(self, start: int, stop: int) -> tuple[int, ...]:
        stop = min(stop, start + _MAX_FIELD_BYTES)
        return struct.unpack(f"{self.order}{(stop - start) // 4}I", self.read(start, stop))

    def read_matrix(self) -> _Element:
        kind, length = self.read_integers(0, 8)
        if kind != _MATRIX or length == 0:
            raise ValueError(f"no variable starts at byte {self._position}")
        return _Element(kind, 8, 8 + length)

    def iterate_elements(self, matrix: _Element) -> Iterator[_Element]:
        position = matrix.start
        while position < matrix.stop:
            kind, length = self.read_integers(position, position + 8)
            start, position = position + 8, position + 8 + length + -length % 8
            if kind >> 16:  # a small element, packed into its tag
                kind, length, start, position = kind & 0xFFFF, kind >> 16, start - 4, start
            if kind not in _DATA_TYPES | {_MATRIX} or start + length > min(position, matrix.stop):
                raise ValueError(f"the variable at byte {self._position} has an invalid element")
            yield _Element(kind, start, start + length)


def list_entries(path: Path) -> Iterator[Entry]:
    """Read each variable's header. Raises ValueError unless the variables fill the file."""
    position, size = HEADER_SIZE, path.stat().st_size
    with path.open("rb") as file:
        while position < size:
            reader = _VariableReader(file, position)
            if (end := reader.end_in_file) > size:
                raise FileError(
                    f"{path} is truncated: its variables need at least {format_size(end)}, "
                    f"and {format_size(end - size)} of that is missing"
                )
            matrix = reader.read_matrix()
            yield Entry(*_read_array_header(reader, matrix)[:4], position, matrix.stop)
            position = end


def check_entry(path: Path, entry: Entry) -> None:
    """Raise ValueError unless every array in the variable has the elements that its class needs."""
    with path.open("rb") as file:
        reader = _VariableReader(file, entry.position)
        _check_matrix(reader, reader.read_matrix(), f"{entry.name!r} in {path}")


def _read_array_header(
    reader: _VariableReader, matrix: _Element
) -> tuple[str, tuple[int, ...], str, bool, Iterator[_Element]]:
    """An array's name, shape and class, whether it is complex, and its remaining elements."""
    elements = reader.iterate_elements(matrix)

    def get_next_range() -> tuple[int, int]:
        if (element := next(elements, None)) is None or element.kind == _MATRIX:
            raise ValueError("an array's header is incomplete")
        return element.start, min(element.stop, element.start + _MAX_FIELD_BYTES)

    flags, _ = reader.read_integers(*get_next_range())
    if (kind := _CLASSES.get(flags & 0xFF)) is None:
        raise ValueError(f"an array has the unknown class {flags & 0xFF}")
    shape = () if kind == "opaque" else reader.read_integers(*get_next_range())
    name = reader.read(*get_next_range()).decode("latin1")
    if kind == "opaque":
        get_next_range()
        kind = f"MATLAB {reader.read(*get_next_range()).decode('latin1')}"
    elif flags & _LOGICAL_FLAG and kind != "sparse":
        values = next(elements, None)
        kind = OCTAVE_SPARSE_LOGICAL if values and values.kind == _INT32 else "logical"
        elements = itertools.chain(filter(None, [values]), elements)
    return name, shape, kind, bool(flags & _COMPLEX_FLAG), elements


def _check_matrix(reader: _VariableReader, matrix: _Element, owner: str) -> None:
    _, shape, kind, is_complex, elements = _read_array_header(reader, matrix)
    if kind == OCTAVE_SPARSE_LOGICAL:
        raise FileError(f"{owner} has a field of type {kind}")
    if kind != "sparse" and math.prod(shape) > matrix.stop - matrix.start:
        raise ValueError(f"an array of shape {shape} has too few values")
    if kind in (*_LEAF_CLASSES, "logical"):
        # The values; two index arrays before them if sparse, and imaginary parts after them.
        expected = 1 + 2 * (kind == "sparse") + is_complex
        if [element.kind == _MATRIX for element in elements] != [False] * expected:
            raise ValueError(f"an array of shape {shape} has the wrong data elements")
        return
    for element in elements:
        if element.kind == _MATRIX and element.stop > element.start:
            _check_matrix(reader, element, owner)
