"""Newton's method for a likelihood in a between-study covariance matrix and free coefficients.

The covariance is block-diagonal and may be singular. Each step writes it afresh as
``T (D + Δ)(D + Δ)' T'``: the axes T make the average study's information the identity, D is
diagonal and descending, and the step Δ is lower triangular. Steps are therefore free of units,
and a zero variance or a correlation of ±1 is an ordinary maximum, reached quadratically.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Generic, Protocol, Self, TypeVar

import numpy as np
from scipy.linalg import lapack

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import ConvergenceError

MAX_STEPS = 200
MAX_HALVINGS = 25
LONGEST_STEP = 2.0
LONGEST_ESCAPE = 0.3
FLAT = 1e-9
# Nearly singular data leave rounding noise in the likelihood; a gain this small may drown in it.
GAIN_LOST_IN_ROUNDING = 1e-5
# Variances below this share of a typical study's sampling variance are reported as zero.
NEGLIGIBLE_VARIANCE = 1e-6


@dataclass(frozen=True)
class Blocks:
    """The free entries of a (q, q) covariance. Entry m moves along E = e_i e_j' + e_j e_i'."""

    size: int
    members: tuple[IntArray, ...]
    i: IntArray  # (m,)
    j: IntArray  # (m,) never after i within their block
    same_column: BoolArray  # (m, m)
    _terms: IntArray  # (4, m, m) positions in a flattened (q, q, q, q) array

    @staticmethod
    def of(size: int, members: Sequence[Sequence[int]]) -> "Blocks":
        """Columns in no block have no variance."""
        return _blocks(size, tuple(tuple(sorted(map(int, block))) for block in members))

    def traces(self, left: FloatArray, right: FloatArray) -> FloatArray:
        """Sum over studies of tr(E_m left E_n right), for symmetric (K, q, q) arguments."""
        products = left.reshape(len(left), -1).T @ right.reshape(len(right), -1)
        return products.take(self._terms).sum(axis=0)


@lru_cache(maxsize=64)
def _blocks(size: int, members: tuple[tuple[int, ...], ...]) -> Blocks:
    entries = [(i, j) for block in members for i in block for j in block if j <= i]
    i, j = np.array(entries, dtype=np.intp).reshape(-1, 2).T
    terms = [
        np.ravel_multi_index((b[:, None], c, d, a[:, None]), (size,) * 4)
        for a, b in ((i, j), (j, i))
        for c, d in ((i, j), (j, i))
    ]
    arrays = tuple(np.array(block, dtype=np.intp) for block in members if block)
    return Blocks(size, arrays, i, j, j[:, None] == j, np.array(terms))


@dataclass(frozen=True)
class Chart:
    """A covariance as ``axes @ diag(sd²) @ axes.T``."""

    axes: FloatArray  # (q, q)
    sd: FloatArray  # (q,)

    @classmethod
    def of(cls, between: FloatArray, information: FloatArray, blocks: Blocks) -> "Chart":
        """Diagonalise ``between`` against ``information``; negative variances become zero."""
        axes, variances = np.zeros_like(between), np.zeros(blocks.size)
        for block in blocks.members:
            square = block[:, None], block
            values, vectors, failed = lapack.dsygv(between[square], information[square], itype=2)
            if failed:
                raise unsettled()
            axes[square], variances[block] = vectors[:, ::-1], values[::-1]
        return cls(axes, np.sqrt(np.maximum(variances, 0)))

    def covariance(self) -> FloatArray:
        root = self.axes * self.sd
        return root @ root.T

    def tidy(self, blocks: Blocks) -> tuple[FloatArray, bool]:
        """The covariance with negligible variances at exactly zero, and whether there are any."""
        kept = self.sd**2 > NEGLIGIBLE_VARIANCE
        return Chart(self.axes, self.sd * kept).covariance(), not kept[blocks.j].all()

    def moved(self, step: FloatArray, blocks: Blocks) -> FloatArray:
        factor = np.diag(self.sd)
        factor[blocks.i, blocks.j] += step
        root = self.axes @ factor
        return root @ root.T


@dataclass(frozen=True)
class Slopes:
    """Derivatives in the p free coefficients, then along ``axes @ E_m @ axes.T``."""

    coef_gradient: FloatArray  # (p,)
    between_gradient: FloatArray  # (q, q) G, such that the slope along E is tr(G E)
    hessian: FloatArray  # (p + m, p + m)


class Point(Protocol):
    """A likelihood evaluated at one value of its parameters."""

    @property
    def loglik(self) -> float: ...

    @property
    def between(self) -> FloatArray: ...

    def information(self) -> FloatArray:
        """What the average study says about its own random effects, (q, q)."""

    def slopes(self, axes: FloatArray, blocks: Blocks) -> Slopes: ...

    def moved(self, coef_step: FloatArray, between: FloatArray) -> Self | None:
        """The point at new parameters, or None if the likelihood cannot be evaluated there."""


P = TypeVar("P", bound=Point)


@dataclass(frozen=True)
class Maximum(Generic[P]):
    point: P
    chart: Chart
    between: FloatArray  # with negligible variances set to exactly zero
    singular: bool
    cov_root: FloatArray  # F with F F' the inverse information of (coefficients, Δ)

    def moves(self, blocks: Blocks) -> FloatArray:
        """(r, q, q) independent errors of the covariance, each of one standard error."""
        axes, errors = self.chart.axes, self.cov_root[len(self.cov_root) - len(blocks.i) :]
        half = (axes[:, blocks.i] * errors.T[:, None]) @ (axes * self.chart.sd)[:, blocks.j].T
        return half + half.mT


def maximise(point: P, blocks: Blocks, tolerance: float) -> Maximum[P]:
    """Climb from ``point`` until a further step promises under ``tolerance`` in loglik."""
    for _ in range(MAX_STEPS):
        chart = Chart.of(point.between, point.information(), blocks)
        gradient, hessian = chart_derivatives(point.slopes(chart.axes, blocks), chart, blocks)
        curvatures, directions, failed = lapack.dsyevd(-hessian)
        if failed:
            raise unsettled()
        lengths, gain = step_lengths(gradient @ directions, curvatures)
        if gain > tolerance:
            higher = _line_search(point, chart, blocks, directions @ lengths)
            if higher is not None:
                point = higher
                continue
        if not gain < max(tolerance, GAIN_LOST_IN_ROUNDING):
            break
        return Maximum(point, chart, *chart.tidy(blocks), covariance_root(curvatures, directions))
    raise unsettled()


def covariance_root(curvatures: FloatArray, directions: FloatArray) -> FloatArray:
    """A flat direction is a variance that the data cannot identify; it is held fixed."""
    return directions / np.sqrt(np.where(curvatures > FLAT, curvatures, np.inf))


def chart_derivatives(
    slopes: Slopes, chart: Chart, blocks: Blocks
) -> tuple[FloatArray, FloatArray]:
    """The gradient and Hessian in (coefficients, Δ), by the chain rule."""
    p, g = len(slopes.coef_gradient), slopes.between_gradient
    rate = np.concatenate([np.ones(p), chart.sd[blocks.j]])
    gradient = rate * np.concatenate([slopes.coef_gradient, 2 * g[blocks.i, blocks.j]])
    hessian = rate[:, None] * slopes.hessian * rate
    hessian[p:, p:] += 2 * g[blocks.i[:, None], blocks.i] * blocks.same_column
    return gradient, hessian


def step_lengths(slopes: FloatArray, curvatures: FloatArray) -> tuple[FloatArray, float]:
    """How far to go along each eigenvector, and the gain that promises."""
    steepness = np.abs(slopes)
    newton = np.minimum(steepness / np.maximum(np.abs(curvatures), FLAT), LONGEST_STEP)
    # A variance stuck at zero has no slope in Δ; only its curvature shows that it should grow.
    lengths = np.maximum(newton, np.minimum(-curvatures, LONGEST_ESCAPE))
    return np.copysign(lengths, slopes), float(lengths @ (steepness - curvatures * lengths / 2))


def _line_search(point: P, chart: Chart, blocks: Blocks, step: FloatArray) -> P | None:
    p = len(step) - len(blocks.i)
    for _ in range(MAX_HALVINGS):
        trial = point.moved(step[:p], chart.moved(step[p:], blocks))
        if trial is not None and trial.loglik > point.loglik:
            return trial
        step = step / 2
    return None


def unsettled() -> ConvergenceError:
    return ConvergenceError(
        "The between-study covariance did not settle: the studies hold too little information "
        "for it. Make the effects independent of each other, or let fewer of them vary."
    )
