"""Chunked inference with a trained model, for `power.solve` and `beamforming.solve`."""

import copy
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from cfperf.learn.weights import Model, load
from cfperf.problem import Problem, select_flat_drops
from cfperf.problem.validation import validate_integer
from cfperf_kernels.runtime.arrays import Array, as_array, find_reference_array, is_tensor
from cfperf_kernels.runtime.autocast import disable_autocast
from cfperf_kernels.runtime.operation import broadcast_batches

#: What `model=` takes: a network, its weights file or its run directory.
type ModelSource = Model | str | PathLike[str] | None

# Gains or channel coefficients per chunk. A CPU is fastest while a chunk stays in its cache.
_CPU_CHUNK_VALUES, _GPU_CHUNK_VALUES = 1 << 18, 1 << 25


def resolve_model[M: Model](model: ModelSource, base: type[M], default_path: Path) -> M:
    """Return the network that `model` specifies, which must be an instance of `base`.

    None selects the pretrained weights at `default_path`. The stem of another weights file in that
    directory selects that file, unless a path of the same name exists.
    """
    if model is None:
        model = _load_pretrained_model(default_path)
    elif isinstance(model, str | PathLike):
        names = {path.stem: path for path in default_path.parent.glob("*.safetensors")}
        is_named = str(model) in names and not Path(model).exists()
        model = _load_pretrained_model(names[str(model)]) if is_named else load(model)
    if not isinstance(model, base):
        raise TypeError(
            f"model must be a {base.__module__.rpartition('.')[0]}.{base.__name__}, or the path "
            f"of its weights, not a {type(model).__name__}"
        )
    return model


@functools.cache
def _load_pretrained_model(path: Path) -> Any:
    with torch.inference_mode(False):  # the cached weights must serve later gradients too
        return load(path).requires_grad_(False)


def infer(
    model: Model, problem: Problem, weights: Array = None, threads: int | None = None
) -> Array:
    """Call ``model(chunk, chunk_weights)`` on chunks of `problem`, and concatenate the outputs.

    Each chunk holds tensors on the problem's device and has one batch axis; its weights are
    ``[drop, user]``. The output has the problem's batch axes and array library. It is
    differentiable if an input requires gradients.
    """
    fields = infer_fields(lambda m, *chunk: {"output": m(*chunk)}, model, problem, weights, threads)
    return fields["output"]


@disable_autocast
def infer_fields[M: Model](
    run: Callable[[M, Any, torch.Tensor | None], Mapping[str, torch.Tensor]],
    model: M,
    problem: Problem,
    weights: Array = None,
    threads: int | None = None,
) -> dict[str, Array]:
    """As `infer`, for the named outputs of ``run(model, chunk, chunk_weights)``."""
    reference_array = find_reference_array(problem.main, weights)
    device = reference_array.device if is_tensor(reference_array) else model.device
    if model.device != device:
        model = copy.deepcopy(model).to(device)
    shapes = {"the problem": problem.batch_shape}
    if weights is not None:
        weights = as_array("weights", weights, "real", torch.empty(0, device=device))
        weights = weights.expand(*weights.shape[:-1], problem.users)  # type: ignore[attr-defined]
        shapes["weights"] = tuple(weights.shape[:-1])
    batch = broadcast_batches(shapes)
    chunk_size = max(
        (_CPU_CHUNK_VALUES if device.type == "cpu" else _GPU_CHUNK_VALUES) // problem.drop_values, 1
    )
    needs_gradient = problem.needs_gradient() or (weights is not None and weights.requires_grad)
    chunk_outputs, drop_count, source_shape = [], math.prod(batch), batch
    if drop_count == 0:  # a placeholder drop gives the output shapes
        problem, weights, source_shape = problem.stand_in(), None, ()
    with (
        _use_evaluation_mode(model, threads),
        torch.set_grad_enabled(needs_gradient and torch.is_grad_enabled()),
    ):
        for start in range(0, drop_count or 1, chunk_size):
            drops = slice(start, start + chunk_size)
            chunk_weights = None if weights is None else select_flat_drops(weights, 1, drops, batch)
            chunk_outputs.append(
                run(model, problem.select_drops(drops, source_shape).to(device), chunk_weights)
            )
        fields = {}
        for name in chunk_outputs[0]:
            concatenated = torch.cat([outputs[name] for outputs in chunk_outputs])[:drop_count]
            concatenated = concatenated.reshape((*batch, *concatenated.shape[1:]))
            fields[name] = (
                concatenated if is_tensor(reference_array) else concatenated.numpy(force=True)
            )
    return fields


@contextmanager
def use_torch_threads(threads: int | None) -> Iterator[None]:
    """Set PyTorch's thread count inside the context. None leaves it unchanged."""
    previous = torch.get_num_threads()
    torch.set_num_threads(previous if threads is None else validate_integer("threads", threads))
    try:
        yield
    finally:
        torch.set_num_threads(previous)


@contextmanager
def _use_evaluation_mode(model: Model, threads: int | None) -> Iterator[None]:
    training = [module for module in model.modules() if module.training]
    model.eval()
    try:
        with use_torch_threads(threads):
            yield
    finally:
        for module in training:
            module.training = True
