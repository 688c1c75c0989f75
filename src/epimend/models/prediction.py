"""Risks and expected outcomes for new people, pooled on the scale of the linear predictor."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy import special

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, OptionError
from epimend.core.files import PathLike
from epimend.core.parallel import single_threaded
from epimend.data.expression import Values
from epimend.data.factors import Factor, Numeric
from epimend.data.formula import variables_of
from epimend.data.frames import as_frame
from epimend.models.fit import Fit
from epimend.models.model import Model
from epimend.models.new_data import extrapolated, new_values
from epimend.models.pointwise import NotRatios, Pointwise, finite_numbers
from epimend.models.result import Summary
from epimend.models.sample import Sample
from epimend.stats.linalg import quadratic
from epimend.stats.regression import Regression
from epimend.stats.risk_sets import SAME_TIME

if TYPE_CHECKING:
    from matplotlib.figure import Figure

NO_HAZARD = -745.0  # a log hazard whose exponential is zero


@dataclass(frozen=True)
class Link:
    quantity: str
    scale: str
    inverse: Callable[[FloatArray], FloatArray]
    slope: Callable[[FloatArray], FloatArray]


def _risk(log_hazard: FloatArray) -> FloatArray:
    return np.where(log_hazard > NO_HAZARD, -np.expm1(-np.exp(log_hazard)), 0)


def _risk_slope(log_hazard: FloatArray) -> FloatArray:
    return np.exp(log_hazard - np.exp(log_hazard))


def _expit_slope(log_odds: FloatArray) -> FloatArray:
    return special.expit(log_odds) * special.expit(-log_odds)


_SURVIVAL = Link("Risk", "log cumulative hazard", _risk, _risk_slope)
_LINKS = {
    "gaussian": Link("Mean", "outcome's own", np.positive, np.ones_like),
    "binomial": Link("Risk", "log odds", special.expit, _expit_slope),
    "poisson": Link("Expected count", "log", np.exp, np.exp),
    "cox": _SURVIVAL,
    "weibull": _SURVIVAL,
}


@dataclass(frozen=True, repr=False, eq=False)
class Prediction(NotRatios):
    """Indexed by the rows of the new data, and by time for a survival model."""

    linear: Pointwise
    link: Link
    rows: pd.Index
    times: FloatArray | None
    about: Summary

    @property
    def quantity(self) -> str:
        return self.link.quantity

    def summary(self) -> Summary:
        return self.about

    def _table(self, level: float) -> pd.DataFrame:
        index = self.rows
        if self.times is not None:
            index = pd.MultiIndex.from_product([index, self.times], names=[index.name, "time"])
        table = self.linear.table(index, level).drop(columns="p_value")
        with np.errstate(over="ignore"):
            table["se"] *= self.link.slope(table["estimate"].to_numpy())
            for name in ("estimate", "ci_low", "ci_high"):
                table[name] = self.link.inverse(table[name].to_numpy())
        return table

    def plot(self, path: PathLike | None = None) -> "Figure":
        """Each person's estimates and intervals, also saved if ``path`` is given."""
        from epimend.report.curves import prediction_plot

        return prediction_plot(self, path)


def predict(fit: Fit, new: Any, times: Any) -> Prediction:
    frame = _as_rows(new)
    each, model, values = [], None, {}
    with single_threaded():
        for sample, found in fit.with_data("Prediction"):
            if sample.model is not model:
                model = sample.model
                times, values = _checked_times(model, times), _values(model, frame)
            each.append(_linear(sample, found, values, len(frame), times))
    assert model is not None
    estimates, variances = np.array(each).swapaxes(0, 1)
    if model.family == "cox":
        estimates, variances = _logged(estimates, variances)
    link = _LINKS[model.family]
    methods = [f"Intervals {'pooled and ' * (len(each) > 1)}formed on the {link.scale} scale."]
    if model.response.start is not None:
        methods.append("Risks run from the start of follow-up, with the covariates held constant.")
    about = fit.about.adding(methods, extrapolated(model, values))
    return Prediction(
        Pointwise.of(estimates, variances, fit.df.min(), fit.df_complete.min()),
        link,
        frame.index.to_flat_index().rename(frame.index.name or "row"),
        times,
        replace(about, title=f"{about.title}: predictions", ratio=None),
    )


