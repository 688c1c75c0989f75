"""Which further groups of columns a regression needs, and how far to shrink each.

A group's coefficients are either all zero or normal around zero. Its prior variance maximises the
marginal likelihood, in the normal approximation that the rows' scores and curvatures give.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.grouped import with_columns
from epimend.stats.linalg import cholesky, gram, solve

# Imputed values follow the model that lacked the group, which makes it look smaller than it is.
ALLOWANCE = 2.0
_VARIANCES = np.logspace(-0.5, 7, 31)  # in units of the smallest sampling variance


@dataclass(frozen=True)
class Misfit:
    """Each row's log-likelihood as a function of its linear predictors, of which a category has
    one for each level: the first derivatives, and the second with their sign turned."""

    scores: FloatArray  # (predictors, n)
    curvatures: FloatArray
    groups: IntArray | None = None  # (n,) of rows that may err alike

    def weighted(self, weights: FloatArray | None) -> "Misfit":
        """Rescaled so that scores vary as curvatures say, whatever the weights or dispersion."""
        scores, curvatures = self.scores, self.curvatures
        if weights is not None:
            scores, curvatures = scores * weights, curvatures * weights
        dispersion = max(np.vdot(scores, scores) / (curvatures.sum() + 1e-12), 1)
        return Misfit(scores / dispersion, curvatures / dispersion, self.groups)

    def take(self, rows: IntArray | slice) -> "Misfit":
        groups = None if self.groups is None else self.groups[rows]
        return Misfit(self.scores[:, rows], self.curvatures[:, rows], groups)

    def design_effect(self, columns: FloatArray) -> float:
        """By how much the scores of (k, n) columns vary more than independent rows' would.

        People differ in their slopes and scatter, which would pass for a term in what describes
        them.
        """
        if self.groups is None:
            return 1.0
        each = (column * score for column in columns for score in self.scores)
        spread = sum((totals := np.bincount(self.groups, x)).var() * len(totals) for x in each)
        return max(spread / ((columns**2).sum(axis=0) @ self.curvatures.sum(axis=0) + 1e-12), 1.0)

    @property
    def worth(self) -> float:
        """The levels' scores sum to zero, so one of them says nothing new."""
        return max(len(self.scores) - 1, 1) / len(self.scores)


@dataclass(frozen=True)
class Marginal:
    """The misfit of a mixed model, with a further row for each random effect.

    ``lift`` takes (k, n) columns to those rows, less what the random effects can stand in for.
    """

    misfit: Misfit
    lift: Callable[[FloatArray], FloatArray]


def rough_evidence(squares: FloatArray, count: FloatArray) -> FloatArray:
    """The log Bayes factor of ``count`` independent z scores with this sum of ``squares``."""
    ratio = np.maximum(squares / count, 1)
    return count * (ratio - 1 - np.log(ratio)) / 2


def squared_scores(misfit: Misfit, left: FloatArray, right: FloatArray) -> FloatArray:
    """Of each product of a row of ``left`` and one of ``right``, summed over the predictors."""
    left_squares, right_squares = left * left, right * right
    each = [
        ((left * score) @ right.T) ** 2 / ((left_squares * curvature) @ right_squares.T + 1e-9)
        for score, curvature in zip(misfit.scores, misfit.curvatures, strict=True)
    ]
    return np.sum(each, axis=0) * misfit.worth


def worthwhile(
    misfit: Misfit, X: FloatArray, groups: Sequence[FloatArray], hurdles: Sequence[float]
) -> dict[int, float]:
    """The prior variances of those (k, n) ``groups`` whose log Bayes factor beats its hurdle.

    ``X`` holds the columns that the model has. The best group enters first, and the others are
    then judged given it.
    """
    ends = np.cumsum([0, *map(len, groups)])
    places = {k: slice(*pair) for k, pair in enumerate(pairwise(ends))}
    every = with_columns(X, np.concatenate([np.ones((1, len(X))), *groups]))
    parts = [
        _beyond(every.shape[1] - ends[-1], gram(every, curvature), score @ every)
        for score, curvature in zip(misfit.scores, misfit.curvatures, strict=True)
    ]
    information, score = (np.array(each) for each in zip(*parts, strict=True))
    chosen, excess = {}, list(map(misfit.design_effect, groups))
    while places:
        found = {
            k: _evidence(information[:, at, at] / excess[k], score[:, at] / excess[k])
            for k, at in places.items()
        }
        margins = {k: misfit.worth * found[k][0] - hurdles[k] for k in found}
        places = {k: places[k] for k in places if margins[k] > 0}
        if places:
            best = max(places, key=margins.__getitem__)
            at, chosen[best] = places.pop(best), ALLOWANCE * found[best][1]
            own = information[:, at, at] + np.eye(at.stop - at.start) / chosen[best]
            gain = np.linalg.solve(own, information[:, at]).mT
            score = score - (gain @ score[:, at, None])[..., 0]
            information = information - gain @ information[:, at]
    return chosen


def _beyond(p: int, information: FloatArray, score: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The information and score of the later columns, with the first ``p`` left free."""
    own = information[:p, :p]
    root = cholesky(own + np.diag(1e-9 * own.diagonal() + 1e-12))
    slopes = solve(root, information[:p, p:])
    rest = information[p:, p:] - information[p:, :p] @ slopes
    # What rounding leaves of a column that the model has already must not pass for a new one.
    return rest + np.diag(1e-7 * information.diagonal()[p:] + 1e-12), score[p:] - score[:p] @ slopes


def _evidence(information: FloatArray, score: FloatArray) -> tuple[float, float]:
    """The greatest log Bayes factor against zero, and the prior variance that gives it."""
    values, vectors = np.linalg.eigh(information)
    values, squares = np.maximum(values, 0).ravel(), (score[:, None] @ vectors).ravel() ** 2
    variances = _VARIANCES[:, None] / (values.max() + 1e-12)
    gains = (variances * squares / (1 + variances * values) - np.log1p(variances * values)).sum(1)
    return float(gains.max() / 2), float(variances[gains.argmax(), 0])
