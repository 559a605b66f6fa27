"""The reference implementations as baselines: batched, in float32, in cache-sized chunks.

Each runs only as many steps as cfperf needs on average, with no checks, acceleration or stop rule.
"""

import numpy as np
import torch

from cfperf_kernels.forms import apg, max_min, sinr, sum_rate
from cfperf_kernels.forms.common import shares
from cfperf_kernels.runtime.arrays import get_namespace
from support.forms import build_reference_links, build_sum_rate_model

CHUNK_ELEMENTS = 2**17


def build_baselines(prepare_chunk, run, problem, elements):
    """Return NumPy and torch calls of `run`. `prepare_chunk(chunk, convert)` is not timed."""
    drops = problem.batch_shape[0]
    size = max(CHUNK_ELEMENTS // elements, 1)

    def build_chunked_call(convert, size):
        chunks = [prepare_chunk(problem[i : i + size], convert) for i in range(0, drops, size)]
        return lambda: [run(chunk) for chunk in chunks]

    calls = {
        "NumPy": build_chunked_call(np.asarray, size),
        "torch": build_chunked_call(torch.from_numpy, size),
    }
    if drops > size:
        calls["torch, whole batch"] = build_chunked_call(torch.from_numpy, drops)
    return calls


def build_power_baselines(net, run, link="downlink"):
    def prepare_chunk(chunk, convert):
        return build_reference_links(chunk, np.float32, link, convert=convert)

    return build_baselines(prepare_chunk, run, net, net.aps * net.users)


def build_beamforming_baselines(channel, run):
    def prepare_chunk(chunk, convert):
        return build_sum_rate_model(chunk, convert=convert)

    return build_baselines(prepare_chunk, run, channel, channel.h[0].size)


def run_max_min_steps(links, steps):
    net = max_min.model(links)
    dual = max_min.start(net)
    for _ in range(steps):
        dual, x, _, _ = max_min.step(net, dual)
    return x


def run_apg_steps(links, steps):
    net = max_min.model(links)
    extrapolated = x = shares(((net.h * net.gain) ** 2).mT).mT ** 0.5
    bias = get_namespace(x).ones_like(x[..., 0])
    for n in range(steps):
        x, last = apg.step(net, extrapolated, bias, 0.05)[0], x
        extrapolated = x + n / (n + 3) * (x - last)
    return x


def run_uplink_steps(links, steps):
    signal, coupling, noise = sinr.uplink_coupling(links)
    scale = 1 / (signal * links.budget)
    coupling, noise = coupling * links.budget * scale[..., None], noise * scale
    power_fraction = get_namespace(noise).ones_like(noise)
    for _ in range(steps):
        power_fraction = max_min.uplink_step(coupling, noise, power_fraction)
    return power_fraction


def find_uplink_step_count(net):
    """Plain steps converge slowly, so that baseline runs until 99% of the drops are certified."""
    links = build_reference_links(net, link="uplink")

    def is_certified(steps):
        reached = sinr.uplink_sinr(links, run_uplink_steps(links, steps) * net.user_power)
        return np.quantile(reached.min(-1) / reached.max(-1), 0.01) >= 1 - 1e-4

    return next((n for n in np.geomspace(4, 4000, 40).astype(int) if is_certified(n)), 4000)


def run_dual_steps(net, steps, streams=1):
    dual = sum_rate.dual_start(net, streams)
    for _ in range(steps):
        dual, precoder = sum_rate.dual_step(net, dual)
    return precoder


def compute_rzf(net, streams=1):
    x, multipliers = sum_rate.dual_start(net, streams)
    beams = sum_rate.beams(net, x, multipliers)[1]
    norms = get_namespace(beams).linalg.vector_norm(beams, axis=-2, keepdims=True)
    return sum_rate.feasible(net, beams / norms)[0], multipliers


def run_wmmse_steps(net, steps):
    precoder, multipliers = compute_rzf(net)
    for _ in range(steps):
        precoder, multipliers, _ = sum_rate.wmmse_step(net, precoder, multipliers, solves=2)
    return precoder


def generate_systems(n, sides, dtype, batch):
    generator = torch.Generator().manual_seed(n)
    root, b = (
        torch.randn(batch, n, k, dtype=getattr(torch, dtype), generator=generator)
        for k in (n, sides)
    )
    return root @ root.mH + n * torch.eye(n), b


def cholesky_solve(a, b):
    return torch.cholesky_solve(b, torch.linalg.cholesky(a))


def project_in_numpy(x):
    clipped = np.maximum(x, 0)
    clipped *= (np.maximum(np.einsum("...j,...j->...", clipped, clipped), 1) ** -0.5)[..., None]
    return clipped


def project_in_torch(x):
    clipped = x.relu()
    return clipped.div_(torch.linalg.vector_norm(clipped, dim=-1, keepdim=True).clamp_(min=1))


def draw_gains(aps, users, drops):
    rng = np.random.default_rng(0)
    offset = abs(rng.random((2, drops, aps, 1)) - rng.random((2, drops, 1, users)))
    squared = (np.minimum(offset, 1 - offset) ** 2).sum(0) * (aps / 1000)
    shadowing = np.exp(1.842 * rng.standard_normal(squared.shape) - 32.4)
    return shadowing / np.maximum(squared, 1e-4) * np.maximum(squared, 2.5e-3) ** -0.75


def draw_channels(aps, users, drops):
    rng = np.random.default_rng(0)
    offset = rng.random((2, drops, users, 1)) - rng.random((2, drops, 1, aps))
    squared = np.maximum((offset**2).sum(0) * 6.25, 2.5e-3)
    amplitude = np.exp(0.921 * rng.standard_normal(squared.shape)) * squared**-0.75
    parts = rng.standard_normal((drops, users, 2, aps, 8), np.float32)
    parts *= amplitude.astype(np.float32)[:, :, None, :, None]
    return parts.view(np.complex64)
