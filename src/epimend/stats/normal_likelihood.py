"""The likelihood that multivariate meta-analysis and linear mixed models share.

Study s supplies q numbers y_s ~ N(X_s β, σ² (S_s + R_s Ψ R_s')). The coefficients β, and σ²
where it is unknown, are profiled out. Derivatives follow Harville (1977).
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from epimend.core.arrays import FloatArray
from epimend.stats.covariance_search import Blocks, Slopes


@dataclass(frozen=True)
class NormalModel:
    within: FloatArray  # S: (K, q, q) or (q, q)
    loadings: FloatArray  # R: (K, q, q)
    columns: FloatArray  # [X, y]: (K, q, p + 1)
    unaffected: FloatArray  # (p + 1, p + 1) cross-products of further rows that Ψ does not touch
    n: int  # observations in all
    reml: bool
    estimates_scale: bool

    @property
    def df(self) -> int:
        """The divisor of the residual sum of squares."""
        return self.n - (len(self.unaffected) - 1) * self.reml

    def at(self, between: FloatArray) -> "NormalPoint | None":
        """The fit at this Ψ, or None if rounding leaves a matrix without an inverse."""
        try:
            root = np.linalg.cholesky(self.within + self.loadings @ between @ self.loadings.mT)
        except np.linalg.LinAlgError:
            return None
        whiten = np.linalg.inv(root)
        columns = whiten @ self.columns
        stacked = columns.reshape(-1, columns.shape[2])
        products = self.unaffected + stacked.T @ stacked
        upper, failed = lapack.dpotrf(products[:-1, :-1])
        if failed:
            return None
        cov_root = lapack.dtrtri(upper)[0]
        coef = cov_root @ (products[:-1, -1] @ cov_root)
        contrast = np.append(-coef, 1.0)
        residuals = columns @ contrast
        squares = float(np.vdot(residuals, residuals) + contrast @ self.unaffected @ contrast)
        scale = squares / self.df if self.estimates_scale else 1.0
        loglik = -np.log(root.diagonal(axis1=1, axis2=2)).sum()
        loglik -= self.reml * np.log(upper.diagonal()).sum()
        loglik -= (self.df * np.log(2 * np.pi * scale) + squares / scale) / 2
        return NormalPoint(
            self,
            between,
            float(loglik),
            coef,
            cov_root,
            scale,
            whiten @ self.loadings,
            columns[:, :, :-1],
            residuals,
        )


@dataclass(frozen=True)
class NormalPoint:
    model: NormalModel
    between: FloatArray  # Ψ, relative to the scale
    loglik: float
    coef: FloatArray  # (p,)
    cov_root: FloatArray  # (p, p) F; the coefficients' covariance is scale * F F'
    scale: float  # σ²
    loadings: FloatArray  # (K, q, q); this and the rest are whitened by each study's covariance
    design: FloatArray  # (K, q, p)
    residuals: FloatArray  # (K, q)

    def information(self) -> FloatArray:
        stacked = self.loadings.reshape(-1, self.loadings.shape[2])
        return stacked.T @ stacked / len(self.loadings)

    def moved(self, coef_step: FloatArray, between: FloatArray) -> "NormalPoint | None":
        return self.model.at(between)

    def projections(self, axes: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Per study and along ``axes``: R'V⁻¹R, R'V⁻¹X F and R'V⁻¹(y - Xβ) / σ."""
        z = (self.loadings @ axes).mT
        r = (z @ self.residuals[:, :, None])[:, :, 0] / np.sqrt(self.scale)
        return z @ z.mT, z @ self.design @ self.cov_root, r

    def slopes(self, axes: FloatArray, blocks: Blocks) -> Slopes:
        i, j = blocks.i, blocks.j
        a, b, r = self.projections(axes)
        explained = r[:, :, None] * r[:, None, :]
        if self.model.reml:
            explained += b @ b.mT
        hessian = blocks.traces(a, a / 2 - explained)
        shifts = (r.T @ b.reshape(len(b), -1)).reshape(blocks.size, blocks.size, -1)
        coef_shift = shifts[i, j] + shifts[j, i]
        hessian += coef_shift @ coef_shift.T
        if self.model.reml:
            by_effect = b.transpose(1, 0, 2)
            half = by_effect[i].mT @ by_effect[j]
            cov_shift = (half + half.mT).reshape(len(i), self.cov_root.size)
            hessian += cov_shift @ cov_shift.T / 2
        if self.model.estimates_scale:
            scale_shift = 2 * (r.T @ r)[i, j]
            hessian += scale_shift[:, None] * scale_shift / (2 * self.model.df)
        return Slopes(np.empty(0), (explained - a).sum(axis=0) / 2, hessian)
