"""Attention in torch's own forms, from a fused projection to joined heads, with its gradients."""

import torch
from torch.nn.attention.flex_attention import flex_attention
from torch.nn.functional import pad, scaled_dot_product_attention

from cfperf_kernels import attention

# Batch, heads, users and size. The published network has a mask; the default one, a learned bias.
PUBLISHED = [(256, 5, 4, 50), (256, 5, 20, 50), (256, 5, 40, 50)]
DEFAULT = [(64, 2, 10, 16), (64, 4, 40, 8), (16, 2, 160, 16), (2, 2, 1000, 16)]
CASES = {
    f"{pair_input}-{'x'.join(map(str, shape))}-{dtype}": (shape, pair_input, dtype)
    for shapes, pair_input, dtypes in (
        (PUBLISHED, "mask", ("float32", "bfloat16")),
        (DEFAULT, "bias", ("float32",)),
    )
    for shape in shapes
    for dtype in dtypes
}


def attend_eagerly(q, k, v, mask=None, bias=None):
    products, scale = q @ k.mT, q.shape[-1] ** -0.5
    scores = products * (mask * scale) if bias is None else bias.add(products, alpha=scale)
    return scores.softmax(-1) @ v


def attend_with_sdpa(q, k, v, bias):
    return scaled_dot_product_attention(q, k, v, bias)


def attend_with_flex(q, k, v, mask=None, bias=None):
    def modify_score(score, b, h, i, j):
        return score * mask[b, 0, i, j] if bias is None else score + bias[b, h, i, j]

    size = q.shape[-1]
    wide = (pad(x, (0, -size % 16)) for x in (q, k, v))  # it needs 16 features, and aligned rows
    return flex_attention(*wide, modify_score, scale=size**-0.5)[..., :size]


def wrap_as_layer(function):
    def apply_layer(fused, **pairs):
        return function(*fused.permute(2, 0, 3, 1, 4), **pairs).transpose(1, 2).flatten(2)

    return apply_layer


def build_gradient_calls(layers, shape, pair_input, dtype, device):
    """For each layer, a call that gives its gradients. They must agree."""
    batch, heads, users, size = shape
    torch.manual_seed(0)
    like = {"dtype": getattr(torch, dtype), "device": device}
    fused = torch.randn(batch, users, 3, heads, size, **like, requires_grad=True)
    gradient = torch.randn(batch, users, heads * size, **like)
    if pair_input == "mask":
        pairs, leaves = torch.rand(batch, 1, users, users, **like).round(), [fused]
    else:
        pairs = torch.randn(batch, heads, users, users, **like, requires_grad=True)
        leaves = [fused, pairs]
    calls = {
        name: lambda attention_layer=attention_layer: torch.autograd.grad(
            attention_layer(fused, **{pair_input: pairs}), leaves, gradient
        )
        for name, attention_layer in layers.items()
    }
    expected = calls["plain"]()[0].float()
    for name, call in calls.items():
        distance = (call()[0] - expected).norm() / expected.norm()
        assert distance < (1e-4 if dtype == "float32" else 2e-2), name
    return calls


def build_eager_layers(pair_input):
    """SDPA cannot multiply the scores by a mask."""
    forms = {"cfperf": attention, "plain": attend_eagerly} | (
        {"SDPA": attend_with_sdpa} if pair_input == "bias" else {}
    )
    return {name: wrap_as_layer(form) for name, form in forms.items()}
