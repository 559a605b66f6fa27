"""Attention problems, and their answers with the padding cut out, in double precision."""

import math

import torch

from cfperf_kernels import attention


def problem(users, size, parts="mask bias present", *, batch=2, heads=2, bias_shape=None, seed=0):
    """The arguments of `attention` by name, and a gradient in its output.

    q, k and v are views of one projection. Padding holds NaN, the bias hides some pairs, and
    user 1 sees nobody.
    """
    random = torch.Generator().manual_seed(seed)
    fused = torch.randn(batch, users, 3, heads, size, generator=random)
    gradient = torch.randn(batch, heads, users, size, generator=random)
    tensors = dict(zip("qkv", fused.permute(2, 0, 3, 1, 4), strict=True))
    if "mask" in parts:
        tensors["mask"] = (torch.rand(batch, 1, users, users, generator=random) < 0.6).float()
    if "bias" in parts:
        bias = torch.randn(bias_shape or (batch, heads, users, users), generator=random)
        bias[bias < -1] = bias[..., 1:2, :] = -math.inf
        tensors["bias"] = bias
    if "present" in parts:
        tensors["present"] = present = torch.rand(batch, users, generator=random) < 0.7
        fused[~present] = gradient.transpose(1, 2)[~present] = math.nan
        absent = ~(present[:, None, :, None] & present[:, None, None, :])
        for name in ("mask", "bias") if bias_shape is None else ("mask",):
            if name in tensors:
                tensors[name].masked_fill_(absent, math.nan)
    return tensors, gradient


def naive(q, k, v, mask=1.0, bias=0.0, present=None, scale=None):
    batch, heads, users, size = q.shape
    mask, bias = (torch.as_tensor(x).expand(batch, heads, users, users) for x in (mask, bias))
    out = torch.zeros_like(q)
    for b in range(batch):
        there = torch.arange(users) if present is None else present[b].nonzero()[:, 0]
        factors, offsets = (x[b][:, there][:, :, there] for x in (mask, bias))
        products = torch.einsum("hid,hjd->hij", q[b][:, there], k[b][:, there])
        weights = (products * (scale or size**-0.5) * factors + offsets).exp()
        total = weights.sum(-1, keepdim=True)
        out[b, :, there] = weights / (total + (total == 0)) @ v[b][:, there]
    return out


def results(tensors, gradient, function=attention, dtype=None, device="cpu"):
    """The output, and the gradients in q, k, v and any bias."""
    tensors = dict(tensors)
    for name, x in tensors.items():
        if torch.is_tensor(x):
            # The whole storage moves, so that views keep their strides and alignment.
            storage_view = x.new_empty(0).set_(x.untyped_storage())
            storage_view = storage_view.to(device, dtype if x.is_floating_point() else None)
            tensors[name] = storage_view.as_strided(
                x.shape, x.stride(), x.storage_offset()
            ).detach()
    inputs = [tensors[name].requires_grad_() for name in ("q", "k", "v", "bias") if name in tensors]
    out = function(**tensors)
    return out, *torch.autograd.grad(out, inputs, gradient.to(out))


def error(actual, tensors, gradient):
    """The largest relative L2 error among the `results`; NaN if any of them holds one."""
    exact = results(tensors, gradient, naive, torch.float64)
    pairs = zip(actual, exact, strict=True)
    errors = [(a.detach().cpu() - b.detach()).norm() / b.norm().clamp(min=1) for a, b in pairs]
    return torch.stack(errors).max().item()
