"""The variance components of a mixed model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.models.tables import require_level
from epimend.stats.mixed_precision import Precision


@dataclass(frozen=True)
class VarianceComponents:
    effects: tuple[str, ...]
    between: FloatArray  # (q, q)
    residual: float | None  # a variance; only linear models have one
    precision: Precision
    modes: FloatArray | None = None  # (K, q) of a frailty model, for its baseline hazard

    @property
    def variances(self) -> FloatArray:
        return np.append(self.between.diagonal(), [] if self.residual is None else self.residual)

    @classmethod
    def pooled(cls, each: Sequence["VarianceComponents"]) -> "VarianceComponents":
        """Average SDs, which are nearer normal than variances and, unlike logs, admit zero."""
        between = np.array([one.between for one in each])
        sd = np.sqrt(between.diagonal(axis1=1, axis2=2)).mean(axis=0)
        correlation = np.nan_to_num(_correlation(between.mean(axis=0)))
        residuals = [one.residual for one in each if one.residual is not None]
        residual = float(np.sqrt(residuals).mean() ** 2) if residuals else None
        variances = np.array([one.variances for one in each])
        precision = Precision.pooled([one.precision for one in each], variances)
        return cls(each[0].effects, correlation * np.outer(sd, sd), residual, precision)

    def table(self, level: float = 0.95) -> pd.DataFrame:
        require_level(level)
        names = pd.Index(
            [*self.effects, *["Residual"] * (self.residual is not None)], name="effect"
        )
        table = pd.DataFrame({"variance": self.variances, "sd": np.sqrt(self.variances)}, names)
        table["sd_low"], table["sd_high"] = np.sqrt(self.precision.limits(self.variances, level))
        correlation = _correlation(self.between)
        for k, effect in enumerate(self.effects):
            if self.between[k + 1 :, k].any():
                below = pd.Series(correlation[k + 1 :, k], index=self.effects[k + 1 :])
                table[f"correlation with {effect}"] = below
        return table


def _correlation(covariance: FloatArray) -> FloatArray:
    sd = np.sqrt(covariance.diagonal())
    scale = np.where(sd > 0, sd, np.nan)
    return np.clip(covariance / np.outer(scale, scale), -1, 1)
