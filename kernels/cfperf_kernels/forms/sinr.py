"""SINR with MMSE channel estimates, conjugate beamforming and matched filtering.

Every field of `links` is an array of one type, with at least its core axes.
"""

from cfperf_kernels.forms.common import identity
from cfperf_kernels.runtime.arrays import Array, get_namespace
from cfperf_kernels.runtime.autocast import disable_autocast
from cfperf_kernels.runtime.links import Links


def pilot_overlap(links: Links) -> Array:
    """Return the squared inner products of the users' pilots, ``[..., user, user]``."""
    if links.overlap is not None:
        return links.overlap
    if links.pilots is None:
        return identity(links.gain.shape[-1], links.gain)
    shared = links.pilots[..., :, None] == links.pilots[..., None, :]
    return get_namespace(shared).astype(shared, links.gain.dtype)


def pilot_snr(links: Links) -> Array:
    """Return the pilot SNR after despreading, ``[..., ap, user]``."""
    return links.gain * (links.pilot_energy[..., None, :] / links.ap_noise[..., :, None])


@disable_autocast
def estimate_variance(links: Links) -> Array:
    """Return the variance γ of each antenna's MMSE channel estimate, ``[..., ap, user]``."""
    snr = pilot_snr(links)
    return links.gain * (snr / (1 + snr @ pilot_overlap(links)))


@disable_autocast
def downlink_sinr(links: Links, amplitude: Array) -> Array:
    """Compute the downlink SINR of the use-and-then-forget bound.

    Args:
        links: The power control inputs.
        amplitude: The square roots of the powers in watts, ``[..., ap, user]``.

    Returns:
        The SINRs, ``[..., user]``.
    """
    xp, overlap = get_namespace(amplitude), pilot_overlap(links)
    if links.serving is not None:
        amplitude = xp.where(links.serving, amplitude, 0)
    received = links.gain / links.noise[..., None, :]
    received_pilot_energy = (
        links.ap_noise[..., :, None] + (links.gain * links.pilot_energy[..., None, :]) @ overlap
    )
    # [stream, user]. The factors are grouped so that float32 holds them at any physical scale.
    scale = xp.sqrt(links.antennas * links.pilot_energy * links.noise)
    coherent = (
        (amplitude / xp.sqrt(received_pilot_energy)).mT @ (received * scale[..., None, :])
    ) ** 2
    copilot_overlap = overlap * (1 - identity(overlap.shape[-1], overlap))
    noncoherent_interference = ((amplitude**2).sum(-1)[..., None, :] @ received)[..., 0, :]
    return xp.linalg.diagonal(coherent) / (
        1 + noncoherent_interference + (copilot_overlap * coherent).sum(-2)
    )


@disable_autocast
def uplink_coupling(links: Links) -> tuple[Array, Array, Array]:
    """Compute the terms of ``SINR = signal * power / (coupling @ power + noise)``.

    Args:
        links: The power control inputs.

    Returns:
        signal ``[..., user]``, coupling ``[..., user, user]`` and noise ``[..., user]``.
    """
    xp, overlap = get_namespace(links.gain), pilot_overlap(links)
    reference_noise = links.ap_noise[..., :1]
    gain, snr = links.gain / reference_noise[..., None], pilot_snr(links)
    combiner = snr / (1 + snr @ overlap)
    if links.serving is not None:
        combiner = xp.where(links.serving, combiner, 0)
    strength = (combiner * gain).sum(-2)
    variance = combiner * gain / xp.where(strength > 0, strength, 1)[..., None, :]
    combiner = combiner / xp.sqrt(xp.where(strength > 0, strength, 1))[..., None, :]
    energy = links.pilot_energy[..., None, :] / links.pilot_energy[..., :, None]
    copilot_factor = links.antennas * energy * overlap * (1 - identity(overlap.shape[-1], overlap))
    coupling = copilot_factor * (combiner.mT @ gain) ** 2 + variance.mT @ gain
    noise = (variance * (links.ap_noise / reference_noise)[..., :, None]).sum(-2)
    return links.antennas * strength, coupling, xp.where(strength > 0, noise, 1)


@disable_autocast
def uplink_sinr(links: Links, power: Array) -> Array:
    """Return the uplink SINRs ``[..., user]`` for `power` in watts, ``[..., user]``."""
    signal, coupling, noise = uplink_coupling(links)
    return signal * power / ((coupling @ power[..., None])[..., 0] + noise)
