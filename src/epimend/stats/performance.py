"""How well an estimator did over repeated simulations (Morris, White and Crowther 2019)."""

import numpy as np

from epimend.core.arrays import FloatArray


def performance(
    truth: FloatArray, estimate: FloatArray, se: FloatArray, low: FloatArray, high: FloatArray
) -> dict[str, float]:
    """Each measure, followed by its Monte Carlo standard error. Arguments are (runs,)."""
    n, error = len(estimate), estimate - truth

    def mean(values: FloatArray) -> tuple[float, float]:
        return values.mean(), values.std(ddof=1) / np.sqrt(n) if n > 1 else np.nan

    bias, variance = mean(error), mean(se**2)
    spread, model_se = bias[1] * np.sqrt(n), np.sqrt(variance[0])
    coverage = ((low <= truth) & (truth <= high)).mean()
    measures = {
        "bias": bias,
        "empirical_se": (spread, spread / np.sqrt(2 * max(n - 1, 1))),
        "model_se": (model_se, variance[1] / (2 * model_se) if model_se else 0.0),
        "mse": mean(error**2),
        "coverage": (coverage, np.sqrt(coverage * (1 - coverage) / n)),
        "width": mean(high - low),
    }
    return {
        name + suffix: float(value)
        for name, pair in measures.items()
        for suffix, value in zip(("", "_mcse"), pair, strict=True)
    }
