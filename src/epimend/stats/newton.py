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
