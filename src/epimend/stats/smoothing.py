"""Roughness penalties as strong as the degrees of freedom asked for (Gray 1992)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.stats.likelihood import Likelihood
from epimend.stats.linalg import cholesky, inverse

DF_TOLERANCE = 0.002
MOST_REFITS = 20
LOG_RANGE = 18.0  # of strengths tried, either side of the one that balances the information


@dataclass(frozen=True)
class Smooth:
    columns: slice
    roughness: FloatArray  # (k, k) the penalty at a strength of one
    df: float
    strength: float | None = None  # if fixed, whatever df results


@dataclass(frozen=True)
class Smoothing:
    penalty: FloatArray  # (parameters, parameters)
    strengths: FloatArray  # (smooths,)
    df: FloatArray  # (smooths,) as reached
    coef: FloatArray  # near the penalised maximum


def calibrate(likelihood: Likelihood, X: FloatArray, smooths: Sequence[Smooth]) -> Smoothing:
    """Alternate between fitting and choosing the strengths that suit the fit's information."""
    coef = likelihood.initial(X)
    information = likelihood.derivatives(X, coef).information
    strengths = np.array([smooth.strength or _balanced(information, smooth) for smooth in smooths])
    free = [k for k, smooth in enumerate(smooths) if smooth.strength is None]
    for _ in range(MOST_REFITS):
        for k in free:
            strengths[k] = _strength(information, smooths, strengths, k)
        penalty = _penalty(len(coef), smooths, strengths)
        best = likelihood.maximise(X, coef, penalty, tolerance=1e-3)
        if not np.isfinite(best.coef).all():
            return Smoothing(penalty, strengths, np.full(len(smooths), np.nan), coef)
        coef, information = best.coef, best.root @ best.root.T - penalty
        df = _df(information, smooths, strengths)
        if all(abs(df[k] - smooths[k].df) < DF_TOLERANCE for k in free):
            break
    return Smoothing(penalty, strengths, df, coef)


def leading_contrasts(spread: FloatArray, cov: FloatArray, df: float) -> FloatArray:
    """The few combinations of a smooth's coefficients that its penalty leaves free to vary.

    Tests use these, as the others are near zero whatever the data (Wood 2013). ``spread`` is the
    covariance of the basis over the data.
    """
    values, vectors = np.linalg.eigh(spread)
    root = (vectors * np.sqrt(np.maximum(values, 0))).T
    directions = np.linalg.eigh(root @ cov @ root.T)[1]
    return directions[:, -max(round(df), 1) :].T @ root


def _balanced(information: FloatArray, smooth: Smooth) -> float:
    own = information.diagonal()[smooth.columns].sum()
    return float(max(own, 1e-10) / np.trace(smooth.roughness))


def _penalty(size: int, smooths: Sequence[Smooth], strengths: FloatArray) -> FloatArray:
    penalty = np.zeros((size, size))
    for smooth, strength in zip(smooths, strengths, strict=True):
        penalty[smooth.columns, smooth.columns] = strength * smooth.roughness
    return penalty


def _df(information: FloatArray, smooths: Sequence[Smooth], strengths: FloatArray) -> FloatArray:
    penalty = _penalty(len(information), smooths, strengths)
    kept = 1 - (inverse(cholesky(information + penalty)) * penalty).sum(axis=1)
    return np.array([kept[smooth.columns].sum() for smooth in smooths])


def _strength(
    information: FloatArray, smooths: Sequence[Smooth], strengths: FloatArray, k: int
) -> float:
    """By bisection, which ends at a limit if the data cannot give that many df."""
    trial, step = strengths.copy(), LOG_RANGE
    trial[k] = _balanced(information, smooths[k])
    while (step := step / 2) > 1e-4:
        too_rough = _df(information, smooths, trial)[k] > smooths[k].df
        trial[k] *= np.exp(step if too_rough else -step)
    return float(trial[k])
