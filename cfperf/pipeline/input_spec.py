"""The grammar of an option's value: numbers, or a variable as `[FILE:]NAME[:AXES]`."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cfperf.io.axes import CORE_AXES, find_axis_name
from cfperf.io.files import SUFFIXES
from cfperf.io.table_layout import TableLayout
from cfperf.io.units import Unit

_FILE_PATTERN = re.compile(rf"(.*?(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::|$)", re.IGNORECASE)
_SEPARATOR_PATTERN = re.compile(r":(?![})])")  # but not the one in beta{:}


@dataclass(frozen=True)
class InputSpec:
    """Numbers, or where to find them. With no `file`, the variable is in the problem's file."""

    numbers: tuple[float, ...] | None = None
    file: Path | None = None
    name: str | None = None
    axes: str | None = None
    unit: Unit = "linear"
    #: The stored value that marks a link with no path. It is compared before `unit` applies.
    no_path: float | None = None
    table_layout: TableLayout = field(default_factory=TableLayout)


def parse_input_spec(text: str, unit: Unit = "linear") -> InputSpec:
    """Parse `0.2`, `1,2,4`, `noise`, `A:drop,user,ap`, `mask.csv:user,ap` or `run.mat:A`."""
    try:
        numbers = tuple(map(float, re.split(r"[\s,;]+", text.strip().strip("[]").strip())))
        return InputSpec(numbers, unit=unit)
    except ValueError:
        pass
    match = _FILE_PATTERN.match(text)
    name, axes, *_ = *_SEPARATOR_PATTERN.split(text[match.end() if match else 0 :], maxsplit=1), ""
    if match and not axes and _is_list_of_axes(name):
        name, axes = "", name
    if not (match or name):
        raise ValueError(f"{text!r} is neither a number nor a variable")
    return InputSpec(
        None,
        Path(os.path.expanduser(match[1])) if match else None,
        name or None,
        axes or None,
        unit,
    )


def _is_list_of_axes(text: str) -> bool:
    """Distinguish `user,ap` from the variable names `re,im` and `beta{2,1}`."""
    words = re.split("[,*=]", text)
    return len(words) > 1 and any(find_axis_name(word, CORE_AXES) for word in words)


def parse_input_specs(texts: Mapping[str, float | str | None]) -> dict[str, InputSpec]:
    """Parse the options that are not None. The suffix `_dbm` sets the unit and is removed."""
    values: dict[str, InputSpec] = {}
    for option, text in texts.items():
        if text is None:
            continue
        name = option.removesuffix("_dbm")
        if name in values:
            raise ValueError(f"give `{name}` or `{name}_dbm`, not both")
        values[name] = parse_input_spec(str(text), "linear" if name == option else "dBm")
    return values
