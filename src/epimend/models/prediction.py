"""Risks and expected outcomes for new people."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError
from epimend.data.factors import Factor, Numeric
from epimend.data.formula import variables_of
from epimend.data.frames import as_frame
from epimend.facts.derived import CovariatesHeld, TakenAsTrue
from epimend.facts.fact import Fact
from epimend.facts.mixed import TypicalGroup
from epimend.models.derived import Derived, in_each_imputation
from epimend.models.families.response import Estimates, Fitted
from epimend.models.fit import Fit
from epimend.models.model import Model
from epimend.models.new_data import extrapolated, new_values
from epimend.models.pointwise import finite_numbers
from epimend.models.typical_group import in_typical_group, model_of
from epimend.report.document import Block, Paragraph
from epimend.report.subject import Plots

if TYPE_CHECKING:
    from epimend.report.style import Plot

MOST_REPORTED_ROWS = 12


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(Derived):
    """Indexed by the rows of the new data, and by time for a survival model."""

    times: FloatArray | None = None

    @property
    def rows(self) -> pd.Index:
        return self.index if self.times is None else self.index.droplevel(-1)[:: len(self.times)]

    def _plots(self) -> Plots:
        return {"predictions": self._prediction_plot}

    def _prediction_plot(self) -> "Plot":
        from epimend.report.curves import prediction_plot

        return prediction_plot(self.table(), self.rows, self.times, self.quantity)

    def _answer(self, said: Collection[Fact] = ()) -> list[Block]:
        """The new rows may be the participants themselves, under their own labels."""
        inner = self.index.get_level_values(-1).unique() if self.index.nlevels > 1 else None
        count = len(self.index) // (1 if inner is None else len(inner))
        if count > MOST_REPORTED_ROWS:
            return [Paragraph(f"A report shows at most {MOST_REPORTED_ROWS} rows' predictions.")]
        numbers = pd.RangeIndex(1, count + 1, name="new row")
        index = numbers if inner is None else pd.MultiIndex.from_product([numbers, inner])
        return Derived._answer(replace(self, index=index), said)


def predict(fit: Fit, new: Any, times: Any) -> Prediction:
    frame, mixed = _as_rows(new), fit.components is not None
    model = model_of(fit) if mixed else next(fit._with_data("Prediction"))[0].model
    response = model.response
    times = response.checked_times(None if times is None else finite_numbers("times=", times))
    encoded = cache(partial(_values, frame=frame))

    used: list[Fact] = []

    def estimator(model: Model, fitted: Fitted) -> Estimates:
        X = fitted.matrix.rows_for(encoded(model), len(frame))
        estimates = model.response.predicted(fitted, X, encoded(model), times)
        used.extend(model.response.prediction_facts(fitted))
        return estimates

    if mixed:
        each = response.linked(*in_typical_group(fit, estimator, encoded(model), len(frame)))
    else:
        each = response.linked(*in_each_imputation(fit, "Prediction", estimator))
    facts = [*dict.fromkeys(used), *[CovariatesHeld()] * bool(response.start)]
    facts += extrapolated(model, encoded(model))
    facts += [TypicalGroup()] * mixed
    if (basis := fit.about.basis) is not None and basis.corrected:
        facts.append(TakenAsTrue(tuple(basis.corrected)))
    index = _by_time(frame.index.to_flat_index().rename(frame.index.name or "row"), times)
    if response.levels:
        index = pd.MultiIndex.from_product([index, response.levels], names=[index.name, "level"])
    return replace(
        Prediction.of(fit, each, response.link, index, "predictions", *facts), times=times
    )


def _by_time(rows: pd.Index, times: FloatArray | None) -> pd.Index:
    if times is None:
        return rows
    return pd.MultiIndex.from_product([rows, times], names=[rows.name, "time"])


def _as_rows(new: Any) -> pd.DataFrame:
    if not isinstance(new, Mapping):
        return as_frame(new)
    try:
        return pd.DataFrame(dict(new) if any(map(np.ndim, new.values())) else [new])
    except ValueError:
        raise DataError("Give each new column one value, or lists of equal length.") from None


def _values(model: Model, frame: pd.DataFrame) -> dict[str, FloatArray]:
    formula, response = model.formula, model.response
    factors: list[Factor] = [factor for block in model.design.blocks for factor in block.factors]
    factors += [*response.strata, *(Numeric(f"offset({x})", x) for x in response.offsets)]
    names = variables_of(*formula.factors, *formula.strata, *formula.offsets)
    return new_values(model, frame, names, factors)
