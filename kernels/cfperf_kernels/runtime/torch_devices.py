"""Which of cfperf's kernels a torch device can run."""

import importlib.util

import torch

_HAS_TRITON = importlib.util.find_spec("triton") is not None
_MIN_TRITON_CAPABILITY = (8, 0)  # Triton supports NVIDIA GPUs from Ampere on


def _is_nvidia(device: torch.device) -> bool:
    return device.type == "cuda" and torch.version.hip is None  # ROCm also calls its GPUs "cuda"


def has_native_kernels(device: torch.device) -> bool:
    """Return whether the C++ operations are written for this kind of device."""
    return device.type in ("cpu", "meta") or _is_nvidia(device)


@torch.compiler.assume_constant_result
def supports_triton(device: torch.device) -> bool:
    """Return whether the Triton kernels run on `device`. They need NVIDIA's TF32 products."""
    if not (_HAS_TRITON and _is_nvidia(device)):
        return False
    return torch.cuda.get_device_capability(device) >= _MIN_TRITON_CAPABILITY
