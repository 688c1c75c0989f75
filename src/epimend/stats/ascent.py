"""Newton's method for a likelihood in coefficients and the loadings of random effects.

Random effects are ``loadings @ u`` for standard normal u. The likelihood is even in each column
of the loadings, so a zero variance is an ordinary maximum, but it is not concave.
"""

from collections.abc import Callable
from itertools import combinations
from typing import Protocol, Self, TypeVar

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.stats.covariance_search import (
    MAX_HALVINGS,
    Blocks,
    covariance_root,
    step_lengths,
    unsettled,
)
from epimend.stats.linalg import cholesky
from epimend.stats.mixed_design import TOLERANCE

MOST_STEPS = 100
DIFFERENCE = 2e-3
# Approximate derivatives and an approximate likelihood differ a little on where the top is. So
# short steps near it follow the derivatives.
NEAR, SHORT = 0.05, 0.1
SLIGHT = 5e-5  # a gain, from a step of 0.01 standard errors, which is the last


class Place(Protocol):
    @property
    def loglik(self) -> float: ...

    def derivatives(self) -> tuple[FloatArray, FloatArray]:
        """The gradient and the Hessian."""

    def moved(self, step: FloatArray) -> Self | None:
        """None where the likelihood cannot be evaluated."""


P = TypeVar("P", bound=Place)


def ascend(place: P | None) -> tuple[P, FloatArray]:
    """The maximum, and F with F F' the inverse information there."""
    if place is None:
        raise unsettled()
    for remaining in reversed(range(MOST_STEPS)):
        gradient, hessian = place.derivatives()
        if not np.isfinite(hessian).all():
            break
        curvatures, directions = np.linalg.eigh(-hessian)
        lengths, gain = step_lengths(gradient @ directions, curvatures)
        trusted = gain < NEAR and (np.abs(lengths) < SHORT).all() and (curvatures > 0).all()
        going = gain > TOLERANCE and remaining
        if going and (higher := _higher(place, directions @ lengths, bool(trusted))):
            place = higher
            if not (trusted and gain < SLIGHT):
                continue
        if gain < SLIGHT:
            return place, covariance_root(curvatures, directions)
        break
    raise unsettled()


def _higher(place: P, step: FloatArray, trusted: bool) -> P | None:
    for halvings in range(MAX_HALVINGS):
        trial = place.moved(step / 2**halvings)
        if trial is not None and (trusted or trial.loglik > place.loglik + TOLERANCE / 10):
            return trial
    return None


def by_differences(
    moved: Callable[[FloatArray], Place | None], loglik: float, size: int
) -> tuple[FloatArray, FloatArray]:
    """The derivatives of a likelihood in a few parameters."""

    def rise(step: FloatArray) -> float:
        place = moved(DIFFERENCE * step)
        return np.nan if place is None else place.loglik - loglik

    axes = np.eye(size)
    up, down = (np.array([rise(sign * axis) for axis in axes]) for sign in (1, -1))
    hessian = np.diag(up + down)
    for a, b in combinations(range(size), 2):
        hessian[a, b] = hessian[b, a] = rise(axes[a] + axes[b]) - up[a] - up[b]
    return (up - down) / (2 * DIFFERENCE), hessian / DIFFERENCE**2


def loadings_from(entries: FloatArray, blocks: Blocks) -> FloatArray:
    """(..., m) free entries to (..., q, q) lower triangles."""
    loadings = np.zeros((*entries.shape[:-1], blocks.size, blocks.size))
    loadings[..., blocks.i, blocks.j] = entries
    return loadings


def entries_near(between: FloatArray, blocks: Blocks) -> FloatArray:
    """Those of a covariance, kept off the boundary, where the likelihood has no slope."""
    least = 1e-6 + 1e-3 * between.diagonal()
    return cholesky(between + np.diag(least))[blocks.i, blocks.j]
