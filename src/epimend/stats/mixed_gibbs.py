"""Posterior draws of a mixed model of any outcome with one linear predictor.

A group's random effects are ``loadings @ standard``, with standard normal ``standard``. The fixed
effects move together with what the random ones absorb of them (Papaspiliopoulos, Roberts and Sköld
2003), and the loadings are drawn given both forms in turn (Yu and Meng 2011). The chain then mixes
whether a group has two rows or thousands.
"""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import ConvergenceError
from epimend.stats.flexible.residuals import Residuals
from epimend.stats.flexible.shrinkage import Marginal, Misfit
from epimend.stats.group_kernels import conditional_roots, to_rows
from epimend.stats.likelihood import RowDensity, Rowwise, rowwise
from epimend.stats.linalg import cholesky, gram, inverse, noise_with_precision, solve
from epimend.stats.mixed_layout import Layout
from epimend.stats.newton import Derivatives, Maximum, maximise
from epimend.stats.posterior import PRIOR_SD
from epimend.stats.predictive import Mixture, Normal

SWEEPS, FIRST_ROUNDS = 2, 12
FAR_OFF = 30  # a squared distance from a group's mode, in its SDs, that no posterior draw reaches


@dataclass(frozen=True)
class Numbers:
    """An outcome that is normal, or is so given a component of its residuals' mixture."""

    y: FloatArray
    residuals: Residuals
    columns: FloatArray  # (k, n) of the variance


# Other outcomes give their density, with any parameters of their own set at a linear predictor.
Response = Numbers | Callable[[FloatArray], RowDensity]


@dataclass
class Effects:
    """The state of the chain."""

    coef: FloatArray  # (p,)
    loadings: FloatArray  # (q, q)
    standard: FloatArray  # (K, q)
    variance: float = 1.0  # of normal residuals
    # A typical curvature of each group's rows. It is fixed early, as it must not follow the draws.
    curvature: FloatArray | None = None
    others: list["Effects"] = field(default_factory=list)  # for the layout's other factors

    @property
    def random(self) -> FloatArray:
        return self.standard @ self.loadings.T

    def predict(self, X: FloatArray, layout: Layout) -> FloatArray:
        return self.shared(X, layout) + layout.spread(self.random)

    def shared(self, X: FloatArray, layout: Layout) -> FloatArray:
        """All of the linear predictor but this factor's own effects."""
        others = zip(layout.beside, self.others, strict=True)
        return sum((each.spread(own.random) for each, own in others), X @ self.coef)


class Absorption:
    """How far each group's standard effects can stand in for a change in the linear predictor."""

    def __init__(self, layout: Layout, loadings: FloatArray, curvature: FloatArray) -> None:
        self.curvature = curvature
        self.layout = layout = replace(layout, Z=loadings.T @ layout.Z)
        self.roots = conditional_roots(layout.cross(layout.Z, curvature))

    def __call__(self, columns: FloatArray) -> tuple[FloatArray, FloatArray]:
        """What is left of (k, n) columns, and the (K, q, k) parts that were taken."""
        layout = self.layout
        taken = self.roots.mT @ (self.roots @ layout.cross(columns, self.curvature))
        return columns - to_rows(layout.Z, taken, layout.codes), taken

    def drawn(self, residuals: FloatArray, rng: np.random.Generator) -> tuple[FloatArray, ...]:
        """Given normal residuals of the fixed effects: the standard effects' means, and noise."""
        pull = np.einsum("kab,kb->ka", self.roots, self.layout.totals(residuals * self.curvature))
        both = pull, rng.standard_normal(pull.shape)
        return tuple(np.einsum("kab,ka->kb", self.roots, each) for each in both)


