"""Intervals for the variances of random effects.

With equal groups, an estimated variance plus a group's own sampling variance is a multiple of a
chi-squared variable. Satterthwaite's (1946) matching of moments carries that to other designs.
Unlike an interval for a logarithm, it has an upper limit when the estimate is zero.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from epimend.core.arrays import BoolArray, FloatArray
from epimend.stats.rubin import rubin


@dataclass(frozen=True)
class Precision:
    """Each (variance + ``noise``) is estimated with ``df`` degrees of freedom."""

    noise: FloatArray
    df: FloatArray  # NaN for a variance that was not estimated
    imputation_df: FloatArray | float = np.inf  # of ``df`` itself, where that was pooled

    @classmethod
    def of(
        cls, between: FloatArray, moves: FloatArray, marginal: FloatArray, estimable: BoolArray
    ) -> "Precision":
        """From (r, q, q) independent errors of ``between``, each of one standard error, and the
        (K, q, q) inverse covariances of the groups' own estimates of their effects."""
        marginal = marginal * np.outer(estimable, estimable)
        unit = np.sqrt(marginal.mean(axis=0).diagonal())
        unit = np.outer(*[np.where(unit > 0, unit, 1.0)] * 2)
        typical = np.linalg.pinv(marginal.mean(axis=0) / unit, 1e-9, hermitian=True) / unit
        weights = np.einsum("kab,ab->k", marginal, typical)
        groups = weights.sum() ** 2 / max(weights @ weights, 1e-300)
        total = np.maximum(typical.diagonal() * groups / len(weights), between.diagonal())
        errors = (moves.diagonal(axis1=1, axis2=2) ** 2).sum(axis=0)
        # On the boundary the errors vanish, and only the number of groups is left to go by.
        with np.errstate(divide="ignore", invalid="ignore"):
            df = np.fmin(2 * total**2 / errors, max(groups - 1, 1))
        return cls(total - between.diagonal(), np.where(estimable, df, np.nan))

    @classmethod
    def joined(cls, parts: Sequence["Precision"]) -> "Precision":
        return cls(np.hstack([x.noise for x in parts]), np.hstack([x.df for x in parts]))

    @classmethod
    def of_residual(cls, log_moves: FloatArray) -> "Precision":
        return cls(np.zeros(1), np.array([2 / (log_moves @ log_moves)]))

    @classmethod
    def pooled(cls, each: Sequence["Precision"], variances: FloatArray) -> "Precision":
        """Rubin's rules for the logarithm of the sum, whose variance is 2 / df."""
        noise = np.mean([one.noise for one in each], axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            rules = rubin(np.log(variances + noise), 2 / np.array([one.df for one in each]))
        return cls(noise, 2 / rules.total, rules.df)

    def limits(self, variances: FloatArray, level: float) -> FloatArray:
        """(2, q) lower and upper limits."""
        tail = special.ndtr(special.stdtrit(self.imputation_df, (1 - level) / 2))
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = [self.df / special.chdtri(self.df, x) for x in (tail, 1 - tail)]
            return np.maximum((variances + self.noise) * np.array(ratios) - self.noise, 0)


def marginal_precisions(information: FloatArray, between: FloatArray) -> FloatArray:
    """The inverse of (between + inverse information) for each group; either may be singular."""
    return np.linalg.inv(np.eye(len(between)) + information @ between) @ information


def moves_of(loadings: FloatArray, changes: FloatArray) -> FloatArray:
    """What (r, q, q) changes in the loadings do to their covariance."""
    half = changes @ loadings.T
    return half + half.mT
