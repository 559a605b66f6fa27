"""Training channels unlike the scenario's independent Rayleigh fading. See docs/guide/sunet.md."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from cfperf.beamforming import Channel
from cfperf.beamforming.scenarios import SCENARIOS
from cfperf.experiments.sampling import DropSampler

_MAX_SNR_DB = 50
_MAX_ANGLE = np.pi / 3  # from broadside: a sector of 120 degrees
_MIN_CORRELATION, _MAX_CORRELATION = 0.9, 0.99  # between adjacent antennas
_MAX_ISOLATION_DB = 20  # of an interference channel's cross links
_AXES = ("users", "user_antennas", "aps", "ap_antennas")

type Shape = tuple[int, int, int, int]


def _draw_array_response(sampler: DropSampler, stream: int, shape: Shape, axis: int) -> np.ndarray:
    """For each link, the response of a half-wavelength linear array along `axis` of `shape`."""
    users, _, aps, _ = shape
    angle = _MAX_ANGLE * (2 * sampler.draw_uniform(stream, users, 1, aps, 1) - 1)
    return np.exp(1j * np.pi * np.sin(angle) * np.indices(shape, sparse=True)[axis])


def _draw_line_of_sight(sampler: DropSampler, shape: Shape) -> np.ndarray:
    phase = np.exp(2j * np.pi * sampler.draw_uniform(2, shape[0], 1, shape[2], 1))
    departure = _draw_array_response(sampler, 3, shape, 3)
    return phase * departure * _draw_array_response(sampler, 4, shape, 1)


def _draw_correlated(sampler: DropSampler, shape: Shape) -> np.ndarray:
    """The exponential correlation model at the APs: an autoregression along each array."""
    span = _MAX_CORRELATION - _MIN_CORRELATION
    correlation = _MIN_CORRELATION + span * sampler.draw_uniform(2, 1, 1, 1)
    h = sampler.draw_complex_normal(4, *shape)
    for index in range(1, shape[3]):
        h[..., index] *= np.sqrt(1 - correlation**2)
        h[..., index] += correlation * h[..., index - 1]
    return h * _draw_array_response(sampler, 3, shape, 3)


def _draw_interference(sampler: DropSampler, shape: Shape) -> np.ndarray:
    """Each user has its own AP, whatever the AP count in `shape`."""
    users, user_antennas, _, ap_antennas = shape
    fading = sampler.draw_complex_normal(3, users, user_antennas, users, ap_antennas)
    loss_db = _MAX_ISOLATION_DB * sampler.draw_uniform(2, 1, 1, 1, 1)
    is_cross_link = ~np.eye(users, dtype=bool)[:, None, :, None]
    return fading * 10 ** (-loss_db * is_cross_link / 20)


FAMILIES: Mapping[str, Callable[[DropSampler, Shape], np.ndarray]] = {
    "line-of-sight": _draw_line_of_sight,
    "correlated": _draw_correlated,
    "interference": _draw_interference,
}


def draw_family(case: Mapping[str, Any], sampler: DropSampler, **constants: Any) -> Channel:
    """Drops of the family ``case["scenario"]``, each at an SNR from 0 to 50 dB.

    The SNR is that of one antenna pair at the default unit noise and budget. Sizes that `case`
    lacks are those of the scenario "sunet".
    """
    shape: Any = tuple(case.get(axis, getattr(SCENARIOS["sunet"], axis)) for axis in _AXES)
    h = FAMILIES[case["scenario"]](sampler, shape)
    h = h * 10 ** (_MAX_SNR_DB * sampler.draw_uniform(1, 1, 1, 1, 1) / 20)
    serving = np.eye(shape[0], dtype=bool) if case["scenario"] == "interference" else None
    defaults: dict[str, Any] = {"noise": 1.0, "ap_power": 1.0, "serving": serving}
    return Channel(h.astype(np.complex64), **defaults | constants)
