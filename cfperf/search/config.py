"""A search's configuration: a space, changed by a TOML file and then by overrides."""

import dataclasses
from os import PathLike
from pathlib import Path
from typing import Any

from cfperf import learn, registry
from cfperf.io.variable import FileError
from cfperf.learn.config import extract_overrides, read_document
from cfperf.learn.settings import apply_overrides, get_field_types
from cfperf.problem.validation import validate_choice
from cfperf.search.settings import PRESETS, Search
from cfperf.search.space import Choices, Space


def configure(source: Space | str | PathLike[str], /, **overrides: Any) -> Space:
    """Build the configuration of a search.

    Args:
        source: the name of a built-in space, the path of a TOML file, or a `Space`.
        **overrides: settings of `Search` or of the space's `base`, by name.

    Returns:
        The space, with `overrides` applied.

    Raises:
        ValueError: the file is missing or malformed, or a setting is unknown or invalid.

    Example:
        >>> configure("sunet", population=4).search.population
        4
    """
    if isinstance(source, Space):
        return source.override(**overrides)
    if source in registry.SPACES:
        return configure(registry.load_entry(registry.SPACES, str(source)), **overrides)
    return _read_space_file(Path(source)).override(**overrides)


def _read_space_file(path: Path) -> Space:
    if not path.is_file():
        spaces = ", ".join(registry.SPACES)
        raise FileError(f"{path} is neither a file nor one of the spaces {spaces}")
    document = read_document(path)
    search, choices = document.pop("search", {}), document.pop("choices", {})
    if not (isinstance(search, dict) and isinstance(choices, dict)):
        raise FileError(f"{path} must have search and choices as tables: [search], [choices]")
    space = _create_space(document.pop("space", None), document.pop("preset", None), choices, path)
    _validate_tables(document, search, space.base, path)
    base_search = space.search
    if "preset" in search:
        base_search = PRESETS[
            validate_choice("the preset of [search]", search.pop("preset"), PRESETS)
        ]
    if isinstance(teacher := search.get("teacher"), str) and teacher.lower() != "none":
        search["teacher"] = path.parent / Path(teacher).expanduser()
    base = space.base.override(**extract_overrides(document, space.base, path))
    return dataclasses.replace(
        space, base=base, search=apply_overrides(base_search, search, "[search]")
    )


def _create_space(name: Any, preset: Any, choices: dict[str, Any], path: Path) -> Space:
    if name is not None and preset is not None:
        raise FileError(f"{path} must name either space or preset at its top, not both")
    if preset is not None and choices:
        base = learn.configure(validate_choice("preset", preset, registry.PRESETS))
        return Choices(base=base, choices=choices)
    if name is None:
        raise FileError(
            f'{path} must begin with space = "NAME", or have preset = "NAME" and a table '
            f"[choices]; the spaces are {', '.join(registry.SPACES)}"
        )
    space = configure(validate_choice("space", name, registry.SPACES))
    if isinstance(space, Choices):
        return dataclasses.replace(space, choices={**space.choices, **choices})
    if choices:
        raise FileError(f"{path} has [choices], but the space {name} has a genome of its own")
    return space


def _validate_tables(
    document: dict[str, Any], search: dict[str, Any], base: learn.Config, path: Path
) -> None:
    """Report settings in the wrong table. `extract_overrides` does not know `[search]`."""
    search_settings, tables = get_field_types(Search), base.tables()
    table_by_setting = {
        key: name for name, table in tables.items() for key in get_field_types(type(table))
    }
    for key in search.keys() & table_by_setting.keys() - search_settings.keys():
        raise FileError(
            f"{path} has {key} under [search], but it belongs under [{table_by_setting[key]}]"
        )
    for name, table in document.items():
        for key in table if isinstance(table, dict) else [name]:
            if key in search_settings and key not in table_by_setting:
                raise FileError(f"{path} has {key} out of place: it belongs under [search]")
        if name not in tables:
            names = ", ".join(f"[{table_name}]" for table_name in ("search", "choices", *tables))
            raise FileError(f"{path} has {name!r}, but settings go under the tables {names}")
