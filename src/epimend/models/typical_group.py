"""Predictions of a mixed model for a group whose random effects are zero."""

from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import OptionError
from epimend.core.parallel import single_threaded
from epimend.data.expression import Values
from epimend.models.derived import Estimator
from epimend.models.families.response import Estimates, Fitted
from epimend.models.fit import Fit
from epimend.models.mixed import MixedSample
from epimend.models.model import Model
from epimend.stats.codes import sum_by
from epimend.stats.linalg import quadratic
from epimend.stats.mixed_precision import marginal_precisions
from epimend.stats.regression import Regression


def model_of(fit: Fit) -> Model:
    if fit.samples is None or fit.model is None:
        raise OptionError("Prediction needs the whole result of fit() or analyze().")
    if fit.model.response.strata:
        raise OptionError(
            "Risks from a frailty model need one baseline hazard. Enter the strata as covariates, "
            "or drop the bar and use cluster= for risks averaged over the groups."
        )
    if (causes := fit.model.response.causes.settled()).found:
        raise OptionError(
            f"A frailty model has no risks beside a competing event ({', '.join(causes.labels)}). "
            "Drop the bar and use cluster= for risks averaged over the groups."
        )
    return fit.model


def in_typical_group(fit: Fit, estimator: Estimator, new: Values, n: int) -> Estimates:
    """As ``in_each_imputation``, for ``n`` new rows."""
    assert fit.samples is not None
    each = []
    with single_threaded():
        for k, own in enumerate(fit.each):
            sample = fit.samples.at(k)
            assert isinstance(sample, MixedSample)
            model = sample.fixed.model
            estimates, variances = estimator(model, _fitted(sample, own))
            if model.response.is_survival:
                Z = np.hstack([design.matrix(new, n) for design in sample.random.designs])
                added = _of_baseline(sample, own, Z).repeat(len(estimates.ravel()) // n)
                variances = variances + estimates**2 * added.reshape(estimates.shape)
            each.append((estimates, variances))
    estimates, variances = np.array(each).swapaxes(0, 1)
    return estimates, variances


def _fitted(sample: MixedSample, fit: Fit) -> Fitted:
    """With each group's effects as an offset, so that a baseline hazard is the typical group's."""
    assert fit.components is not None
    fixed, rescale = sample.fixed, np.linalg.inv(sample.fixed.matrix.unscale)
    if fixed.model.response.is_survival:
        (codes,), modes = sample.random.factors.values(), fit.components.modes
        assert modes is not None
        cox: Any = copy(fixed.likelihood)
        cox.offset = cox.shifted(np.vecdot(sample.Z, modes[codes]))
        fixed = replace(fixed, likelihood=cox)
    coef, cov, p = rescale @ fit.coef, rescale @ fit.cov @ rescale.T, len(rescale)
    found = Regression(coef, cov, np.empty((p, 0)), np.zeros(p, dtype=bool), True, 0, 0, 1, None)
    return fixed.fitted(found)


def _of_baseline(sample: MixedSample, fit: Fit, Z: FloatArray) -> FloatArray:
    """What having only so many groups adds to the variance of a log cumulative hazard.

    It is that of the mean of their effects, less the part that the coefficients' variance holds.
    """
    assert fit.components is not None
    (codes,), q = sample.random.factors.values(), Z.shape[1]
    events = sample.Z * sample.fixed.model.response.y.evaluate(sample.fixed.outcome_values)[:, None]
    squares = (events[:, :, None] * sample.Z[:, None]).reshape(len(codes), -1)
    information = sum_by(codes, squares).reshape(-1, q, q)
    marginal = marginal_precisions(information, fit.components.between).sum(axis=0)
    added = np.linalg.pinv(marginal) - np.linalg.pinv(information.sum(axis=0))
    centre = events.sum(axis=0) / sample.fixed.events
    return quadratic(Z, added) - quadratic(Z - centre, added)