class MixedChain:
    """One visit to the model, given its rows as they now are. The first column of X is ones."""

    def __init__(
        self,
        response: Response,
        X: FloatArray,
        prior: FloatArray,
        layout: Layout,
        state: Effects | None,
        rng: np.random.Generator,
    ) -> None:
        self.response, self.X, self.layout, self.rng = response, X, layout, rng
        self.numbers = numbers = response if isinstance(response, Numbers) else None
        self.unit = (float(numbers.y.std()) or 1.0) if numbers else 1.0
        self.prior = prior / self.unit**2
        self.prior[0, 0] *= 1e-9 if numbers else 1
        q, p = len(layout.Z), X.shape[1]
        # Later columns of Z are finer detail, and so are expected to vary less.
        order = 1 + np.maximum.outer(np.arange(q), np.arange(q))
        self.scales = (self.unit if numbers else PRIOR_SD) / order
        if state is None:
            loadings = np.diag(self.scales.diagonal() ** 2 / self.scales[0, 0] / 2)
            state = Effects(np.zeros(p), loadings, np.zeros((layout.count, q)), self.unit**2 / 2)
            state.others = [
                Effects(state.coef, loadings[:1, :1], np.zeros((count, 1)))
                for _, count in layout.others
            ]
        # The model may have gained or lost columns since.
        self.state = replace(state, coef=np.append(state.coef, np.zeros(p))[:p])
        self.eta = self.state.predict(X, layout)
        precision = numbers.residuals.precision(numbers.columns) if numbers else None
        self.precision = np.ones(len(X)) if precision is None else precision

    def run(self) -> Effects:
        state, layout = self.state, self.layout
        with np.errstate(all="ignore"):
            for _ in range(FIRST_ROUNDS * (fresh := state.curvature is None)):
                self._settle()
                state.curvature = layout.means(self.at(self.eta).curvature)
                self._round()
            if not fresh:
                self._round()
        return state

    def _round(self) -> None:
        self._settle()
        self._draw_fixed()
        for _ in range(SWEEPS):
            if self.numbers:
                self._settle()
            self._draw_groups()
            self._draw_loadings()
            self._rescale()
            self._draw_variance()
        if self.layout.others:
            self._draw_others()

    def beside(self, k: int) -> "MixedChain":
        """This chain as the k-th other factor sees it, given all the rest."""
        chain = copy(self)
        chain.layout, chain.state = self.layout.beside[k], self.state.others[k]
        chain.scales, chain.state.coef = self.scales[:1, :1], self.state.coef
        typical = self.state.curvature
        assert typical is not None
        chain.state.curvature = chain.layout.means(typical[self.layout.codes])
        return chain

    def _draw_others(self) -> None:
        for k in range(len(self.layout.others)):
            chain = self.beside(k)
            chain._draw_groups()
            chain._draw_loadings()
            chain._draw_fixed()
            chain._rescale()
            self.eta, self.state.coef = chain.eta, chain.state.coef
        every = zip(
            [self.layout, *self.layout.beside], [self.state, *self.state.others], strict=True
        )
        for (layout, inner), (wider, outer) in permutations(every, 2):
            if wider is not self.layout and (parents := layout.parents_in(wider)) is not None:
                _trade(inner, outer, parents, layout.sizes > 0, self.rng)

    def _settle(self) -> None:
        if not isinstance(self.response, Numbers):
            self.density = self.response(self.eta)
            return
        numbers, variance = self.response, self.state.variance
        self.target, self.curvature = numbers.y, self.precision / variance
        # An outlying visit says little of a person, as only its component can tell the model.
        if not numbers.residuals.shape.is_normal and numbers.residuals.anchor is not None:
            mixture = numbers.residuals.distribution(
                Normal(self.eta, variance**0.5), numbers.columns
            )
            assert isinstance(mixture, Mixture)
            own = mixture.holding(numbers.y, self.rng)
            self.target, self.curvature = (
                numbers.y - (own.mean - self.eta),
                np.asarray(own.sd) ** -2.0,
            )

    def at(self, eta: FloatArray) -> Rowwise:
        if self.numbers is None:
            return rowwise(self.density, eta)
        residual = self.target - eta
        score = self.curvature * residual
        return Rowwise(-0.5 * score * residual, score, self.curvature)

    def absorption(self, rows: IntArray | slice = slice(None)) -> Absorption:
        """In all rows, or in those of some whole groups."""
        layout, typical = self.layout, self.state.curvature
        assert typical is not None
        curvature = self.at(self.eta).curvature if self.numbers else typical[layout.codes]
        part = layout if isinstance(rows, slice) else layout.take(rows)
        return Absorption(part, self.state.loadings, np.ascontiguousarray(curvature[rows]))

    def marginal(self) -> Marginal:
        """The latest draw, as evidence of what the fixed effects lack."""
        rows, absorb, layout = self.at(self.eta), self.absorption(), self.layout
        scores = np.append(rows.score, self.state.standard) * self.unit
        curvatures = np.append(rows.curvature, np.ones(self.state.standard.size)) * self.unit**2
        weights = np.append(layout.counted, np.repeat(layout.worth, len(layout.Z)))

        def lift(columns: FloatArray) -> FloatArray:
            left, taken = absorb(columns)
            return np.hstack([left, taken.reshape(-1, len(columns)).T])

        groups = np.append(layout.codes, np.repeat(np.arange(layout.count), len(layout.Z)))
        return Marginal(Misfit(scores[None], curvatures[None], groups).weighted(weights), lift)

    def _mode(self, derivatives: Callable[[FloatArray], Derivatives], size: int) -> Maximum:
        """Of a step from the current values. One Newton step is exact for normal outcomes."""
        tolerance = np.inf if self.numbers else 0.02 * np.sqrt(len(self.eta)) + size / 4
        best = maximise(derivatives, np.zeros(size), None, tolerance)
        if not (best.converged and np.isfinite(best.coef).all()):
            raise ConvergenceError("its mixed model did not converge")
        return best

    def _draw_fixed(self) -> None:
        state, layout, rng = self.state, self.layout, self.rng
        left, taken = self.absorption()(self.X.T)
        p, worth = len(left), np.repeat(layout.worth, len(layout.Z))
        moved, standard = taken.reshape(-1, p), state.standard.ravel()
        information = gram(moved, worth) + self.prior

        def derivatives(step: FloatArray) -> Derivatives:
            rows, rest = self.at(self.eta + step @ left), standard - moved @ step
            pull = self.prior @ (state.coef + step)
            cost = (worth @ rest**2 + pull @ (state.coef + step)) / 2
            return Derivatives(
                float(layout.counted @ rows.loglik - cost),
                left @ (layout.counted * rows.score) + (worth * rest) @ moved - pull,
                gram(left.T, layout.counted * rows.curvature) + information,
            )

        best = self._mode(derivatives, p)
        if layout.robust:
            # Scores times one normal number for each group have just the sandwich's covariance.
            signs = rng.standard_normal(layout.count)
            scores = self.at(self.eta + best.coef @ left).score * layout.counted
            rest = (standard - moved @ best.coef) * worth * np.repeat(signs, len(layout.Z))
            noise = left @ (scores * signs[layout.codes]) + rest @ moved
            step = best.coef + solve(best.root, noise + cholesky(self.prior) @ rng.normal(size=p))
        else:
            step = best.coef + noise_with_precision(best.root, rng)
        state.coef, state.standard = state.coef + step, state.standard - taken @ step
        self.eta = self.eta + step @ left

    def _draw_groups(self) -> None:
        """From a Newton step's normal approximation, corrected unless exact (Gamerman 1997)."""
        state, layout = self.state, self.layout
        whitened = replace(layout, Z=state.loadings.T @ layout.Z, robust=False)

        def newton(standard: FloatArray, eta: FloatArray) -> tuple[FloatArray, ...]:
            rows = self.at(eta)
            information = whitened.cross(whitened.Z, rows.curvature)
            roots = conditional_roots(information)
            pull = np.einsum("kab,kb->ka", roots, whitened.totals(rows.score) - standard)
            return pull, roots, information, rows.loglik

        def height(standard: FloatArray, roots: FloatArray, loglik: FloatArray) -> FloatArray:
            own = np.bincount(layout.codes, loglik * layout.shares, layout.count)
            return own - _squares(standard) / 2 - np.log(roots.diagonal(0, 1, 2)).sum(axis=1)

        pull, roots, _, loglik = newton(state.standard, self.eta)
        noise = self.rng.standard_normal(pull.shape)
        step = np.einsum("kab,ka->kb", roots, pull + noise)
        change = whitened.spread(step)
        if not self.numbers:
            back, other, information, reached = newton(state.standard + step, self.eta + change)
            missed = step + np.einsum("kab,ka->kb", other, back)
            missed = _squares(missed) + np.einsum("ka,kab,kb->k", missed, information, missed)
            gain = height(state.standard + step, other, reached) + (_squares(noise) - missed) / 2
            gain += self.rng.standard_exponential(layout.count)
            accepted = gain > height(state.standard, roots, loglik)
            # From far off the correction would refuse every step, so those groups just approach.
            length = np.sqrt(layout.means(change**2))
            taken = np.where(_squares(pull) > FAR_OFF, 1 / np.maximum(length, 1), accepted)
            step, change = step * taken[:, None], change * taken[layout.codes]
        state.standard, self.eta = state.standard + step, self.eta + change

    def _draw_loadings(self) -> None:
        """As coefficients of the products of Z and the standard effects."""
        state, layout = self.state, self.layout
        standard, q = state.standard, len(layout.Z)
        weighted = standard * layout.worth[:, None]
        pairs = (standard[:, :, None] * weighted[:, None]).reshape(-1, q * q)
        prior = self.scales.ravel() ** -2.0

        def shifted(step: FloatArray) -> FloatArray:
            return self.eta + layout.spread(standard @ step.reshape(q, q).T)

        def derivatives(step: FloatArray) -> Derivatives:
            rows = self.at(shifted(step) if step.any() else self.eta)
            every = layout.cross(layout.Z, rows.curvature).reshape(-1, q * q).T @ pairs
            loadings = state.loadings.ravel() + step
            return Derivatives(
                float(layout.counted @ rows.loglik - prior @ loadings**2 / 2),
                (layout.totals(rows.score).T @ weighted).ravel() - prior * loadings,
                every.reshape(q, q, q, q).swapaxes(1, 2).reshape(q * q, -1) + np.diag(prior),
            )

        best = self._mode(derivatives, q * q)
        step = best.coef + noise_with_precision(best.root, self.rng)
        self.eta, state.loadings = shifted(step), state.loadings + step.reshape(q, q)

    def _rescale(self) -> None:
        """Their covariance given the random effects themselves, which stay as they are."""
        state, worth, rng = self.state, self.layout.worth, self.rng
        q = len(state.loadings)
        if (df := worth.sum() - q) < q:
            return
        bartlett = np.tril(rng.standard_normal((q, q)), -1)
        bartlett += np.diag(np.sqrt(rng.chisquare(df - np.arange(q))))
        half = cholesky(inverse(cholesky(gram(state.standard, worth)))) @ bartlett
        values, vectors = np.linalg.eigh(half @ half.T)
        loadings = state.loadings @ (vectors / np.sqrt(values)) @ vectors.T
        cost = ((loadings**2 - state.loadings**2) / self.scales**2).sum() / 2
        if rng.standard_exponential() > cost:
            whiten = (vectors * np.sqrt(values)) @ vectors.T
            seen = self.layout.sizes[:, None] > 0
            state.standard = np.where(seen, state.standard @ whiten, state.standard)
            state.loadings = loadings

    def _draw_variance(self) -> None:
        if self.numbers:
            state, counted = self.state, self.layout.counted
            squares = (counted * self.precision) @ (self.numbers.y - self.eta) ** 2
            # One row's worth of prior keeps it off zero, where the chain could not move.
            squares += 1e-6 * self.unit**2
            state.variance = squares / self.rng.chisquare(counted.sum() + 1)


def _trade(
    inner: Effects, outer: Effects, parents: IntArray, seen: BoolArray, rng: np.random.Generator
) -> None:
    """Move effects between outer groups and those nested in them, which no row can tell apart."""
    along = np.linalg.solve(inner.loadings, np.eye(len(inner.loadings))[0] * outer.loadings[0, 0])
    count = len(outer.standard)
    precision = 1 + along @ along * np.bincount(parents, seen, count)
    pull = np.bincount(parents, seen * (inner.standard @ along), count) - outer.standard[:, 0]
    step = (pull + np.sqrt(precision) * rng.standard_normal(count)) / precision
    outer.standard = outer.standard + step[:, None]
    inner.standard = inner.standard - np.outer(seen * step[parents], along)


def _squares(rows: FloatArray) -> FloatArray:
    return np.einsum("ka,ka->k", rows, rows)
