"""Describe a file's variables, and propose a command that solves the problem in it."""

import re
import shlex
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.cli.axis_guesses import describe_axes, guess_axes
from cfperf.cli.flags import format_flag, rewrite_option_names
from cfperf.io.files import DataFile
from cfperf.io.variable import Variable
from cfperf.report.table import Cell, Column, Table

_SAMPLE_VALUE_COUNT = 1 << 23
_MAX_FULL_SCAN_VALUE_COUNT = 1 << 27

_GAIN_NAME = re.compile(r"beta|gain|path.?loss|lsf|large.?scale", re.I)
_CHANNEL_NAME = re.compile(r"^[gh]$|^h[a-z]?_|chan", re.I)
_REAL_PART = re.compile(r"(real|re)$|^(real|re)(?![a-z])", re.I)
_IMAGINARY_PARTS = {
    "re": "im",
    "Re": "Im",
    "RE": "IM",
    "real": "imag",
    "Real": "Imag",
    "REAL": "IMAG",
}
#: Values that all lie in this range are far likelier path losses in dB than normalized gains.
_PATH_LOSS_RANGE_DB = (30, 400)
# Names that the field's public code uses with one meaning.
_KNOWN_CONSTANTS = {
    "noise": ("noise", "noise_power", "noise_variance", "sigma2"),
    "pilot_length": ("tau_p",),
    "coherence_length": ("tau_c",),
}
_REQUIRED_CONSTANTS = {
    "power": ("noise", "ap_power", "pilot_power", "pilot_length", "coherence_length"),
    "beamform": ("noise", "ap_power"),
}


@dataclass(frozen=True)
class Summary:
    """A variable's range: of its magnitude if it is complex, and of its finite values."""

    variable: Variable
    low: float | None = None
    high: float | None = None
    is_complex: bool = False
    note: str = ""
    has_nan: bool = False


def summarize_variable(variable: Variable) -> Summary:
    """Find a variable's range, from its first slices if it is large."""
    if variable.load is None or variable.size == 0:
        return Summary(variable, note=rewrite_option_names(variable.error or ""))
    values, notes = _read_sample(variable)
    if values is None:
        return Summary(variable, note=", ".join(notes))
    is_complex = np.iscomplexobj(values)
    values = np.abs(values) if is_complex else values
    finite = values[np.isfinite(values)]
    notes += ["complex"] * is_complex
    if finite.size < values.size:
        notes.append(f"{values.size - finite.size} not finite")
    if variable.axes:
        notes.append(f"axes {','.join(variable.axes)}")
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (None, None)
    return Summary(variable, low, high, is_complex, ", ".join(notes), bool(np.isnan(values).any()))


