"""The effect of one column across its range, whatever terms it enters through."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import EpimendError, OptionError, listing, suggestion
from epimend.data.design import Block
from epimend.data.expression import Name
from epimend.data.factors import Distinct
from epimend.facts.derived import CurveAgainst
from epimend.facts.fact import Failed
from epimend.models.fit import Fit
from epimend.models.model import Model
from epimend.models.new_data import extrapolated, new_values
from epimend.models.pointwise import Pointwise, finite_numbers
from epimend.models.result import Result
from epimend.models.summary import Summary
from epimend.report.subject import Plots
from epimend.stats.linalg import quadratic

if TYPE_CHECKING:
    from epimend.report.style import Plot

PERCENTILES = (1, 5, 10, 25, 50, 75, 90, 95, 99)
PLOTTED_POINTS = 400


@dataclass(frozen=True, repr=False, eq=False)
class Curve(Result):
    """f(x) - f(ref) with pointwise intervals; indexed by analysis too when there are several."""

    fits: dict[str, Fit]
    column: str
    at: FloatArray
    ref: float
    given: dict[str, Any]
    about: Summary

    def summary(self) -> Summary:
        return self.about

    def _table(self, level: float) -> pd.DataFrame:
        index = pd.Index(self.at, name=self.column)
        tables = {label: self._points(fit).table(index, level) for label, fit in self.fits.items()}
        table = tables[""] if "" in tables else pd.concat(tables, names=["analysis"])
        return table.assign(p_value=table["p_value"].where(table["se"] > 0))

    def _plots(self) -> Plots:
        return {"curve": self._curve_plot}

    def _curve_plot(self) -> "Plot":
        from epimend.report.curves import curve_plot

        ratio, detailed = self.about.ratio, self._detailed()
        table = detailed.table(exponentiate=ratio is not None)
        curves = {label: table.loc[label] if label else table for label in self.fits}
        observed = self.model.table[self.column].observed
        # A tick stands for at least ten rows, and so for no one in particular.
        step = 1 if len(observed) >= 1000 else 10 if len(observed) >= 100 else 100
        ticks = np.percentile(observed, np.arange(step, 100, step))
        ticks = ticks[(ticks >= detailed.at.min()) & (ticks <= detailed.at.max())]
        return curve_plot(curves, self.ref, ratio, ticks, self.logarithmic, detailed is self)

    @property
    def model(self) -> Model:
        return _model_of([*self.fits.values()][-1])

    @property
    def logarithmic(self) -> bool:
        """Whether the model takes the column's logarithm."""
        blocks = self.model.design.involving([self.column])
        nodes = [node for block in blocks for factor in block.term for node in factor.walk()]
        return any(
            node.calls("log", "log2", "log10") and list(node.walk())[1:] == [Name(self.column)]
            for node in nodes
        )

    def _detailed(self) -> "Curve":
        """The same curve at many points."""
        if self._is_levels:
            return self
        ends = min(self.at.min(), self.ref), max(self.at.max(), self.ref)
        grid = (np.geomspace if self.logarithmic else np.linspace)(*ends, PLOTTED_POINTS)
        return replace(self, at=np.union1d(grid, self.ref))

    @property
    def _is_levels(self) -> bool:
        return _has_levels(self.model.design.involving([self.column]), self.column)

    def _contrasts(self, model: Model) -> FloatArray:
        """(points, coefficients)."""
        design, points = model.design, np.append(self.at, self.ref)
        blocks = _blocks(model, self.column, self.given)
        frame = pd.DataFrame({self.column: points} | self.given)
        values = new_values(model, frame, frame.columns, [f for b in blocks for f in b.factors])
        rows = np.zeros((len(points), len(design.names)))
        for block in blocks:
            rows[:, block.columns] = block.basis(values).T
        return rows[:-1] - rows[-1]

    def _points(self, fit: Fit) -> Pointwise:
        contrasts = self._contrasts(_model_of(fit))
        used = contrasts.any(axis=0)
        return Pointwise.of(
            [contrasts @ each.coef for each in fit.each],
            [_variances(contrasts, each.cov) for each in fit.each],
            fit.df[used].min(initial=np.inf),
            fit.df_complete[used].min(initial=np.inf),
        )


