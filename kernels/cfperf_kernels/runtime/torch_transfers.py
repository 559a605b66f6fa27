"""Copies between the host and a GPU that overlap the kernels which another thread launches.

Copies run on a stream of their own, and each returns when it is complete.
"""

import functools
from typing import Any

import numpy as np
import torch

from cfperf_kernels.runtime.backends import load_cuda_module
from cfperf_kernels.runtime.torch_devices import has_native_kernels


def validate_device(device: Any) -> torch.device:
    """Return a torch device, or raise an error that says what an unusable GPU lacks."""
    try:
        device = torch.device(device)
    except RuntimeError:
        raise ValueError(f"device must be a torch device, such as 'cuda', not {device!r}") from None
    if device.type == "cuda" and has_native_kernels(device):
        load_cuda_module()
        if not torch.cuda.is_available():
            raise RuntimeError(
                f"CUDA is not available: torch {torch.__version__} cannot use the GPU"
            )
    return device


def to_device(array: Any, device: Any) -> torch.Tensor:
    """Return a tensor on `device`."""
    device = validate_device(device)
    return array.to(device) if torch.is_tensor(array) else torch.from_numpy(array.copy()).to(device)


@functools.cache
def _get_copy_stream(device: torch.device) -> torch.cuda.Stream:
    """One for each device, since torch's allocator reuses memory only within a stream."""
    return torch.cuda.Stream(device)  # type: ignore[no-untyped-call]


def upload_array(array: np.ndarray, device: Any) -> torch.Tensor:
    """Return `array` as a tensor on `device`, for use on that device's default stream."""
    if (device := validate_device(device)).type != "cuda":
        return to_device(array, device)
    with torch.cuda.stream(_get_copy_stream(device)):
        tensor = torch.from_numpy(np.require(array, requirements=["A", "W", "C"])).to(device)
    tensor.record_stream(torch.cuda.default_stream(device))
    return tensor


def download_array(tensor: torch.Tensor) -> np.ndarray:
    """Return the values of `tensor`. The work that computes them must be complete."""
    if not tensor.is_cuda:
        return tensor.numpy(force=True)
    with torch.cuda.stream(_get_copy_stream(tensor.device)):
        return tensor.numpy(force=True)
