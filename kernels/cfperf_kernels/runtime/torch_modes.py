"""Queries of torch's execution mode, which decide whether a call may bypass the dispatcher.

This is the only module that uses torch's private API. Each private name has a slower fallback, so
its removal from torch costs only speed.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.compiler import is_compiling
from torch.jit import is_tracing  # type: ignore[attr-defined]

#: The tensor classes whose memory a kernel may read directly.
BASE_TENSOR_TYPES = Tensor, torch.nn.Parameter


class _TransformProbe(torch.autograd.Function):
    """Has no ``setup_context``, so applying it raises RuntimeError under ``torch.func``."""

    @staticmethod
    def forward(ctx: Any) -> None:
        return None


def _raises_runtime_error(function: Callable[[], object]) -> bool:
    try:
        function()
    except RuntimeError:
        return True
    return False


# A compiler cannot trace the probes. True selects the reference implementation, which always works.
def _probe_transforms() -> bool:
    return is_compiling() or _raises_runtime_error(_TransformProbe.apply)


def _probe_forward_ad() -> bool:
    def make_dual() -> object:
        return forward_ad.make_dual(torch.zeros(()), torch.zeros(()))  # type: ignore[no-untyped-call]

    return is_compiling() or not _raises_runtime_error(make_dual)


#: Return whether a transform of ``torch.func``, such as ``vmap``, is active.
is_transformed: Callable[[], bool] = getattr(
    torch._C, "_are_functorch_transforms_active", _probe_transforms
)
# Without this count, assume that a dispatch mode is active: every call then uses its operator.
_count_dispatch_modes: Callable[[], int] = getattr(torch._C, "_len_torch_dispatch_stack", lambda: 1)
_HAS_FORWARD_AD_LEVEL = hasattr(forward_ad, "_current_level")


def is_forward_ad_enabled() -> bool:
    """Return whether forward-mode automatic differentiation is enabled."""
    return forward_ad._current_level >= 0 if _HAS_FORWARD_AD_LEVEL else _probe_forward_ad()


def is_eager() -> bool:
    """Return whether no compiler, tracer or transform is active."""
    return not (
        is_compiling()
        or _count_dispatch_modes()
        or is_tracing()  # type: ignore[no-untyped-call]
        or is_transformed()
        or is_forward_ad_enabled()
    )


def requires_dispatcher(first: Tensor, second: Tensor) -> bool:
    """Return whether a compiler, a tracer or a tensor subclass must observe each operation."""
    return bool(
        is_compiling()
        or _count_dispatch_modes()
        or is_tracing()  # type: ignore[no-untyped-call]
        or type(first) not in BASE_TENSOR_TYPES
        or type(second) not in BASE_TENSOR_TYPES
    )


def is_differentiated(tensor: Tensor) -> bool:
    """Return whether reverse-mode or forward-mode differentiation tracks `tensor`."""
    if tensor.requires_grad and torch.is_grad_enabled():
        return True
    if is_compiling() or not is_forward_ad_enabled():
        return False
    return forward_ad.unpack_dual(tensor).tangent is not None  # type: ignore[no-untyped-call]


def get_fast_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """Return ``function.apply`` without its Python wrapper, which only handles ``torch.func``."""
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)
