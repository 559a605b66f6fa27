"""The options that the commands which train have in common."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated

from cyclopts import Group, Parameter

Device = Annotated[str, Parameter(help="cpu, cuda or cuda:N.")]
RunThreads = Annotated[int | None, Parameter(help="The number of CPU threads for each run.")]
Overrides = Annotated[str, Parameter(help="Any training setting, such as --steps 2000.")]
SearchOverrides = Annotated[
    str, Parameter(help="Any search or training setting, such as --generations 20.")
]
Quiet = Annotated[bool, Parameter(alias="-q", help="Show no progress.")]


@Parameter(name="*", group=Group("Training file"))
@dataclass(frozen=True, kw_only=True)
class FileFlags:
    """The settings of ``[data]`` that are flags without a value, as in `power` and `beamform`."""

    conjugate: bool = False
    """The channels of --file follow the convention y = h^H v."""
    gain_in_db: bool = False
    """The gains of --file are in dB, such as -110."""
    path_loss_db: bool = False
    """The values of --file are positive path losses in dB, such as 110."""
    header: Annotated[bool | None, Parameter(negative="--no-header")] = None
    """Whether the first row of the table in --file is a header."""


NO_FILE_FLAGS = FileFlags()


def parse_overrides(overrides: dict[str, str], flags: FileFlags = NO_FILE_FLAGS) -> dict[str, str]:
    """Turn a command's `**overrides` and `flags` into keywords for `learn.configure`."""
    defaults = vars(NO_FILE_FLAGS)
    set_flags = {name: str(value) for name, value in vars(flags).items() if value != defaults[name]}
    return {name.replace("-", "_"): value for name, value in overrides.items()} | set_flags


def parse_choices(name: str, text: str, options: Collection[str]) -> list[str]:
    """Parse the comma-separated `text` of the option `name` into unique members of `options`."""
    from cfperf.problem.validation import validate_choice

    choices = (validate_choice(name, item.strip(), options) for item in text.split(","))
    return list(dict.fromkeys(choices))
