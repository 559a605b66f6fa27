"""Optimization of a stack's phases to approximate a target matrix."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cfperf.problem.validation import validate_integer, validate_iteration_limit, validate_tolerance
from cfperf.sim.path import Path, as_matrix
from cfperf.sim.stack import Stack
from cfperf_kernels.runtime.arrays import Array

#: Each stage quantizes a third of the remaining phases, which leaves under 3% for the last.
_ROUNDING_STAGES = 10


@dataclass(frozen=True, repr=False)
class Fit:
    """The result of `fit`, for which ``matrix ≈ scale × target``.

    Attributes:
        phases: ``[layer, row, column]`` in [0, 2π); for a path, a tuple with one for each stack.
        matrix: ``[output, input]``, the end-to-end matrix of these phases.
        scale: the complex least-squares scale factor.
        error: ``‖matrix − scale × target‖² / ‖matrix‖²``, from 0 to 1.
        converged: whether the error is at most `tol`.
        iterations: the number of L-BFGS iterations over all starts.

    Example:
        >>> result = fit(Stack((1, 2), 1, wavelength=0.01, gap=0.02), [[1, 0], [0, 1j]])
        >>> result.converged, result.phases.shape
        (True, (1, 1, 2))
    """

    phases: Any
    matrix: np.ndarray
    scale: complex
    error: float
    converged: bool
    iterations: int

    @property
    def gain(self) -> float:
        """``|scale|²``: the power delivered, relative to the target's power."""
        return abs(self.scale) * abs(self.scale)

    @property
    def gain_db(self) -> float:
        """`gain` in decibels."""
        return 20 * math.log10(abs(self.scale)) if self.scale else -math.inf

    def __repr__(self) -> str:
        return (
            f"Fit(error={self.error:.3g}, gain_db={self.gain_db:.1f}, "
            f"converged={self.converged}, iterations={self.iterations})"
        )


def fit(
    path: Stack | Sequence[Stack | Array],
    target: Array,
    *,
    transmit: Array = None,
    receive: Array = None,
    gain_weight: float = 0.0,
    tol: float = 1e-8,
    max_iterations: int | None = None,
    starts: int = 1,
    seed: int = 0,
    threads: int | None = None,
) -> Fit:
    """Find phases whose end-to-end matrix G is a multiple of `target`, by L-BFGS.

        minimize  ‖G(phases) − scale × target‖² / ‖G(phases)‖²

    The complex scale is free, so a small error can come with a large attenuation: check
    `Fit.gain_db` as well as `Fit.error`. The problem is not convex, so the optimum may be local.

    Args:
        path: a stack, or a list of stacks and matrices ``[output, input]`` in the order in which
            the signal meets them, such as ``[stack, channel, other_stack]``.
        target: ``[output, input]``, the complex matrix to approximate.
        transmit: positions ``[antenna, 3]`` before the first stack. Without them, the inputs are
            its elements, row by row.
        receive: positions ``[antenna, 3]`` after the last stack, in the same way.
        gain_weight: minimise ``error − gain_weight × ln(gain)``. Try 0.01.
        tol: stop at this error, if `gain_weight` is 0.
        max_iterations: for each run of L-BFGS; by default 2,000.
        starts: the maximum number of random starts; the best is kept.
        seed: the random seed of the starts.
        threads: CPU threads for the stacks; by default all.

    Returns:
        A `Fit` with the best phases, their matrix, and its error and gain.

    Raises:
        TypeError: if `path` is not a `Stack` or a sequence of stages.
        ValueError: if the shapes of the stages and `target` do not match, a matrix is zero or not
            finite, an option is out of range, or inputs times phases exceeds 2**26.

    Example:
        >>> from cfperf import sim
        >>> stack = sim.Stack((6, 6), 3, wavelength=0.01, gap=0.02)
        >>> line = sim.line_array(2, spacing=0.01, distance=0.02)
        >>> sim.fit(stack, [[0, 1], [1, 0]], transmit=line, receive=line).converged
        True
    """
    if not isinstance(path, Stack | Sequence):
        raise TypeError(f"path must be a Stack or a list of stages, not {type(path).__name__}")
    chain = Path([path] if isinstance(path, Stack) else path, transmit, receive)
    target = as_matrix("target", target)
    if target.shape != chain.shape:
        raise ValueError(
            f"target has shape {target.shape}, but the path has {chain.shape[0]} outputs and "
            f"{chain.shape[1]} inputs"
        )
    if not 0 <= gain_weight < math.inf:
        raise ValueError(f"gain_weight must be finite and not negative, not {gain_weight}")
    max_iterations = validate_iteration_limit("max_iterations", max_iterations, 2000)
    optimizer = _PhaseOptimizer(
        chain, target, gain_weight, validate_tolerance(tol), max_iterations, threads
    )
    rng = np.random.default_rng(validate_integer("seed", seed, 0))
    best_phases, best_loss = np.empty(0), math.inf
    for _ in range(validate_integer("starts", starts)):
        candidate = optimizer.optimize_start(rng.uniform(0, math.tau, chain.size))
        if (loss := optimizer.compute_loss(candidate)[0]) < best_loss:
            best_phases, best_loss = candidate, loss
        if optimizer.is_done(best_loss):
            break
    matrix = chain.compute_matrix_and_pullback(best_phases, threads)[0]
    unit, norm = _normalize_matrix("the path's matrix", matrix)
    overlap, error = optimizer.compare_with_target(unit)
    phases = tuple(
        s.wrap(p) for s, p in zip(chain.stacks, chain.split_phases(best_phases), strict=True)
    )
    return Fit(
        phases=phases[0] if isinstance(path, Stack) else phases,
        matrix=matrix,
        scale=overlap * norm / optimizer.target_norm,
        error=error,
        converged=error <= tol,
        iterations=optimizer.iterations,
    )


