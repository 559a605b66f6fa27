"""Checks of large-scale gains against the noise: impossible values, and users with no path."""

import math

import numpy as np

from cfperf.problem.validation import format_entry, require_finite
from cfperf_kernels.runtime.arrays import Array, get_namespace
from cfperf_kernels.runtime.finite_range import compute_finite_range

#: In watts. Thermal noise over 100 GHz is below this, and a normalized noise is far above it.
MAX_PHYSICAL_NOISE = 1e-8
#: -80 dB. No receiver detects such a link; a ray tracer's gain of -250 dB gives about -120 dB.
NO_PATH_SNR = 1e-8
#: -40 dB. Another user must exceed it, so that a uniformly weak drop is still solved as given.
REFERENCE_SNR = 1e-4


class NegativeGainError(ValueError):
    """A large-scale gain is negative, as gains in dB are."""


class GainAboveOneError(ValueError):
    """A large-scale gain is above 1, although the noise is in watts."""


def validate_gain(gain: Array) -> tuple[float, float]:
    """Return the minimum and the maximum of `gain`, which must be finite and non-negative."""
    min_gain, max_gain = compute_finite_range(gain)
    if not min_gain >= 0:
        if (negative := gain < 0).any():
            raise NegativeGainError(
                f"gain must not be negative, but {format_entry('gain', gain, negative)}; "
                "is this in dB? Gains must be linear"
            )
        require_finite("gain", gain)
    return min_gain, max_gain


def require_passive_gain(gain: Array, noise: Array, ap_noise: Array) -> None:
    """Raise `GainAboveOneError` for a gain above 1 on a link whose noise is physical."""
    if min(compute_finite_range(noise)[0], compute_finite_range(ap_noise)[0]) >= MAX_PHYSICAL_NOISE:
        return
    xp = get_namespace(gain)
    link_noise = xp.minimum(_expand_per_user(noise), ap_noise[..., None])
    invalid = (gain > 1) & (link_noise < MAX_PHYSICAL_NOISE)
    if invalid.any():
        entry = format_entry("gain", xp.broadcast_to(gain, invalid.shape), invalid)
        raise GainAboveOneError(
            f"gain must be at most 1 when the noise is under {MAX_PHYSICAL_NOISE:g} W, but "
            f"{entry}. Likely causes are an identifier or coordinate column, a numeric header, a "
            "positive path loss in dB, or gains that are normalized by the noise and need a noise "
            "of 1"
        )


def find_no_path_users(
    gain: Array,
    min_gain: float,
    *,
    noise: Array,
    ap_noise: Array,
    ap_power: Array,
    user_power: Array,
    pilot_power: Array,
) -> Array:
    """Return ``[..., user]``, true for the users whose nonzero gains stand for no path, or None.

    The SNR of a link is the greatest of its downlink, uplink and pilot SNRs at full power. A user
    with a zero budget therefore keeps its gains, and its pilot still contaminates the others.
    """
    # Any larger gain has a pilot SNR above NO_PATH_SNR, so ordinary input needs no further pass.
    gain_threshold = (
        NO_PATH_SNR * compute_finite_range(ap_noise)[1] / compute_finite_range(pilot_power)[0]
    )
    if min_gain >= gain_threshold or math.isnan(gain_threshold):  # NaN for an empty batch
        return None
    xp = get_namespace(gain)
    peak_gain = xp.max(gain, axis=-2)
    candidates = (peak_gain > 0) & (peak_gain <= gain_threshold)
    if not candidates.any():
        return None
    with np.errstate(over="ignore", invalid="ignore"):  # the solvers report an overflow
        uplink_power = pilot_power if user_power is None else xp.maximum(pilot_power, user_power)
        snr_per_gain = _expand_per_user(uplink_power) / ap_noise[..., None]
        if ap_power is not None:
            snr_per_gain = xp.maximum(snr_per_gain, ap_power[..., None] / _expand_per_user(noise))
        peak_snr = xp.max(gain * snr_per_gain, axis=-2)
    has_reference = (peak_snr > REFERENCE_SNR).any(-1)[..., None]
    no_path = candidates & (peak_snr < NO_PATH_SNR) & has_reference
    return no_path if no_path.any() else None


def _expand_per_user(constant: Array) -> Array:
    """Make a constant ``[..., user]`` broadcast against ``[..., ap, user]``."""
    return constant[..., None, :] if constant.ndim else constant
