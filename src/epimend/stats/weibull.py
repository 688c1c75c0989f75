"""Weibull regression in its proportional-hazards form: H(t) = t^shape * exp(eta)."""

from typing import NamedTuple

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.glm import poisson_density
from epimend.stats.likelihood import Outcome, RowDensity
from epimend.stats.linalg import gram
from epimend.stats.newton import Derivatives

SMALLEST_DRAWN_SHAPE = 0.01
GROUP_LEVEL_SD, GROUP_SHAPE_SD = 2.5, 1.0  # weak priors on how groups' baselines differ


class Exposure(NamedTuple):
    """For each row, integrals of the hazard over its time at risk."""

    hazard: FloatArray
    slope: FloatArray  # times the derivative of the log hazard by the shape
    curvature: FloatArray  # times its square


class Weibull(Outcome):
    """The first column of X is the intercept.

    After the coefficients come a level for each group but the first, and then a shape for each
    group. The shape itself is the parameter, not its logarithm: a change in the unit of time is
    then linear, so it affects neither Newton's method nor normal draws.
    """

    def __init__(
        self,
        stop: FloatArray,
        event: FloatArray,
        start: FloatArray | None = None,
        weights: FloatArray | None = None,
        offset: FloatArray | None = None,
        groups: IntArray | None = None,
    ) -> None:
        self.event, self.weights = event, weights
        self.offset = np.zeros(len(stop)) if offset is None else offset
        self.effective_size = int(np.count_nonzero(self.weighted(event)))
        self.duration = stop if start is None else stop - start
        self.log_stop = np.log(np.maximum(stop, np.finfo(float).tiny))
        self.late = np.flatnonzero([] if start is None else start > 0)
        self.log_start = np.log((stop if start is None else start)[self.late])
        self.log_typical = np.log(stop.mean() or 1.0)
        self.groups = np.zeros(len(stop), dtype=np.intp) if groups is None else groups
        self.count = int(self.groups.max()) + 1
        self.member = (self.groups == np.arange(self.count)[:, None]).T.astype(float)

    def _with_levels(self, X: FloatArray) -> FloatArray:
        return X if self.count == 1 else np.hstack([X, self.member[:, 1:]])

    def _exposure(self, eta: FloatArray, shape: FloatArray) -> Exposure:
        def up_to(log_time: FloatArray, eta: FloatArray, shape: FloatArray) -> Exposure:
            hazard = np.exp(eta + shape * log_time)
            return Exposure(hazard, hazard * log_time, hazard * (log_time**2 + 1 / shape**2))

        total, late = up_to(self.log_stop, eta, shape), self.late
        for whole, before in zip(total, up_to(self.log_start, eta[late], shape[late]), strict=True):
            whole[late] -= before
        return total

    def _state(self, Z: FloatArray, coef: FloatArray) -> tuple[FloatArray, FloatArray, Exposure]:
        eta, shape = Z @ coef[: -self.count] + self.offset, coef[-self.count :][self.groups]
        return eta, shape, self._exposure(eta, shape)

    def derivatives(self, X: FloatArray, coef: FloatArray) -> Derivatives:
        """The information is the observed one at the maximum, and positive everywhere else."""
        Z = self._with_levels(X)
        eta, shape, at = self._state(Z, coef)
        deaths, expected = self.weighted(self.event), self.weighted(np.abs(at.hazard))
        log_shape = np.log(coef[-self.count :])[self.groups]
        loglik = deaths @ (eta + log_shape + (shape - 1) * self.log_stop) - expected.sum()
        slope = self.weighted(at.slope)
        by_shape = (deaths * (1 / shape + self.log_stop) - slope) @ self.member
        cross = Z.T @ (self.member * slope[:, None])
        corner = np.diag(self.weighted(at.curvature) @ self.member)
        information = np.block([[gram(Z, expected), cross], [cross.T, corner]])
        return Derivatives(float(loglik), np.append((deaths - expected) @ Z, by_shape), information)

    def scores(self, X: FloatArray, coef: FloatArray) -> FloatArray:
        Z = self._with_levels(X)
        _, shape, at = self._state(Z, coef)
        residual = self.weighted(self.event - at.hazard)
        by_shape = self.weighted(self.event * (1 / shape + self.log_stop) - at.slope)
        return np.hstack([Z * residual[:, None], self.member * by_shape[:, None]])

    def initial(self, X: FloatArray) -> FloatArray:
        """A constant hazard."""
        start = np.concatenate([np.zeros(X.shape[1] + self.count - 1), np.ones(self.count)])
        exposure = self.weighted(self.duration * np.exp(self.offset)).sum()
        start[0] = np.log((self.weighted(self.event).sum() + 0.5) / exposure)
        return start

    def penalty(self, prior: FloatArray) -> FloatArray:
        """Priors on levels apply at a typical time, so that they hold in any unit."""
        p, others = len(prior), self.count - 1
        precision = np.pad(prior, (0, 2 * others + 1))
        levels, shapes = p + np.arange(others), p + self.count + np.arange(others)
        precision[levels, levels] = GROUP_LEVEL_SD**-2
        precision[shapes, shapes] = GROUP_SHAPE_SD**-2
        shift, first_shape = np.eye(len(precision)), p + others
        shift[shapes, first_shape] = -1
        shift[0, first_shape] = self.log_typical
        shift[levels] += self.log_typical * shift[shapes]
        return shift.T @ precision @ shift

    def row_density(
        self, eta: FloatArray, extra: FloatArray, rng: np.random.Generator
    ) -> RowDensity:
        drawn = extra[-self.count :]
        # With a handful of events a normal draw can be negative.
        shape = np.maximum(drawn, SMALLEST_DRAWN_SHAPE)
        level = np.append(0, extra[: -self.count]) + (drawn - shape) * self.log_typical
        at = self._exposure(level[self.groups] + self.offset, shape[self.groups])
        return poisson_density(self.event, at.hazard)
