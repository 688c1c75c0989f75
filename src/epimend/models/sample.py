"""A model's arrays for one completed data set, and the checks that make their fit valid."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray, Rows
from epimend.core.errors import ConvergenceError, DataError, FormulaError, counted, listing
from epimend.data.design_matrix import DesignMatrix
from epimend.data.expression import Values
from epimend.data.factors import Categorical
from epimend.data.splines import second_differences
from epimend.facts.fact import Fact
from epimend.facts.model import SplinePenalised
from epimend.facts.sampling import DesignDf, LonelyUnits, NoSandwich
from epimend.models.families.response import Fitted
from epimend.models.fit import Fit
from epimend.models.model import Model
from epimend.models.sampling import require_spare_units
from epimend.models.summary import Summary
from epimend.stats.likelihood import Outcome
from epimend.stats.regression import Regression, regress
from epimend.stats.smoothing import Smooth, Smoothing, calibrate
from epimend.stats.units import Units

DF_SHORTFALL = 0.05
ENORMOUS = 5.0  # a log ratio for one SD, or for one level against another


@dataclass(frozen=True)
class Sample:
    """A model's arrays for one set of rows and one completed version of the data."""

    model: Model
    rows: Rows
    matrix: DesignMatrix
    likelihood: Outcome
    units: Units | None
    outcome_values: Values  # of the response's variables, in these rows
    smoothing: Smoothing | None = None

    @classmethod
    def of(cls, model: Model, values: Values, rows: IntArray) -> Self:
        """Those ``rows`` that have weight, in the order given; their values must be complete."""
        refuse_smooths(model)
        return cls._built(model, values, rows)

    @classmethod
    def smoothed(cls, model: Model, values: Values, rows: IntArray) -> Self:
        """Likewise, with the penalty of each pspline() set here and kept through every update."""
        grouping = not (model.response.is_survival or model.design.smooths)
        sample = cls._built(model, values, rows, grouping)
        smooths = [
            Smooth(columns, second_differences(len(spline.labels)), spline.df, spline.strength)
            for columns, spline in model.design.smooths
        ]
        if not smooths or not sample.likelihood.effective_size:
            return sample
        return replace(sample, smoothing=calibrate(sample.likelihood, sample.matrix.X, smooths))

    @classmethod
    def _built(cls, model: Model, values: Values, rows: IntArray, grouping: bool = False) -> Self:
        rows = rows[model.counted_rows()[rows]]
        if not len(rows):
            raise DataError("No row has a value for every variable in the formula. Impute first.")
        everything = len(rows) == len(model.table) and (np.diff(rows) > 0).all()
        chosen = slice(None) if everything else rows
        part = {name: values[name][chosen] for name in model.design.variables}
        units = None if model.units is None else model.units.domain(rows)
        matrix = DesignMatrix(model.design, part, len(rows), grouping)
        likelihood = model.response.likelihood_of(values, chosen)
        return cls(model, chosen, matrix, likelihood, units, model.response.part(values, chosen))

    def updated(self, values: Values, changed: Collection[str]) -> Self:
        """The same rows with new values; only what depends on ``changed`` is rebuilt."""
        model, response = self.model, self.model.response
        blocks = model.design.involving(changed)
        part = {name: values[name][self.rows] for block in blocks for name in block.variables}
        sample = replace(self, matrix=self.matrix.refreshed(part, blocks))
        if set(changed).isdisjoint(response.variables):
            return sample
        likelihood, own = (
            response.likelihood_of(values, self.rows),
            response.part(values, self.rows),
        )
        return replace(sample, likelihood=likelihood, outcome_values=own)

    def fit(self, start: Any = None) -> tuple[Fit, Any]:
        """The fit in the user's units, and a warm start for similar data."""
        model, unscale = self.model, self.matrix.unscale
        firth = model.specification.penalty == "firth"
        if start is None and self.smoothing is not None:
            start = self.smoothing.coef
        if (units := self.units) is not None:
            require_spare_units(units, model.specification)
        found = regress(
            self.likelihood, self.matrix.X, start=start, penalty=self.penalty, firth=firth,
            robust=model.robust, units=units, contrasts=unscale,
        )  # fmt: skip
        self.require_estimable(found.relations)
        self._require_finite(found)
        p, df_complete = len(unscale), max(found.residual_df, 1)
        df = found.residual_df if model.response.is_linear else np.inf
        if units is not None:
            df = df_complete = min(df, units.df)
        cov, unsupported = unscale @ found.cov[:p, :p] @ unscale.T, np.zeros(p, dtype=bool)
        by_term = np.full(p, float(df)), np.full(p, float(df_complete))
        if found.df is not None:
            unsupported = np.isnan(found.df)
            cov[unsupported | unsupported[:, None]] = np.nan
            by_term = (np.fmin(found.df, min(df, len(self.matrix.X) - p)),) * 2
        clusters = units.occupied[0] if units and model.clusters else None
        about = model.describe(len(self.matrix.X), self.events, clusters)
        fit = Fit(
            tuple(model.design.names),
            unscale @ found.coef[:p],
            cov,
            *by_term,
            about=about.adding(*self._describe_variance(unsupported), *self._describe_smoothing()),
            model=model,
            regression=replace(found, influence=None, units=None),
            sandwich_df=None if found.df is None else float(df_complete),
        )
        if extras := model.response.extras(self.fitted(found)):
            own, complete = (np.full(len(extras.names), float(x)) for x in (df, df_complete))
            about = Summary(extras.caption, "Value" if extras.logged else None)
            fit = replace(
                fit, extras=Fit(extras.names, extras.estimate, extras.cov, own, complete, about)
            )
        return fit, found.coef

    @property
    def clusters(self) -> IntArray | None:
        return None if self.units is None else self.units.codes

    def _describe_variance(self, unsupported: BoolArray) -> list[Fact]:
        model, units, own = self.model, self.units, self.model.specification
        facts: list[Fact] = []
        if units is not None and units.strata is not None:
            facts += [DesignDf(*units.occupied), *[LonelyUnits(units.lonely)] * bool(units.lonely)]
        if unsupported.any():
            terms, unit = tuple(model.named(unsupported)), "cluster" if own.cluster else "row"
            facts.append(NoSandwich(terms, unit, units is None and not own.weights))
        return facts

    def fitted(self, found: Regression) -> Fitted:
        found = replace(found, units=self.units)  # which a fit does not carry about
        return Fitted(self.likelihood, self.matrix, self.outcome_values, self.penalty, found)

    @property
    def penalty(self) -> FloatArray | None:
        return None if self.smoothing is None else self.smoothing.penalty

    def _describe_smoothing(self) -> list[Fact]:
        if self.smoothing is None:
            return []
        facts: list[Fact] = []
        reached = zip(self.smoothing.df, self.smoothing.strengths, strict=True)
        for (_, spline), (df, strength) in zip(self.model.design.smooths, reached, strict=True):
            if spline.strength is None and not abs(df - spline.df) < DF_SHORTFALL:
                raise DataError(
                    f"{spline.name} cannot have df={spline.df:g}: these data give it {df:.1f}. "
                    "Lower df, or enter a column with few values as categories."
                )
            facts.append(SplinePenalised(spline.name, len(spline.labels), df, strength))
        return facts

    @property
    def events(self) -> float:
        y = getattr(self.likelihood, "y", None)
        return self.likelihood.effective_size if y is None else float(y.sum())

    def involved(self, relations: FloatArray) -> BoolArray:
        """The coefficients that linear relations among the columns leave without an estimate."""
        relations = relations[: self.matrix.X.shape[1]]
        involved = np.abs(relations).max(axis=1, initial=0) > 1e-6
        if self.model.design.intercept and relations.size:
            weights = self.matrix.unscale[0]
            involved[0] = (np.abs(weights @ relations) > 1e-6 * np.abs(weights).max()).any()
        return involved

    def require_estimable(self, relations: FloatArray) -> None:
        design, X = self.model.design, self.matrix.X
        if self.likelihood.effective_size == 0:
            raise DataError("There are no events, or nothing but events, in the rows analysed.")
        if len(X) <= X.shape[1]:
            raise DataError(
                f"The model has {counted(X.shape[1], 'coefficient')} but only "
                f"{counted(len(X), 'row')}. Use fewer terms."
            )
        single = [
            factor.name
            for block in design.blocks
            for factor in block.factors
            if isinstance(factor, Categorical) and len(factor.levels) < 2
        ]
        if not relations.size and not single:
            return
        involved = self.involved(relations)
        involved[: design.intercept] = False
        constant = involved & (np.ptp(X, axis=0) < 1e-6)
        if single or constant.any():
            raise DataError(
                f"{listing([*single, *self.model.named(constant)])} does not vary in the rows "
                "analysed, so it has no effect to estimate. Remove it from the formula, or merge "
                "empty categories."
            )
        raise DataError(
            f"The terms {listing(self.model.named(involved), 12)} are collinear"
            f"{' (within strata or risk sets)' if self.model.response.is_conditional else ''}, "
            "so their effects cannot be told apart. Remove one; for centres inside studies, write "
            "within(centre, study)."
        )

    def separation(self, diverged: BoolArray) -> DataError:
        terms = self.model.named(diverged)
        return DataError(
            f"The estimate for {listing(terms[terms[:1] == ['Intercept'] :] or terms)} is "
            "infinite: it separates the rows with the event from those without. Merge sparse "
            "categories, or ask for a penalised fit with penalty='firth' (--penalty firth). "
            "If the categories are studies or sites, name their column in study=."
        )

    def require_overlap(self, pooled: Fit) -> None:
        """An enormous estimate may be finite only through imputed values; then ask the rest."""
        model = self.model
        scaled = np.abs(pooled.coef * self.matrix.spread)[model.design.intercept :]
        exempt = model.response.is_linear or model.specification.penalty
        if exempt or not (scaled > ENORMOUS).any():
            return
        rows = np.arange(len(model.table))[self.rows]
        if len(rows := rows[model.complete_rows()[rows]]) > len(pooled.coef):
            seen = Sample._built(model, model.values(), rows)
            found = regress(seen.likelihood, seen.matrix.X, penalty=self.penalty)
            if found.diverged.any() and seen.likelihood.effective_size:
                raise self.separation(found.diverged)

    def _require_finite(self, found: Regression) -> None:
        design = self.model.design
        if found.diverged.any():
            raise self.separation(found.diverged)
        if not found.converged:
            sizes = np.abs(found.coef[: len(design.names)])
            (worst,) = self.model.named(np.arange(len(sizes)) == sizes.argmax())
            raise ConvergenceError(
                f"The fit did not converge; {worst!r} has the most extreme estimate. Check it for "
                "outliers, or ask for a penalised fit with penalty='firth' (--penalty firth)."
            )


@dataclass(frozen=True)
class Samples:
    """Rebuilds the sample of any imputation, so that a pooled fit need not keep them all."""

    first: Sample
    values: Callable[[int], Values]
    changing: Collection[str]

    def at(self, k: int) -> Sample:
        return self.first.updated(self.values(k), self.changing) if k else self.first


def refuse_smooths(model: Model) -> None:
    """For the analyses that apply no roughness penalty."""
    for _, spline in model.design.smooths:
        raise FormulaError(
            f"{spline.name} needs one model for all rows, without random effects: penalised "
            "coefficients cannot be pooled across studies. Use ns() instead, or give each study "
            "its own baseline with strata(study) or C(study)."
        )
