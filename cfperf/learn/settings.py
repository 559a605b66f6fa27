"""Frozen dataclasses of settings, converted and validated according to their annotations."""

import dataclasses
import difflib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, get_args, get_type_hints

from cattrs.errors import CattrsError

from cfperf.learn.conversion import create_converter, describe_type

_CONVERTER = create_converter()


class Settings:
    """Base class for a frozen dataclass of settings.

    Fields may be `bool`, `int`, `float`, `str`, `Path`, a `Literal`, a tuple, or an optional one of
    these. Strings such as "1e3", "true", "none" and "6,7" are parsed.

    Raises:
        ValueError: a value cannot be converted to its field's type, or `check` rejects it.

    Example:
        >>> @dataclasses.dataclass(frozen=True)
        ... class Layers(Settings):
        ...     widths: tuple[int, ...] = (8,)
        >>> Layers(widths="16,32")
        Layers(widths=(16, 32))
    """

    def __post_init__(self) -> None:
        for name, annotation in get_field_types(type(self)).items():
            object.__setattr__(self, name, _convert_setting(name, getattr(self, name), annotation))
        self.check()

    def check(self) -> None:
        """Raise ValueError for values of the right type that are invalid. Subclasses override
        it.
        """

    def require_range(self, min_value: float, max_value: float, *names: str) -> None:
        """Raise ValueError unless each setting in `names` is None or in [min_value, max_value]."""
        for name in names:
            value = getattr(self, name)
            for item in value if isinstance(value, tuple) else [value]:
                if item is not None and not min_value <= item <= max_value:
                    raise ValueError(f"{name} must be from {min_value} to {max_value}, not {item}")

    def plain(self) -> dict[str, Any]:
        """Return the values as JSON types. Paths are omitted, so that data can be moved."""
        values = {name: getattr(self, name) for name in get_field_types(type(self))}
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in values.items()
            if name not in self.path_names()
        }

    @classmethod
    def path_names(cls) -> list[str]:
        """Return the names of the settings whose type is `Path`."""
        return [
            name
            for name, annotation in get_field_types(cls).items()
            if Path in (annotation, *get_args(annotation))
        ]


def get_field_types(settings: Any) -> dict[str, Any]:
    hints = get_type_hints(settings)
    return {field.name: hints[field.name] for field in dataclasses.fields(settings)}


def require_known_setting(name: str, known_names: Collection[str], owner: str) -> None:
    """Raise ValueError, with the closest match, if `name` is not in `known_names`."""
    if name not in known_names:
        matches = difflib.get_close_matches(name, known_names, n=1)
        hint = f"did you mean {matches[0]}?" if matches else f"it has {', '.join(known_names)}"
        raise ValueError(f"{owner} has no setting {name!r}; {hint}")


def apply_overrides(settings: Any, changes: Mapping[str, Any], owner: str) -> Any:
    """Return a copy of `settings` with `changes`. `owner` names it in error messages."""
    for name in changes:
        require_known_setting(name, get_field_types(type(settings)), owner)
    return dataclasses.replace(settings, **changes)


def _convert_setting(name: str, value: Any, annotation: Any) -> Any:
    """Convert `value` to the type `annotation`, or raise ValueError that names the setting."""
    try:
        return _CONVERTER.structure(value, annotation)
    except (CattrsError, ValueError, TypeError, OverflowError):
        raise ValueError(f"{name} must be {describe_type(annotation)}, not {value!r}") from None
