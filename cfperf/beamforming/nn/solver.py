"""`beamforming.solve` by a network."""

import functools
from pathlib import Path

import torch
from torch import Tensor

from cfperf.beamforming.channel import Channel
from cfperf.beamforming.evaluation import project
from cfperf.beamforming.nn.base import Beamformer
from cfperf.beamforming.nn.residual import find_large_residuals
from cfperf.beamforming.solvers import Result, solve
from cfperf.learn.inference import ModelSource, infer_fields, resolve_model
from cfperf.learn.repair import allows_repair, merge_results
from cfperf.problem import raise_on_overflow
from cfperf_kernels import Status
from cfperf_kernels.forms.rates import rates
from cfperf_kernels.runtime.arrays import Array

#: The pretrained weights, each named after the preset that trains it.
PRETRAINED_WEIGHTS = {
    name: Path(__file__).with_name(f"{name}.safetensors")
    for name in ("sunet", "sunet-deep", "sunet-searched")
}


def get_default_weights_path(channel: Channel) -> Path:
    """A few solves are enough up to half load. Beyond it, or under a mask, it takes many."""
    is_lightly_loaded = (
        channel.serving is None and 2 * channel.users <= channel.aps * channel.ap_antennas
    )
    return PRETRAINED_WEIGHTS["sunet" if is_lightly_loaded else "sunet-deep"]


def solve_by_network(
    channel: Channel,
    model: ModelSource,
    weights: Array,
    max_iterations: int | None,
    threads: int | None,
) -> Result:
    """Run the network and, unless the cost must be fixed, repair drops with a large residual."""
    network = resolve_model(model, Beamformer, get_default_weights_path(channel))
    if max_iterations is not None:
        network = network.limited(max_iterations)
    run = functools.partial(_solve_chunk, max_iterations=max_iterations)
    return Result(**infer_fields(run, network, channel, weights, threads))


def _solve_chunk(
    network: Beamformer, chunk: Channel, weights: Tensor | None, max_iterations: int | None
) -> dict[str, Tensor]:
    proposed = network(chunk, weights)
    # A user's network may violate the constraints. The margin covers rounding errors.
    margin = 1 - 16 * torch.finfo(torch.float64).eps - torch.finfo(chunk.h.dtype).eps
    precoder = (margin * project(chunk, proposed.to(torch.complex128))).to(chunk.h.dtype)
    # The reference implementation, since the numba evaluator is slow to start.
    rate = rates(chunk.h.to(torch.complex128), chunk.noise, precoder.to(torch.complex128))
    raise_on_overflow(rate.detach())
    objective = (rate if weights is None else rate * weights).sum(-1)
    fields = {
        "precoder": precoder,
        "rate": rate,
        "objective": objective,
        "converged": torch.zeros_like(objective, dtype=torch.bool),
        "iterations": torch.full_like(objective, network.solves, dtype=torch.int32),
        "status": torch.full_like(objective, int(Status.UNCHECKED), dtype=torch.int32),
    }
    if allows_repair(max_iterations):
        (indices,) = find_large_residuals(chunk, weights, precoder, rate, objective).nonzero().T
        if len(indices):
            # From a cold start: a warm start would stay in the network's local optimum.
            weights = None if weights is None else weights[indices]
            merge_results(fields, indices, solve(chunk.select_drops(indices), weights=weights))
    return fields
