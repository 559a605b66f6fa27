"""Training networks with urban path loss, dense or with few nonzero gains a user."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from cfperf.experiments.sampling import DropSampler
from cfperf.power import Network

FAMILIES = ("urban", "urban-truncated", "urban-sparse")

_MIN_DENSITY, _MAX_DENSITY = 40, 120  # APs per square kilometre
# 3GPP UMi without line of sight, at 2 GHz.
_UNIT_GAIN_DB, _SLOPE_DB, _SHADOWING_DB, _HEIGHT = -30.5, 36.7, 4.0, 10.0
# Ray tracers discard weak paths, by a threshold or by keeping a number of the strongest.
_MIN_THRESHOLD_DB, _MAX_THRESHOLD_DB = -120, -105
_MIN_NONZERO_COUNT, _MAX_NONZERO_COUNT = 3, 10
_CONSTANTS: Mapping[str, Any] = {
    "antennas": 4,
    "ap_power": 0.2,
    "pilot_power": 0.1,
    "noise": 4e-13,
    "pilot_length": 20,
    "coherence_length": 200,
}


def draw_family(case: Mapping[str, Any], sampler: DropSampler, **constants: Any) -> Network:
    """Drops of the family ``case["scenario"]``, on a square without wrap-around.

    Pilots are random. `constants` replaces arguments of `Network`.
    """
    aps, users = case.get("aps", 100), case.get("users", 40)
    density = _MIN_DENSITY + (_MAX_DENSITY - _MIN_DENSITY) * sampler.draw_uniform(5, 1, 1)
    offset = sampler.draw_uniform(6, aps, 1, 2) - sampler.draw_uniform(7, 1, users, 2)
    distance = np.hypot(1e3 * np.sqrt(aps / density) * np.linalg.norm(offset, axis=-1), _HEIGHT)
    shadowing_db = _SHADOWING_DB * math.sqrt(2) * sampler.draw_complex_normal(8, aps, users).real
    gain_db = _UNIT_GAIN_DB - _SLOPE_DB * np.log10(distance) + shadowing_db
    threshold_db = _choose_threshold(case["scenario"], gain_db, sampler.draw_uniform(9, 1, 1))
    constants = {**_CONSTANTS, **constants}
    pilots = (constants["pilot_length"] * sampler.draw_uniform(10, users)).astype(int)
    return Network(10 ** (gain_db / 10) * (gain_db >= threshold_db), pilots=pilots, **constants)


def _choose_threshold(family: str, gain_db: np.ndarray, quantile: np.ndarray) -> np.ndarray | float:
    """The gain in dB below which a link is zero. `quantile` is uniform for each drop."""
    if family == "urban-truncated":
        return _MIN_THRESHOLD_DB + (_MAX_THRESHOLD_DB - _MIN_THRESHOLD_DB) * quantile
    if family == "urban-sparse":
        count = _MIN_NONZERO_COUNT + (_MAX_NONZERO_COUNT + 1 - _MIN_NONZERO_COUNT) * quantile
        index = (gain_db.shape[1] - count.astype(int)).clip(min=0)
        return np.take_along_axis(np.sort(gain_db, 1), index, 1)
    return -math.inf
