"""The density of a linear model's residuals, where they are far from normal."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray

ROWS_PER_TAIL = 10  # beyond the outermost quantile
SMOOTHING = 0.02  # in SDs; heaped values would otherwise make a spike that no draw could leave


@dataclass(frozen=True)
class Shape:
    """Log-linear between quantiles, with exponential tails, and a log scale that is linear in
    the fitted value."""

    points: FloatArray
    heights: FloatArray
    slope: float
    middle: float
    ends: tuple[float, float]  # of the fitted values, beyond which the scale stays as it is

    def log_density(self, residuals: FloatArray, fitted: FloatArray) -> FloatArray:
        log_scale = self.slope * (np.clip(fitted, *self.ends) - self.middle)
        return np.interp(residuals * np.exp(-log_scale), self.points, self.heights) - log_scale


def draw_shape(residuals: FloatArray, fitted: FloatArray, rng: np.random.Generator) -> Shape:
    """Fitted to a bootstrap sample, which stands for a posterior draw."""
    rows = rng.integers(len(fitted), size=len(fitted))
    residuals, fitted = residuals[rows] - residuals[rows].mean() + residuals.mean(), fitted[rows]
    low, high = np.quantile(fitted, [0.01, 0.99])
    fitted = np.clip(fitted, low, high)
    centred = fitted - fitted.mean()
    sizes = np.log(np.abs(residuals) + 0.1 * np.abs(residuals).mean())
    slope = centred @ sizes / (centred @ centred + 1e-9 * residuals @ residuals)
    scaled = residuals * np.exp(-slope * centred)

    reach = special.ndtri(1 - min(ROWS_PER_TAIL / len(scaled), 0.1))
    scores = np.linspace(-reach, reach, int(4 * reach) + 2)
    shares = special.ndtr(scores)
    edges = (1 - SMOOTHING) * np.quantile(scaled, shares) + SMOOTHING * scaled.std() * scores
    points, heights = (edges[1:] + edges[:-1]) / 2, np.log(np.diff(shares) / np.diff(edges))
    far, rates = 1e3 * scaled.std(), np.exp(heights[[0, -1]]) / shares[:2].mean()
    points = np.r_[points[0] - far, points, points[-1] + far]
    heights = np.r_[heights[0] - far * rates[0], heights, heights[-1] - far * rates[1]]
    return Shape(points, heights, slope, fitted.mean(), (low, high))
