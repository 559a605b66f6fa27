"""Max-min optima from CVXPY and Clarabel."""

import cvxpy as cp
import numpy as np

from support.oracles import compute_downlink_sinr, compute_downlink_terms, compute_uplink_terms


def solve_downlink_optimum(net, weights=1.0):
    """The max-min SINR / weight, by Dinkelbach's method over second-order cone programs."""
    coherent_gain, noncoherent_gain = compute_downlink_terms(net)
    users, targets = range(net.users), np.broadcast_to(weights, net.users)
    x, radius, margin = (
        cp.Variable(net.gain.shape, nonneg=True),
        cp.Variable(net.aps),
        cp.Variable(),
    )
    level, scale = cp.Parameter(nonneg=True), cp.Parameter(net.users, nonneg=True)
    signal = [coherent_gain[k, k] @ x[:, k] / np.sqrt(targets[k]) for k in users]
    normalization = 1 / np.sqrt(1 + noncoherent_gain.sum(0))
    interference_norm = [
        cp.norm(
            normalization[k]
            * cp.hstack(
                [1, cp.multiply(np.sqrt(noncoherent_gain[:, k]), radius)]
                + [
                    coherent_gain[i, k] @ x[:, i]
                    for i in users
                    if i != k and coherent_gain[i, k].any()
                ]
            )
        )
        for k in users
    ]
    problem = cp.Problem(
        cp.Maximize(margin),
        [cp.norm(x, axis=1) <= radius, radius <= 1]
        + [
            normalization[k] * signal[k] - level * interference_norm[k] >= margin * scale[k]
            for k in users
        ],
    )
    best_sinr, scale.value = 0.0, np.ones(net.users)
    for _ in range(40):
        level.value = np.sqrt(best_sinr)
        problem.solve(solver=cp.CLARABEL)
        amplitude = np.maximum(x.value, 0) * (abs(coherent_gain[users, users]).T > 0)
        amplitude /= np.maximum(np.linalg.norm(amplitude, axis=1, keepdims=True), 1)
        power_watts = amplitude**2 * np.broadcast_to(net.ap_power, net.aps)[:, None]
        achieved_sinr = (compute_downlink_sinr(net, power_watts) / targets).min()
        if achieved_sinr <= best_sinr * (1 + 1e-8):
            return max(best_sinr, achieved_sinr)
        best_sinr, scale.value = achieved_sinr, np.array([term.value for term in interference_norm])
    raise AssertionError("the oracle did not converge")


def solve_uplink_optimum(net, weights=1.0):
    """The uplink max-min SINR / weight, as a geometric program."""
    coupling, noise = compute_uplink_terms(net)
    targets, budget = (np.broadcast_to(v, net.users) for v in (weights, net.user_power))
    power_watts, level = cp.Variable(net.users, pos=True), cp.Variable(pos=True)
    constraints = [power_watts <= budget] + [
        level * targets[k] * (coupling[k] @ power_watts + noise[k]) <= power_watts[k]
        for k in range(net.users)
    ]
    cp.Problem(cp.Maximize(level), constraints).solve(gp=True, solver=cp.CLARABEL)
    feasible = np.minimum(power_watts.value, budget)
    return (feasible / (coupling @ feasible + noise) / targets).min()
