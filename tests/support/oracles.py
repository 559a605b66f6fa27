"""Test oracles: a direct NumPy implementation of the system model, and the KKT conditions."""

import numpy as np
from scipy.optimize import nnls


def compute_overlap(net):
    if net.pilot_sequences is not None:
        unit = net.pilot_sequences / np.linalg.norm(net.pilot_sequences, axis=0)
        return abs(unit.conj().T @ unit) ** 2
    return np.eye(net.users) if net.pilots is None else 1.0 * (net.pilots[:, None] == net.pilots)


def get_constants(net):
    """Of one drop: pilot energies, AP noise, mask, and Ngo's γ / β²."""
    energy = np.broadcast_to(net.pilot_length * net.pilot_power, net.users)
    ap_noise = np.broadcast_to(net.noise if net.ap_noise is None else net.ap_noise, net.aps)
    mask = np.ones_like(net.gain) if net.serving is None else net.serving
    return (
        energy,
        ap_noise,
        mask,
        energy / (ap_noise[:, None] + (net.gain * energy) @ compute_overlap(net)),
    )


def compute_downlink_terms(net):
    """Return (coherent_gain, noncoherent_gain) for the normalized amplitudes x[ap, user].

    At user i, stream k has the amplitude coherent_gain[k, i] @ x[:, k], and the non-coherent
    interference is the AP loads times noncoherent_gain[:, i].
    """
    energy, _, mask, ratio = get_constants(net)
    budget = np.broadcast_to(net.ap_power, net.aps)[:, None]
    noise = np.broadcast_to(net.noise, net.users)
    beam = mask * np.sqrt(net.antennas * budget * ratio / energy)
    normalized_gain = net.gain * np.sqrt(energy / noise)
    coherent_gain = np.einsum("ki,mk,mi->kim", np.sqrt(compute_overlap(net)), beam, normalized_gain)
    return coherent_gain, budget * net.gain / noise


def compute_downlink_sinr(net, watts):
    coherent_gain, noncoherent_gain = compute_downlink_terms(net)
    budget = np.broadcast_to(net.ap_power, net.aps)[:, None]
    x = np.sqrt(watts / np.where(budget > 0, budget, 1))
    coherent = np.einsum("kim,mk->ki", coherent_gain, x) ** 2
    pilot_interference = (coherent * (1 - np.eye(net.users))).sum(0)
    return np.diag(coherent) / (1 + pilot_interference + (x**2).sum(1) @ noncoherent_gain)


def compute_uplink_terms(net):
    """(F, u) such that SINR = watts / (F @ watts + u), after Ngo et al. (2017), eq. 27."""
    energy, ap_noise, mask, ratio = get_constants(net)
    gamma, n = mask * ratio * net.gain**2, net.antennas
    coherent = ((mask * ratio * net.gain).T @ net.gain) ** 2 * energy / energy[:, None]
    coupling = (
        n**2 * coherent * compute_overlap(net) * (1 - np.eye(net.users)) + n * gamma.T @ net.gain
    )
    signal = (n * gamma.sum(0)) ** 2
    return coupling / signal[:, None], n * (ap_noise @ gamma) / signal


def _flatten_and_whiten(channel, precoder):
    noise = np.broadcast_to(channel.noise, channel.users)[:, None, None]
    h = channel.h.astype(complex).reshape(channel.users, channel.user_antennas, -1) / np.sqrt(noise)
    v = precoder.astype(complex).reshape(h.shape[-1], -1)
    return h, v, np.arange(v.shape[1]) // (v.shape[1] // channel.users)


def _compute_covariance(received):
    return np.eye(len(received)) + received @ received.conj().T


def compute_log_det_rates(channel, precoder):
    h, v, stream_user = _flatten_and_whiten(channel, precoder)
    nats = [
        np.linalg.slogdet(_compute_covariance(user_channel @ v))[1]
        - np.linalg.slogdet(_compute_covariance(user_channel @ v[:, stream_user != i]))[1]
        for i, user_channel in enumerate(h)
    ]
    return np.array(nats) / np.log(2)


def build_constraint_matrix(channel):
    """[limit, antenna]: 1 / budget where a limit covers an antenna."""
    aps, per_ap = channel.aps, channel.ap_antennas
    families = [
        (channel.ap_power, (aps,), np.kron(np.eye(aps), np.ones(per_ap))),
        (channel.antenna_power, (aps, per_ap), np.eye(aps * per_ap)),
        (channel.total_power, (), np.ones((1, aps * per_ap))),
    ]
    return np.vstack(
        [
            incidence / np.broadcast_to(budget, shape).reshape(-1, 1)
            for budget, shape, incidence in families
            if budget is not None
        ]
    )


def compute_kkt_residual(channel, precoder, weights=1.0):
    """The relative distance of the rate's gradient from the cone of binding limits' normals."""
    h, v, stream_user = _flatten_and_whiten(channel, precoder)
    gradient = np.zeros_like(v)
    for i, (user_channel, weight) in enumerate(
        zip(h, np.broadcast_to(weights, channel.users), strict=True)
    ):
        for received, sign in (
            (user_channel @ v, 1),
            (user_channel @ (v * (stream_user != i)), -1),
        ):
            gradient += (
                sign
                * weight
                * user_channel.conj().T
                @ np.linalg.solve(_compute_covariance(received), received)
            )
    if channel.serving is not None:
        gradient *= np.repeat(channel.serving, channel.ap_antennas, axis=0)[:, stream_user]
    constraints = build_constraint_matrix(channel)
    loads = constraints @ (abs(v) ** 2).sum(1)
    normals = (constraints[:, :, None] * v).reshape(len(constraints), -1).T
    slackness = np.diag((1 - loads) * np.sqrt(constraints.max(1)))
    system = np.vstack([normals.real, normals.imag, slackness])
    target = np.concatenate(
        [gradient.real.ravel(), gradient.imag.ravel(), np.zeros(len(constraints))]
    )
    return nnls(system, target, maxiter=10_000)[1] / np.linalg.norm(gradient)
