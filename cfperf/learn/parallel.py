"""Data-parallel training under `torchrun`: each rank processes a slice of every batch."""

import atexit
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.rendezvous import rendezvous

from cfperf.executor.ranks import get_torchrun_world_size


@dataclass
class RankSlice:
    """One rank's slice of a step's batch. `get_slice` sets `weight` to its fraction of the
    batch.
    """

    rank: int
    world_size: int
    weight: float | None = None
    _batch_size: int = 0

    def get_slice(self, batch_size: int) -> slice:
        if batch_size < self.world_size:
            raise ValueError(
                f"a batch of {batch_size} is too small for {self.world_size} processes"
            )
        if self._batch_size not in (0, batch_size) and (
            batch_size % self.world_size or self._batch_size % self.world_size
        ):
            raise ValueError(
                f"batches of {self._batch_size} and {batch_size} in one step must both be "
                f"multiples of {self.world_size}, the number of processes"
            )
        start, stop = (batch_size * rank // self.world_size for rank in (self.rank, self.rank + 1))
        self._batch_size, self.weight = batch_size, (stop - start) / batch_size
        return slice(start, stop)


#: Set while the loop asks a task for its loss, if there are several processes.
RANK_SLICE: ContextVar[RankSlice | None] = ContextVar("rank_slice", default=None)


def is_rank_zero() -> bool:
    """Whether this process writes a run's files and reports: under torchrun, only the first."""
    return get_torchrun_world_size() == 1 or os.environ["RANK"] == "0"


class SingleProcessGroup:
    """The collective operations of the training loop, for a world size of 1."""

    is_distributed = False

    def run_on_rank_zero[T](self, function: Callable[[], T]) -> T:
        """Call `function` on rank 0. Every rank receives its return value or its exception."""
        return function()

    def backward(self, loss: Callable[[], Tensor], parameters: Sequence[Tensor]) -> float:
        """Leave the whole batch's gradient in `parameters`, and return its loss."""
        value = loss()
        torch.autograd.backward(value)
        return value.item()

    def sum_over_ranks(self, value: float) -> float:
        return value

    def broadcast_from_rank_zero(self, tensors: Iterator[Tensor]) -> None:
        pass


class _DistributedGroup(SingleProcessGroup):
    is_distributed = True

    def __init__(self) -> None:
        self.group: Any = dist.new_group()

    def run_on_rank_zero[T](self, function: Callable[[], T]) -> T:
        message: list[Any] = [None, None]
        if is_rank_zero():
            try:
                message[0] = function()
            except Exception as error:
                message[1] = error
        dist.broadcast_object_list(message, 0, self.group)
        if message[1] is not None:
            raise message[1]
        return message[0]

    def backward(self, loss: Callable[[], Tensor], parameters: Sequence[Tensor]) -> float:
        # DistributedDataParallel sees only calls of `forward`, and weights all ranks alike.
        token = RANK_SLICE.set(rank_slice := RankSlice(dist.get_rank(), dist.get_world_size()))
        try:
            value = super().backward(loss, parameters)
        finally:
            RANK_SLICE.reset(token)
        parameters = [p for p in parameters if p.requires_grad]
        gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
        loss_and_flags = [value, *(float(p.grad is not None) for p in parameters)]
        tensors = [torch.tensor(loss_and_flags, device=parameters[0].device), *gradients]
        flat = torch.cat([tensor.flatten() for tensor in tensors]) * (
            rank_slice.weight or 1 / rank_slice.world_size
        )
        dist.all_reduce(flat, group=self.group)
        totals = flat.split_with_sizes([tensor.numel() for tensor in tensors])
        for tensor, total in zip(tensors, totals, strict=True):
            tensor.copy_((total if tensor.is_complex() else total.real).view_as(tensor))
        value, *used_flags = tensors[0].tolist()
        for parameter, gradient, is_used in zip(parameters, gradients, used_flags, strict=True):
            parameter.grad = gradient if is_used else None  # Adam skips None, but not zero
        return value

    def sum_over_ranks(self, value: float) -> float:
        values = [0.0] * dist.get_world_size()
        dist.all_gather_object(values, value, self.group)
        return sum(values)

    def broadcast_from_rank_zero(self, tensors: Iterator[Tensor]) -> None:
        for tensor in tensors:
            dist.broadcast(contiguous := tensor.contiguous(), 0, self.group)
            tensor.copy_(contiguous)


def get_local_device(device: torch.device) -> torch.device:
    """Under torchrun, resolve "cuda" without an index to the GPU numbered LOCAL_RANK."""
    if get_torchrun_world_size() > 1 and device.type == "cuda" and device.index is None:
        return torch.device("cuda", int(os.environ["LOCAL_RANK"]))
    return device


@contextmanager
def join_process_group(device: torch.device) -> Iterator[SingleProcessGroup]:
    """Yield the process group. It is destroyed on exit, so that other ranks fail and do not
    hang.
    """
    if get_torchrun_world_size() == 1:
        yield SingleProcessGroup()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if not dist.is_initialized():
        store, rank, world_size = next(rendezvous("env://"))
        # torchrun's store outlives a restart, with the addresses of the dead processes in it.
        attempt = f"cfperf-{os.environ['TORCHELASTIC_RESTART_COUNT']}"
        store = dist.PrefixStore(attempt, store)  # type: ignore[attr-defined]
        backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, store=store, rank=rank, world_size=world_size)
        atexit.register(lambda: dist.destroy_process_group() if dist.is_initialized() else None)
    process_group = _DistributedGroup()
    try:
        yield process_group
    finally:
        dist.destroy_process_group(vars(process_group).pop("group"))
