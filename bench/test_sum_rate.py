import functools

import numpy as np
import pytest

import baselines
import peak
from cfperf import beamforming
from cfperf.experiments.sunet.task import serve_from_strongest_aps
from cfperf_kernels.forms import rates as rates_form

SIZES = [
    (16, 16, 256),
    (16, 16, 1),
    (32, 32, 1),
    (64, 64, 1),
    (80, 80, 1),
    (7, 5, 17),
    (64, 64, 16),
]


def create_channel(aps, users, drops):
    return beamforming.scenario(
        "sunet", drops, seed=11, aps=aps, users=users, side=500 * max(aps / 16, 1)
    )


def create_solver(channel, *method, **options):
    """Return a call of the public API that includes the channel's validation."""
    return lambda: beamforming.solve(channel.replace(), *method, threads=1, **options)


def compare_dual_solver(compare_with_baselines, channel, streams=1, starts=None):
    ours = create_solver(channel, streams=streams, starts=starts)
    run = functools.partial(
        baselines.run_dual_steps, steps=int(ours().iterations.mean()), streams=streams
    )
    work = peak.count_sum_rate_work(channel, ours(), "dual")
    compare_with_baselines(
        ours, len(channel.h), work, **baselines.build_beamforming_baselines(channel, run)
    )


@pytest.mark.parametrize(("aps", "users", "drops"), SIZES)
def test_sum_rate(compare_with_baselines, aps, users, drops):
    compare_dual_solver(compare_with_baselines, create_channel(aps, users, drops))


@pytest.mark.parametrize("variant", ["two streams", "masked", "per antenna", "overloaded"])
def test_sum_rate_variant(compare_with_baselines, variant):
    channel = create_channel(3 if variant == "overloaded" else 16, 16, 32)
    if variant == "masked":
        channel = serve_from_strongest_aps(channel, 4)
    if variant == "per antenna":
        channel = channel.replace(ap_power=None, antenna_power=0.25)
    # The baseline has no search over served users, so starts=1 disables that of cfperf.
    starts = 1 if variant in ("masked", "overloaded") else None
    compare_dual_solver(
        compare_with_baselines, channel, streams=2 if variant == "two streams" else 1, starts=starts
    )


@pytest.mark.parametrize(("aps", "users", "drops"), SIZES[:5])
def test_wmmse(compare_with_baselines, aps, users, drops):
    """The baseline takes two solves a step, and cfperf up to three.

    With one, the multipliers lag and WMMSE stalls 1% lower at half load, so quality would differ.
    """
    channel = create_channel(aps, users, drops)
    ours = create_solver(channel, "wmmse")
    run = functools.partial(baselines.run_wmmse_steps, steps=int(ours().iterations.mean()))
    work = peak.count_sum_rate_work(channel, ours(), "wmmse")
    compare_with_baselines(ours, drops, work, **baselines.build_beamforming_baselines(channel, run))


def test_rzf(compare_with_baselines):
    channel = create_channel(16, 16, 256)
    ours = create_solver(channel, "rzf")
    work = peak.count_sum_rate_work(channel, ours(), "rzf")
    compare_with_baselines(
        ours, 256, work, **baselines.build_beamforming_baselines(channel, baselines.compute_rzf)
    )


def test_rates(compare_with_baselines):
    channel = create_channel(16, 16, 256)
    precoder = beamforming.solve(channel).precoder
    h, exact, noise = (
        channel.h.astype(complex),
        precoder.astype(complex),
        np.full(16, channel.noise),
    )
    compare_with_baselines(
        lambda: beamforming.rates(channel, precoder),
        256,
        peak.count_rates_work(channel, precoder),
        NumPy=lambda: rates_form.rates(h, noise, exact),
    )


def test_sum_rate_on_two_threads(compare_with_baselines):
    channel = create_channel(16, 16, 2000)
    single_thread = {"one thread": lambda: beamforming.solve(channel, threads=1)}
    compare_with_baselines(lambda: beamforming.solve(channel, threads=2), 2000, **single_thread)
