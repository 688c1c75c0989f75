"""Posterior draws of each study's own regression parameters, shrunk towards the other studies'."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.glm import Gaussian, Glm
from epimend.stats.likelihood import Likelihood
from epimend.stats.linalg import cholesky
from epimend.stats.meta import fit_meta
from epimend.stats.mixed import MixedFit, random_effects
from epimend.stats.multivariate_meta import fit_multivariate_meta

# With fewer degrees of freedom, a drawn variance has no mean and can ruin an imputation.
FEWEST_DF = 3
MOST_LINEARISATIONS = 30
EXACT = 1e-10  # the residual share of variance below which a relation is taken as exact

Study = tuple[Likelihood, FloatArray] | None  # an outcome and its design; None without data


@dataclass(frozen=True)
class StudyDraws:
    coef: FloatArray  # (K, parameters)
    variance: FloatArray  # (K,) of the residuals; ones unless the model is linear


@dataclass(frozen=True)
class TwoStageFit:
    used: list[int]  # the studies with data, to which the next three belong
    estimates: FloatArray  # (used, parameters)
    within: FloatArray  # (used, parameters, parameters)
    modes: FloatArray  # (used, parameters) shrunken; the next fit's warm start
    variance: FloatArray  # (K,)
    penalty: FloatArray


def draw_mixed(
    fit: MixedFit,
    X: FloatArray,
    varying: IntArray,
    y: FloatArray,
    groups: IntArray,
    family: type[Glm],
    published: bool,
    rng: np.random.Generator,
) -> StudyDraws:
    """MLMI (Jolani et al. 2015), from a fit with independent random effects of some columns.

    The published draw takes the between-study variance from the shrunken modes alone, which
    understates it. Unless ``published``, their conditional variances are added, and the drawn
    variance reaches the fixed effects.
    """
    K, (n, p) = len(fit.modes), X.shape
    observed = np.bincount(groups, minlength=K) > 0
    count = int(observed.sum())
    variance = 1.0
    if family is Gaussian:
        df = max(n - p, FEWEST_DF)
        variance = fit.residual_variance * df / rng.chisquare(df)
    squares = (fit.modes[observed] ** 2).sum(axis=0)
    cov = fit.cov * variance / fit.residual_variance
    if published:
        between = squares / rng.chisquare(count, len(varying))
    else:
        squares += fit.conditional_covariances[observed].diagonal(axis1=1, axis2=2).sum(axis=0)
        df = max(count - 1, FEWEST_DF)
        between = squares / (count - 1) * df / rng.chisquare(df, len(varying))
        estimated = fit.between.diagonal() * min(variance / fit.residual_variance, 1)
        cov[varying, varying] += (between - estimated) / count
    coef = fit.coef + _noise(cov, rng)
    effects = random_effects(
        X, X[:, varying], y, groups, family, coef, np.diag(between), variance, n_groups=K
    )
    by_study = np.tile(coef, (K, 1))
    by_study[:, varying] += effects.modes + _noise(effects.covariances, rng)
    return StudyDraws(by_study, np.full(K, variance))


def fit_two_stage(
    studies: Sequence[Study],
    prior: FloatArray,
    start: TwoStageFit | None,
    rng: np.random.Generator,
) -> TwoStageFit:
    """Each study's own regression; in a linear model, given a draw of its residual variance.

    Each study's likelihood is taken as normal around its shrunken estimate rather than its own
    maximum. That is the same for a large study, and stays sound for a sparse or separated one.
    """
    used = [k for k, study in enumerate(studies) if study is not None]
    fitted = [study for study in studies if study is not None]
    first = fitted[0][0]
    penalty, linear = first.penalty(prior), isinstance(first, Gaussian)
    variance = _residual_variances(studies, prior, rng) if linear else np.ones(len(studies))
    if linear:  # the prior is in units of the outcome's variance, and leaves its level free
        penalty = penalty / _outcome_variance(studies)
        penalty[0, 0] *= 1e-9
    modes = np.array([each.initial(X) for each, X in fitted]) if start is None else start.modes
    tolerance = 0.02 * np.sqrt(sum(each.effective_size for each, _ in fitted) * len(used))
    for _ in range(MOST_LINEARISATIONS):
        estimates, within = _linearised(fitted, modes, variance[used], penalty)
        between = _heterogeneity(estimates, within, penalty)[0]
        mean, _ = _overall(estimates, within, between, penalty)
        step = _shrunken(estimates, within, mean, between)[0] - modes
        length = np.vecdot(step, np.linalg.solve(within, step[..., None])[..., 0])
        # From far off, a full step can overshoot in a sparse study.
        modes = modes + step / (1 if linear else np.maximum(np.abs(step).max(axis=1), 1)[:, None])
        if length.sum() < tolerance or (linear and start is not None):
            break
    return TwoStageFit(used, estimates, within, modes, variance, penalty)


def draw_two_stage(fit: TwoStageFit, rng: np.random.Generator) -> StudyDraws:
    """Meta-analyse the studies' regressions, and draw each one's (Resche-Rigon and White 2018)."""
    coef = _drawn_by_study(fit.estimates, fit.within, fit.penalty, fit.used, len(fit.variance), rng)
    return StudyDraws(coef, fit.variance)


def _drawn_by_study(
    estimates: FloatArray,
    within: FloatArray,
    penalty: FloatArray | None,
    used: list[int],
    count: int,
    rng: np.random.Generator,
) -> FloatArray:
    between, typical, counts = _heterogeneity(estimates, within, penalty)
    df = np.maximum(counts - 1, FEWEST_DF)
    between = np.maximum((between + typical) * df / rng.chisquare(df) - typical, 0)
    mean, cov = _overall(estimates, within, between, penalty)
    mean = mean + cholesky(cov) @ rng.standard_normal(len(mean))
    drawn = mean + np.sqrt(between) * rng.standard_normal((count, len(mean)))
    own, conditional = _shrunken(estimates, within, mean, between)
    drawn[used] = own + _noise(conditional, rng)
    return drawn


def _linearised(
    studies: Sequence[tuple[Likelihood, FloatArray]],
    modes: FloatArray,
    variances: FloatArray,
    penalty: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """One Newton step from each mode, and its covariance, which the prior keeps finite."""
    scores, informations = [], []
    for (likelihood, X), mode, variance in zip(studies, modes, variances, strict=True):
        at = likelihood.derivatives(X, mode)
        weights = likelihood.weights
        worth = (1 if weights is None else weights.sum() / (weights @ weights)) / variance
        scores.append(at.score * worth)
        informations.append(at.information * worth + penalty + 1e-9 * np.eye(len(mode)))
    within = np.linalg.inv(informations)
    within = (within + within.mT) / 2
    return modes + (within @ np.array(scores)[..., None])[..., 0], within


def _heterogeneity(
    estimates: FloatArray, within: FloatArray, penalty: FloatArray | None
) -> tuple[FloatArray, FloatArray, IntArray]:
    """By parameter: the between-study variance, a typical within-study one, and how many tell."""
    variances = within.diagonal(axis1=1, axis2=2)
    tells = True if penalty is None else variances * penalty.diagonal() < 0.5
    found = fit_meta(np.where(tells, estimates, np.nan).T, variances.T, "dl", "normal")
    spread = found.heterogeneity
    return np.nan_to_num(spread.tau2), np.nan_to_num(spread.typical_variance), found.n_studies


def _overall(
    estimates: FloatArray, within: FloatArray, between: FloatArray, penalty: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """The mean over studies and its covariance; the prior counts as one more study, at zero."""
    total = within + np.diag(between)
    if penalty is not None:
        prior = np.linalg.inv(penalty + 1e-12 * np.eye(len(between)))
        estimates = np.vstack([estimates, np.zeros(len(between))])
        total = np.concatenate([total, [(prior + prior.T) / 2]])
    found = fit_multivariate_meta(estimates, total, "fixed")
    return found.coef, found.cov


def _shrunken(
    estimates: FloatArray, within: FloatArray, mean: FloatArray, between: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Each study's conditional mean and covariance. A variance of zero shrinks totally."""
    gain = between[:, None] * np.linalg.inv(within + np.diag(between))
    return mean + (gain @ (estimates - mean)[..., None])[..., 0], np.diag(between) - gain * between


