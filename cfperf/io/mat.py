"""MATLAB files up to v7. Those of v7.3 are passed on to the HDF5 reader."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from cfperf.io.limits import require_memory
from cfperf.io.mat_tags import HEADER_SIZE, OCTAVE_SPARSE_LOGICAL, Entry, check_entry, list_entries
from cfperf.io.variable import FileError, Variable, wrap_array

_NUMERIC_CLASSES = ("double", "single", "int", "uint", "logical", "sparse")
_OCTAVE_STARTS = (b"# Created by Octave", b"# name: ", b"Octave-1", b"\x1f\x8b")


def list_mat_variables(path: Path, resources: ExitStack) -> list[Variable]:
    """List the variables of a .mat file without loading them."""
    with path.open("rb") as file:
        header = file.read(HEADER_SIZE)
    if header.endswith(b"\x00\x02IM") or header.startswith(b"\x89HDF"):
        from cfperf.io.hdf5 import list_hdf5_variables

        return list_hdf5_variables(path, resources)
    if header.startswith(_OCTAVE_STARTS):
        raise FileError(f"{path} is in Octave's own format: write it again with `save -v7`")
    if header[-2:] in (b"IM", b"MI"):
        return [
            _describe_variable(path, *entry[:4], partial(_load_checked, path, entry))
            for entry in list_entries(path)
            if entry.name  # MATLAB keeps the data of objects in a variable without a name
        ]
    if header.startswith(b"MATLAB "):
        raise FileError(f"{path} is truncated or damaged: its header is incomplete")
    if b"\0" not in header:
        raise FileError(f"{path} is text, not a .mat file: if `save -ascii` wrote it, name it .txt")

    import scipy.io

    return [
        _describe_variable(
            path,
            name,
            tuple(map(int, shape)),
            matlab_class,
            False,
            partial(_load_variable, path, name),
        )
        for name, shape, matlab_class in scipy.io.whosmat(path, appendmat=False)  # version 4
    ]


def _describe_variable(
    path: Path,
    name: str,
    shape: tuple[int, ...],
    matlab_class: str,
    is_complex: bool,
    load: Callable[[], Any],
) -> Variable:
    if matlab_class.startswith(_NUMERIC_CLASSES) and matlab_class != OCTAVE_SPARSE_LOGICAL:
        itemsize = (4 if matlab_class == "single" else 8) * (1 + is_complex)
        return Variable(
            path, name, shape, matlab_class, itemsize, lambda: _to_dense(load()), is_matlab=True
        )
    if matlab_class == "char":
        return Variable(path, name, shape, "text", load_text=lambda: "".join(load().ravel()))
    if matlab_class in ("cell", "struct"):
        return _describe_container(path, name, shape, matlab_class, cache(load))
    return Variable(path, name, shape, matlab_class)


def _load_checked(path: Path, entry: Entry) -> Any:
    require_memory(entry.size, f"{entry.name!r} in {path}")
    check_entry(path, entry)
    return _load_variable(path, entry.name)


def _load_variable(path: Path, name: str) -> Any:
    import scipy.io

    # mat_dtype=True would restore doubles stored as integers, but it drops imaginary parts.
    return scipy.io.loadmat(path, variable_names=[name], appendmat=False, spmatrix=False)[name]


def _to_dense(value: Any) -> NDArray[Any]:
    if hasattr(value, "toarray"):
        # toarray() trusts the indices, and SciPy's own check passes any whose last count is zero.
        value = value.tocsc()
        value.check_format(full_check=True)
        if (value.indptr[1:] < value.indptr[:-1]).any():
            raise ValueError("a sparse matrix has its columns out of order")
        return value.toarray()
    return value


def _describe_container(
    path: Path, name: str, shape: tuple[int, ...], matlab_class: str, load: Callable[[], Any]
) -> Variable:
    def load_fields() -> dict[str, Variable]:
        value = load()
        return {
            field: _describe_value(path, field, value[field].item())
            for field in value.dtype.names or ()
        }

    def load_element(index: int) -> Variable:
        element = load().T.flat[index : index + 1]
        return _describe_value(
            path, name, element[0] if matlab_class == "cell" else element.reshape(1, 1)
        )

    if matlab_class == "struct" and shape == (1, 1):
        return Variable(path, name, shape, matlab_class, load_fields=load_fields)
    return Variable(path, name, shape, matlab_class, load_element=load_element)


def _describe_value(path: Path, name: str, value: Any) -> Variable:
    """Describe a field or an element that SciPy has loaded."""
    if hasattr(value, "toarray"):
        return _describe_variable(
            path, name, value.shape, "sparse", value.dtype.kind == "c", lambda: value
        )
    if value is None:  # the content of a struct without fields
        return Variable(path, name, (), "empty")
    if type(value).__name__.startswith("Matlab"):
        return Variable(path, name, (), "MATLAB object")
    if value.dtype.kind == "U":
        return Variable(path, name, value.shape, "text")
    if value.dtype.names or value.dtype.kind == "O":
        matlab_class = "struct" if value.dtype.names else "cell"
        return _describe_container(path, name, value.shape, matlab_class, lambda: value)
    return replace(wrap_array(path, name, value), is_matlab=True)
