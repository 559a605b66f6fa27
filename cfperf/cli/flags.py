"""Translate the option names in library messages into command-line flags.

The library writes an option's Python name in backticks, such as `index_columns`, because its
messages also reach Python callers. Only the command line spells it as --index-columns.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cyclopts import App

#: The options whose flag is not their Python name with hyphens.
_RENAMED_OPTIONS = {"h": "--channel"}
_OPTION_REFERENCE = re.compile(r"`(?P<name>\w+)(?:=(?P<value>[^`\s]+))?`")


def format_flag(option_name: str) -> str:
    """Return the flag for a Python option name, such as --ap-power for "ap_power"."""
    return _RENAMED_OPTIONS.get(option_name, "--" + option_name.replace("_", "-"))


def rewrite_option_names(message: str) -> str:
    """Replace each backticked option name in an error or a warning with its flag.

    Args:
        message: Text in which options appear as `name` or `name=value`.

    Returns:
        The message with flags. Backticked text that is no command's option is unchanged.

    Example:
        >>> rewrite_option_names("give `index_columns` or `no_path=nan` for `beta`")
        'give --index-columns or --no-path nan for `beta`'
    """
    return _OPTION_REFERENCE.sub(_rewrite_reference, message)


def _rewrite_reference(match: re.Match[str]) -> str:
    flag, value = format_flag(match["name"]), match["value"]
    if value == "False":
        flag = f"--no-{flag.removeprefix('--')}"
    if flag not in _get_known_flags():
        return match[0]
    return flag if value in (None, "True", "False") else f"{flag} {value}"


@cache
def _get_known_flags() -> frozenset[str]:
    from cfperf.cli.app import app

    return frozenset(_iterate_flags(app))


def _iterate_flags(command: "App") -> Iterator[str]:
    if command.default_command is not None:
        for argument in command.assemble_argument_collection(parse_docstring=False):
            yield from argument.names
    for name in command:
        if not name.startswith("-"):  # --help and --version are registered as commands
            yield from _iterate_flags(command[name])
