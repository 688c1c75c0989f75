"""The variance components of a mixed model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray


@dataclass(frozen=True)
class VarianceComponents:
    effects: tuple[str, ...]
    between: FloatArray  # (q, q)
    residual: float | None  # a variance; only linear models have one

    @classmethod
    def pooled(cls, each: Sequence["VarianceComponents"]) -> "VarianceComponents":
        """Average SDs, which are nearer normal than variances and, unlike logs, admit zero."""
        between = np.array([one.between for one in each])
        sd = np.sqrt(between.diagonal(axis1=1, axis2=2)).mean(axis=0)
        correlation = np.nan_to_num(_correlation(between.mean(axis=0)))
        residuals = [one.residual for one in each if one.residual is not None]
        residual = float(np.sqrt(residuals).mean() ** 2) if residuals else None
        return replace(each[0], between=correlation * np.outer(sd, sd), residual=residual)

    def table(self) -> pd.DataFrame:
        variances = dict(zip(self.effects, self.between.diagonal(), strict=True))
        if self.residual is not None:
            variances["Residual"] = self.residual
        table = pd.Series(variances, name="variance").rename_axis("effect").to_frame()
        table["sd"] = np.sqrt(table["variance"])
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