def _as_rows(new: Any) -> pd.DataFrame:
    if not isinstance(new, Mapping):
        return as_frame(new)
    try:
        return pd.DataFrame(dict(new) if any(map(np.ndim, new.values())) else [new])
    except ValueError:
        raise DataError("Give each new column one value, or lists of equal length.") from None


def _checked_times(model: Model, times: Any) -> FloatArray | None:
    if not model.response.is_survival:
        if times is not None:
            raise OptionError("times= belongs to survival models; leave it out.")
        return None
    if times is None:
        raise OptionError("Say by when, in the outcome's units of time, as in times=[365, 730].")
    times = finite_numbers("times=", times)
    if (times <= 0).any() and (model.family == "weibull" or model.response.start is None):
        raise OptionError(f"times= must be positive, not {times.min():g}.")
    return times


def _values(model: Model, frame: pd.DataFrame) -> dict[str, FloatArray]:
    formula, response = model.formula, model.response
    factors: list[Factor] = [factor for block in model.design.blocks for factor in block.factors]
    factors += [*response.strata, *(Numeric(f"offset({x})", x) for x in response.offsets)]
    names = variables_of(*formula.factors, *formula.strata, *formula.offsets)
    return new_values(model, frame, names, factors)


def _linear(
    sample: Sample, found: Regression, values: Values, n: int, times: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Estimates and variances; for Cox's model, of the cumulative hazard itself."""
    X, offset = sample.matrix.rows_for(values, n), sample.model.response.offset(values)
    offset = np.zeros(n) if offset is None else offset
    if times is not None and sample.model.family == "cox":
        from epimend.stats.cox import Cox  # numba is slow to load
        from epimend.stats.cox_inference import NewPeople, cumulative_hazards

        assert isinstance(sample.likelihood, Cox)
        new = NewPeople(X, offset, _strata(sample, values, n, times.max()))
        return cumulative_hazards(
            sample.likelihood, sample.matrix.X, found, new, times, sample.penalty, sample.clusters
        )
    if times is not None:  # the shape is the coefficient of log time
        X = np.column_stack([np.repeat(X, len(times), axis=0), np.tile(np.log(times), n)])
        offset = np.repeat(offset, len(times))
    return X @ found.coef + offset, quadratic(X, found.cov)


def _strata(sample: Sample, new: Values, n: int, latest: float) -> IntArray:
    """The stratum of each new row, as the sample numbers them. It must reach ``latest``."""
    response, own = sample.model.response, sample.outcome_values
    stop = response.follow_up(own)[0]
    both = {name: np.append(own[name], new[name]) for name in own.keys() & new.keys()}
    joint = response.strata_codes(both)
    joint = np.zeros(len(stop) + n, dtype=np.intp) if joint is None else joint
    ends = np.full(joint.max() + 1, -np.inf)
    np.maximum.at(ends, joint[: len(stop)], stop)
    end = ends[joint[len(stop) :]].min()
    if end == -np.inf:
        raise DataError("Some new rows lie in a stratum that no analysed row is in. Remove them.")
    if latest > end + SAME_TIME * abs(end):
        raise DataError(
            f"Follow-up ends at {end:g}{' in some stratum' * bool(response.strata)}, so a Cox "
            f"model says nothing about time {latest:g}. Choose earlier times, or extrapolate with "
            "family='weibull'."
        )
    return joint[len(stop) :]


def _logged(hazards: FloatArray, variances: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Where some imputation has no event yet, take the logarithm to first order about the mean."""
    centre = np.where((hazards > 0).all(axis=0), hazards, hazards.mean(axis=0))
    safe = np.where(centre > 0, centre, 1)
    return np.where(centre > 0, np.log(safe) + hazards / safe - 1, NO_HAZARD), variances / safe**2
