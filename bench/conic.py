"""Max-min by Clarabel, called directly: Dinkelbach's method over sparse cone programs."""

import clarabel
import numpy as np
from scipy import sparse

from support.oracles import compute_downlink_sinr, compute_downlink_terms


def max_min_sinr(net, tol):
    """Unknowns: amplitudes x[ap, user], each AP's radius, and the margin."""
    coherent_gain, noncoherent_gain = compute_downlink_terms(net)
    aps, users = net.aps, net.users
    count, size = aps * users + aps + 1, 1 / np.sqrt(1 + noncoherent_gain.sum(0))
    unit = sparse.identity(count, format="csr")
    x, radius, margin = unit[: aps * users], unit[aps * users : -1], unit[-1]

    def build_amplitude_row(stream, user):
        return sparse.csr_matrix(size[user] * coherent_gain[stream, user]) @ x[stream::users]

    # Clarabel takes cones over b - A v.
    rows, constants = [x, -radius], [np.zeros(aps * users), np.ones(aps)]
    cones = [clarabel.NonnegativeConeT(aps * users + aps)]
    for m in range(aps):
        rows += [radius[m], x[m * users : (m + 1) * users]]
        constants.append(np.zeros(1 + users))
        cones.append(clarabel.SecondOrderConeT(1 + users))
    fixed = sparse.vstack(rows)
    signals = [build_amplitude_row(k, k) for k in range(users)]
    disturbances = [
        sparse.vstack(
            [sparse.diags(size[k] * np.sqrt(noncoherent_gain[:, k])) @ radius, 0 * margin]
            + [
                build_amplitude_row(i, k)
                for i in range(users)
                if i != k and coherent_gain[i, k].any()
            ]
        )
        for k in range(users)
    ]
    for k, block in enumerate(disturbances):
        constants.append(size[k] * (np.arange(block.shape[0] + 1) == aps + 1))
        cones.append(clarabel.SecondOrderConeT(block.shape[0] + 1))

    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.direct_solve_method = "qdldl"  # four times faster here than the default
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = tol / 100
    gamma = coherent_gain[range(users), range(users)].T ** 2
    power_fractions, scale = gamma / (gamma.sum(1, keepdims=True) + 1e-300), np.ones(users)
    best = compute_downlink_sinr(net, power_fractions * net.ap_power).min()
    while True:
        heads = [(signals[k] - scale[k] * margin) / np.sqrt(best) for k in range(users)]
        blocks = [block for pair in zip(heads, disturbances, strict=True) for block in pair]
        matrix = -sparse.vstack([fixed, *blocks], format="csc")
        cost = -margin.toarray()[0]
        empty = sparse.csc_matrix((count, count))
        solver = clarabel.DefaultSolver(
            empty, cost, matrix, np.concatenate(constants), cones, settings
        )
        v = np.array(solver.solve().x)
        power_fractions = np.maximum(x @ v, 0).reshape(aps, users) ** 2
        power_fractions /= np.maximum(power_fractions.sum(1, keepdims=True), 1)
        reached = compute_downlink_sinr(net, power_fractions * net.ap_power).min()
        if reached <= best * (1 + tol):
            return max(best, reached)
        best = reached
        scale = np.array(
            [np.hypot(np.linalg.norm(d @ v), size[k]) for k, d in enumerate(disturbances)]
        )
