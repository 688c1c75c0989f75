"""Cox regression with normal random effects for one factor (Ripatti and Palmgren 2000).

Coefficients and effects maximise the penalised partial likelihood. The covariance of the effects
maximises Laplace's approximation to its integral.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.sparse.linalg import LinearOperator, cg

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.ascent import ascend, by_differences, entries_near, loadings_from
from epimend.stats.covariance_search import Blocks, Chart, unsettled
from epimend.stats.cox import Cox
from epimend.stats.frailty_likelihood import GroupedCox, Risks
from epimend.stats.linalg import cholesky, inverse
from epimend.stats.mixed import STARTING_VARIANCE, MixedFit, between_in, in_callers_units
from epimend.stats.mixed_design import MixedDesign, Solution, Tiles, df_without_reml, roughness
from epimend.stats.mixed_precision import marginal_precisions, moves_of
from epimend.stats.newton import MOST_HALVINGS, MOST_STEPS

# A squared step in standard errors. Differences of the determinant need the modes this well.
MODE_TOLERANCE = 1e-12
SETTLING_ROUNDS = 2


@dataclass(frozen=True)
class Curvature:
    """The penalised information of the coefficients and the standard effects."""

    risks: Risks
    loadings: FloatArray
    penalty: FloatArray

    @cached_property
    def of_effects(self) -> FloatArray:
        """(blocks, width, width)"""
        width, q = self.risks.model.width, len(self.loadings)
        half = (self.risks.of_effects.reshape(-1, q) @ self.loadings).reshape(-1, q, width)
        return (self.loadings.T @ half).reshape(-1, width, width) + np.eye(width)

    @cached_property
    def conditional(self) -> FloatArray:
        return np.asarray(np.linalg.inv(self.of_effects), dtype=float)

    def by_group(self) -> FloatArray:
        """(K, q, q) conditional covariances of the effects themselves."""
        own = np.einsum("bkakc->bkac", self.conditional.reshape(self.risks.of_effects.shape))
        return self.loadings @ own.reshape(-1, *self.loadings.shape) @ self.loadings.T

    def solve_effects(self, right: FloatArray) -> FloatArray:
        """Exactly where all effects make one block; otherwise nearly."""
        if len(self.risks.of_effects) == 1:
            return self.conditional[0] @ right
        blocks, common = self._one_risk_set
        own = (blocks @ right.reshape(*blocks.shape[:2], -1)).reshape(right.shape)
        return own + np.multiply.outer(common, common @ right)

    @cached_property
    def _one_risk_set(self) -> tuple[FloatArray, FloatArray]:
        """The inverse as blocks plus an outer product, if the groups' shares of the risk never
        changed. Blocks alone would miss that a shift of all effects changes no likelihood."""
        model, expected, loadings = self.risks.model, self.risks.expected, self.loadings
        within = loadings.T @ model.totals(model.Z, expected) @ loadings
        blocks = np.asarray(np.linalg.inv(within + np.eye(len(loadings))), dtype=float)
        means = loadings.T @ model.totals(expected[None])
        pulled = (blocks @ means).ravel()
        return blocks, pulled / np.sqrt(expected.sum() - pulled @ means.ravel())

    @cached_property
    def _eliminated(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        own, shared = self.risks.of_coefficients
        shared = (self.loadings.T @ shared).reshape(-1, len(own))
        absorbed = self.solve_effects(shared)
        return shared, absorbed, inverse(cholesky(own + self.penalty - shared.T @ absorbed))

    def solve(self, score: FloatArray) -> FloatArray:
        _, absorbed, cov = self._eliminated
        own, effects = score[: len(cov)], score[len(cov) :]
        coef = cov @ (own - effects @ absorbed)
        return np.append(coef, self.solve_effects(effects) - absorbed @ coef)

    def covariance(self) -> FloatArray:
        """Of the coefficients. What blocks leave out is put back by conjugate gradients."""
        risks, model, (shared, _, cov) = self.risks, self.risks.model, self._eliminated
        if len(self.of_effects) == 1:
            return cov

        def times(u: FloatArray) -> FloatArray:
            rows = model.spread(u.reshape(model.count, -1) @ self.loadings.T)
            return u + (model.totals(risks.curved(rows[None]))[:, :, 0] @ self.loadings).ravel()

        whole, near = (
            LinearOperator((len(shared),) * 2, x, dtype=float) for x in (times, self.solve_effects)
        )
        absorbed = np.array([cg(whole, column, rtol=1e-8, M=near)[0] for column in shared.T])
        return inverse(cholesky(risks.of_coefficients[0] + self.penalty - absorbed @ shared))


@dataclass(frozen=True)
class FrailtyPoint:
    blocks: Blocks
    entries: FloatArray  # the free loadings
    mode: FloatArray  # the coefficients, and then each group's standard effects
    curvature: Curvature
    loglik: float

    def derivatives(self) -> tuple[FloatArray, FloatArray]:
        return by_differences(self.moved, self.loglik, len(self.entries))

    def moved(self, step: FloatArray) -> "FrailtyPoint | None":
        entries, old = self.entries + step, self.curvature
        loadings, model, p = loadings_from(entries, self.blocks), old.risks.model, len(old.penalty)

        def penalised(point: FloatArray) -> tuple[float, FloatArray, Risks]:
            coef, u = point[:p], point[p:].reshape(model.count, -1)
            risks = model.at(coef, u @ loadings.T)
            residuals, pull = model.cox.observed - risks.expected, np.append(old.penalty @ coef, u)
            by_group = model.totals(residuals[None])[:, :, 0] @ loadings
            score = np.append(model.X @ residuals, by_group) - pull
            return risks.loglik - float(pull @ point) / 2, score, risks

        with np.errstate(all="ignore"):
            found = _climb(penalised, self.mode, replace(old, loadings=loadings).solve)
        if found is None:
            return None
        mode, height, risks = found
        curvature = Curvature(risks, loadings, old.penalty)
        loglik = height - np.linalg.slogdet(curvature.of_effects)[1].sum() / 2
        return FrailtyPoint(self.blocks, entries, mode, curvature, float(loglik))

    @property
    def effects(self) -> FloatArray:
        own = self.curvature
        return self.mode[len(own.penalty) :].reshape(own.risks.model.count, -1) @ own.loadings.T


def _climb(
    evaluate: Callable[[FloatArray], tuple[float, FloatArray, Risks]],
    point: FloatArray,
    solve: Callable[[FloatArray], FloatArray],
) -> tuple[FloatArray, float, Risks] | None:
    """By scores alone: BFGS, from an information that ``solve`` inverts."""
    height, score, risks = evaluate(point)
    secants: list[tuple[FloatArray, FloatArray]] = []
    for _ in range(MOST_STEPS):
        rest, shares = score, []
        for move, fall in reversed(secants):
            shares.append(move @ rest / (move @ fall))
            rest = rest - shares[-1] * fall
        step = solve(rest)
        for move, fall in secants:
            step = step + (shares.pop() - fall @ step / (move @ fall)) * move
        if abs(score @ step) < MODE_TOLERANCE:
            return point, height, risks
        for _ in range(MOST_HALVINGS):
            reached = evaluate(point + step)
            if height - 1e-12 * abs(height) <= reached[0] < np.inf:
                break
            step = step / 2
        else:
            return None
        secants.append((step, score - reached[1]))
        point, (height, score, risks) = point + step, reached
    return None


def fit_frailty(
    cox: Cox,
    X: FloatArray,
    Z: FloatArray,
    groups: IntArray,
    coef: FloatArray,
    *,
    blocks: Sequence[Sequence[int]],
    terms: Sequence[str],
    penalty: FloatArray | None = None,
    start: MixedFit | None = None,
) -> MixedFit:
    """As ``fit_mixed``, from the ``coef`` of a fit without random effects. Every group has rows."""
    p, tiles = X.shape[1], Tiles.of(groups)
    rows = GroupedCox(cox, X.T, Z.T, groups, len(tiles.codes)).in_time_order()
    nothing = np.zeros((rows.count, Z.shape[1]))
    # Strata absorb an effect that is the same for everyone in a risk set.
    pooled = rows.at(coef, nothing)
    shown = pooled.of_each_group.sum(axis=0).diagonal() > 1e-8 * (rows.Z**2 @ pooled.expected)
    # The baseline hazard costs the groups a degree of freedom, as an intercept would.
    design = MixedDesign.of(
        np.column_stack([np.ones(len(X)), X]), Z, tiles,
        [[k for k in block if shown[k]] for block in blocks],
        np.zeros((p + 1, p + 1)) if penalty is None else np.pad(penalty, (1, 0)), ["", *terms],
    )  # fmt: skip
    centred = (design.to_coef[1:, 1:].T @ rows.X) + design.to_coef[0, 1:, None]
    rows = replace(rows, X=centred, Z=design.to_effects.T @ rows.Z)
    design = replace(
        design, X=design.X[1:], to_coef=design.to_coef[1:, 1:], penalty=design.penalty[1:, 1:],
        between_df=design.between_df[1:], estimable=design.estimable & shown,
    )  # fmt: skip
    coef = solve_triangular(design.to_coef, coef)
    between = STARTING_VARIANCE * np.eye(Z.shape[1]) if start is None else between_in(design, start)
    entries = entries_near(between, design.blocks)
    first = Curvature(rows.at(coef, nothing), loadings_from(entries, design.blocks), design.penalty)
    unfitted = FrailtyPoint(design.blocks, entries, np.append(coef, nothing), first, -np.inf)
    point = unfitted.moved(0 * entries)
    for _ in range(SETTLING_ROUNDS * (start is None)):
        point = point and _settled(point)
    return in_callers_units(_solution(*ascend(point), design), design, inference=True)


def _settled(point: FrailtyPoint) -> FrailtyPoint | None:
    """A step of the EM algorithm, which with large groups nearly reaches the maximum."""
    effects = point.effects
    between = effects.T @ effects / len(effects) + point.curvature.by_group().mean(axis=0)
    within = Chart.of(between, np.eye(len(between)), point.blocks).covariance()
    return point.moved(entries_near(within, point.blocks) - point.entries)


def _solution(best: FrailtyPoint, root: FloatArray, design: MixedDesign) -> Solution:
    own, blocks = best.curvature, design.blocks
    risks, model, between = own.risks, own.risks.model, own.loadings @ own.loadings.T
    marginal, conditional = marginal_precisions(risks.of_each_group, between), own.by_group()
    between, singular = Chart.of(between, marginal.mean(axis=0), blocks).tidy(blocks)
    leverage = np.einsum("ai,iab,bi->i", model.Z, conditional[model.codes], model.Z)
    if not np.isfinite(cov := own.covariance()).all():
        raise unsettled()
    return Solution(
        coef=best.mode[: len(cov)],
        cov=cov,
        between=between,
        residual_variance=1.0,
        modes=best.effects,
        conditional=conditional,
        loglik=best.loglik,
        df=df_without_reml(design),
        singular=singular,
        moves=moves_of(own.loadings, loadings_from(root.T, blocks)),
        marginal=marginal,
        roughness=roughness(risks.expected, leverage, model.count),
    )