def _normalize_matrix(name: str, matrix: np.ndarray) -> tuple[np.ndarray, float]:
    peak = abs(matrix).max()  # divided out first, so that no square underflows
    if peak == 0:
        raise ValueError(f"{name} is zero, so there is nothing to fit")
    length = np.linalg.norm(matrix / peak)
    return matrix / (peak * length), float(peak * length)


class _PhaseOptimizer:
    def __init__(
        self,
        path: Path,
        target: np.ndarray,
        gain_weight: float,
        tol: float,
        max_iterations: int,
        threads: int | None,
    ) -> None:
        self.target, self.target_norm = _normalize_matrix("target", target)
        self.path, self.gain_weight, self.tol = path, gain_weight, tol
        self.max_iterations, self.threads, self.iterations = max_iterations, threads, 0

    def compare_with_target(self, unit: np.ndarray) -> tuple[complex, float]:
        """The overlap of a normalised matrix with the target, and the error."""
        overlap = complex(np.vdot(self.target, unit))
        return overlap, float(np.linalg.norm(unit - overlap * self.target) ** 2)

    def compute_loss(self, phases: np.ndarray) -> tuple[float, np.ndarray]:
        matrix, pullback = self.path.compute_matrix_and_pullback(phases, self.threads)
        unit, norm = _normalize_matrix("the path's matrix", matrix)
        overlap, loss = self.compare_with_target(unit)
        gradient = (1 - loss) * unit - overlap * self.target
        if self.gain_weight and overlap:
            loss -= 2 * self.gain_weight * math.log(abs(overlap) * norm / self.target_norm)
            gradient -= self.gain_weight / overlap.conjugate() * self.target
        return loss, pullback(2 / norm * gradient)

    def is_done(self, loss: float) -> bool:
        return not self.gain_weight and loss <= self.tol

    def optimize_start(self, phases: np.ndarray) -> np.ndarray:
        """Optimize one start. Quantize phases in stages, nearest first, reoptimizing the others."""
        steps = np.concatenate(
            [
                np.full(
                    math.prod(stack.phase_shape), math.tau / stack.levels if stack.levels else 0
                )
                for stack in self.path.stacks
            ]
        )
        free = np.ones(len(phases), bool)
        self.optimize_free_phases(phases, free)
        for stage in range(_ROUNDING_STAGES, 0, -1) if steps.any() else ():
            unquantized_indices = np.flatnonzero(free & (steps > 0))
            position = phases[unquantized_indices] / steps[unquantized_indices]
            nearest = np.argsort(abs(position - position.round()))
            nearest = nearest[: len(unquantized_indices) // 3 if stage > 1 else None]
            chosen = unquantized_indices[nearest]
            phases[chosen], free[chosen] = position[nearest].round() * steps[chosen], False
            self.optimize_free_phases(phases, free)
        return phases

    def optimize_free_phases(self, phases: np.ndarray, free: np.ndarray) -> None:
        """Minimize the loss over ``phases[free]``, in place."""
        from scipy.optimize import minimize

        def compute_objective(values: np.ndarray) -> tuple[float, np.ndarray]:
            phases[free] = values
            loss, gradient = self.compute_loss(phases)
            return loss, gradient[free]

        def stop_at_tolerance(intermediate_result: Any) -> None:
            if self.is_done(intermediate_result.fun):
                raise StopIteration

        if free.any():
            options: Any = {
                "maxiter": self.max_iterations,
                "maxfun": 20 * self.max_iterations,
                "gtol": 0,
            }
            options["ftol"] = 1e-4 * self.tol
            result = minimize(
                compute_objective,
                phases[free],
                method="L-BFGS-B",
                jac=True,
                callback=stop_at_tolerance,
                options=options,
            )
            phases[free] = result.x
            self.iterations += result.nit
