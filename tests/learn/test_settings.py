"""Conversion of settings from strings, TOML values and NumPy scalars."""

from dataclasses import make_dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

from cfperf import learn


def convert_setting(annotation, value):
    fields = [("example", annotation)]
    return make_dataclass("Example", fields, bases=(learn.Settings,), frozen=True)(value).example


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (int, "1e3", 1000),
        (int, np.int64(3), 3),
        (float, 2, 2.0),
        (bool, "FALSE", False),
        (bool, np.True_, True),
        (int | None, "None", None),
        (Literal["none", "all"], "none", "none"),
        (Literal["a", "b"] | None, "b", "b"),
        (float | str | None, "3", "3"),
        (float | str | None, 3, 3.0),
        (Path | None, "a b", Path("a b")),
        (tuple[int, int], "6,7", (6, 7)),
        (tuple[int, ...], 4, (4,)),
        (tuple[int, ...], [], ()),
        (tuple[float, ...] | None, [1, "2"], (1.0, 2.0)),
    ],
)
def test_value_is_converted_to_annotated_type(annotation, value, expected):
    assert repr(convert_setting(annotation, value)) == repr(expected)


@pytest.mark.parametrize(
    ("annotation", "value", "description"),
    [
        (int, 2.5, "an integer"),
        (int, True, "an integer"),
        (int, 2**53 + 1, "an integer"),
        (int | None, [1], "an integer"),
        (float, "inf", "a finite number"),
        (float, 2**1024, "a finite number"),
        (bool, 1, "true or false"),
        (str, None, "a string"),
        (Path, 3, "a path"),
        (Literal["a", "b"], ["a"], "one of a, b"),
        (tuple[int, int], [1, 2, 3], "a list of 2 values, each an integer"),
        (tuple[int, int], [1], "a list of 2 values, each an integer"),
        (tuple[int, ...], "1,x", "a list of values, each an integer"),
        (tuple[int, ...], {1: 2}, "a list of values, each an integer"),
    ],
    ids=lambda parameter: str(parameter)[:24],
)
def test_error_names_setting_expected_type_and_value(annotation, value, description):
    with pytest.raises(ValueError, match="example must be") as error:
        convert_setting(annotation, value)
    assert str(error.value) == f"example must be {description}, not {value!r}"
