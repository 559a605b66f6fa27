"""`power.solve` by a network."""

import functools
from pathlib import Path

import torch
from torch import Tensor

import cfperf_kernels
from cfperf.io.limits import require_memory
from cfperf.learn.inference import ModelSource, infer_fields, resolve_model
from cfperf.learn.repair import allows_repair, merge_results
from cfperf.power.evaluation import convert_sinr_to_se, find_served_users, objective_value, project
from cfperf.power.network import Network
from cfperf.power.nn.allocator import Allocator
from cfperf.power.solvers import Result, solve
from cfperf.problem import raise_on_overflow
from cfperf_kernels import Links, Status
from cfperf_kernels.forms.sinr import downlink_sinr
from cfperf_kernels.ops.sinr import convert_links
from cfperf_kernels.runtime.arrays import Array, is_tensor

#: The weights that the preset `transformer` trains.
PRETRAINED_WEIGHTS = Path(__file__).with_name("transformer.safetensors")
#: By default, the dual solver repairs a drop whose objective is below this fraction of its bound.
REPAIR_THRESHOLD = 0.9

_BYTES_PER_VALUE = 200
# Keeps an AP's powers within its budget in whatever order they are added.
_MARGIN = 1 - 2.0**-40
# The native iterations that give the bound: from a network's dual point, which needs its z fitted,
# and from the solver's own start, which takes about 15 on the scenarios.
_WARM_BOUND_ITERATIONS, _COLD_BOUND_ITERATIONS = 3, 30
# The solver gives every AP a fraction tol / 10 of nu. `Transformer` is trained with 1e-4.
_BOUND_TOLERANCE = 1e-3


def solve_by_network(
    net: Network,
    model: ModelSource,
    weights: Array,
    max_iterations: int | None,
    threads: int | None,
) -> Result:
    """Run the network, bound the optimum and, unless the cost must be fixed, repair poor drops."""
    network = resolve_model(model, Allocator, PRETRAINED_WEIGHTS)
    if max_iterations is not None and network.iterations > max_iterations:
        raise ValueError(
            f"this model takes {network.iterations} iterations, "
            f"but max_iterations is {max_iterations}"
        )
    require_memory(_BYTES_PER_VALUE * net.drop_values, f"the transformer, for {net.users} users,")
    run = functools.partial(_solve_chunk, max_iterations=max_iterations)
    return Result(**infer_fields(run, network, net, weights, threads))


def _solve_chunk(
    network: Allocator, chunk: Network, weights: Tensor | None, max_iterations: int | None
) -> dict[str, Tensor]:
    amplitude, dual, _ = network.allocate(chunk, weights)
    raise_on_overflow(amplitude.detach())
    amplitude = project(chunk, amplitude=amplitude.double()) * _MARGIN
    # The reference implementation, since the numba evaluator is slow to start.
    se = convert_sinr_to_se(
        chunk, downlink_sinr(convert_links(chunk.links(), amplitude), amplitude)
    )
    raise_on_overflow(se.detach())
    objective = objective_value(chunk, se, weights=weights)
    upper_bound, dual = _bound_optimum(chunk, weights, dual)
    fields = {
        "power": amplitude.square(),
        "se": se,
        "objective": objective,
        "upper_bound": upper_bound,
        "converged": torch.zeros_like(objective, dtype=torch.bool),
        "iterations": torch.full_like(objective, network.iterations, dtype=torch.int32),
        "unserved": ~find_served_users(chunk).expand_as(se),
        "dual": dual,
        "status": torch.full_like(objective, int(Status.UNCHECKED), dtype=torch.int32),
    }
    if allows_repair(max_iterations):
        _repair_drops(fields, chunk, weights)
    return fields


def _bound_optimum(
    chunk: Network, weights: Tensor | None, dual: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The native solver's float64 bound on the objective, and its dual point. No gradient flows."""
    links: tuple[Array, ...] = chunk.links(chunk.budget(), weights)
    bound_result = cfperf_kernels.max_min(
        Links(*(field.detach() if is_tensor(field) else field for field in links)),
        prelog=chunk.prelog,
        tol=_BOUND_TOLERANCE,
        max_iterations=_COLD_BOUND_ITERATIONS if dual is None else _WARM_BOUND_ITERATIONS,
        start=None if dual is None else dual.double(),
    )
    return bound_result.upper_bound, bound_result.dual


def _repair_drops(fields: dict[str, Tensor], chunk: Network, weights: Tensor | None) -> None:
    """Continue with the dual solver, from the bound's dual point, where the gap is large."""
    (indices,) = (fields["objective"] < REPAIR_THRESHOLD * fields["upper_bound"]).nonzero().T
    if not len(indices):
        return
    start = Result(**{name: values[indices] for name, values in fields.items()})
    weights = None if weights is None else weights[indices]
    solver_result = solve(chunk.select_drops(indices), weights=weights, warm_start=start)
    merge_results(fields, indices, solver_result)
    # The solver's certificate also covers a network's solution that is better than its own.
    fields["upper_bound"][indices] = solver_result.upper_bound.minimum(start.upper_bound)
    for name in ("dual", "converged", "status"):
        fields[name][indices] = getattr(solver_result, name)
