"""Formulas with random effects, such as ``y ~ x + (1 + x | study)``."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.core.errors import DataError, FormulaError, OptionError, counted, listing
from epimend.data.design import Design
from epimend.data.expression import Values
from epimend.facts.fact import Fact
from epimend.facts.model import EffectsAbsorbed, RandomEffects, SingularVariance, WeakPrior
from epimend.models.components import VarianceComponents
from epimend.models.fit import Fit
from epimend.models.model import Model
from epimend.models.sample import Sample
from epimend.models.summary import Summary
from epimend.stats.codes import compact
from epimend.stats.glm import Glm
from epimend.stats.linalg import dependence, gram
from epimend.stats.mixed import MixedFit, SeparationError, fit_mixed
from epimend.stats.posterior import weak_prior


@dataclass(frozen=True)
class RandomPart:
    name: str
    groups: IntArray
    designs: tuple[Design, ...]  # one for each bar
    blocks: tuple[tuple[int, ...], ...]  # of correlated effects

    @classmethod
    def of(cls, model: Model, rows: Rows) -> "RandomPart":
        formula, specification = model.formula, model.specification
        groupings = {group for bar in formula.bars for group in bar.groups}
        if len(groupings) > 1:
            raise FormulaError(
                f"Random effects can have one grouping factor here, not "
                f"{listing(sorted(map(':'.join, groupings)))}. Give the others fixed effects, as "
                "in C(examiner)."
            )
        if (
            not model.response.takes_random_effects
            or specification.weights
            or specification.cluster
        ):
            raise OptionError(
                "Random effects cannot be combined with a Surv() outcome, weights= or cluster=. "
                "Remove the bar, and use study= for a two-stage analysis or strata(study)."
            )
        designs = tuple(Design(bar.terms, model.table, bar.intercept) for bar in formula.bars)
        blocks: list[tuple[int, ...]] = []
        start = 0
        for bar, design in zip(formula.bars, designs, strict=True):
            columns = tuple(range(start, start := start + len(design.names)))
            blocks += [(column,) for column in columns] if bar.independent else [columns]
        groups = model.table.groups(*groupings.pop())
        part = cls(groups.name, compact(groups.codes[rows]), designs, tuple(blocks))
        if len(set(part.effects)) < len(part.effects) or not all(blocks):
            raise FormulaError(
                "Each random effect must appear once. Leave the intercept out of further bars, "
                "as in (1 | study) + (0 + x | study)."
            )
        if not 1 <= part.groups.max() < len(part.groups) - model.response.is_linear:
            raise DataError(
                f"Random effects need several groups with several rows, but {groups.name!r} has "
                f"{counted(part.groups.max() + 1, 'group')}. Fit the model without the bar, as "
                "for a single study."
            )
        return part

    @property
    def effects(self) -> tuple[str, ...]:
        return tuple(name for design in self.designs for name in design.names)

    def matrix(self, values: Values, rows: Rows) -> FloatArray:
        part = {name: values[name][rows] for design in self.designs for name in design.variables}
        return np.hstack([design.matrix(part, len(self.groups)) for design in self.designs])


@dataclass(frozen=True)
class MixedSample:
    """Does for a mixed model what :class:`Sample` does for the others."""

    fixed: Sample
    random: RandomPart
    Z: FloatArray

    @classmethod
    def of(cls, model: Model, values: Values, rows: IntArray) -> Self:
        fixed = Sample.of(model, values, rows)
        random = RandomPart.of(model, fixed.rows)
        return cls(fixed, random, random.matrix(values, fixed.rows))

    def updated(self, values: Values, changed: Collection[str]) -> Self:
        Z = self.random.matrix(values, self.fixed.rows)
        return replace(self, fixed=self.fixed.updated(values, changed), Z=Z)

    def fit(self, start: MixedFit | None = None) -> tuple[Fit, MixedFit]:
        fixed, random = self.fixed, self.random
        model, X, outcome = fixed.model, fixed.matrix.X, fixed.likelihood
        assert isinstance(outcome, Glm)
        if start is None:
            fixed.require_estimable(dependence(gram(X), size=np.full(X.shape[1], len(X))).relations)
        penalised = model.specification.penalty is not None and not model.response.is_linear
        # Degrees of freedom belong to coefficients, so fit those in the user's own units.
        rescale = np.linalg.inv(fixed.matrix.unscale)
        prior = rescale.T @ weak_prior(X, fixed.matrix.indicator) @ rescale if penalised else None
        raw = X * fixed.matrix.spread + fixed.matrix.centre
        try:
            found = fit_mixed(
                raw, self.Z, outcome.y, random.groups, type(outcome), blocks=random.blocks,
                reml=model.specification.reml, offset=outcome.offset, start=start,
                penalty=prior, terms=model.design.names,
            )  # fmt: skip
        except SeparationError as error:
            raise fixed.separation(error.columns) from None
        residual = found.residual_variance if model.response.is_linear else None
        fit = Fit(
            terms=tuple(model.design.names),
            coef=found.coef,
            cov=found.cov,
            df=found.df,
            df_complete=np.minimum(found.df, len(X) - X.shape[1]),
            about=self._describe(found, penalised),
            model=model,
            components=VarianceComponents(random.effects, found.between, residual),
        )
        return fit, found

    def _describe(self, found: MixedFit, penalised: bool) -> Summary:
        model, random = self.fixed.model, self.random
        response, method = model.response, "the Laplace approximation"
        if response.is_linear:
            method = "REML" if model.specification.reml else "maximum likelihood"
        facts: list[Fact] = [
            model.stated(len(random.groups), self.fixed.events, "mixed"),
            RandomEffects(random.name, int(random.groups.max()) + 1, method),
            *[WeakPrior()] * penalised,
            *model.sampling(),
        ]
        if not found.estimable.all():
            facts.append(EffectsAbsorbed(tuple(compress(random.effects, ~found.estimable))))
        elif found.singular:
            facts.append(SingularVariance())
        return Summary(response.title("mixed model"), response.ratio, tuple(facts))
