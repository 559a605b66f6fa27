"""Downlink and uplink SINR."""

from typing import Any

import numpy as np
from numba import carray

from cfperf_kernels.evaluators.compiling import Evaluator, inlined

_LINKS: list[tuple[str, ...]] = [
    ("gain", "ap user", "real", "input"),
    ("ap_noise", "ap", "real", "input"),
    ("pilot_energy", "user", "real", "input"),
    ("antennas", "", "real", "input"),
    ("pilots", "user", "real", "optional"),
    ("overlap", "user user", "real", "optional"),
    ("serving", "ap user", "bool", "optional"),
]
_GAIN, _AP_NOISE, _ENERGY, _ANTENNAS, _PILOTS, _OVERLAP, _SERVING, _FIRST_EXTRA_FIELD = range(8)
_FLAG_OFFSET = 2  # where the flags start in `lengths`


def get_workspace_size(aps: int, users: int) -> int:
    return (3 * users + 1) * aps + 2 * users


@inlined
def _compute_dot_product(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for m in range(len(a)):
        total += a[m] * b[m]
    return total


@inlined
def _split_workspace(memory: Any, aps: int, users: int) -> Any:
    """Three tables [user, ap], a vector for the APs, and two for the users."""
    size = users * aps
    flat = carray(memory, 3 * size + aps + 2 * users)
    tables, rest = carray(memory, (3, users, aps)), flat[3 * size :]
    return tables[0], tables[1], tables[2], rest[:aps], rest[aps : aps + users], rest[aps + users :]


@inlined
def _transpose_into(memory: Any, out: np.ndarray) -> None:
    users, aps = out.shape
    values = carray(memory, (aps, users))
    for first in range(0, aps, 64):  # rows that stay in cache
        for k in range(users):
            source, target = values[first : first + 64], out[k, first : first + 64]
            for m in range(len(target)):
                target[m] = source[m, k]


@inlined
def _apply_serving_mask(lengths: Any, arrays: Any, table: np.ndarray) -> None:
    users, aps = table.shape
    if lengths[_FLAG_OFFSET + _SERVING]:
        serving = carray(arrays[_SERVING], (aps, users))
        for k in range(users):
            for m in range(aps):
                table[k, m] = table[k, m] if serving[m, k] else 0.0


@inlined
def _fill_overlaps(lengths: Any, arrays: Any, k: int, out: np.ndarray) -> None:
    """Of user k's pilot with every user's."""
    users = len(out)
    if lengths[_FLAG_OFFSET + _OVERLAP]:
        values = carray(arrays[_OVERLAP], (users, users))
        for i in range(users):
            out[i] = values[k, i]
    elif lengths[_FLAG_OFFSET + _PILOTS]:
        labels = carray(arrays[_PILOTS], users)
        for i in range(users):
            out[i] = labels[i] == labels[k]
    else:
        for i in range(users):
            out[i] = i == k


@inlined
def _fill_pilot_powers(
    lengths: Any, arrays: Any, gain: np.ndarray, pilot_power: np.ndarray, overlap: np.ndarray
) -> None:
    """Fills the gains, and the power that an AP receives on each user's pilot."""
    users, aps = gain.shape
    ap_noise, energy = carray(arrays[_AP_NOISE], aps), carray(arrays[_ENERGY], users)
    _transpose_into(arrays[_GAIN], gain)
    for k in range(users):
        _fill_overlaps(lengths, arrays, k, overlap)
        row, first = pilot_power[k], 0
        while first < k and (lengths[_FLAG_OFFSET + _OVERLAP] or overlap[first] == 0):
            first += 1
        source = pilot_power[first] if first < k else ap_noise  # an earlier user has the same pilot
        for m in range(aps):
            row[m] = source[m]
        for i in range(users if first == k else 0):
            if overlap[i] > 0:
                strength, other = overlap[i] * energy[i], gain[i]
                for m in range(aps):
                    row[m] += strength * other[m]


def _compute_downlink_sinr(lengths: Any, arrays: Any) -> None:
    aps, users, is_power = lengths[0], lengths[1], lengths[_FLAG_OFFSET + _FIRST_EXTRA_FIELD + 1]
    noise, out = (
        carray(arrays[_FIRST_EXTRA_FIELD], users),
        carray(arrays[_FIRST_EXTRA_FIELD + 3], users),
    )
    energy, antennas = carray(arrays[_ENERGY], users), arrays[_ANTENNAS][0]
    gain, pilot_power, beam, radiated, overlap, pilot_interference = _split_workspace(
        arrays[_FIRST_EXTRA_FIELD + 4], aps, users
    )
    _fill_pilot_powers(lengths, arrays, gain, pilot_power, overlap)
    _transpose_into(
        arrays[_FIRST_EXTRA_FIELD + 1] if is_power else arrays[_FIRST_EXTRA_FIELD + 2], beam
    )
    _apply_serving_mask(lengths, arrays, beam)
    radiated[:] = 0
    pilot_interference[:] = 0
    for k in range(users):
        sent = beam[k]
        for m in range(aps):
            radiated[m] += sent[m] if is_power else sent[m] ** 2
    flat = carray(
        arrays[_FIRST_EXTRA_FIELD + 4], (3, users * aps)
    )  # one long loop vectorises at any size
    for n in range(flat.shape[1]):
        power = flat[2, n] if is_power else flat[2, n] ** 2
        flat[2, n] = np.copysign(np.sqrt(power / flat[1, n]), flat[2, n])
    for k in range(users):
        _fill_overlaps(lengths, arrays, k, overlap)
        out[k] = antennas * energy[k] * _compute_dot_product(beam[k], gain[k]) ** 2
        for i in range(users):
            if overlap[i] > 0 and i != k:
                pilot_interference[i] += (
                    antennas * energy[i] * overlap[i] * _compute_dot_product(beam[k], gain[i]) ** 2
                )
    for k in range(users):
        out[k] /= noise[k] + pilot_interference[k] + _compute_dot_product(radiated, gain[k])


def _compute_uplink_sinr(lengths: Any, arrays: Any) -> None:
    aps, users = lengths[0], lengths[1]
    power, out = (
        carray(arrays[_FIRST_EXTRA_FIELD], users),
        carray(arrays[_FIRST_EXTRA_FIELD + 1], users),
    )
    energy, antennas = carray(arrays[_ENERGY], users), arrays[_ANTENNAS][0]
    ap_noise = carray(arrays[_AP_NOISE], aps)
    gain, pilot_power, combiner, received, overlap, _ = _split_workspace(
        arrays[_FIRST_EXTRA_FIELD + 2], aps, users
    )
    _fill_pilot_powers(lengths, arrays, gain, pilot_power, overlap)
    flat = carray(arrays[_FIRST_EXTRA_FIELD + 2], (3, users * aps))
    for n in range(flat.shape[1]):
        flat[2, n] = flat[0, n] / flat[1, n]
    _apply_serving_mask(lengths, arrays, combiner)
    for m in range(aps):
        received[m] = ap_noise[m]
    for k in range(users):
        user_gain, sent = gain[k], power[k]
        for m in range(aps):
            received[m] += sent * user_gain[m]
    for k in range(users):
        _fill_overlaps(lengths, arrays, k, overlap)
        user_gain, weights, strength, disturbance = gain[k], combiner[k], 0.0, 0.0
        for m in range(aps):
            strength += weights[m] * user_gain[m]
            disturbance += weights[m] * user_gain[m] * received[m]
        for i in range(users):
            if overlap[i] > 0 and i != k:
                coherent_gain = _compute_dot_product(weights, gain[i]) ** 2
                disturbance += antennas * overlap[i] * energy[i] * power[i] * coherent_gain
        signal = antennas * energy[k] * power[k] * strength**2
        out[k] = 0.0 if signal == 0 else signal / disturbance


DOWNLINK = Evaluator(
    _compute_downlink_sinr,
    ["ap", "user"],
    [
        *_LINKS,
        ("noise", "user", "real", "input"),
        ("power", "ap user", "real", "optional"),
        ("amplitude", "ap user", "real", "optional"),
        ("sinr", "user", "real", "output"),
    ],
)
UPLINK = Evaluator(
    _compute_uplink_sinr,
    ["ap", "user"],
    [*_LINKS, ("power", "user", "real", "input"), ("sinr", "user", "real", "output")],
)