def _residual_variances(
    studies: Sequence[Study], prior: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Draw each study's residual variance, by the same model on the log scale."""
    squares, df = np.zeros((2, len(studies)))
    for k, study in enumerate(studies):
        if study is not None:
            likelihood, X = study
            size = len(X) if likelihood.weights is None else np.count_nonzero(likelihood.weights)
            mean_square = -2 * likelihood.maximise(X, None, 1e-8 * prior).loglik
            squares[k] = mean_square * size / likelihood.weighted(np.ones(len(X))).sum()
            df[k] = size - np.count_nonzero(np.ptp(X, axis=0)) - 1
    whole = _outcome_variance(studies)
    # A study in which the variable is constant or derived says nothing of the others' variance.
    exact = (df >= 2) & (squares < EXACT * whole * df)
    tells = (df >= 2) & ~exact
    if not tells.any():  # the outcome's own variance is then the only guide, and an upper limit
        return np.full(len(studies), whole * (EXACT if exact.any() else 1))
    half = df[tells] / 2
    logs = (np.log(squares[tells] / 2) - special.digamma(half))[:, None]
    within = special.polygamma(1, half)[:, None, None]
    used = np.flatnonzero(tells).tolist()
    drawn = np.exp(_drawn_by_study(logs, within, None, used, len(studies), rng)[:, 0])
    return np.where(exact, EXACT * whole, drawn)


def _outcome_variance(studies: Sequence[Study]) -> float:
    outcomes = [study[0] for study in studies if study]
    return np.concatenate([x.response for x in outcomes if isinstance(x, Gaussian)]).var() or 1.0


def _noise(covariances: FloatArray, rng: np.random.Generator) -> FloatArray:
    """A draw from N(0, C) for each of a stack of covariances, which may be singular."""
    values, vectors = np.linalg.eigh(covariances)
    # The symmetric root does not depend on the eigenvectors' signs, which rounding can flip.
    root = (vectors * np.sqrt(np.maximum(values, 0))[..., None, :]) @ vectors.mT
    return (root @ rng.standard_normal(values.shape)[..., None])[..., 0]
