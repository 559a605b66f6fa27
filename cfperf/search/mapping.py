"""Start a network from the weights of a trained one of another shape."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm


def map_weights(
    teacher: torch.nn.Module | Mapping[str, Tensor],
    student: torch.nn.Module,
    *,
    fill: float = 0.0,
    source: Callable[[str], str] = lambda name: name,
) -> list[str]:
    """Copy what fits of each of the teacher's tensors into the student's of the same name.

    A weight has the axes ``[output, input, *kernel]``. Channels are taken from the first, and
    kernels are aligned at their centres. What the teacher does not cover becomes `fill`.

    With 0, a wider network or a larger kernel computes what the teacher did. The weights *into*
    a new channel then keep their initial values: were they 0 like those out of it, neither would
    ever get a gradient. Layers that the teacher lacks keep theirs too, as do the new entries of
    biases, scales and running statistics.

    Args:
        teacher: a trained module or its `state_dict`.
        student: the module to initialize, in place.
        fill: the value of weights that the teacher does not cover.
        source: maps a name in the student's `state_dict` to the teacher's.

    Returns:
        The names of the student's tensors that are not exact copies.

    Example:
        >>> map_weights(torch.nn.Linear(2, 3), torch.nn.Linear(4, 3))
        ['weight']
    """
    teacher_state = teacher.state_dict() if isinstance(teacher, torch.nn.Module) else teacher
    parameters = dict(student.named_parameters(remove_duplicate=False))
    changed_names = []
    for name, student_tensor in student.state_dict().items():
        teacher_tensor = teacher_state.get(source(name))
        if teacher_tensor is None or teacher_tensor.shape != student_tensor.shape:
            changed_names.append(name)
        if teacher_tensor is None or teacher_tensor.ndim != student_tensor.ndim:
            continue
        if name in parameters and student_tensor.ndim >= 2:
            student_tensor[: len(student_tensor) if fill else len(teacher_tensor)] = fill
        student_tensor[_get_overlap_slices(student_tensor, teacher_tensor)] = teacher_tensor[
            _get_overlap_slices(teacher_tensor, student_tensor)
        ].to(student_tensor)
    return changed_names


def _get_overlap_slices(tensor: Tensor, other: Tensor) -> tuple[slice, ...]:
    slices = []
    for axis, (length, other_length) in enumerate(zip(tensor.shape, other.shape, strict=True)):
        common = min(length, other_length)
        # An even kernel's centre is the earlier of its middle taps, as with padding="same".
        start = (length - 1) // 2 - (common - 1) // 2 if axis >= 2 else 0
        slices.append(slice(start, start + common))
    return tuple(slices)


def refresh_batch_norm(model: torch.nn.Module, forward: Callable[[], object]) -> None:
    """Replace the running statistics by those of the batches that `forward()` passes through.

    The teacher's are wrong for a network that has lost channels or taps, and a short training
    ends before they are forgotten. Without batch normalisation, `forward` is not called.

    Args:
        model: the module whose batch normalization layers are updated, in place.
        forward: runs `model` on one or more batches.

    Example:
        >>> norm = torch.nn.BatchNorm1d(1)
        >>> refresh_batch_norm(norm, lambda: norm(torch.tensor([[1.0], [3.0]])))
        >>> norm.running_mean.tolist()
        [2.0]
    """
    momenta = {
        module: module.momentum for module in model.modules() if isinstance(module, _BatchNorm)
    }
    if not momenta:
        return
    for norm in momenta:
        norm.reset_running_stats()
        norm.momentum = None  # a plain mean
    was_training = model.training
    model.train()
    forward()
    model.train(was_training)
    for norm, momentum in momenta.items():
        norm.momentum = momentum