def _read_sample(variable: Variable) -> tuple[NDArray[Any] | None, list[str]]:
    if variable.load_range is None or variable.size <= _SAMPLE_VALUE_COUNT:
        fits = variable.size <= _MAX_FULL_SCAN_VALUE_COUNT
        return (variable.read(), []) if fits else (None, ["too large to scan"])
    axis = int(np.argmax(variable.shape))
    step = variable.size // variable.shape[axis]
    if step > _SAMPLE_VALUE_COUNT:
        return None, ["too large to scan"]
    return variable.read_range(axis, 0, _SAMPLE_VALUE_COUNT // step), ["range of the first part"]


def build_summary_table(summaries: list[Summary]) -> Table:
    columns = [*map(Column, ("variable", "shape", "type"))]
    columns += [Column("min", ".4g"), Column("max", ".4g"), Column("notes")]
    return Table(columns, [_build_row(summary) for summary in summaries])


def _build_row(summary: Summary) -> list[Cell]:
    variable = summary.variable
    shape = " x ".join(map(str, variable.shape)) or "scalar"
    return [variable.name, shape, variable.kind, summary.low, summary.high, summary.note]


def propose_commands(file: DataFile, summaries: list[Summary]) -> list[tuple[str, str]]:
    """Return commands for the likeliest gain and channel, each with its assumptions."""
    arrays = [s for s in summaries if s.high is not None and len(s.variable.shape) > 1]
    arrays = _combine_complex_parts(file, arrays)
    arrays = [s for s in arrays if _get_nonunit_lengths(s.variable)[1:] or s.variable.axes]
    if file.settings:
        arrays = [s for s in arrays if s.variable.name in ("gain", "h")]
    gains = [s for s in arrays if not s.is_complex and len(_get_nonunit_lengths(s.variable)) <= 3]
    channels = [s for s in arrays if s.is_complex and len(_get_nonunit_lengths(s.variable)) <= 7]
    if channels:
        gains = [s for s in gains if _GAIN_NAME.search(s.variable.name)]
    commands = []
    if gains:
        commands.append(_propose_command(file, summaries, _select_likeliest(gains, _GAIN_NAME)))
    if channels:
        commands.append(
            _propose_command(file, summaries, _select_likeliest(channels, _CHANNEL_NAME))
        )
    return commands


def _combine_complex_parts(file: DataFile, arrays: list[Summary]) -> list[Summary]:
    """Replace each pair of arrays such as `H_re` and `H_im` by one complex array."""
    by_name = {summary.variable.name: summary for summary in arrays}
    for real in arrays:
        name = real.variable.name
        other = _REAL_PART.sub(lambda match: _IMAGINARY_PARTS.get(match[0], match[0]), name)
        imaginary = by_name.get(other) if other != name else None
        if imaginary and imaginary.variable.shape == real.variable.shape:
            del by_name[other]
            by_name[name] = replace(real, variable=file.find(f"{name},{other}"), is_complex=True)
    return list(by_name.values())


def _get_nonunit_lengths(variable: Variable) -> list[int]:
    return [length for length in variable.shape if length != 1]


def _select_likeliest(candidates: list[Summary], pattern: re.Pattern[str]) -> Summary:
    def compute_rank(summary: Summary) -> tuple[int, int]:
        name = summary.variable.name
        return (1, -len(name)) if pattern.search(name) else (0, summary.variable.size)

    return max(candidates, key=compute_rank)


def _propose_command(
    file: DataFile, summaries: list[Summary], selected: Summary
) -> tuple[str, str]:
    variable = selected.variable
    command, primary_option = ("beamform", "channel") if selected.is_complex else ("power", "gain")
    path = f"./{file.path}" if str(file.path).startswith("-") else str(file.path)
    arguments = ["cfperf", command, path]
    if len(summaries) > 1:
        is_dashed = variable.name.startswith("-")
        arguments += (
            [f"--{primary_option}={variable.name}"]
            if is_dashed
            else [f"--{primary_option}", variable.name]
        )
    checks = []
    if not variable.axes:
        axes, *alternatives = guess_axes(variable, selected.is_complex)
        arguments += ["--axes", ",".join(axes)]
        checks.append(f"The axes are a guess ({describe_axes(variable, axes)}): check them.")
        if alternatives:
            checks.append(f"Other common orders: {' or '.join(map(','.join, alternatives))}.")
    low, high = selected.low or 0, selected.high or 0
    if not selected.is_complex and low < 0:
        arguments.append("--gain-in-db")
        checks.append("Negative gains suggest dB.")
    elif (
        not selected.is_complex and _PATH_LOSS_RANGE_DB[0] <= low <= high <= _PATH_LOSS_RANGE_DB[1]
    ):
        arguments.append("--path-loss-db")
        checks.append(f"Values from {low:.4g} to {high:.4g} suggest path losses in dB.")
    if selected.has_nan:
        checks.append("If NaN marks the links with no path, add --no-path nan.")
    names = {s.variable.name for s in summaries if s.variable.load}
    for constant in dict.fromkeys(
        (*_REQUIRED_CONSTANTS[command], *_list_stored_inputs(file, names))
    ):
        known = (constant, *_KNOWN_CONSTANTS.get(constant, ()))
        unknown = "SYMBOLS" if constant.endswith("length") else "WATTS"
        arguments += [
            format_flag(constant),
            next((name for name in known if name in names), unknown),
        ]
    if {"WATTS", "SYMBOLS"} & set(arguments):
        checks.append("Replace the words in capitals by numbers or variables.")
    if command == "power" and not file.settings:
        checks.append(
            "Add --antennas if an AP has more than one, and --pilots if users share them."
        )
    return shlex.join([*arguments, "-o", "results.mat", "--plot", "cdf.png"]), "\n".join(checks)


def _list_stored_inputs(file: DataFile, names: set[str]) -> list[str]:
    return [name for name in ("antennas", "pilots", "serving") if file.settings and name in names]
