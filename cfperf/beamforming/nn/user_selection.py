"""The users that the default SUNet starts without, found by backward elimination."""

import torch
from torch import Tensor

from cfperf_kernels import hermitian_solve
from cfperf_kernels.forms.common import identity, squared

# Two users are deselected in one round only if the squared correlation of their estimation errors
# is below this, so that the removal of one hardly changes the gain from removing the other.
_MAX_CORRELATION = 0.1


@torch.no_grad()
def select_users(rows: Tensor, weights: Tensor, round_count: int) -> Tensor:
    """Deselect the users whose removal raises the weighted sum rate of the virtual uplink.

    Args:
        rows: ``[drop, user, antenna]``, each user's uplink channel at unit noise and at the
            transmit power that it has while all users are selected.
        weights: ``[drop, user]``, positive. Powers are proportional to them.
        round_count: each round inverts one matrix of order `user`.

    Returns:
        ``[drop, user]``, true for the selected users.
    """
    gram, unit = rows @ rows.mH, identity(rows.shape[1], rows)
    gram = gram * (1 + 1e-12 * unit)  # keeps identical strong users positive definite
    selected = torch.ones_like(weights, dtype=torch.bool)
    indices = torch.arange(rows.shape[1], device=rows.device)
    for _ in range(round_count):
        active = weights * selected
        total = active.sum(-1, keepdim=True)
        scale = selected * (weights.sum(-1, keepdim=True) / total).sqrt()
        error = hermitian_solve(gram * (scale[..., None] * scale[:, None]) + unit, unit)
        mse = error.diagonal(0, -2, -1).real
        correlation = squared(error) / (mse[..., None] * mse[:, None]) * (1 - unit)
        gain = _compute_removal_gain(mse, correlation, active)
        correlated_gains = torch.where(
            correlation + unit > _MAX_CORRELATION, gain[:, None], -torch.inf
        )
        selected &= (gain <= 0) | (correlated_gains.argmax(-1) != indices)
    return selected


def _compute_removal_gain(mse: Tensor, correlation: Tensor, weights: Tensor) -> Tensor:
    """``[drop, user]``: the change of the weighted sum rate, in nats, if one user is removed.

    Removing user s multiplies user j's MSE by ``1 - correlation[s, j]`` exactly. The power of s
    then goes to the others, which is counted to first order in the logarithm of their power.
    """
    interference_gain = -((1 - correlation).clamp(min=1e-15).log() @ weights[..., None])[..., 0]
    slope = weights * (1 - mse - (correlation @ mse[..., None])[..., 0])
    total = weights.sum(-1, keepdim=True)
    log_power_scale = (total / (total - weights).clamp(min=1e-15)).log()
    return (
        interference_gain
        + (slope.sum(-1, keepdim=True) - slope) * log_power_scale
        + weights * mse.log()
    )
