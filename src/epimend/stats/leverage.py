"""How far each row or cluster draws the fit towards itself, and so hides its own residual.

All of it comes from the weighted least-squares problem of the last Newton step, so that it needs
no more of a likelihood than each row's slope and curvature.
"""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.codes import rows_by_code
from epimend.stats.linalg import cholesky, gram, inverse, quadratic
from epimend.stats.units import Units

FITTED_EXACTLY = 0.999  # a leverage that leaves no residual to learn a variance from
SLIGHT = 0.05  # below this leverage, two terms of a series are good to 1 part in 25,000
DOMINANT = 0.5  # in a survey, whose variance is not corrected, only such units need a closer look
MOST_CELLS = 2**22  # of rows by estimates, beyond which only the telling rows are visited
TELLING = 1e-3  # a leverage below which rows leave a thousand degrees of freedom


class LastStep(NamedTuple):
    X: FloatArray  # (n, p)
    residuals: FloatArray  # (n,) weighted
    curvatures: FloatArray  # (n,) weighted
    weights: FloatArray | float
    penalty: FloatArray | float


class Leverage(ABC):
    def __init__(self, step: LastStep) -> None:
        self.X, self.residuals, self.curvatures, self.weights, penalty = step
        self.root = cholesky(gram(self.X, self.curvatures) + penalty)
        self.bread = inverse(self.root)

    @abstractmethod
    def hidden_pulls(self) -> FloatArray:
        """(units, p) what to add to each unit's pull on the estimate (Bell and McCaffrey 2002)."""

    @abstractmethod
    def blind(self) -> FloatArray:
        """(p, p) the part of ``bread`` that is owed to units which are fitted exactly."""

    @abstractmethod
    def df(self, contrasts: FloatArray) -> FloatArray:
        """Satterthwaite's, for the sandwich variance of each row of ``contrasts``.

        It is (sum of s)² / sum of s² / (1 - h), for each unit's share s of the variance and its
        leverage h. That is Bell and McCaffrey's where equal groups are compared, and otherwise a
        little less; theirs costs the cube of the number of coefficients for each unit.
        """


class RowLeverage(Leverage):
    @cached_property
    def own(self) -> FloatArray:
        return self.curvatures * quadratic(self.X, self.bread)

    @cached_property
    def inflation(self) -> FloatArray:
        """Of each squared residual: HC2."""
        return 1 / (1 - np.where(self.own < FITTED_EXACTLY, self.own, 0))

    def hidden_pulls(self) -> FloatArray:
        return (self.X @ self.bread) * (self.residuals * (np.sqrt(self.inflation) - 1))[:, None]

    def blind(self) -> FloatArray:
        rows = np.flatnonzero(self.own >= FITTED_EXACTLY)
        return gram(self.X[rows] @ self.bread, self.curvatures[rows])

    def df(self, contrasts: FloatArray) -> FloatArray:
        directions, variances = self.bread @ contrasts.T, self.weights * self.curvatures
        total = quadratic(directions.T, gram(self.X, variances))
        rows = np.arange(len(self.X))
        if len(rows) * len(contrasts) > MOST_CELLS:
            rows = rows[self.own * self.weights > TELLING]
        squares, factors = np.zeros(len(contrasts)), variances**2 * self.inflation
        for part in np.array_split(rows, 1 + len(rows) * len(contrasts) // 2**16):
            squares += factors[part] @ np.square(np.square(self.X[part] @ directions))
        return _satterthwaite(total, squares, len(self.X))


class ClusterLeverage(Leverage):
    """It works where the information is the identity, and a cluster's part of it is its H."""

    def __init__(self, step: LastStep, units: Units) -> None:
        super().__init__(step)
        self.units = units
        self.whiten = lapack.dtrtri(self.root, lower=1)[0]
        self.white = (self.whiten @ np.asarray(self.X).T).T
        own = self.curvatures * np.einsum("ij,ij->i", self.white, self.white)
        self.traces = np.bincount(units.codes, own, units.count)
        great = np.flatnonzero(self.traces > (SLIGHT if units.strata is None else DOMINANT))
        members = rows_by_code(units.codes, units.count) if len(great) else []
        self.spectra = {unit: self._spectrum(members[unit]) for unit in great}

    def _spectrum(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """The eigenvalues of one cluster's H, and its eigenvectors as rows."""
        Z = self.white[rows] * np.sqrt(self.curvatures[rows, None])
        if len(Z) < Z.shape[1]:
            _, singular, vectors = np.linalg.svd(Z, full_matrices=False)
            return singular**2, vectors
        values, vectors = np.linalg.eigh(Z.T @ Z)
        return values, vectors.T

    def _times_h(self, vectors: FloatArray) -> FloatArray:
        along = np.einsum("ij,ij->i", self.white, vectors[self.units.codes])
        return self.units.totals(self.white * (self.curvatures * along)[:, None])

    def hidden_pulls(self) -> FloatArray:
        """CR2 multiplies each cluster's score by the inverse square root of I - H."""
        scores = self.units.totals(self.white * self.residuals[:, None])
        once = self._times_h(scores)
        hidden = once / 2 + 3 / 8 * self._times_h(once)
        for unit, (values, vectors) in self.spectra.items():
            gain = (1 - np.where(values < FITTED_EXACTLY, values, 0)) ** -0.5 - 1
            hidden[unit] = (gain * (vectors @ scores[unit])) @ vectors
        return hidden @ self.whiten

    def blind(self) -> FloatArray:
        exact = [vectors[values >= FITTED_EXACTLY] for values, vectors in self.spectra.values()]
        return gram(np.vstack([self.whiten[:0], *exact]) @ self.whiten)

    def df(self, contrasts: FloatArray) -> FloatArray:
        white = self.whiten @ contrasts.T
        shares = white.T @ self.white.T
        shares *= shares
        shares *= self.weights * self.curvatures
        shares = self.units.totals(shares.T)
        inflated = shares / (1 - np.minimum(self.traces, SLIGHT))[:, None]
        for unit, (values, vectors) in self.spectra.items():
            seen = np.where(values < FITTED_EXACTLY, np.maximum(values, 0), 0)
            along = np.square(vectors @ white)
            ratio = (seen / (1 - seen)) @ along / np.maximum(seen @ along, 1e-300)
            inflated[unit] = shares[unit] * np.maximum(ratio, 1)
        return _satterthwaite(shares.sum(axis=0), (shares * inflated).sum(axis=0), len(shares))


def _satterthwaite(total: FloatArray, squares: FloatArray, units: int) -> FloatArray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmax(np.fmin(total**2 / squares, units - 1), 1)
