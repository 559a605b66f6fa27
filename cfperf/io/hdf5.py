"""HDF5 files, among them MATLAB's v7.3 and Octave's, which hold the axes reversed."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from cfperf.io.variable import NUMERIC_KINDS, Variable, get_read_dtype

# Holds the compressed blocks that one chunk of drops shares with the next, along any axis.
_CHUNK_CACHE_OPTIONS = {"rdcc_nbytes": 256 << 20, "rdcc_nslots": 100_003}
_MATLAB_NUMBERS = ("double", "single", "int", "uint", "logical")
_OCTAVE_NUMBERS = ("matrix", "scalar", "bool")


def list_hdf5_variables(path: Path, resources: ExitStack) -> list[Variable]:
    """List every dataset. A variable of MATLAB or Octave has the name and shape that they show."""
    file = resources.enter_context(
        h5py.File(path, "r", locking="best-effort", **_CHUNK_CACHE_OPTIONS)
    )
    if any("OCTAVE_NEW_FORMAT" in getattr(file.get(name), "attrs", ()) for name in file):
        return [_describe_octave_node(path, name, node) for name, node in file.items()]
    variables = []

    def visit_node(name: str, node: Any) -> None:
        if _get_matlab_class(node):
            variables.append(_describe_matlab_node(path, name.replace("/", "."), node))
        elif isinstance(node, h5py.Dataset):
            variables.append(_describe_variable(path, name, node, ""))

    for name in file:
        node = file.get(name)
        if name.startswith("#") or node is None:  # the contents of cells, or a dangling link
            continue
        visit_node(name, node)
        if isinstance(node, h5py.Group) and not _get_matlab_class(node):
            node.visititems(lambda inner, child, group=name: visit_node(f"{group}/{inner}", child))
    return variables


def _get_matlab_class(node: Any) -> str:
    return np.asarray(node.attrs.get("MATLAB_class", "")).astype(str).item()


def _describe_matlab_node(path: Path, name: str, node: Any) -> Variable:
    matlab_class = _get_matlab_class(node)
    if "MATLAB_sparse" in node.attrs:
        return Variable(path, name, (), "sparse (save full() of it)")
    if "MATLAB_empty" in node.attrs:
        return Variable(path, name, (), "empty")
    if isinstance(node, h5py.Group):
        return _describe_matlab_struct(path, name, node)
    if h5py.check_ref_dtype(node.dtype):
        references = cache(lambda: node[()].ravel())  # reversed axes make this column-major

        def load_element(index: int) -> Variable:
            return _describe_matlab_node(path, name, node.file[references()[index]])

        return Variable(path, name, node.shape[::-1], "cell", load_element=load_element)
    if matlab_class and not matlab_class.startswith(_MATLAB_NUMBERS):
        return Variable(path, name, node.shape[::-1], matlab_class)
    return _describe_variable(path, name, node, matlab_class)


def _describe_matlab_struct(path: Path, name: str, group: Any) -> Variable:
    """A struct array stores each field as an array of references that has no class."""
    load_fields = cache(
        lambda: {key: _describe_matlab_node(path, key, node) for key, node in group.items()}
    )
    first: Any = next(iter(group.values()), None)
    is_array = (
        isinstance(first, h5py.Dataset)
        and h5py.check_ref_dtype(first.dtype)
        and not _get_matlab_class(first)
    )
    if not is_array:
        return Variable(path, name, (1, 1), "struct", load_fields=load_fields)

    def load_element_fields(index: int) -> dict[str, Variable]:
        fields = load_fields().items()
        return {key: field.load_element(index) for key, field in fields if field.load_element}

    def load_element(index: int) -> Variable:
        load = partial(load_element_fields, index)
        return Variable(path, name, (1, 1), "struct", load_fields=load)

    return Variable(path, name, first.shape[::-1], "struct", load_element=load_element)


def _describe_octave_node(path: Path, name: str, node: Any) -> Variable:
    kind, value = node["type"].asstr()[()], node["value"]
    if "OCTAVE_EMPTY_MATRIX" in node.attrs:
        return Variable(path, name, (), "empty")
    if kind == "scalar struct":

        def load_fields() -> dict[str, Variable]:
            return {key: _describe_octave_node(path, key, field) for key, field in value.items()}

        return Variable(path, name, (1, 1), "struct", load_fields=load_fields)
    if kind == "cell":
        keys = sorted(set(value) - {"dims"}, key=lambda key: int(key.lstrip("_")))

        def load_element(index: int) -> Variable:
            return _describe_octave_node(path, name, value[keys[index]])

        shape = tuple(value["dims"][()].tolist()[::-1])
        return Variable(path, name, shape, kind, load_element=load_element)
    if kind.startswith(("sparse", "struct")) or kind.endswith("range"):
        return Variable(path, name, (), f"{kind} (use save -v7)")
    if kind.endswith(_OCTAVE_NUMBERS):
        return _describe_variable(path, name, value, kind.removeprefix("complex "))
    return Variable(path, name, (), "text" if kind.endswith("string") else kind)


def _describe_variable(path: Path, name: str, dataset: Any, matlab_class: str) -> Variable:
    shape, dtype = dataset.shape or (), dataset.dtype
    if matlab_class:
        shape = shape[::-1]
    is_unwritten = dataset.size != 0 and not (dataset.is_virtual or dataset.id.get_storage_size())
    if is_unwritten or "MATLAB_empty" in dataset.attrs:
        return Variable(path, name, shape, "empty")
    if h5py.check_string_dtype(dtype) and shape == ():
        return Variable(path, name, (), "text", load_text=lambda: dataset.asstr()[()])
    is_complex = dtype.names == ("real", "imag")
    if not (dtype.kind in NUMERIC_KINDS or is_complex):
        return Variable(path, name, shape, matlab_class or ("compound" if dtype.names else "text"))
    kind = "complex " * is_complex + (matlab_class or (dtype[0] if is_complex else dtype).name)
    outer_axis = len(shape) - 1 if matlab_class else 0
    read = partial(_read_dataset, dataset, bool(matlab_class))
    variable = Variable(
        path, name, shape, kind, get_read_dtype(dtype).itemsize, read, read, outer_axis
    )
    return replace(variable, is_matlab=bool(matlab_class))


def _read_dataset(
    dataset: Any, reverse: bool, axis: int | None = None, start: int = 0, stop: int = 0
) -> NDArray[Any]:
    index = [slice(None)] * dataset.ndim
    if axis is not None:
        index[-1 - axis if reverse else axis] = slice(start, stop)
    array = np.asarray(dataset[tuple(index)])
    if array.dtype.names:
        parts = array
        array = np.empty(parts.shape, np.result_type(parts.dtype[0], np.complex64))
        array.real, array.imag = parts["real"], parts["imag"]
    return array.T if reverse else array
