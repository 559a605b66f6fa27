"""The cattrs converter for settings, which also parses the strings of a command line."""

import math
import numbers
import os
from pathlib import Path
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

import cattrs

_TYPE_DESCRIPTIONS = {
    bool: "true or false",
    int: "an integer",
    float: "a finite number",
    str: "a string",
    Path: "a path",
}
# Integers are parsed as floats, so that "1e3" is valid. Larger ones would be rounded.
_MAX_EXACT_INTEGER = 2**53 - 1


def create_converter() -> cattrs.BaseConverter:
    """Return a converter that rejects lossy conversions, such as 2.5 or True to `int`.

    It accepts "true" and "false" in any case, "none" for an optional value (TOML has no null),
    comma-separated strings for tuples, and a single number for a variable-length tuple.
    """
    converter = cattrs.BaseConverter(detailed_validation=False)
    converter.register_structure_hook(bool, _structure_bool)
    converter.register_structure_hook(int, _structure_int)
    converter.register_structure_hook(float, _structure_float)
    converter.register_structure_hook(str, _structure_str)
    structure_items = converter.get_structure_hook(tuple[Any, ...])

    def structure_tuple(value: Any, annotation: Any) -> Any:
        if isinstance(value, str):
            value = value.split(",")
        elif isinstance(value, numbers.Real) and Ellipsis in get_args(annotation):
            value = [value]
        if not isinstance(value, list | tuple):
            raise TypeError(value)
        return structure_items(value, annotation)

    def structure_optional(value: Any, annotation: Any) -> Any:
        members, is_string = get_args(annotation), isinstance(value, str)
        if value is None or (is_string and value.lower() == "none"):
            return None
        return converter.structure(value, str if is_string and str in members else members[0])

    converter.register_structure_hook_func(_is_tuple, structure_tuple)
    converter.register_structure_hook_func(_is_union, structure_optional)
    return converter


def describe_type(annotation: Any) -> str:
    """Return the valid values of `annotation` in words, for an error message."""
    arguments = get_args(annotation)
    if _is_union(annotation):
        return describe_type(arguments[0])
    if get_origin(annotation) is Literal:
        return f"one of {', '.join(map(str, arguments))}"
    if _is_tuple(annotation):
        length = "" if Ellipsis in arguments else f"{len(arguments)} "
        return f"a list of {length}values, each {describe_type(arguments[0])}"
    return _TYPE_DESCRIPTIONS.get(annotation, str(annotation))


def _is_tuple(annotation: Any) -> bool:
    origin: Any = get_origin(annotation)
    return origin is tuple


def _is_union(annotation: Any) -> bool:
    return get_origin(annotation) in (UnionType, Union)


def _structure_bool(value: Any, _: type) -> bool:
    if (text := str(value).lower()) not in ("true", "false"):
        raise ValueError(value)
    return text == "true"


def _structure_float(value: Any, _: type) -> float:
    if isinstance(value, bool) or not isinstance(value, str | numbers.Real):
        raise TypeError(value)
    if not math.isfinite(number := float(value)):
        raise ValueError(value)
    return number


def _structure_int(value: Any, _: type) -> int:
    number = _structure_float(value, float)
    if not number.is_integer() or abs(number) > _MAX_EXACT_INTEGER:
        raise ValueError(value)
    return int(number)


def _structure_str(value: Any, _: type) -> str:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(value)
    return str(value)
