"""Evidence that a plain regression does not describe some data.

Each check wants a departure that is both beyond chance and large enough to matter.
"""

from collections.abc import Iterable

import numpy as np
from scipy import special

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.stats.linalg import cholesky, gram, solve

FEWEST_ROWS = 100
BEYOND_CHANCE = 4.0  # standard errors
SKEWNESS, KURTOSIS = 0.4, 0.8
SPREAD_RATIO = 0.25  # the relative change in the variance for each SD of a predictor
CROOKED_SHARE, CROOKED_P = 0.1, 0.05


def residuals(X: FloatArray, y: FloatArray) -> FloatArray:
    """Of one column or several, on columns of size about one that may be dependent."""
    return y - X @ solve(cholesky(gram(X) + 1e-8 * np.eye(X.shape[1])), X.T @ y)


def is_irregular(errors: FloatArray, X: FloatArray) -> bool:
    """Whether residuals are skewed, too flat or peaked, or spread more as a predictor grows."""
    n, z = len(errors), errors / errors.std()
    squares = z * z
    skewness, kurtosis = squares @ z / n, squares @ squares / n - 3
    if abs(skewness) > max(SKEWNESS, BEYOND_CHANCE * np.sqrt(6 / n)):
        return True
    # The kurtosis of a normal sample has a long right tail, hence the wider margin.
    if abs(kurtosis) > max(KURTOSIS, 1.5 * BEYOND_CHANCE * np.sqrt(24 / n)):
        return True
    explained = (squares - 1 - residuals(X, squares - 1)).var()
    by_chance = special.chdtri(X.shape[1], special.ndtr(-BEYOND_CHANCE)) * (kurtosis + 2) / n
    return bool(explained > max(SPREAD_RATIO**2 + 2 * X.shape[1] / n, by_chance))


def goes_with(errors: FloatArray, columns: FloatArray, share: float = 0.0) -> BoolArray:
    """Which of some (n, k) residual columns explain more than a ``share`` of any of ``errors``."""
    totals, squares = (columns.T @ errors) ** 2, columns * columns
    clear = totals > BEYOND_CHANCE**2 * (squares.T @ (errors * errors))
    sizes = squares.sum(axis=0)
    large = totals > share * np.outer(sizes, (errors * errors).sum(axis=0))
    return (clear & large).any(axis=1) & (sizes > 1e-6 * len(columns))


def is_crooked(codes: IntArray, values: FloatArray, others: Iterable[FloatArray]) -> bool:
    """Whether the mean of some other column, which may have gaps, departs from a straight
    line in the ``values`` that the codes stand for."""
    worst, tests = 1.0, 0
    for other in others:
        tests += 1
        seen = ~np.isnan(other)
        own, y = codes[seen], other[seen]
        counts = np.bincount(own, None, len(values))
        levels = np.count_nonzero(counts)
        if levels < 3 or len(y) < 2 * levels:
            continue
        y = y - y.mean()
        sums, x = np.bincount(own, y, len(values)), values - counts @ values / len(y)
        between = sums**2 @ (1 / np.maximum(counts, 1))
        crooked = between - (sums @ x) ** 2 / (counts @ x**2)
        if crooked > CROOKED_SHARE * between + 1e-9:
            within = max(y @ y - between, 1e-12) / (len(y) - levels)
            ratio = crooked / (levels - 2) / within
            worst = min(worst, special.fdtrc(levels - 2, len(y) - levels, ratio))
    return worst * max(tests, 1) < CROOKED_P
