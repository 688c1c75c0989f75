"""Newton's method with step halving, for concave log-likelihoods."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.stats.linalg import cholesky, solve

# The squared length of the last step in standard errors. That step is still taken.
TOLERANCE = 1e-10
MOST_STEPS = 100
MOST_HALVINGS = 40
MOST_DIRECTIONS = 20
PROBE = 0.5  # of a step, at which its curvature is measured


class Derivatives(NamedTuple):
    loglik: float
    score: FloatArray  # (p,)
    information: FloatArray  # (p, p)


@dataclass(frozen=True)
class Maximum:
    coef: FloatArray  # (p,)
    root: FloatArray  # (p, p) lower Cholesky factor of the (penalised) information
    loglik: float
    step: FloatArray  # (p,) the last step, which stays long when a coefficient diverges
    converged: bool


def maximise(
    derivatives: Callable[[FloatArray], Derivatives],
    start: FloatArray,
    penalty: FloatArray | None = None,
    tolerance: float = TOLERANCE,
) -> Maximum:
    """Maximise ``loglik - coef' penalty coef / 2``."""

    def penalised(coef: FloatArray) -> Derivatives:
        at = derivatives(coef)
        if penalty is None:
            return at
        pull = penalty @ coef
        loglik = at.loglik - float(pull @ coef) / 2
        return Derivatives(loglik, at.score - pull, at.information + penalty)

    # Overshooting steps overflow; they fail the comparison below and are halved.
    with np.errstate(all="ignore"):
        coef, current = start, penalised(start)
        for _ in range(MOST_STEPS):
            root = cholesky(current.information)
            step = solve(root, current.score)
            if current.score @ step < tolerance:
                return Maximum(coef + step, root, current.loglik, step, True)
            floor = current.loglik - 1e-12 * abs(current.loglik)
            for halvings in range(MOST_HALVINGS):
                trial = coef + step / 2**halvings
                reached = penalised(trial)
                if floor <= reached.loglik < np.inf:
                    break
            else:
                break
            coef, current = trial, reached
    return Maximum(coef, root, current.loglik, step, False)


def approach(
    score: Callable[[FloatArray], FloatArray], start: FloatArray, root: FloatArray, tolerance: float
) -> FloatArray:
    """Near the maximum by scores alone, where ``root`` factors a similar information.

    Conjugate gradients (Polak and Ribière 1969), with a secant along each direction.
    """
    coef, slope = start, score(start)
    direction = step = solve(root, slope)
    for _ in range(MOST_DIRECTIONS):
        if not (length := slope @ step) > tolerance:
            break
        curvature = (slope - score(coef + PROBE * direction)) @ direction / PROBE
        trial = coef + direction * (slope @ direction) / curvature
        reached = score(trial)
        if not abs(reached @ direction) < abs(slope @ direction):  # too far from quadratic
            break
        coef, previous, slope = trial, slope, reached
        step = solve(root, slope)
        direction = step + max(float((slope - previous) @ step / length), 0) * direction
    return coef
