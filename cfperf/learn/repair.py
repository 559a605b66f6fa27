"""Replace a network's poor solutions by a solver's, drop by drop."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from cfperf_kernels.runtime.torch_modes import is_forward_ad_enabled, is_transformed

#: Options of `solve` that show a network's own output. No network takes this many iterations.
WITHOUT_REPAIR: Mapping[str, Any] = {"max_iterations": 2000}


def allows_repair(max_iterations: int | None) -> bool:
    """Whether the cost may depend on the data. Call it inside the `run` of `infer_fields`, where
    gradient mode is enabled only if an input requires gradients.
    """
    has_derivatives = torch.is_grad_enabled() or is_forward_ad_enabled() or is_transformed()
    return max_iterations is None and not has_derivatives


def merge_results(fields: dict[str, Tensor], indices: Tensor, solver_result: Any) -> None:
    """Update the entries of `fields`, each ``[drop, ...]``, with a solver's `Result`.

    `solver_result` holds the drops `indices`. Its iteration counts are added. Its other fields
    replace those of the drops whose objective it does not lower.
    """
    is_better = solver_result.objective >= fields["objective"][indices]
    fields["iterations"] = fields["iterations"].index_add(0, indices, solver_result.iterations)
    for name in fields.keys() - {"iterations"}:
        values = getattr(solver_result, name)[is_better].to(fields[name].dtype)
        fields[name] = fields[name].index_copy(0, indices[is_better], values)