def _variances(contrasts: FloatArray, cov: FloatArray) -> FloatArray:
    """Unknown only for those that use a coefficient whose own is."""
    unknown = quadratic(np.abs(contrasts), np.isnan(cov) * 1.0) > 0
    return np.where(unknown, np.nan, quadratic(contrasts, np.nan_to_num(cov)))


def curve_of(
    analyses: Mapping[str, Fit | EpimendError],
    column: str,
    at: Any,
    ref: float | None,
    given: Mapping[str, Any] | None,
) -> Curve:
    """The last of ``analyses`` is the main one; a single one is labelled ``""``."""
    main = [*analyses.values()][-1]
    assert isinstance(main, Fit)
    model, given = _model_of(main), dict(given or {})
    blocks = _blocks(model, column, given)
    observed = model.table[column].observed
    exact = _has_levels(blocks, column) or model.table[column].discrete
    at = _percentiles(observed, PERCENTILES, exact) if at is None else finite_numbers("at=", at)
    refs = _percentiles(observed, (50,), exact) if ref is None else finite_numbers("ref=", ref)
    if len(refs) > 1:
        raise OptionError(f"ref= is the one value of {column!r} to compare with, not {ref!r}.")
    fixed = tuple((name, str(value)) for name, value in given.items())
    facts = [CurveAgainst(column, float(refs[0]), fixed, len(main.each) > 1)]
    notes = extrapolated(model, {column: np.append(at, refs)})
    about = replace(main.about, title=f"{main.about.title}: the curve in {column}")
    curve = Curve({}, column, at, float(refs[0]), given, about)
    curve._contrasts(model)  # impossible values fail now, not on printing
    fits = {}
    for label, fit in analyses.items():
        try:
            if isinstance(fit, EpimendError):
                raise fit
            curve._contrasts(_model_of(fit))
            fits[label] = fit
        except EpimendError as error:
            notes.append(Failed.of(f"curve for {label}", error))
    return replace(curve, fits=fits, about=about.adding(*facts, *notes))


def _model_of(fit: Fit) -> Model:
    if fit.model is None:
        raise OptionError("A curve needs the whole result of fit() or analyze().")
    return fit.model


def _blocks(model: Model, column: str, given: dict[str, Any]) -> list[Block]:
    """The terms that make up the curve, which ``given`` must complete."""
    design = model.design
    if column not in design.variables:
        raise OptionError(
            f"No term uses a column {column!r}. {suggestion(column, design.variables)}"
        )
    if model.table[column].storage != "number":
        raise OptionError(f"A curve needs a column of numbers, unlike {column!r}. Use contrast().")
    if any(column in stratum.variables for stratum in model.formula.strata):
        raise OptionError(
            f"{column!r} also defines strata, between which there is no hazard ratio."
        )
    blocks = design.involving([column])
    partners = sorted({name for block in blocks for name in block.variables} - {column})
    if absent := [name for name in partners if name not in given]:
        raise OptionError(
            f"The effect of {column!r} depends on {listing(absent)}. Say where to draw it, as in "
            f"given={{{absent[0]!r}: ...}}."
        )
    if spare := [name for name in given if name not in partners or np.ndim(given[name])]:
        raise OptionError(
            f"given= takes one value for each column that interacts with {column!r}; check "
            f"{listing(spare)}."
        )
    return blocks


def _has_levels(blocks: list[Block], column: str) -> bool:
    factors = [factor for block in blocks for factor in block.factors]
    return any(isinstance(f, Distinct) and f.argument == Name(column) for f in factors)


def _percentiles(observed: FloatArray, percents: tuple[int, ...], exact: bool) -> FloatArray:
    """Rounded to three digits, or to as many more as keep them in their places."""
    points = np.percentile(observed, percents, method="nearest")
    slack = np.diff(np.percentile(observed, [25, 75]))[0] / 20
    for digits in () if exact else range(3, 10):
        rounded = np.array([float(f"{point:.{digits}g}") for point in points])
        if np.abs(rounded - points).max() <= max(slack, 0):
            return np.unique(rounded.clip(observed.min(), observed.max()))
    return np.unique(points)
