"""The default power-control transformer: attention controls an unrolled dual iteration."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

import cfperf_kernels
from cfperf import learn
from cfperf.power.nn.allocator import Allocator, Proposal
from cfperf.power.nn.balancing import balance_sinr
from cfperf.power.nn.users import STATIC_FEATURE_COUNT, UserFeatures
from cfperf_kernels import Links
from cfperf_kernels.forms import max_min
from cfperf_kernels.runtime.autocast import disable_autocast

# The residuals of ln λ and ln w, and the two steps that led to them.
_SIGNAL_COUNT = 4
#: The inputs and outputs of a user's token.
FEATURE_COUNT, GATE_COUNT = _SIGNAL_COUNT + 4 + STATIC_FEATURE_COUNT, 2 * (_SIGNAL_COUNT + 1)
# In nats. Larger residuals are still acted on, but the network sees no more of them.
_MAX_SIGNAL = 4.0
# A noise-limited user gives many iterates the same minimum SINR. Ties go to the later iterate.
_TIE_FACTOR = 1 - 1e-5


@dataclass(frozen=True, kw_only=True)
class TransformerSettings(learn.Settings):
    """The architecture of a `Transformer`.

    Attributes:
        iterations: number of unrolled dual iterations.
        heads: number of attention heads.
        head_size: features per head.

    Example:
        >>> Transformer(TransformerSettings(iterations=3, heads=1)).iterations
        3
    """

    iterations: int = 6
    #: The iterations, from 1, that keep their beams. Refitting them is most of an iteration's cost.
    skipped_fits: tuple[int, ...] = ()
    #: Attention layers, shared by all iterations. With 0, users exchange no information.
    layers: int = 1
    heads: int = 2
    head_size: int = 16
    #: The feed-forward width, as a multiple of `width`.
    expansion: int = 2
    #: Steps of SINR balancing after the last iteration.
    balancing_steps: int | None = None

    def check(self) -> None:
        self.require_range(2, 64, "iterations")
        self.require_range(1, 64, "skipped_fits")
        self.require_range(0, 64, "balancing_steps")
        self.require_range(0, 8, "layers")
        self.require_range(1, 8, "heads", "expansion")
        self.require_range(8, 128, "head_size")

    @property
    def width(self) -> int:
        return self.heads * self.head_size


class Transformer(Allocator):
    """Max-min power control for any numbers of APs and users, at a fixed cost.

    Between dual iterations, a token for each user reads its residuals, attends to the users that
    share its APs or its pilot, and corrects its two multipliers. No weight belongs to an AP or a
    user. Untrained, the model takes the unaccelerated steps. It returns its best iterate, or
    while training its last.

    Args:
        settings: the architecture.

    Example:
        >>> from cfperf import power
        >>> network = power.scenario("thesis-c0", 2).to("cpu")
        >>> Transformer(TransformerSettings(iterations=3))(network).shape
        torch.Size([2, 10, 4])
    """

    settings_type = TransformerSettings

    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__(settings)
        self.iterations = settings.iterations
        self.steering = _StepController(settings)

    def shares(self, links: Links) -> Tensor:
        return self.propose(links).amplitude

    @disable_autocast
    def propose(self, links: Links) -> Proposal:
        users = UserFeatures(max_min.model(_normalize_weights(links)), self.steering.clock.dtype)
        net, beam, dual = users.net, users.matched_gain, max_min.start(users.net)
        bias = users.compute_attention_bias(self.settings.heads) if self.settings.layers else None
        log_multipliers = users.start.expand(-1, -1, 2)
        step, tokens = torch.zeros_like(log_multipliers), self.steering.clock.new_zeros(())
        best = best_sinr = None
        duals, bounds = [], []
        for iteration in range(self.iterations):
            lam, weight = users.compute_multipliers(log_multipliers).unbind(-1)
            dual = dual._replace(lam=lam, weight=weight)
            if iteration + 1 not in self.settings.skipped_fits:
                z, beam = max_min.fit_leaks(net, dual)
                dual = dual._replace(z=z)
            dual, x, sinr, bound = max_min.respond(net, dual, beam)
            duals.append(torch.cat([lam, weight, dual.nu], -1).detach())
            bounds.append(bound)
            if not self.training:
                best, best_sinr = _keep_best(
                    x, users.compute_min(sinr.detach()[..., None]), best, best_sinr
                )
            if iteration + 1 < self.iterations:
                log_metrics = users.clamp_log(torch.stack([bound, sinr], -1))
                step, tokens = self.steering(
                    iteration, users, bias, log_multipliers, log_metrics, step, tokens
                )
                log_multipliers = log_multipliers + step
        if self.settings.balancing_steps:
            x, sinr = balance_sinr(net, x, self.settings.balancing_steps)
            if not self.training:
                best, _ = _keep_best(
                    x, users.compute_min(sinr.detach()[..., None]), best, best_sinr
                )
        if best is None:
            return Proposal(x.mT, duals[-1], bound)
        tightest_index = torch.stack(bounds, 1).amax(-1, keepdim=True).argmin(1, keepdim=True)
        dual_point, bound = (
            torch.stack(values, 1).take_along_dim(tightest_index, 1)[:, 0]
            for values in (duals, bounds)
        )
        return Proposal(best.mT, dual_point, bound)


def _normalize_weights(links: Links) -> Links:
    """Only their ratios matter, and the network reads the level of SINR / weight as an SINR."""
    if links.weights is None:
        return links
    is_served = (links.gain > 0).any(-2)
    mean_log_weight = (links.weights.log() * is_served).sum(-1) / is_served.sum(-1).clamp(min=1)
    return links._replace(weights=links.weights / mean_log_weight.exp()[..., None])


def _keep_best(
    x: Tensor, min_sinr: Tensor, best: Tensor | None, best_sinr: Tensor | None
) -> tuple[Tensor, Tensor]:
    if best is None or best_sinr is None:
        return x, min_sinr
    return torch.where(min_sinr > _TIE_FACTOR * best_sinr, x, best), min_sinr.fmax(best_sinr)


class _StepController(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width = settings.width
        self.embedding = nn.Linear(FEATURE_COUNT, width)
        self.clock = nn.Parameter(torch.zeros(settings.iterations - 1, width))
        self.memory = nn.Parameter(torch.full((width,), 0.5))
        self.attention = nn.ModuleList(_Attention(settings) for _ in range(settings.layers))
        blocks = range(max(settings.layers, 1))
        self.feed_forward = nn.ModuleList(_FeedForward(settings) for _ in blocks)
        self.gates = nn.Linear(width, GATE_COUNT, bias=False)
        nn.init.zeros_(self.gates.weight)
        self.paces = nn.Parameter(torch.zeros(settings.iterations - 1, GATE_COUNT))

    def forward(
        self,
        iteration: int,
        users: UserFeatures,
        bias: Tensor | None,
        log_multipliers: Tensor,
        log_metrics: Tensor,
        step: Tensor,
        tokens: Tensor,
    ) -> tuple[Tensor, Tensor]:
        """The next step of `log_multipliers`, and the tokens that chose it.

        `log_multipliers` holds ln λ and ln w, and `log_metrics` the resulting ln U and ln SINR.
        """
        residual = -users.subtract_mean(log_metrics) * log_metrics.new_tensor([1, 0.5])
        signals = torch.cat([residual, step], -1).clamp(-_MAX_SIGNAL, _MAX_SIGNAL)
        # Steps are in proportion to the residuals, so the network works alike at every accuracy.
        residual_norm = (
            users.compute_mean(signals[..., :2].square()).sum(-1, keepdim=True) + 1e-8
        ).sqrt()
        position = users.subtract_mean(log_multipliers.diff(prepend=users.start))
        context = torch.cat(
            [residual_norm.log() / 2 + 1, (users.compute_mean(log_metrics[..., 1:]) / 3).tanh()], -1
        )
        user_features = torch.cat([signals / residual_norm, position], -1)
        user_features = user_features * (1 + user_features.square() / 16).rsqrt()
        features = torch.cat(
            [user_features, context.expand_as(step), users.static_features], -1
        ).to(tokens.dtype)

        tokens = self.embedding(features) + (self.clock[iteration] + self.memory * tokens)
        for index, feed_forward in enumerate(self.feed_forward):
            if bias is not None:
                tokens = tokens + self.attention[index](tokens, bias)
            tokens = tokens + feed_forward(tokens)
        gates = (self.gates(tokens) + self.paces[iteration]).unflatten(-1, (2, -1))
        basis = torch.cat([signals, residual_norm.expand_as(users.start)], -1)
        return users.subtract_mean(
            residual.cumsum(-1) + (gates * basis.unsqueeze(-2)).sum(-1)
        ), tokens


class _FeedForward(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width, inner = settings.width, settings.expansion * settings.width
        self.widen, self.narrow = nn.Linear(width, inner), nn.Linear(inner, width)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.narrow(nn.functional.gelu(self.widen(tokens)))


class _Attention(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        self.heads, width = settings.heads, settings.width
        self.query, self.key, self.value, self.merge = (nn.Linear(width, width) for _ in range(4))

    def forward(self, tokens: Tensor, bias: Tensor) -> Tensor:
        q, k, v = (
            project(tokens).unflatten(-1, (self.heads, -1)).transpose(1, 2)
            for project in (self.query, self.key, self.value)
        )
        return self.merge(cfperf_kernels.attention(q, k, v, bias=bias).transpose(1, 2).flatten(2))
