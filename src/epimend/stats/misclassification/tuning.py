"""Chooses the sampler's coordinates from the curvature of the density at earlier draws."""

import numpy as np
from scipy import sparse

from epimend.core.arrays import FloatArray
from epimend.stats.misclassification.coordinates import Bounds, Coordinates, unbent
from epimend.stats.misclassification.density import log_density
from epimend.stats.misclassification.model import Model

CURVATURE_DRAWS = 24
DIFFERENCE = 1e-5
UNKNOWN_SPREAD = 0.2  # of an SD, before there are draws to measure it by
LONGEST_NEWTON_STEP = 3.0  # log odds
DRAWS_PER_DIMENSION = 4  # the draws' covariance counts for half once there are this many


def tuned_coordinates(model: Model, bounds: Bounds, draws: FloatArray) -> Coordinates:
    """Coordinates for the region that ``draws``, (draws, parameters), come from."""
    count = len(model.prior_sd)
    few = draws[:: -(-len(draws) // CURVATURE_DRAWS)]
    mean = few.mean(axis=0)
    score, curvature = _mean_score_and_curvature(model, few)
    pull = score + curvature @ mean
    information = np.zeros(len(mean))
    slopes = []
    # Eliminate each factor in turn, so that earlier ones are tuned to their marginal posterior.
    for k in reversed(range(len(model.sampled_sds))):
        start, stop = model.effect_starts[k : k + 2]
        own = slice(start, stop)
        information[own] = np.maximum(curvature.diagonal()[own], 0.0)
        cross = curvature[own, :start]
        at_mean = pull[own] - curvature[own, :] @ mean[:stop]
        pull[own] = at_mean + information[own] * mean[own] + cross @ mean[:start]
        variance = 1 / (information[own] + 1 / np.mean(few[:, model.sampled_sds[k]] ** 2))
        pull[:start] -= cross.T @ (variance * pull[own])
        curvature = (
            curvature[:start, :start] - cross.T @ cross.multiply(variance[:, None])
        ).tocsr()
        cross.resize((stop - start, len(mean)))
        slopes.append(-cross)
    packed = sparse.vstack([sparse.csr_array((count, len(mean))), *slopes[::-1]], format="csr")

    non_latent = draws[:, :count]
    softness = np.full(len(bounds.pivots), UNKNOWN_SPREAD)
    if len(draws) > 1:
        softness = np.maximum((non_latent @ bounds.rows.T).std(axis=0), 1e-3)
    straight = unbent(non_latent, bounds, softness)
    return Coordinates(
        centre=straight.mean(axis=0),
        root=np.linalg.cholesky(_covariance(model, curvature.toarray(), straight)).astype(float),
        bounds=bounds,
        softness=softness,
        information=information,
        pull=pull,
        slopes=packed.data.astype(float),
        slope_columns=packed.indices.astype(np.intp),
        slope_starts=packed.indptr.astype(np.intp),
    )


def _covariance(model: Model, curvature: FloatArray, draws: FloatArray) -> FloatArray:
    """The draws' covariance, shrunk towards the inverse curvature of the coefficients."""
    count = len(curvature)
    coefs = count - len(model.sampled_sds) - (model.integrated_sd >= 0)
    values, vectors = np.linalg.eigh(curvature[:coefs, :coefs])
    values = np.maximum(np.abs(values), model.prior_sd[:coefs].max() ** -2)
    guess = np.diag(draws.var(axis=0) + 1e-6 if len(draws) > 1 else [UNKNOWN_SPREAD**2] * count)
    guess[:coefs, :coefs] = (vectors / values) @ vectors.T
    deviations = draws - draws.mean(axis=0)
    weight = DRAWS_PER_DIMENSION * count
    return (deviations.T @ deviations + weight * guess) / (len(draws) - 1 + weight)


def _mean_score_and_curvature(
    model: Model, draws: FloatArray
) -> tuple[FloatArray, sparse.csr_array]:
    """The mean gradient and negative Hessian, by differences of the gradient.

    All the intercepts of a factor are moved at once, which gives their information.
    """
    count, size = len(model.prior_sd), draws.shape[1]
    factors = [slice(*model.effect_starts[k : k + 2]) for k in range(len(model.sampled_sds))]
    score, changes = np.zeros(size), np.zeros((count + len(factors), size))
    for theta in draws:
        here = log_density(theta, model, 1.0)[1]
        score += here / len(draws)
        for change, moved in zip(changes, [*range(count), *factors], strict=True):
            nearby = theta.copy()
            nearby[moved] += DIFFERENCE
            change += (here - log_density(nearby, model, 1.0)[1]) / (DIFFERENCE * len(draws))
    information = np.zeros(size)
    for change, own in zip(changes[count:], factors, strict=True):
        # The likelihood is not log-concave, so its curvature alone could aim far too far.
        information[own] = np.maximum(change[own], np.abs(score[own]) / LONGEST_NEWTON_STEP)
    changes[:count, :count] /= 2
    upper = sparse.csr_array(changes[:count])
    upper.resize((size, size))
    upper = upper + _between_factors(model, information)
    return score, (upper + upper.T + sparse.diags_array(information)).tocsr()


def _between_factors(model: Model, information: FloatArray) -> sparse.csr_array:
    """Cross-curvatures: an intercept's information, shared among the coarser levels it meets."""
    size = len(information)
    rows = np.bincount(model.members, np.repeat(model.block_counts, np.diff(model.block_starts)))
    cross = sparse.csr_array((size, size))
    for k, finer in enumerate(model.effects_of_cell.T):
        shared = information[finer] * rows / np.bincount(finer, rows)[finer]
        for coarser in model.effects_of_cell.T[:k]:
            cross = cross + sparse.csr_array((shared, (coarser, finer)), shape=(size, size))
    return cross
