"""The sum rate of precoders that are designed from the channel magnitudes alone."""

import math

import numpy as np
import torch

from cfperf import beamforming
from cfperf.beamforming.nn.direct import project_each_ap
from cfperf.report.table import Column, Table
from cfperf.reproduction.sunet.context import NetworkSize, ReproductionContext
from cfperf.reproduction.sunet.labels import (
    get_method_label,
)

_LEARNING_RATE = 0.05
_MAX_DROP_COUNT = 64


def randomize_phases(channel: beamforming.Channel, seed: int) -> beamforming.Channel:
    """Redraw the phases. The result is equally likely, and identical for a `ModulusSUNet`."""
    turns = np.random.default_rng(seed).random(channel.h.shape, dtype=np.float32)
    return channel.replace(h=channel.h * np.exp(1j * math.tau * turns))


def optimize_from_magnitudes(channel: beamforming.Channel, steps: int) -> np.ndarray:
    """For each drop, a precoder that maximises the mean sum rate over all phases.

    This is a network of unlimited capacity: free variables for every drop, and new phases at
    every step. The optimum is a local one, so it is evidence and not a bound.
    """
    tensors, generator = channel.to("cpu"), torch.Generator().manual_seed(0)
    magnitudes = tensors.h.abs()
    shape = (len(magnitudes), channel.aps, 2 * channel.ap_antennas, channel.users)
    beams = torch.randn(shape, generator=generator, requires_grad=True)
    # Each antenna's level for each user, in logarithms, since most must be switched off.
    gains = magnitudes.square().mean(2).permute(0, 2, 3, 1)
    levels = (gains / gains.amax((2, 3), keepdim=True)).log().requires_grad_()
    optimiser = torch.optim.Adam([beams, levels], _LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)

    def build_precoder() -> torch.Tensor:
        return project_each_ap(tensors, beams * levels.exp().repeat(1, 1, 2, 1) / shape[2])

    for _ in range(steps):
        phases = math.tau * torch.rand(
            magnitudes.shape, generator=generator, dtype=magnitudes.dtype
        )
        sampled_channel = tensors.replace(
            h=torch.complex(magnitudes * phases.cos(), magnitudes * phases.sin())
        )
        optimiser.zero_grad()
        torch.autograd.backward(-beamforming.rates(sampled_channel, build_precoder()).sum())
        optimiser.step()
        schedule.step()
    return build_precoder().numpy(force=True)


def write_magnitude_only_rates(context: ReproductionContext) -> Table:
    """Precoders with and without knowledge of the phases, on the same drops."""
    channel = context.draw_test_channel(NetworkSize())[:_MAX_DROP_COUNT]
    best = beamforming.solve(channel)
    mismatched = beamforming.solve(randomize_phases(channel, 0))
    dual_label = get_method_label("dual")
    precoders = {
        dual_label: best.precoder,
        f"{dual_label}, mismatched phases": mismatched.precoder,
        "Optimized from magnitudes": optimize_from_magnitudes(
            channel, context.scale.training.steps
        ),
        get_method_label("mrt"): beamforming.solve(channel, "mrt").precoder,
    }
    rates = {name: beamforming.rates(channel, v).sum(-1).mean() for name, v in precoders.items()}
    return context.save_table(
        "ceiling",
        [Column("precoder"), Column("sum rate", ".1f"), Column("% of dual", ".1f")],
        [
            [name, float(rate), float(100 * rate / rates[dual_label])]
            for name, rate in rates.items()
        ],
    )
