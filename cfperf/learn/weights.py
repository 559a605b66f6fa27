"""Models that can be stored with their settings, and rebuilt from the file alone."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar

import torch

from cfperf import registry
from cfperf.io.variable import FileError, translate_read_errors
from cfperf.learn.settings import Settings
from cfperf.learn.storage import read_tensors, write_tensors

WEIGHTS_FILE = "weights.safetensors"


class Model(torch.nn.Module):
    """Base class for networks that `save` and `load` can store and rebuild.

    A subclass sets `settings_type`, and its constructor takes one instance of that type.

    Args:
        settings: an instance of `settings_type`, which is stored with the weights.
    """

    settings_type: ClassVar[type[Settings]]

    def __init__(self, settings: Any) -> None:
        super().__init__()
        self.settings = settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


def save(model: Model, path: str | PathLike[str]) -> None:
    """Write a model's weights and settings to one safetensors file, atomically.

    Args:
        model: the model to store.
        path: the output file, which `load` reads.

    Example:
        >>> import tempfile
        >>> from cfperf.power.nn import Transformer, TransformerSettings
        >>> with tempfile.TemporaryDirectory() as directory:
        ...     path = Path(directory, "weights.safetensors")
        ...     save(Transformer(TransformerSettings(iterations=3)), path)
        ...     load(path).settings.iterations
        3
    """
    write_weights(Path(path), model, model.state_dict(), {})


def write_weights(
    path: Path, model: Model, state: Mapping[str, torch.Tensor], provenance: Mapping[str, Any]
) -> None:
    description = {"model": type(model).__name__, "settings": model.settings.plain(), **provenance}
    write_tensors(path, "weights", state, description)


def load(
    path: str | PathLike[str],
    model_type: type[Model] | None = None,
    *,
    device: str | torch.device = "cpu",
) -> Any:
    """Rebuild a stored model. No code from the file is executed.

    Args:
        path: a weights file, or the directory of a run or a search.
        model_type: the model's class. Required unless the model is built in.
        device: the device for the weights.

    Returns:
        The model, in evaluation mode.

    Raises:
        ValueError: the file is missing or damaged, or holds another class or non-finite weights.

    Example:
        >>> model = load("runs/first")  # doctest: +SKIP
    """
    path = Path(path, WEIGHTS_FILE) if Path(path).is_dir() else Path(path)
    state, description = read_tensors(path, "weights")
    name = description.get("model")
    if model_type is None:
        if name not in registry.MODELS:
            raise FileError(f"{path} holds the model {name!r}: pass that class as model_type")
        model_type = registry.load_entry(registry.MODELS, name)
    if model_type.__name__ != name:
        raise FileError(f"{path} holds the model {name!r}, not {model_type.__name__}")
    if non_finite_keys := [key for key, tensor in state.items() if not tensor.isfinite().all()]:
        raise FileError(f"{path} has values that are not finite in {non_finite_keys[0]!r}")
    # Building draws initial weights, which must not disturb the caller's random numbers.
    with translate_read_errors(path), torch.random.fork_rng(devices=[]):
        model = model_type(model_type.settings_type(**description["settings"]))
        model.load_state_dict(state)
    return model.to(device).eval()
