"""A run's configuration: a preset, changed by a TOML file and then by overrides."""

import dataclasses
import math
import tomllib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from cfperf import registry
from cfperf.io.variable import FileError, translate_read_errors
from cfperf.learn.settings import Settings, get_field_types, require_known_setting
from cfperf.problem.validation import validate_choice

if TYPE_CHECKING:
    from cfperf.learn.task import Task

FORMAT_VERSION = 1
_MAX_FILE_BYTES = 1 << 20
_WARMUP_FRACTION = 0.15


@dataclass(frozen=True, kw_only=True)
class Training(Settings):
    """Settings of the training loop. The optimizer is Adam with decoupled weight decay.

    Attributes:
        steps: number of optimizer steps.
        batch_size: samples per step, over all processes.
        learning_rate: peak learning rate.
        schedule: "one-cycle" is a linear warm-up over 15% of the steps, then a cosine decay.
        weight_decay: decay coefficient of AdamW.
        max_gradient_norm: threshold for gradient clipping; None disables it.
        validate_every: steps between validations, each of which writes a checkpoint.
        seed: seed of the initial weights and of every batch.

    Example:
        >>> Training(steps=500, learning_rate=1e-3).steps
        500
    """

    steps: int = 1000
    batch_size: int = 128
    learning_rate: float = 1e-3
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    weight_decay: float = 0.0
    max_gradient_norm: float | None = None
    validate_every: int = 500
    seed: int = 0

    def check(self) -> None:
        self.require_range(1, 10**9, "steps", "validate_every")
        self.require_range(1, 10**6, "batch_size")
        self.require_range(0, 2**32 - 1, "seed")
        self.require_range(0, math.inf, "learning_rate", "weight_decay")
        self.require_range(1e-12, math.inf, "max_gradient_norm")

    def rate_factor(self, step: int) -> float:
        """Return the learning rate at `step` as a fraction of `learning_rate`."""
        if self.schedule == "constant":
            return 1.0
        progress = (step + 0.5) / self.steps
        if progress < _WARMUP_FRACTION:
            return progress / _WARMUP_FRACTION
        return (1 + math.cos(math.pi * (progress - _WARMUP_FRACTION) / (1 - _WARMUP_FRACTION))) / 2


@dataclass(frozen=True, kw_only=True)
class Config(ABC):
    """Everything that determines a run's result. Each `Settings` field is a TOML table.

    To train your own model, subclass it as a frozen dataclass and define `task`.

    Attributes:
        training: the settings of the training loop.
    """

    training: Training = dataclasses.field(default_factory=Training)

    @abstractmethod
    def task(self) -> "Task[Any]":
        """Load the data, and return the `Task` to train."""

    def tables(self) -> dict[str, Settings]:
        """Return the `Settings` fields by table name."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Settings)}

    def plain(self) -> dict[str, dict[str, Any]]:
        """Return the tables as JSON types, as `config.json` stores them."""
        return {name: table.plain() for name, table in self.tables().items()}

    def override(self, **overrides: Any) -> Self:
        """Return a copy with `overrides`, which name settings without their tables."""
        tables: dict[str, Any] = self.tables()
        field_overrides = {
            name: overrides.pop(name) for name in vars(self).keys() - tables & {*overrides}
        }
        table_by_setting = {key: self.table_of(key) for key in overrides}
        for name, table in tables.items():
            changes = {
                key: overrides[key]
                for key, table_name in table_by_setting.items()
                if table_name == name
            }
            tables[name] = dataclasses.replace(table, **changes)
        return dataclasses.replace(self, **tables, **field_overrides)

    def table_of(self, setting: str) -> str:
        """Return the name of the table that has `setting`, or raise ValueError."""
        table_by_setting = {
            key: name for name, t in self.tables().items() for key in get_field_types(type(t))
        }
        require_known_setting(setting, table_by_setting, "the configuration")
        return table_by_setting[setting]


def configure(source: Config | str | PathLike[str], /, **overrides: Any) -> Config:
    """Build the configuration of a training run.

    Args:
        source: a preset name, the path of a TOML file, or a `Config`.
        **overrides: settings by name. They take precedence over `source`.

    Returns:
        The validated configuration.

    Raises:
        ValueError: the file is missing or malformed, or a setting is unknown or invalid.

    Example:
        >>> configure("minn", steps=200).training.steps
        200
    """
    if isinstance(source, Config):
        return source.override(**overrides)
    if source in registry.PRESETS:
        return configure(registry.load_entry(registry.PRESETS, str(source)), **overrides)
    preset, values = _read_config_file(Path(source))
    return preset.override(**values).override(**overrides)


def _read_config_file(path: Path) -> tuple[Config, dict[str, Any]]:
    presets = ", ".join(registry.PRESETS)
    if not path.is_file():
        raise FileError(f"{path} is neither a file nor one of the presets {presets}")
    document = read_document(path)
    if "preset" not in document:
        raise FileError(f'{path} must begin with preset = "NAME"; the presets are {presets}')
    preset = configure(validate_choice("preset", document.pop("preset"), registry.PRESETS))
    return preset, extract_overrides(document, preset, path)


def read_document(path: Path) -> dict[str, Any]:
    """Parse a TOML file of this format version."""
    if path.stat().st_size > _MAX_FILE_BYTES:
        raise FileError(f"{path} is larger than 1 MiB, the limit for a configuration")
    with translate_read_errors(path):
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    if (version := str(document.pop("format_version", FORMAT_VERSION))) != str(FORMAT_VERSION):
        raise FileError(f"{path} has format version {version}, not {FORMAT_VERSION}")
    return document


def extract_overrides(document: dict[str, Any], preset: Config, path: Path) -> dict[str, Any]:
    """Return the settings in the tables of the file `path`, as overrides of `preset`."""
    tables, values = preset.tables(), {}
    for name, table in document.items():
        if name not in tables or not isinstance(table, dict):
            names = ", ".join(f"[{table_name}]" for table_name in tables)
            raise FileError(f"{path} has {name!r}, but settings go under the tables {names}")
        for key, value in table.items():
            if (table_name := preset.table_of(key)) != name:
                raise FileError(
                    f"{path} has {key} under [{name}], but it belongs under [{table_name}]"
                )
            is_path = key in tables[name].path_names() and isinstance(value, str)
            values[key] = path.parent / Path(value).expanduser() if is_path else value
    return values
