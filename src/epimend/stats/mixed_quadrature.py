"""Logistic and Poisson mixed models by adaptive Gauss-Hermite quadrature (Pinheiro and Bates 1995).

Each group's nodes are centred at its mode and scaled by its curvature. The score is the posterior
mean of the score given the effects, and the information follows by Louis's (1982) identity.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import product

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError
from epimend.stats.ascent import ascend, entries_near, loadings_from
from epimend.stats.covariance_search import Chart
from epimend.stats.mixed_design import Solution, df_without_reml, mix, products
from epimend.stats.mixed_laplace import LaplaceModel, Modes, find_modes
from epimend.stats.mixed_precision import marginal_precisions, moves_of

# Nodes along each axis, by the number of random effects: each rule checks the one before.
RULES = {1: (11, 25, 51, 101, 201), 2: (7, 11, 17, 27, 41), 3: (5, 7, 11, 15)}
AGREEMENT = 0.02  # in standard errors, between two rules
LARGEST_START = 2.0  # an SD; with rare outcomes Laplace's can be many times too large
CELLS = 2**17  # rows times nodes, worked on at once


@cache
def _rule(nodes: int, free: tuple[bool, ...]) -> tuple[FloatArray, FloatArray]:
    """(J, q) points, and log weights that have the normal density divided out."""
    points, weights = special.roots_hermitenorm(nodes)
    axis = np.column_stack([points, np.log(weights / weights.sum()) + points**2 / 2])
    grid = np.array(list(product(*(axis if used else np.zeros((1, 2)) for used in free))))
    return grid[:, :, 0], grid[:, :, 1].sum(axis=1)


@dataclass(frozen=True)
class Integrand:
    """Each group's likelihood at its own nodes."""

    model: LaplaceModel
    fixed: FloatArray  # (T, L)
    loaded: FloatArray  # (q, T, L) the columns that standard effects multiply
    modes: Modes
    roots: FloatArray  # (K, q, q) of the conditional covariances
    points: FloatArray  # (J, q)

    def in_parts(self) -> Iterator[tuple[slice, FloatArray, FloatArray]]:
        """Some nodes, the (K, j, q) standard effects there, and the (T, j, L) predictors."""
        group, size = self.model.design.tiles.group, max(CELLS // self.fixed.size, 4)
        for first in range(0, len(self.points), size):
            part = slice(first, first + size)
            u = self.modes.b[:, None] + self.points[part] @ self.roots.mT
            eta = u[group] @ self.loaded.transpose(1, 0, 2) + self.fixed[:, None]
            # Far nodes have no weight, but must not overflow.
            yield part, u, np.minimum(eta, 150, out=eta)

    def log_heights(self) -> FloatArray:
        """(K, J)"""
        model, tiles = self.model, self.model.design.tiles
        heights, real = np.empty((len(self.roots), len(self.points))), 1.0 * tiles.real[:, :, None]
        for part, u, eta in self.in_parts():
            rows = model.y[:, None] * eta - model.family.cumulant(eta)
            heights[:, part] = tiles.total((rows @ real)[:, :, 0]) - np.vecdot(u, u) / 2
        return heights + np.log(self.roots.diagonal(0, 1, 2)).sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class QuadraturePoint:
    parameters: FloatArray  # the coefficients, and then the free loadings
    nodes: int
    loglik: float  # less any penalty
    integrand: Integrand
    shares: FloatArray  # (K, J) each node's posterior probability

    @classmethod
    def at(
        cls, model: LaplaceModel, parameters: FloatArray, nodes: int, u: FloatArray
    ) -> "QuadraturePoint | None":
        design = model.design
        coef, entries = np.split(parameters, [len(design.X)])
        loaded = mix(loadings_from(entries, design.blocks).T, design.Z)
        fixed, identity = mix(coef, design.X) + model.offset, np.eye(len(loaded))
        modes = find_modes(model.family, design.tiles, loaded, model.y, fixed, identity, u)
        if modes is None:
            return None
        points, log_weights = _rule(nodes, tuple(design.estimable))
        roots = np.asarray(np.linalg.cholesky(modes.C), dtype=float)
        integrand = Integrand(model, fixed, loaded, modes, roots, points)
        heights = integrand.log_heights() + log_weights
        peaks = heights.max(axis=1, keepdims=True)
        shares = np.exp(heights - peaks)
        totals = shares.sum(axis=1, keepdims=True)
        loglik = (peaks + np.log(totals)).sum() - coef @ design.penalty @ coef / 2
        return cls(parameters, nodes, float(loglik), integrand, shares / totals)

    def moved(self, step: FloatArray) -> "QuadraturePoint | None":
        own = self.integrand
        return self.at(own.model, self.parameters + step, self.nodes, own.modes.b)

    def derivatives(self) -> tuple[FloatArray, FloatArray]:
        model = self.integrand.model
        design, tiles, size = model.design, model.design.tiles, len(self.parameters)
        p, q, i, j = len(design.X), len(design.Z), design.blocks.i, design.blocks.j
        columns = np.concatenate([design.X, design.Z[i]])
        # A column multiplies one of (1, u), and two columns a product of two of those.
        by = np.append(np.zeros(p, dtype=np.intp), 1 + j)
        a, b = np.triu_indices(q + 1)
        means, squares = np.zeros((len(self.shares), size)), np.zeros((size, size))
        weights = np.zeros((len(tiles.group), len(a), columns.shape[2]))
        for part, u, eta in self.integrand.in_parts():
            _, mean, w = model.family.glm.moments(eta)
            shares = self.shares[:, part, None]
            scores = tiles.total((model.y[:, None] - mean) @ columns.transpose(1, 2, 0))
            scores[:, :, p:] *= u[:, :, j]
            weighted = shares * scores
            means += (shares.mT @ scores)[:, 0]
            squares += weighted.reshape(-1, size).T @ scores.reshape(-1, size)
            powers = np.concatenate([np.ones_like(shares), u], axis=2)
            weights += (shares * powers[:, :, a] * powers[:, :, b])[tiles.group].mT @ w
        hessian = squares - means.T @ means
        for pair, (left, right) in enumerate(zip(a, b, strict=True)):
            rows, others = np.flatnonzero(by == left), np.flatnonzero(by == right)
            if len(rows) and len(others):
                hessian[rows[:, None], others] -= products(
                    columns[rows] * weights[:, pair], columns[others]
                )
                hessian[others[:, None], rows] = hessian[rows[:, None], others].T
        gradient = means.sum(axis=0)
        gradient[:p] -= design.penalty @ self.parameters[:p]
        hessian[:p, :p] -= design.penalty
        return gradient, hessian


def fit_quadrature(
    model: LaplaceModel, coef: FloatArray, between: FloatArray, nodes: int | None = None
) -> Solution:
    """From a rough start, by ever finer rules until two agree; or from a near one, by ``nodes``."""
    design = model.design
    parameters = np.append(coef, entries_near(between, design.blocks))
    if nodes is None:
        parameters /= max(np.sqrt(between.trace()) / LARGEST_START, 1)
    u, found = np.zeros((len(design.tiles.codes), len(between))), None
    for count in RULES[design.estimable.sum()] if nodes is None else (nodes,):
        earlier = found
        try:
            found = best, root = ascend(QuadraturePoint.at(model, parameters, count, u))
        except ConvergenceError:  # a coarse rule may have no maximum
            found = None
            continue
        change = np.abs(best.parameters - parameters)
        parameters, u = best.parameters, best.integrand.modes.b
        if nodes or (earlier and (change <= AGREEMENT * np.linalg.norm(root, axis=1)).all()):
            return _solution(best, root)
    if found is None:
        raise ConvergenceError(
            "The variance of the random effects has no clear maximum, as when the outcome hardly "
            "varies within groups. Let fewer terms vary, or drop the bar and name its column in "
            "cluster=, for effects averaged over the groups."
        )
    return replace(_solution(*found), roughness=np.inf)


def _solution(best: QuadraturePoint, root: FloatArray) -> Solution:
    model, modes = best.integrand.model, best.integrand.modes
    design, p = model.design, len(model.design.X)
    coef, loadings = best.parameters[:p], loadings_from(best.parameters[p:], design.blocks)
    between = loadings @ loadings.T
    marginal = marginal_precisions(design.tiles.cross(design.Z * modes.w, design.Z), between)
    between, singular = Chart.of(between, marginal.mean(axis=0), design.blocks).tidy(design.blocks)
    penalty = float(coef @ design.penalty @ coef) / 2
    return Solution(
        coef=coef,
        cov=root[:p] @ root[:p].T,
        between=between,
        residual_variance=1.0,
        modes=modes.b @ loadings.T,
        conditional=loadings @ modes.C @ loadings.T,
        loglik=best.loglik + penalty - model.family.log_normaliser(model.y),
        df=df_without_reml(design),
        singular=singular,
        moves=moves_of(loadings, loadings_from(root[p:].T, design.blocks)),
        marginal=marginal,
        nodes=best.nodes,
    )
