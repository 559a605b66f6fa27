import math

import numpy as np
import pytest

from cfperf import sim
from cfperf.sim.path import Path
from support.cascade_reference import distance, normal
from support.holographic_mimo import compute_mean_results

STACK = sim.Stack((6, 7), 3, wavelength=0.01, gap=0.02, efficiency=0.9)
ANTENNAS = {
    "transmit": sim.line_array(2, spacing=0.01, distance=0.02),
    "receive": sim.line_array(3, spacing=0.01, distance=0.03),
}
TARGET = normal(np.random.default_rng(0), 3, 2)


def assert_consistent_fit(stack, result):
    fields = stack.propagate(result.phases, stack.link(ANTENNAS["transmit"]))
    matrix = stack.to_antennas(fields, ANTENNAS["receive"]).T
    assert distance(result.matrix, matrix) < 1e-12
    assert result.scale == pytest.approx(np.vdot(TARGET, matrix) / np.vdot(TARGET, TARGET))
    assert result.error == pytest.approx(distance(result.scale * TARGET, matrix) ** 2)
    assert result.gain_db == pytest.approx(20 * math.log10(abs(result.scale)))
    assert result.phases.min() >= 0
    assert result.phases.max() < math.tau


def test_reaches_a_target_and_reports_its_gain():
    result = sim.fit(STACK, TARGET, **ANTENNAS)
    assert_consistent_fit(STACK, result)
    assert result.converged
    assert result.error <= 1e-8
    assert "gain_db" in repr(result)
    np.testing.assert_array_equal(sim.fit(STACK, TARGET, **ANTENNAS).phases, result.phases)


def test_gain_weight_increases_gain():
    result = sim.fit(STACK, TARGET, **ANTENNAS, gain_weight=0.01, max_iterations=200)
    assert_consistent_fit(STACK, result)
    assert result.error < 1e-3
    assert result.gain_db > sim.fit(STACK, TARGET, **ANTENNAS).gain_db + 10


def test_staged_quantization_has_lower_error_than_rounding():
    stack = sim.Stack((6, 7), 3, wavelength=0.01, gap=0.02, efficiency=0.9, levels=4)
    staged_errors, rounded_errors = [], []
    for seed in range(6):
        result = sim.fit(stack, TARGET, **ANTENNAS, seed=seed)
        assert_consistent_fit(stack, result)
        rounded = stack.wrap(sim.fit(STACK, TARGET, **ANTENNAS, seed=seed).phases)
        matrix = Path([stack], **ANTENNAS).compute_matrix_and_pullback(rounded.ravel(), 1)[0]
        cosine = abs(np.vdot(matrix, TARGET)) / np.linalg.norm(matrix) / np.linalg.norm(TARGET)
        staged_errors.append(result.error)
        rounded_errors.append(1 - cosine**2)
    assert sum(staged_errors) < sum(rounded_errors) / 4


def test_unreachable_target_is_not_converged():
    one_layer = sim.Stack((1, 2), 1, wavelength=0.01, gap=0.02)
    result = sim.fit(one_layer, [[1, 1], [1, 1]], starts=2)
    assert not result.converged
    assert result.error == pytest.approx(0.5)


@pytest.mark.parametrize("size", [1e-200, 1e150])
def test_fit_is_invariant_to_target_scale(size):
    result = sim.fit(STACK, size * TARGET, **ANTENNAS)
    assert result.converged
    assert result.gain_db == pytest.approx(
        sim.fit(STACK, TARGET, **ANTENNAS).gain_db - 20 * math.log10(size)
    )


def test_path_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    small = sim.Stack((2, 2), 2, wavelength=0.01, gap=0.02)
    path = Path([STACK, normal(rng, 4, 42), small], **ANTENNAS)
    phases, direction = rng.standard_normal((2, path.size))
    upper, lower = (
        path.compute_matrix_and_pullback(phases + step * direction, 1)[0] for step in (1e-6, -1e-6)
    )
    derivative = np.vdot(TARGET, upper - lower).real / 2e-6
    assert path.compute_matrix_and_pullback(phases, 1)[1](TARGET) @ direction == pytest.approx(
        derivative, rel=1e-6
    )


@pytest.mark.parametrize("layers", [(2, 2), (7, 5)])
def test_meets_the_published_holographic_capacity(layers):
    capacity, bound, gain_db = compute_mean_results(layers, realization_count=20)
    assert capacity >= 8.85
    assert capacity == pytest.approx(bound, abs=1e-3)
    assert gain_db < -40


@pytest.mark.parametrize(
    ("path", "target", "options", "message"),
    [
        (STACK, TARGET.T, ANTENNAS, "3 outputs and 2 inputs"),
        (STACK, 0 * TARGET, ANTENNAS, "target is zero"),
        (STACK, np.nan * TARGET, ANTENNAS, "target must be finite"),
        (STACK, TARGET, {**ANTENNAS, "gain_weight": -1}, "gain_weight"),
        (STACK, TARGET, {**ANTENNAS, "starts": 0}, "starts must be at least 1"),
        ([STACK, np.zeros((42, 42)), STACK], TARGET, ANTENNAS, "matrix is zero"),
        ([STACK, np.ones((3, 5))], TARGET, {}, r"path\[1\] has 5 inputs"),
        ([STACK, np.ones((3, 42))], TARGET, ANTENNAS, "receive antennas need a Stack"),
        ([TARGET], TARGET, {}, "at least one Stack"),
        (sim.Stack((100, 100), 1, wavelength=1, gap=1), TARGET, {}, "too large"),
    ],
)
def test_invalid_arguments_raise(path, target, options, message):
    with pytest.raises(ValueError, match=message):
        sim.fit(path, target, **options)
