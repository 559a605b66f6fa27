"""Selects the implementation that serves a call on tensors. There are three, in this order:

1. The reference implementation, in torch's own operations. It serves ``torch.func``, forward mode,
   higher derivatives and the devices that have no kernel.
2. The operator in ``torch.ops.cfperf``. It serves compilers, tracers and tensor subclasses.
3. A direct kernel call. It serves eager code, where dispatch takes longer than a small problem.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from cfperf_kernels.runtime.torch_modes import (
    get_fast_apply,
    is_forward_ad_enabled,
    is_transformed,
    requires_dispatcher,
)

#: Maps (inputs, saved tensors, output gradient, needs_input_grad) to one gradient for each input.
Backward = Callable[[Any, Any, Tensor, Sequence[bool]], tuple[Tensor | None, ...]]


def requires_reference(is_supported: bool) -> bool:
    """Return whether a call needs the reference, given whether a kernel supports its inputs."""
    return not is_supported or is_transformed() or is_forward_ad_enabled()


def requires_reference_backward(gradient: Tensor) -> bool:
    """Return whether the backward pass is itself differentiated, or `gradient` is batched."""
    if torch.is_grad_enabled():
        return True
    try:
        gradient.untyped_storage()
    except NotImplementedError:
        return True
    return False


class DifferentiableKernel:
    """A pair of forward and backward kernels, with its reference implementation and operators.

    The inputs of a call are `tensor_count` tensors, followed by settings. The first two tensors
    are required, and the others may be None.

    Args:
        tensor_count: the number of tensor inputs.
        reference: maps the inputs to the output, in torch's own operations.
        operator: maps the inputs to the output, through ``torch.ops.cfperf``.
        forward: maps the inputs to the output and a tuple of the tensors that `backward` needs.
        backward: calls the backward kernel directly.
        backward_operator: calls it through ``torch.ops.cfperf``. If None, tracers of an eager
            call's backward pass get the reference implementation.
    """

    def __init__(
        self,
        *,
        tensor_count: int,
        reference: Callable[..., Tensor],
        operator: Callable[..., Tensor],
        forward: Callable[..., tuple[Tensor, tuple[Tensor | None, ...]]],
        backward: Backward,
        backward_operator: Backward | None = None,
    ) -> None:
        self.tensor_count, self.reference, self.operator = tensor_count, reference, operator
        self.backward, self.backward_operator = backward, backward_operator

        def run_forward(ctx: Any, *inputs: Any) -> Tensor:
            output, saved = forward(*inputs)
            self.save_context(ctx, inputs, saved)
            return output

        methods = {"forward": staticmethod(run_forward), "backward": self.compute_gradients}
        self._apply = get_fast_apply(type("CfperfKernel", (torch.autograd.Function,), methods))

    def dispatch(self, is_supported: bool, *inputs: Any) -> Tensor:
        """Return the output. `is_supported` says whether the kernels accept these inputs."""
        if requires_reference(is_supported):
            return self.reference(*inputs)
        if requires_dispatcher(inputs[0], inputs[1]):
            return self.operator(*inputs)
        return self._apply(*inputs)

    def save_context(self, ctx: Any, inputs: Any, saved: Sequence[Tensor | None]) -> None:
        """Store in `ctx` what `compute_gradients` needs."""
        ctx.save_for_backward(*inputs[: self.tensor_count], *saved)
        ctx.settings = inputs[self.tensor_count :]

    def compute_gradients(self, ctx: Any, gradient: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
        """Return one gradient, or None, for each input."""
        tensors, count = ctx.saved_tensors, self.tensor_count
        inputs = tensors[:count] + ctx.settings
        if not requires_reference_backward(gradient):
            is_traced = requires_dispatcher(inputs[0], gradient)
            if backward := self.backward_operator if is_traced else self.backward:
                return backward(inputs, tensors[count:], gradient, ctx.needs_input_grad)
        return self.compute_reference_gradients(inputs, gradient, ctx.needs_input_grad)

    def compute_reference_gradients(
        self, inputs: Sequence[Any], gradient: Tensor, needs_input_grad: Sequence[bool]
    ) -> tuple[Tensor | None, ...]:
        """Differentiate the reference implementation in the inputs that need a gradient."""
        indices = range(len(inputs))

        def run_reference(variables: dict[int, Tensor]) -> Tensor:
            return self.reference(*(variables.get(index, inputs[index]) for index in indices))

        variables = {index: inputs[index] for index in indices if needs_input_grad[index]}
        (gradients,) = torch.func.vjp(run_reference, variables)[1](gradient)
        return tuple(gradients.get(index) for index in indices)
