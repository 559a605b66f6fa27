"""Log-det rates of linear precoding."""

import math

from cfperf_kernels.forms.common import adjoint, identity, squared
from cfperf_kernels.runtime.arrays import Array, get_namespace


def split_arrivals(arrived: Array, per_user: int) -> tuple[Array, Array]:
    """Separate each user's desired streams from its interference.

    Subtracting the desired streams from the total afterwards would cause cancellation.

    Args:
        arrived: The received amplitudes, ``[..., user, user_ant, stream]``.
        per_user: The stream count of each user.

    Returns:
        The desired streams ``[..., user, user_ant, per_user]``, and `arrived` with those
        streams set to zero.
    """
    xp, user_count = get_namespace(arrived), arrived.shape[-3]
    by_user = xp.reshape(arrived, (*arrived.shape[:-1], user_count, per_user))
    is_desired = identity(user_count, arrived)[:, None, :, None]
    return (by_user * is_desired).sum(-2), xp.reshape(by_user * (1 - is_desired), arrived.shape)


def _whiten_signal(signal: Array, interference: Array) -> Array:
    """Return ``inv(L) @ signal``, where ``L @ L^H = I + interference @ interference^H``.

    Gram-Schmidt on the rows avoids the covariance, in which interference of 160 dB would absorb
    the noise.
    """
    xp, antenna_count = get_namespace(signal), signal.shape[-2]
    noise = xp.broadcast_to(identity(antenna_count, signal), (*signal.shape[:-1], antenna_count))
    rows, whitened = xp.concat([interference, xp.astype(noise, signal.dtype)], axis=-1), []
    for _ in range(antenna_count):
        products = (rows * rows[..., :1, :].conj()).sum(-1)[..., None]
        energy = products[..., :1, :].real
        whitened.append(signal[..., :1, :] * energy**-0.5)
        coefficient = products[..., 1:, :] / energy
        rows, signal = (x[..., 1:, :] - coefficient * x[..., :1, :] for x in (rows, signal))
    return xp.concat(whitened, axis=-2)


def rates(h: Array, noise: Array, precoder: Array) -> Array:
    """Compute each user's log-det rate, treating interference as noise.

    Args:
        h: The channel, ``[..., user, user_ant, ap, ap_ant]``.
        noise: The noise power, ``[..., user]``.
        precoder: The precoder, ``[..., ap, ap_ant, stream]``.

    Returns:
        The rates in bit/s/Hz, ``[..., user]``.
    """
    xp, (user_count, user_antenna_count, ap_count, ap_antenna_count) = (
        get_namespace(h),
        h.shape[-4:],
    )
    stream_count = precoder.shape[-1]
    rows = xp.reshape(
        h, (*h.shape[:-4], user_count * user_antenna_count, ap_count * ap_antenna_count)
    )
    received = rows @ xp.reshape(
        precoder, (*precoder.shape[:-3], ap_count * ap_antenna_count, stream_count)
    )
    received = xp.reshape(
        received, (*received.shape[:-2], user_count, user_antenna_count, stream_count)
    )
    # The small matrices are cheap in double, and in single the noise would vanish from them.
    received = xp.astype(received, xp.complex128) / xp.sqrt(noise)[..., None, None]
    whitened = _whiten_signal(*split_arrivals(received, stream_count // user_count))
    if stream_count == user_count or user_antenna_count == 1:
        nats = xp.log1p(squared(whitened).sum((-2, -1)))
    else:
        nats = xp.linalg.slogdet(
            adjoint(whitened) @ whitened + identity(stream_count // user_count, whitened)
        )[1]
    return xp.astype(nats / math.log(2), h.real.dtype)
