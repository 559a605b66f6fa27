"""SINR balancing: one power factor for each user, with the shapes of the beams fixed."""

import torch
from torch import Tensor

from cfperf_kernels.forms import max_min


def balance_sinr(net: max_min.Model, x: Tensor, step_count: int) -> tuple[Tensor, Tensor]:
    """Take steps of the normalized fixed-point iteration. No step lowers the minimum SINR.

    Args:
        net: the networks.
        x: feasible amplitudes, ``[drop, user, ap]``. A user without a signal gets no power.
        step_count: each step costs two matrix-vector products.

    Returns:
        The rescaled amplitudes, which are feasible, and their SINRs ``[drop, user]``.
    """
    signal, interference, _ = max_min.receive(net, x)
    power_fractions = x * x
    # In double precision, since a low-SINR user's factor may exceed the range of single.
    coupling, power_fractions = (
        (power_fractions @ net.gain.mT + interference * interference).double(),
        power_fractions.double(),
    )
    has_signal = signal[:, None] > torch.finfo(x.dtype).tiny ** 0.25
    signal = torch.where(has_signal, signal[:, None].double(), 1).square()
    factor = torch.ones_like(signal)
    for _ in range(step_count):
        factor = (1 + factor @ coupling) / signal * has_signal
        factor = factor / (factor @ power_fractions).amax(-1, keepdim=True).clamp(min=1e-100)
    sinr = factor * signal / (1 + factor @ coupling)
    scale = torch.where(has_signal, factor, 1).sqrt() * has_signal
    return (x * scale.mT).to(x.dtype), sinr[:, 0].to(x.dtype)
