"""The linear mixed model, reduced once to q numbers for each group and column."""

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError, DataError
from epimend.stats.covariance_search import Blocks, Chart, Maximum, maximise
from epimend.stats.linalg import dependence
from epimend.stats.mixed_design import (
    TOLERANCE,
    MixedDesign,
    Solution,
    df_without_reml,
    mix,
    normal_modes,
    products,
    roots,
)
from epimend.stats.normal_likelihood import NormalModel, NormalPoint

# Residuals this small a share of the outcome's sum of squares are rounding error.
EXACT_FIT = 1e-26


def fit_linear(
    design: MixedDesign, y: FloatArray, reml: bool, start: FloatArray | None
) -> Solution:
    """``y`` is laid out in tiles; ``start`` is a between covariance over the residual variance."""
    # Working on least-squares residuals keeps a large mean out of the sums of squares.
    baseline = products(design.X, y[None])[:, 0] / design.n
    residuals = y - mix(baseline, design.X)
    zz = design.tiles.cross(design.Z, design.Z)
    model = _reduced(design, zz, residuals, baseline, reml, EXACT_FIT * np.vdot(y, y))
    starts = _starts(model, design) if start is None else [start]
    points = [point for point in map(model.at, starts) if point is not None]
    if not points:
        raise ConvergenceError("The mixed model cannot be evaluated. Simplify its random effects.")
    maxima = [maximise(point, design.blocks, TOLERANCE) for point in points]
    best = max(maxima, key=lambda maximum: maximum.point.loglik)

    point = best.point
    ze = model.loadings.mT @ model.columns @ np.append(-point.coef, 1.0)
    modes, conditional = normal_modes(zz, ze, best.between)
    df, of_scale = _satterthwaite(best, design.blocks, design.to_coef)
    moves = np.multiply.outer(of_scale, best.between)
    moves[:-1] += best.moves(design.blocks)
    return Solution(
        coef=baseline + point.coef,
        cov=point.scale * point.cov_root @ point.cov_root.T,
        between=point.scale * best.between,
        residual_variance=point.scale,
        modes=modes,
        conditional=point.scale * conditional,
        loglik=point.loglik + reml * float(np.log(design.to_coef.diagonal()).sum()),
        df=df if reml else np.minimum(df, df_without_reml(design)),
        singular=best.singular,
        moves=point.scale * moves,
        marginal=point.loadings.mT @ point.loadings / point.scale,
        residual_moves=of_scale,
    )


def _reduced(
    design: MixedDesign,
    zz: FloatArray,
    residuals: FloatArray,
    baseline: FloatArray,
    reml: bool,
    rounding: float,
) -> NormalModel:
    """Split [X, y] into the part that each group's Z spans and the rest, which Ψ never touches."""
    columns = np.concatenate([design.X, residuals[None]])
    loadings, project = roots(zz)
    spanned = project @ design.tiles.cross(design.Z, columns)
    stacked = spanned.reshape(-1, len(columns))
    total = products(columns, columns)
    rest = total - stacked.T @ stacked
    prior_rows = np.column_stack([np.eye(len(baseline)), -baseline])
    prior = prior_rows.T @ design.penalty @ prior_rows
    varied = total[-1, -1] > rounding and dependence(rest, size=(total + prior).diagonal()).kept[-1]
    if not varied or design.n <= len(baseline):
        raise exact_fit()
    return NormalModel(np.eye(len(design.Z)), loadings, spanned, rest + prior, design.n, reml, True)


def exact_fit() -> DataError:
    return DataError(
        "The fixed and random effects fit the outcome exactly, which leaves no residual "
        "variance. Use fewer terms, or analyse one value for each group."
    )


def _starts(model: NormalModel, design: MixedDesign) -> list[FloatArray]:
    """Little heterogeneity and much: with few, uneven groups each can have its own maximum."""
    identity = np.eye(len(design.Z))
    unit = Chart.of(identity, identity, design.blocks).covariance()
    return [unit * 0.1 * len(model.loadings) / design.n, unit]


def _satterthwaite(
    best: Maximum[NormalPoint], blocks: Blocks, to_coef: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Two over the variance of each log squared standard error (Giesbrecht & Burns 1985), and the
    independent errors of log σ²."""
    point, (i, j) = best.point, (blocks.i, blocks.j)
    _, b, r = point.projections(best.chart.axes)
    root = to_coef @ point.cov_root
    pulls = b @ (root / np.linalg.norm(root, axis=1, keepdims=True)).T
    # The profiled σ² moves with Ψ, and has an independent error of its own besides.
    of_scale = -(r.T @ r)[i, j] / point.model.df
    slopes = (pulls[:, i] * pulls[:, j]).sum(axis=0) + of_scale[:, None]
    spread = best.cov_root.T @ (2 * best.chart.sd[j, None] * slopes)
    errors = np.append(2 * best.chart.sd[j] * of_scale @ best.cov_root, np.sqrt(2 / point.model.df))
    return 2 / ((spread**2).sum(axis=0) + 2 / point.model.df), errors
