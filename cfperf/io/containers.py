"""MATLAB's structs, struct arrays and cell arrays: index them, list them and stack them."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io.variable import FileError, Variable

_ACCESSOR = re.compile(r"\.\w+|\{[^{}]*\}|\([^()]*\)")
_EXPRESSION = re.compile(rf"(\w+)((?:{_ACCESSOR.pattern})*)")
_MAX_LISTED_ELEMENTS = 8  # of a cell array that does not stack, so that a listing fits a screen


def split_expressions(text: str) -> list[str]:
    """Split at the commas that are outside brackets."""
    return [part.strip() for part in re.split(r",(?![^{}()]*[})])", text)]


def evaluate_expression(variables: Mapping[str, Variable], text: str) -> Variable | None:
    """Return what `beta{2}`, `setup(2).beta` or `params.noise` names, or None if it is absent.

    A cell array, or a field of a whole struct array, is stacked.
    """
    if text in variables:
        return _stack_elements(variables[text])
    match = _EXPRESSION.fullmatch(text)
    if match is None or match[1] not in variables or variables[match[1]].find_columns:
        return None
    try:
        return _stack_elements(_apply_accessors(variables[match[1]], _ACCESSOR.findall(match[2])))
    except KeyError:
        return None


def list_members(variable: Variable, expand_arrays: bool) -> Iterator[Variable]:
    """List a struct's fields, and with `expand_arrays` the contents of cell and struct arrays."""
    if variable.load_fields:
        for field in variable.load_fields():
            yield from list_members(_apply_accessors(variable, [f".{field}"]), expand_arrays)
    elif variable.load_element and variable.size and expand_arrays:
        try:
            yield from list(_list_array_members(variable))
        except (FileError, MemoryError) as error:  # must not hide the file's other variables
            yield replace(variable, error=str(error))
    else:
        yield variable


def _list_array_members(variable: Variable) -> Iterator[Variable]:
    first = _get_element(variable, 0)
    if first.load_fields:
        for field in first.load_fields():
            try:
                yield from list_members(_apply_accessors(variable, [f".{field}"]), True)
            except KeyError:  # the structs in a cell array may have different fields
                yield from list_members(_apply_accessors(first, [f".{field}"]), True)
        return
    yield (stacked := _stack_elements(variable))
    if stacked.error:
        for index in range(min(variable.size, _MAX_LISTED_ELEMENTS)):
            yield _stack_elements(_get_element(variable, index))


def _apply_accessors(variable: Variable, accessors: list[str]) -> Variable:
    """Raises KeyError for a field that does not exist."""
    if not accessors:
        return variable
    accessor, *rest = accessors
    is_field, subscripts = accessor[0] == ".", accessor[1:-1].replace(" ", "")
    if variable.load_element and variable.size and (is_field or subscripts == ":"):
        return _map_elements(variable, accessors if is_field else rest)
    if is_field:
        field = (variable.load_fields() if variable.load_fields else {})[accessor[1:]]
        return _apply_accessors(replace(field, name=variable.name + accessor), rest)
    if not (variable.load_element or variable.load_fields):
        raise FileError(
            f"{variable.name!r} in {variable.path} is of type {variable.kind}: only a cell or "
            f"struct array takes the index {accessor}; select drops with `first` and `drops`"
        )
    index = _parse_subscripts(variable, subscripts)
    return _apply_accessors(
        _get_element(variable, index) if variable.load_element else variable, rest
    )


def _parse_subscripts(variable: Variable, subscripts: str) -> int:
    """Convert one subscript, or one for each axis, to a column-major index from 0."""
    words = subscripts.split(",")
    shape = (variable.size,) if len(words) == 1 else variable.shape
    try:
        indices = [
            (n if word == "end" else int(word)) - 1 for word, n in zip(words, shape, strict=True)
        ]
        return int(np.ravel_multi_index(indices, shape, order="F"))
    except (ValueError, TypeError) as error:
        raise FileError(
            f"{subscripts!r} is not an index of {variable.name!r} in {variable.path}, which has "
            f"shape {variable.shape}: give one index from 1, or one for each axis"
        ) from error


def _get_element(variable: Variable, index: int) -> Variable:
    assert variable.load_element is not None
    element = variable.load_element(index)
    if variable.kind == "field":  # its elements are named already
        return element
    subscript = f"{{{index + 1}}}" if variable.kind == "cell" else f"({index + 1})"
    return replace(element, name=variable.name + subscript)


def _map_elements(variable: Variable, accessors: list[str]) -> Variable:
    """Apply `accessors` to every element, as `setup.beta` does for a struct array."""
    if not accessors:
        return variable
    name = variable.name + "{:}" * (variable.kind == "cell") + "".join(accessors)

    def load_element(index: int) -> Variable:
        return _apply_accessors(_get_element(variable, index), accessors)

    return Variable(variable.path, name, variable.shape, "field", load_element=load_element)


def _stack_elements(variable: Variable) -> Variable:
    """Append the container's axes that are longer than one to those of its numeric elements."""
    if variable.load_fields:
        fields = ", ".join(f"{variable.name}.{field}" for field in variable.load_fields())
        return replace(variable, error=f"{variable.name!r} is a struct: name a field ({fields})")
    if variable.load_element is None or variable.size == 0:
        return variable
    elements: list[Variable] = []
    for index in range(variable.size):
        elements.append(element := _stack_elements(_get_element(variable, index)))
        first = elements[0]
        if element.error:
            return replace(variable, error=element.error)
        if element.load is None or element.shape != first.shape:
            cause = (
                f"{element.name} has shape {element.shape}, and {first.name} {first.shape}"
                if element.load
                else f"{element.name} is of type {element.kind}"
            )
            error = f"{variable.name!r} does not stack: {cause}; name one element"
            return replace(variable, error=error)
    return _create_stack(variable, elements)


def _create_stack(container: Variable, elements: list[Variable]) -> Variable:
    first = elements[0]
    container_shape = tuple(length for length in container.shape if length != 1)
    indices = np.arange(len(elements)).reshape(container_shape, order="F")
    element_ndim = len(first.shape)

    def stack(arrays: list[NDArray[Any]], shape: tuple[int, ...]) -> NDArray[Any]:
        # Transposing twice keeps each element contiguous, as in MATLAB's own arrays.
        stacked = np.stack([array.T for array in arrays])
        return stacked.reshape(*shape[::-1], *stacked.shape[1:]).T

    def load_selected(selected: NDArray[np.intp]) -> NDArray[Any]:
        # A copy of the Variable does not keep the array in its cache.
        return stack([replace(elements[i]).read() for i in selected.T.flat], selected.shape)

    def load_range(axis: int, start: int, stop: int) -> NDArray[Any]:
        if axis >= element_ndim:
            return load_selected(indices.take(range(start, stop), axis - element_ndim))
        return stack([element.read_range(axis, start, stop) for element in elements], indices.shape)

    shape = first.shape + container_shape
    return Variable(
        container.path,
        container.name,
        shape,
        f"{math.prod(container_shape)} stacked {first.kind}",
        max(element.itemsize for element in elements),
        load=lambda: load_selected(indices),
        load_range=load_range if all(element.load_range for element in elements) else None,
        outer_axis=max(len(shape) - 1, 0),
        is_matlab=True,
    )
