"""Log-det rates. Complex matrices are [row, real or imaginary part, column]."""

from typing import Any

import numpy as np
from numba import carray

from cfperf_kernels.evaluators.compiling import Evaluator, inlined


def get_workspace_size(users: int, user_antennas: int, antennas: int, streams: int) -> int:
    user_stream_count = streams // users
    small = (user_antennas + user_stream_count) * (streams + user_antennas + user_stream_count)
    return 2 * ((2 * antennas + users * user_antennas) * streams + small)


@inlined
def _orthogonalize_rows(rows: np.ndarray, pivot: int, length: int) -> float:
    """Makes later rows orthogonal to `pivot` in the first `length` columns; returns its power."""
    re, im, power = rows[pivot, 0], rows[pivot, 1], 0.0
    for j in range(length):
        power += re[j] ** 2 + im[j] ** 2
    for later in range(pivot + 1, len(rows)):
        other_re, other_im, real, imaginary = rows[later, 0], rows[later, 1], 0.0, 0.0
        for j in range(length):
            real += re[j] * other_re[j] + im[j] * other_im[j]
            imaginary += re[j] * other_im[j] - im[j] * other_re[j]
        real, imaginary = real / power, imaginary / power
        for j in range(len(re)):
            other_re[j] -= real * re[j] - imaginary * im[j]
            other_im[j] -= real * im[j] + imaginary * re[j]
    return power


@inlined
def _log_det(whitened: np.ndarray, antennas: int) -> float:
    """ln det(I + W W^H), for W in the first columns."""
    user_stream_count, nats = len(whitened), 0.0
    for a in range(user_stream_count):
        for j in range(user_stream_count):
            whitened[a, 0, antennas + j], whitened[a, 1, antennas + j] = j == a, 0
    for a in range(user_stream_count):
        if a + 1 < user_stream_count:
            _orthogonalize_rows(whitened, a, antennas + user_stream_count)
        sinr = 0.0
        for j in range(antennas + a):
            sinr += whitened[a, 0, j] ** 2 + whitened[a, 1, j] ** 2
        nats += np.log1p(sinr)
    return nats


def _compute_rates(lengths: Any, arrays: Any) -> None:
    users, antennas, transmit_antenna_count, streams = (
        lengths[0],
        lengths[1],
        lengths[2] * lengths[3],
        lengths[4],
    )
    user_stream_count, rows = streams // users, users * antennas
    h, noise = carray(arrays[0], (rows, 2 * transmit_antenna_count)), carray(arrays[1], users)
    precoder, out = (
        carray(arrays[2], (transmit_antenna_count, streams, 2)),
        carray(arrays[3], users),
    )
    width, sizes = (
        streams + antennas + user_stream_count,
        (4 * transmit_antenna_count * streams, 2 * rows * streams),
    )
    workspace = carray(arrays[4], sizes[0] + sizes[1] + 2 * (antennas + user_stream_count) * width)
    # As a real product, which BLAS does without packing at small sizes, and which parts the result.
    sent, workspace = (
        workspace[: sizes[0]].reshape(transmit_antenna_count, 4, streams),
        workspace[sizes[0] :],
    )
    received, workspace = workspace[: sizes[1]].reshape(rows, 2 * streams), workspace[sizes[1] :]
    for t in range(transmit_antenna_count):
        for j in range(streams):
            re, im = precoder[t, j, 0], precoder[t, j, 1]
            sent[t, 0, j], sent[t, 1, j], sent[t, 2, j], sent[t, 3, j] = re, im, -im, re
    np.dot(h, sent.reshape(2 * transmit_antenna_count, 2 * streams), received)
    # Gram-Schmidt never forms a covariance, so the noise survives beside strong interference.
    interference = workspace[: 2 * antennas * width].reshape(antennas, 2, width)
    whitened = workspace[interference.size :][
        : 2 * user_stream_count * (antennas + user_stream_count)
    ].reshape(user_stream_count, 2, antennas + user_stream_count)
    for user in range(users):
        amplitude = np.sqrt(noise[user])
        for n in range(antennas):
            for part in range(2):
                row, source = interference[n, part], received[user * antennas + n, part * streams :]
                for j in range(streams):
                    row[j] = source[j]
                for j in range(antennas):
                    row[streams + j] = amplitude if j == n and part == 0 else 0.0
                for a in range(user_stream_count):
                    row[streams + antennas + a], row[user * user_stream_count + a] = (
                        source[user * user_stream_count + a],
                        0,
                    )
        for n in range(antennas):
            scale = 1 / np.sqrt(_orthogonalize_rows(interference, n, streams + antennas))
            for a in range(user_stream_count):
                for part in range(2):
                    whitened[a, part, n] = interference[n, part, streams + antennas + a] * scale
        out[user] = _log_det(whitened, antennas) / np.log(2)


RATES = Evaluator(
    _compute_rates,
    ["user", "user_ant", "ap", "ap_ant", "stream"],
    [
        ("h", "user user_ant ap ap_ant", "complex", "input"),
        ("noise", "user", "real", "input"),
        ("precoder", "ap ap_ant stream", "complex", "shape_input"),
        ("rate", "user", "real", "output"),
    ],
)
