"""Logistic and Poisson mixed models by the Laplace approximation, with exact derivatives.

For one group at its mode b, with working weights W:

    S = Z'WZ,  N = (I + SΨ)⁻¹,  C = ΨN,  r = Z'(y - μ),  b = Ψr
    loglik = log p(y | b) - r'b / 2 - log|I + SΨ| / 2

Ψ is never inverted, so it may be singular.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError
from epimend.stats.covariance_search import Blocks, Slopes, maximise
from epimend.stats.glm import Binomial, Glm, Poisson, softplus
from epimend.stats.mixed_design import (
    TOLERANCE,
    MixedDesign,
    Solution,
    Tiles,
    df_without_reml,
    mix,
    products,
    roughness,
)

# The determinant is first-order in the mode's error, so modes need more digits than usual.
MODE_TOLERANCE = 1e-9
MAX_MODE_STEPS = 200
# Newton steps that move no linear predictor further than this always climb (Bach 2010).
SAFE_STEP = 1.5


@dataclass(frozen=True)
class Family:
    glm: type[Glm]
    cumulant: Callable[[FloatArray], FloatArray]
    # The variance's first two derivatives in the linear predictor, from the mean and variance.
    variance_slopes: Callable[[FloatArray, FloatArray], tuple[FloatArray, FloatArray]]
    log_normaliser: Callable[[FloatArray], float]


FAMILIES = {
    Binomial: Family(
        Binomial, softplus, lambda mean, w: (w * (1 - 2 * mean), w * (1 - 6 * w)), lambda y: 0
    ),
    Poisson: Family(
        Poisson, np.exp, lambda mean, w: (w, w), lambda y: special.gammaln(y + 1).sum()
    ),
}


@dataclass(frozen=True)
class Modes:
    b: FloatArray  # (K, q)
    r: FloatArray  # (K, q)
    S: FloatArray  # (K, q, q)
    N: FloatArray  # (K, q, q)
    C: FloatArray  # (K, q, q) the conditional covariances
    mean: FloatArray  # (T, L)
    w: FloatArray  # (T, L)
    loglik: float


def find_modes(
    family: Family,
    tiles: Tiles,
    Z: FloatArray,
    y: FloatArray,
    fixed: FloatArray,
    between: FloatArray,
    b: FloatArray,
) -> Modes | None:
    """Newton's method in all groups at once, from ``b``; None if it overflows or never settles."""
    identity, q = np.eye(len(Z)), len(Z)
    eta, r = fixed + tiles.combine(b, Z), np.zeros_like(b)
    weighted = np.empty((q + 1, *y.shape))
    with np.errstate(all="ignore"):
        for _ in range(MAX_MODE_STEPS):
            cumulant, mean, w = family.glm.moments(eta)
            np.multiply(Z, w, out=weighted[:q])
            np.subtract(y, mean, out=weighted[q])
            sums = tiles.cross(Z, weighted)
            S = sums[:, :, :q]
            spread = identity + S @ between
            try:
                N = np.asarray(np.linalg.inv(spread), dtype=float)
            except np.linalg.LinAlgError:
                return None
            # Correcting r, not solving for it afresh, keeps its digits when counts are huge.
            imbalance = sums[:, :, q] - r - np.vecdot(S, (r @ between - b)[:, None])
            r = r + np.vecdot(N, imbalance[:, None])
            step = r @ between - b
            change = tiles.combine(step, Z)
            longest = np.abs(change).max()
            if longest < MODE_TOLERANCE:
                loglik = np.vdot(y * eta - cumulant, tiles.real)
                loglik -= (np.vdot(r, b) + np.log(np.linalg.det(spread)).sum()) / 2
                return Modes(b, r, S, N, between @ N, mean + w * change, w, float(loglik))
            if not np.isfinite(longest):
                return None
            if longest > SAFE_STEP:
                reach = np.maximum.reduceat(np.abs(change).max(axis=1), tiles.first)
                share = np.where(reach > SAFE_STEP, np.log1p(reach) / reach, 1.0)[:, None]
                step, change = step * share, change * share[tiles.group]
            b, eta = b + step, eta + change
    return None


@dataclass(frozen=True)
class LaplaceModel:
    family: Family
    design: MixedDesign
    y: FloatArray  # (T, L)
    offset: FloatArray | float

    def at(self, coef: FloatArray, between: FloatArray, b: FloatArray) -> "LaplacePoint | None":
        """The likelihood at these parameters, searching for the modes from ``b``."""
        design = self.design
        fixed = mix(coef, design.X) + self.offset
        modes = find_modes(self.family, design.tiles, design.Z, self.y, fixed, between, b)
        if modes is None:
            return None
        zwx = design.tiles.cross(design.Z * modes.w, design.X)
        loglik = modes.loglik - float(coef @ design.penalty @ coef) / 2
        return LaplacePoint(self, coef, between, loglik, modes, zwx)


