"""Spline bases as piecewise polynomials that carry on in straight lines beyond their ends."""

from typing import TYPE_CHECKING

import numpy as np

from epimend.core.arrays import FloatArray

if TYPE_CHECKING:
    from scipy.interpolate import PPoly


def natural_basis(interior: FloatArray, ends: FloatArray) -> "PPoly":
    """Natural cubic splines without an intercept, in the basis that R's ``ns`` reports."""
    from scipy.interpolate import BSpline

    knots = np.concatenate([np.repeat(ends[0], 4), interior, np.repeat(ends[1], 4)])
    without_first = np.eye(len(knots) - 4)[:, 1:]
    curvature = BSpline(knots, without_first, 3)(ends, nu=2)
    straight_at_ends = np.linalg.qr(curvature.T, mode="complete")[0][:, 2:]
    return extended(knots, without_first @ straight_at_ends)


def extended(knots: FloatArray, coefficients: FloatArray) -> "PPoly":
    """Cubic splines, one for each column of B-spline ``coefficients``, with linear tails."""
    from scipy.interpolate import BSpline, PPoly

    spline = BSpline(knots, coefficients, 3)
    breaks = np.unique(knots[3:-3])
    pieces = np.stack([spline(breaks, nu=k) / (1, 1, 2, 6)[k] for k in (3, 2, 1, 0)])
    width = breaks[-1] - breaks[0]
    before = pieces[:, :1].copy()
    before[3] -= width * before[2]
    before[:2] = pieces[:2, -1] = 0
    edges = np.concatenate([[breaks[0] - width], breaks, [breaks[-1] + width]])
    return PPoly(np.concatenate([before, pieces], axis=1), edges)


def equally_spaced_basis(ends: FloatArray, intervals: int) -> "PPoly":
    """Eilers and Marx's (1996) cubic B-splines, less the first, which an intercept replaces."""
    knots = ends[0] + (ends[1] - ends[0]) * np.arange(-3, intervals + 4) / intervals
    return extended(knots, np.eye(intervals + 3)[:, 1:])


def second_differences(size: int) -> FloatArray:
    """D such that ``coef @ D @ coef`` sums squared second differences, after a leading zero."""
    differences = np.diff(np.eye(size + 1), 2, axis=0)[:, 1:]
    return differences.T @ differences
