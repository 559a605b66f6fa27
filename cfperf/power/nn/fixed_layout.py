"""The power-control transformer as published, which is tied to one layout of APs."""

from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

import cfperf_kernels
from cfperf import learn
from cfperf.power.nn.allocator import Allocator
from cfperf_kernels import Links
from cfperf_kernels.forms.project_amplitudes import project_amplitudes
from cfperf_kernels.forms.sinr import pilot_overlap

# Stands in for gains of zero, relative to a drop's largest. The thesis's span about 1e10.
_MIN_RELATIVE_GAIN = 1e-13
_OFFSET = 6.0
_EPSILON = 1e-5


@dataclass(frozen=True, kw_only=True)
class FixedLayoutSettings(learn.Settings):
    """The architecture of a `FixedLayoutTransformer`. Only `start` differs from the thesis.

    Attributes:
        width: features per token, a multiple of `heads`.
        heads: number of attention heads.
        layers: number of encoder layers.

    Example:
        >>> FixedLayoutSettings(ap_count=100).width
        250
    """

    #: Training takes it from the data.
    ap_count: int | None = None
    width: int = 250
    heads: int = 5
    layers: int = 3
    #: "proportional" weights begin near amplitudes that grow with the gains; or "random".
    start: Literal["proportional", "random"] = "proportional"

    def check(self) -> None:
        self.require_range(1, 10**4, "ap_count")
        self.require_range(1, 2048, "width", "heads")
        self.require_range(1, 24, "layers")
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")


class FixedLayoutTransformer(Allocator):
    """An encoder with a token for each user, which holds the logarithms of its gains.

    The pilot overlap multiplies the attention scores. A user whose gains are all zero is padding:
    it gets no power, and changes nothing for the others.

    Args:
        settings: the architecture, with `ap_count` set.

    Raises:
        ValueError: `ap_count` is None, or the model is called with another AP count, a serving mask
            or user weights.

    Example:
        >>> from cfperf import power
        >>> network = power.scenario("thesis-c0", 2, aps=6, users=3).to("cpu")
        >>> FixedLayoutTransformer(FixedLayoutSettings(ap_count=6, width=10))(network).shape
        torch.Size([2, 6, 3])
    """

    settings_type = FixedLayoutSettings

    def __init__(self, settings: FixedLayoutSettings) -> None:
        super().__init__(settings)
        if settings.ap_count is None:
            raise ValueError("a FixedLayoutTransformer needs ap_count, the APs of its layout")
        ap_count, width = settings.ap_count, settings.width
        self.input_norm, self.embedding_norm, self.output_norm = map(
            _Norm, (ap_count, width, ap_count)
        )
        self.embedding, self.output = nn.Linear(ap_count, width), nn.Linear(width, ap_count)
        layers = [_Layer(width, settings.heads) for _ in range(settings.layers)]
        self.layers = nn.ModuleList(layers)
        if settings.start == "proportional":
            self._initialize_proportional(layers)

    def shares(self, links: Links) -> Tensor:
        self._validate_inputs(links)
        gain, dtype = links.gain.mT, self.output.weight.dtype
        valid_token_mask = (gain > 0).any(-1)
        padding = None if valid_token_mask.all() else valid_token_mask
        max_gain = gain.amax((-2, -1), keepdim=True).clamp(min=1e-300)
        tokens = (gain / max_gain).to(dtype).clamp(min=_MIN_RELATIVE_GAIN).log()
        mask = pilot_overlap(links).to(dtype).unsqueeze(-3)
        tokens = self.embedding_norm(self.embedding(self.input_norm(tokens, padding)), padding)
        for layer in self.layers:
            tokens = layer(tokens, mask, padding)
        exponent = self.output_norm(self.output(tokens).to(dtype), padding) + _OFFSET
        mu = (-exponent.relu()).exp() * valid_token_mask[..., None]
        return project_amplitudes(mu.mT * links.antennas**0.5)

    def _validate_inputs(self, links: Links) -> None:
        if (ap_count := links.gain.shape[-2]) != self.settings.ap_count:
            raise ValueError(
                f"this FixedLayoutTransformer is tied to a layout of {self.settings.ap_count} APs, "
                f"and the network has {ap_count}; the default transformer takes any"
            )
        for name, value in (("serving", links.serving), ("weights", links.weights)):
            if value is not None:
                raise ValueError(
                    f"a FixedLayoutTransformer does not support {name}; Transformer does"
                )

    @torch.no_grad()
    def _initialize_proportional(self, layers: list["_Layer"]) -> None:
        """The output undoes the embedding, and the layers begin by changing little."""
        self.output.weight.copy_(-nn.init.orthogonal_(self.embedding.weight).T)
        self.output_norm.weight.fill_(1.5)
        self.output_norm.bias.fill_(-1.0)
        for layer in layers:
            layer.merge.weight.mul_(0.1)
            layer.narrow.weight.mul_(0.1)


class _Norm(nn.Module):
    """Standardises over the present users and the features together; then scales each feature."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(features))
        self.bias = nn.Parameter(torch.zeros(features))

    def forward(self, x: Tensor, valid_token_mask: Tensor | None) -> Tensor:
        if valid_token_mask is None:
            shape = x.shape[-2:]
            weight, bias = self.weight.expand(shape), self.bias.expand(shape)
            return nn.functional.layer_norm(x, shape, weight, bias, _EPSILON)
        token_mask = valid_token_mask[..., None].to(self.weight.dtype)
        token_weights = token_mask / token_mask.sum(-2, keepdim=True).clamp(min=1)
        center = x - (x.mean(-1, keepdim=True) * token_weights).sum(-2, keepdim=True)
        variance = (center.square().mean(-1, keepdim=True) * token_weights).sum(-2, keepdim=True)
        scale = (variance + _EPSILON).rsqrt() * token_mask
        return center * scale * self.weight + self.bias


class _Layer(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.split, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.widen, self.narrow = nn.Linear(width, width), nn.Linear(width, width)
        self.attention_norm, self.feed_forward_norm = _Norm(width), _Norm(width)

    def forward(self, x: Tensor, mask: Tensor, valid_token_mask: Tensor | None) -> Tensor:
        q, k, v = self.split(x).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = cfperf_kernels.attention(q, k, v, mask=mask.to(q.dtype), present=valid_token_mask)
        x = self.attention_norm(x + self.merge(mixed.transpose(1, 2).flatten(2)), valid_token_mask)
        return self.feed_forward_norm(x + self.narrow(self.widen(x).relu()), valid_token_mask)
