"""One step of projected gradient ascent on the soft minimum of ln SINR."""

from cfperf_kernels.forms.common import at_least, shares
from cfperf_kernels.forms.max_min import Model, receive
from cfperf_kernels.forms.project_amplitudes import project_amplitudes
from cfperf_kernels.runtime.arrays import Array, get_namespace
from cfperf_kernels.runtime.autocast import disable_autocast

SHARPNESS = 2


def soft_minimum(sinr: Array, bias: Array) -> tuple[Array, Array]:
    """Compute ``-ln(sum(bias * sinr ** -SHARPNESS)) / SHARPNESS``, a smooth minimum of ln SINR.

    Args:
        sinr: Positive SINRs, ``[..., user]``.
        bias: The weight of each user's term, ``[..., user]``.

    Returns:
        The value ``[...]``, and its derivatives in ln SINR ``[..., user]``.
    """
    xp = get_namespace(sinr)
    min_sinr = xp.min(sinr, axis=-1, keepdims=True)
    terms = bias * (min_sinr / sinr) ** SHARPNESS
    return xp.log(min_sinr[..., 0]) - xp.log(terms.sum(-1)) / SHARPNESS, shares(terms)


@disable_autocast
def gradient(net: Model, x: Array, bias: Array) -> tuple[Array, Array]:
    """Differentiate `soft_minimum` with respect to the amplitudes.

    Args:
        net: The normalized model.
        x: Normalized amplitudes, ``[..., user, ap]``.
        bias: The weight of each user's term, ``[..., user]``.

    Returns:
        The gradient ``[..., user, ap]``, and each AP's curvature estimate ``[..., 1, ap]``.
    """
    signal, pilot_interference, interference = receive(net, x)
    _, user_weight = soft_minimum(signal * signal / interference, bias)
    lam, signal_gain = (user_weight / interference)[..., None, :], net.own * net.h * net.gain
    interference_gradient = (
        net.h * ((net.coupling * pilot_interference * lam) @ net.gain) + (lam @ net.gain) * x
    )
    curvature = ((user_weight + 1 / x.shape[-2]) / interference)[..., None, :] @ net.gain
    curvature = curvature + (user_weight / (signal * signal))[..., None, :] @ (
        signal_gain * signal_gain
    )
    return 2 * (
        (user_weight / signal)[..., :, None] * signal_gain - interference_gradient
    ), at_least(curvature, 1e-18)


def step(net: Model, x: Array, bias: Array, length: float) -> tuple[Array, Array]:
    """Take one projected gradient step, preconditioned by each AP's curvature.

    Args:
        net: The normalized model.
        x: Normalized amplitudes, ``[..., user, ap]``.
        bias: The weight of each user's term, ``[..., user]``.
        length: The step size.

    Returns:
        The next amplitudes, and their objective for a line search.
    """
    ascent_direction, curvature = gradient(net, x, bias)
    x = project_amplitudes(x + (length / curvature) * ascent_direction, axis=-2)
    signal, _, interference = receive(net, x)
    return x, soft_minimum(signal * signal / interference, bias)[0]