@dataclass(frozen=True)
class LaplacePoint:
    model: LaplaceModel
    coef: FloatArray
    between: FloatArray
    loglik: float  # less any penalty
    modes: Modes
    zwx: FloatArray  # (K, q, p)

    def information(self) -> FloatArray:
        return (self.modes.N @ self.modes.S).sum(axis=0) / len(self.zwx)

    def moved(self, coef_step: FloatArray, between: FloatArray) -> "LaplacePoint | None":
        # One Newton step with the present weights costs no pass over the rows.
        at = self.modes
        working = (at.r - self.zwx @ coef_step)[:, :, None] + at.S @ at.b[:, :, None]
        r = np.linalg.solve(np.eye(len(between)) + at.S @ between, working)[:, :, 0]
        return self.model.at(self.coef + coef_step, between, r @ between)

    def slopes(self, axes: FloatArray, blocks: Blocks) -> Slopes:
        """Differentiate twice through the modes, and through the weights in the determinant."""
        design, at, zwx = self.model.design, self.modes, self.zwx
        tiles, X, Z = design.tiles, design.X, design.Z
        (k, q, p), i, j = zwx.shape, blocks.i, blocks.j
        N, C, A = at.N, at.C, at.N @ at.S

        def times_e(vectors: FloatArray) -> FloatArray:
            """Each direction in Ψ applied to each group's vector, (K, q, m)."""
            along = (vectors @ axes)[:, None, :]
            return axes[:, i] * along[:, :, j] + axes[:, j] * along[:, :, i]

        # How b, r and S move with each of the p + m parameters.
        er = times_e(at.r)
        db = np.concatenate([-C @ zwx, N.mT @ er], axis=2)
        dr = -np.concatenate([N @ zwx, A @ er], axis=2)
        w1, w2 = self.model.family.variance_slopes(at.mean, at.w)
        zz = (Z[:, None] * Z).reshape(q * q, *w1.shape)
        zzw1 = zz * w1
        skew = tiles.cross(zzw1, Z)
        dS = skew @ db
        dS[:, :, :p] += tiles.cross(zzw1, X)

        c = C.reshape(k, 1, q * q)
        g = (N @ (c @ skew).mT)[:, :, 0]
        coef_gradient = products(X, (self.model.y - at.mean)[None])[:, 0]
        coef_gradient -= (c @ dS[:, :, :p]).sum(axis=(0, 1)) / 2 + design.penalty @ self.coef
        a, pull = axes.T @ A @ axes, axes.T @ (at.r - g).T @ at.r @ axes
        between_gradient = ((pull + pull.T) / 2 - a.sum(axis=0)) / 2

        # Terms that are sums over rows of a weight times two moves of the linear predictor.
        extra = (w2 * tiles.combine(c[:, 0], zz) - w1 * tiles.combine(g @ self.between, Z)) / 2
        z_extra = Z * extra
        # ``half`` and its transpose make up the Hessian.
        half = -_summed(db, tiles.cross(z_extra, Z) @ db) / 2
        half[:p] -= _summed(tiles.cross(z_extra, X), db)
        half[:p, :p] -= (products(X * (at.w + extra), X) + design.penalty) / 2
        # The rest of the joint density's curvature.
        half[:p, :p] -= _summed(zwx, db[:, :, :p]) / 2
        half[p:, :p] += _summed(er, dr[:, :, :p])
        half[p:, p:] += _summed(er, dr[:, :, p:]) / 2
        # The rest of the determinant's.
        cc = (C[:, :, None, :, None] * C[:, None, :, None, :]).reshape(k, q * q, q * q)
        n_axes = N.mT @ axes
        nen = (n_axes[:, :, None, i] * n_axes[:, None, :, j]).reshape(k, q * q, len(i))
        half += _summed(dS, cc @ dS) / 4
        half[p:] -= _summed(nen, dS) + _summed(times_e(g), dr) / 2
        half[p:, p:] += blocks.traces(a, a) / 4
        return Slopes(coef_gradient, between_gradient, half + half.T)


def _summed(left: FloatArray, right: FloatArray) -> FloatArray:
    """The sum over groups of left' right."""
    rows = left.shape[0] * left.shape[1]
    return left.reshape(rows, left.shape[2]).T @ right.reshape(rows, right.shape[2])


def fit_laplace(
    model: LaplaceModel, coef: FloatArray, between: FloatArray, b: FloatArray
) -> Solution:
    """Climb from the given coefficients, covariance and modes."""
    start = model.at(coef, between, b)
    if start is None:
        raise modes_not_found()
    best = maximise(start, model.design.blocks, TOLERANCE)
    # From the full Hessian, so the uncertainty about Ψ is included.
    cov_root = best.cov_root[: len(coef)]
    return Solution(
        coef=best.point.coef,
        cov=cov_root @ cov_root.T,
        between=best.between,
        residual_variance=1.0,
        modes=best.point.modes.r @ best.between,
        conditional=best.between @ best.point.modes.N,
        loglik=best.point.modes.loglik - model.family.log_normaliser(model.y),
        df=df_without_reml(model.design),
        singular=best.singular,
        moves=best.moves(model.design.blocks),
        marginal=best.point.modes.N @ best.point.modes.S,
    )


def laplace_roughness(model: LaplaceModel, found: Solution) -> float:
    tiles, X, Z = model.design.tiles, model.design.X, model.design.Z
    eta = mix(found.coef, X) + model.offset + tiles.combine(found.modes, Z)
    leverage = sum(z * tiles.combine(found.conditional[:, k], Z) for k, z in enumerate(Z))
    return roughness(model.family.glm.moments(eta)[2], np.asarray(leverage), len(tiles.codes))


def modes_not_found() -> ConvergenceError:
    return ConvergenceError(
        "The random effects did not settle. Look for extreme values in the covariates and the "
        "offset, or let fewer terms vary between groups."
    )
