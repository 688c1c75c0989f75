"""What a fitted joint normal model says about one column given the others."""

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.stats.em import Moments
from epimend.stats.linalg import cholesky, dependence, gram
from epimend.stats.predictive import Bounds, Categorical, Normal


def cell_given_rest(moments: Moments, data: FloatArray, column: int, bounds: Bounds) -> Normal:
    """``data`` is (p, n), complete, with ones first."""
    precision = moments.precision[column]
    mean = data[column] - precision @ data / precision[column]
    return Normal(mean, precision[column] ** -0.5, bounds)


def category_given_rest(moments: Moments, data: FloatArray, columns: slice) -> Categorical:
    """The discriminant rule for the category whose indicators are ``columns``.

    Rounding or clipping normal draws of the indicators would inflate rare categories.
    """
    shares, precision = moments.mean[columns], moments.precision
    levels = np.vstack([np.zeros(len(shares)), np.eye(len(shares))])
    centred = levels - shares
    rest = data - moments.mean[:, None]
    rest[columns] = 0
    added = precision[columns, columns] - np.linalg.pinv(moments.cov[columns, columns])
    prior = np.log(np.maximum(np.append(1 - shares.sum(), shares), 1e-12))
    prior -= ((centred @ added) * centred).sum(axis=1) / 2
    return Categorical(prior[:, None] - centred @ (precision[columns] @ rest))


def with_exact_relations(moments: Moments, data: FloatArray) -> FloatArray | None:
    """Second moments that obey the exact linear relations in the data, if there are any.

    EM only creeps towards a singular covariance, but once there it stays.
    """
    second = moments.second
    variance = second.diagonal() - second[0] ** 2 * (np.arange(len(second)) > 0)
    if (cholesky(second).diagonal() ** 2 > 0.01 * variance).all():
        return None
    exact = []
    for near in dependence(second, 0.01, variance).relations.T:
        for threshold in (0.03, 1e-4):
            involved = np.abs(near) * np.sqrt(variance) > threshold
            involved[0] = True
            rows = data[involved][:, ~np.isnan(data[involved]).any(axis=0)]
            if rows.shape[1] < len(rows) + 3:
                break
            found = dependence(gram(rows.T)).relations
            # A column that merely happens to be constant in those rows is no relation.
            found = found[:, (np.abs(found[1:]) > 1e-8).sum(axis=0) > 1]
            if found.size:
                exact.append(np.eye(len(second))[:, involved] @ found)
                break
    if not exact:
        return None
    relations = np.hstack(exact)
    # Shift the rows least, never touching their leading 1, so that the relations hold.
    project = np.eye(len(second))
    project[1:] -= np.linalg.pinv(relations[1:].T, 1e-8) @ relations.T
    return project @ second @ project.T
