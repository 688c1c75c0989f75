"""Formulas with random effects, such as ``y ~ x + (1 + x | study)``."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.data.expression import Values
from epimend.facts.fact import Fact
from epimend.facts.mixed import (
    EffectsAbsorbed,
    LaplaceRough,
    QuadratureUnsettled,
    RandomEffects,
    SingularVariance,
)
from epimend.facts.model import WeakPrior
from epimend.models.components import VarianceComponents
from epimend.models.fit import Fit
from epimend.models.model import Model
from epimend.models.random_part import RandomPart
from epimend.models.sample import Sample
from epimend.models.summary import Summary
from epimend.stats.glm import Glm
from epimend.stats.linalg import dependence, gram
from epimend.stats.mixed import MixedEstimates, MixedFit, SeparationError, fit_mixed
from epimend.stats.mixed_quadrature import RULES
from epimend.stats.posterior import weak_prior
from epimend.stats.regression import regress

# Beyond this roughness, the error of the Laplace approximation may show in a paper.
WORTH_A_CAUTION = 0.5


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

    def fit(self, start: MixedEstimates | None = None) -> tuple[Fit, MixedEstimates]:
        fixed, model, X = self.fixed, self.fixed.model, self.fixed.matrix.X
        penalised = model.specification.penalty is not None and not model.response.is_linear
        # Degrees of freedom belong to coefficients, so fit those in the user's own units.
        rescale = np.linalg.inv(fixed.matrix.unscale)
        prior = weak_prior(X, fixed.matrix.indicator) if penalised else None
        rough = self._without_effects(prior, start)
        try:
            found = self._estimated(
                X * fixed.matrix.spread + fixed.matrix.centre,
                None if prior is None else rescale.T @ prior @ rescale, start, rough,
            )  # fmt: skip
        except SeparationError as error:
            raise fixed.separation(error.columns) from None
        assert found.precision is not None
        residual = found.residual_variance if model.response.is_linear else None
        modes = found.modes if model.response.is_survival and isinstance(found, MixedFit) else None
        size = fixed.events if model.response.is_survival else len(X)
        fit = Fit(
            terms=tuple(model.design.names),
            coef=found.coef,
            cov=found.cov,
            df=found.df,
            df_complete=np.minimum(found.df, max(size - X.shape[1], 1)),
            about=self._describe(found, penalised),
            model=model,
            components=VarianceComponents(
                self.random.effects, found.between, residual, found.precision, modes
            ),
        )
        return fit, found

    def _without_effects(
        self, prior: FloatArray | None, start: MixedEstimates | None
    ) -> FloatArray | None:
        """Check the fixed effects. A survival model's need a fit for that, which is returned."""
        fixed, X = self.fixed, self.fixed.matrix.X
        if isinstance(fixed.likelihood, Glm):
            if start is None:
                size = np.full(X.shape[1], len(X))
                fixed.require_estimable(dependence(gram(X), size=size).relations)
            return None
        found = regress(fixed.likelihood, X, penalty=prior)
        fixed.require_estimable(found.relations)
        if found.diverged.any():
            raise fixed.separation(found.diverged)
        return fixed.matrix.unscale @ found.coef

    def _estimated(
        self, X: FloatArray, prior: FloatArray | None, start: Any, rough: FloatArray | None
    ) -> MixedEstimates:
        # numba is slow to load, so only the models that need it import it.
        model, outcome, blocks = self.fixed.model, self.fixed.likelihood, self.random.blocks
        own, factors = model.specification, list(self.random.factors.values())
        shared: dict[str, Any] = {"terms": model.design.names, "penalty": prior, "start": start}
        if not isinstance(outcome, Glm):
            from epimend.stats.cox import Cox
            from epimend.stats.mixed_frailty import fit_frailty

            assert type(outcome) is Cox and rough is not None
            return fit_frailty(outcome, X, self.Z, factors[0], rough, blocks=blocks, **shared)
        shared |= {"reml": own.reml, "offset": outcome.offset}
        if len(factors) > 1:
            from epimend.stats.mixed_factors import fit_factors

            return fit_factors(X, outcome.y, factors, type(outcome), **shared)
        return fit_mixed(
            X, self.Z, outcome.y, factors[0], type(outcome), blocks=blocks, inference=True,
            quadrature=own.quadrature, **shared,
        )  # fmt: skip

    def _describe(self, found: MixedEstimates, penalised: bool) -> Summary:
        model, random = self.fixed.model, self.random
        response = model.response
        kind = "frailty" if response.is_survival else "mixed"
        sizes = tuple((name, int(codes.max()) + 1) for name, codes in random.factors.items())
        facts: list[Fact] = [
            model.stated(len(self.Z), self.fixed.events, kind),
            *response.facts() * response.is_survival,
            RandomEffects(sizes, self._method(found)),
            *[WeakPrior()] * penalised,
            *model.sampling(),
        ]
        if found.roughness > WORTH_A_CAUTION:
            offered = len(sizes) == 1 and not response.is_survival and len(found.between) in RULES
            facts.append(QuadratureUnsettled() if found.nodes > 1 else LaplaceRough(offered))
        if not found.estimable.all():
            facts.append(EffectsAbsorbed(tuple(compress(random.effects, ~found.estimable))))
        elif found.singular:
            facts.append(SingularVariance())
        return Summary(response.title(f"{kind} model"), response.ratio, tuple(facts))

    def _method(self, found: MixedEstimates) -> str:
        model = self.fixed.model
        if model.response.is_linear:
            return "REML" if model.specification.reml else "maximum likelihood"
        if model.response.is_survival:
            return "penalised partial likelihood with the Laplace approximation"
        if found.nodes == 1:
            return "the Laplace approximation"
        return f"adaptive Gauss-Hermite quadrature with {found.nodes} nodes for each effect"
