"""The set-up of An et al., IEEE JSAC 41(8), 2023, as in the repository JianchengAn/SIM-1-MIMO.

Run as a module, it prints the mean capacity for each number of layers that they publish.
"""

import numpy as np

from cfperf import sim

WAVELENGTH, THICKNESS, STREAMS = 3e8 / 28e9, 0.05, 4
PATH_GAIN = (WAVELENGTH / (4 * np.pi)) ** 2 / 250**3.5
POWER, NOISE = 0.1, 1e-14


def compute_water_filling(gains):
    """Return the water-filling powers for `gains` in descending order."""
    noise_levels = NOISE / gains
    level = ((POWER + noise_levels.cumsum()) / np.arange(1, len(gains) + 1)).min()
    return np.maximum(level - noise_levels, 0)


def compute_capacity(matrix, powers):
    received = abs(matrix) ** 2 * powers
    signal = received.diagonal()
    return np.log2(1 + signal / (NOISE + received.sum(1) - signal)).sum()


def compute_mean_results(layers, realization_count):
    """Capacity, its water-filling bound, and gain in dB, for `layers` at the two ends."""
    transmit_stack, receive_stack = (
        sim.Stack(
            (10, 10),
            n,
            wavelength=WAVELENGTH,
            gap=THICKNESS / n,
            formula=sim.free_space,
            allow_gain=True,
        )
        for n in layers
    )
    transmit, receive = (
        sim.line_array(STREAMS, spacing=WAVELENGTH / 2, distance=end.gap)
        for end in (transmit_stack, receive_stack)
    )
    points = transmit_stack.positions.reshape(-1, 2)
    correlation = np.sinc(2 / WAVELENGTH * np.linalg.norm(points[:, None] - points, axis=-1))
    values, vectors = np.linalg.eigh(correlation)
    root = vectors * np.sqrt(values.clip(min=0)) @ vectors.T
    rng, results = np.random.default_rng(0), []
    for _ in range(realization_count):
        channel = (
            root @ (rng.standard_normal((100, 100, 2)) @ [1, 1j]) @ root * np.sqrt(PATH_GAIN / 2)
        )
        singular_values = np.linalg.svdvals(channel)[:STREAMS]
        target, powers = np.diag(singular_values), compute_water_filling(singular_values**2)
        result = sim.fit(
            [transmit_stack, channel, receive_stack],
            target,
            transmit=transmit,
            receive=receive,
            tol=1e-6,
        )
        # Like the paper, this compensates the stacks' attenuation, before the noise is added.
        factor = np.vdot(result.matrix, target) / np.vdot(result.matrix, result.matrix)
        results.append(
            [
                compute_capacity(factor * result.matrix, powers),
                compute_capacity(target, powers),
                result.gain_db,
            ]
        )
    return np.mean(results, axis=0)


if __name__ == "__main__":
    for layers in (1, 1), (2, 2), (7, 5):
        achieved, bound, gain = compute_mean_results(layers, 100)
        print(f"{layers} layers: {achieved:.3f} of {bound:.3f} bit/s/Hz, gain {gain:.0f} dB")
