"""What one regression has beyond its plain terms, and how it learns that from its own misfit."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.parallel import stream
from epimend.stats.flexible.extras import Extras, Margin, Read
from epimend.stats.flexible.residuals import Residuals, index_of
from epimend.stats.flexible.shape import best_shape
from epimend.stats.flexible.shrinkage import Marginal, Misfit, worthwhile
from epimend.stats.predictive import Normal

MOST_ROWS, MOST_ROWS_FOR_SHAPE = 50_000, 10_000
EXACT_SD = 1e-4  # of a column's own; rows with less follow an exact rule


@dataclass(frozen=True)
class Fit:
    """A regression on some ``rows`` of completed data. For a number, ``misfit`` gives way to the
    values and their fitted means and SDs."""

    read: Read
    rows: IntArray
    X: FloatArray
    weights: FloatArray | None
    misfit: Misfit | tuple[FloatArray, Normal]
    readings: tuple[FloatArray, FloatArray] | None = None  # of a number, and their error variances
    marginal: Marginal | None = None  # of a mixed model
    groups: IntArray | None = None  # of each of the rows, if they come in groups


@dataclass(frozen=True)
class Form:
    names: tuple[str, ...] = ()  # the variables that its extras may use
    mean: Extras = field(default_factory=Extras)
    variance: Extras = field(default_factory=Extras)
    unspread: frozenset[str] = frozenset()  # those that its variance may not

    @property
    def variables(self) -> set[str]:
        return self.mean.variables | self.variance.variables

    def afresh(self, memory: dict[str, Any]) -> "Form":
        """Without its extras. The shape stays, as a start."""
        return _changed(
            Form(self.names, unspread=self.unspread),
            memory,
            Residuals(shape=_residuals(memory).shape),
        )

    def richer(self, fit: Fit, margins: dict[str, Margin], memory: dict[str, Any]) -> "Form | None":
        """With a better mean, or failing that a better variance, as a fault in one would pass for
        a fault in the next. Where both stand, the shape is settled in the chain's ``memory``."""
        offered = [margins[name] for name in self.names if name in margins]
        residuals = _residuals(memory)
        some = _some(len(fit.rows), MOST_ROWS)
        weights = np.ones(len(fit.rows)) if fit.weights is None else fit.weights
        if isinstance(misfit := fit.misfit, tuple):
            y, around = misfit
            sd = np.broadcast_to(around.sd, y.shape)
            weights = weights * (sd > EXACT_SD * y.std())
            if not weights.any():
                return None
            errors = (y - around.mean) / sd
            sharpness = y.std() / sd[None]  # a linear model's prior is in units of y's own SD
            misfit = Misfit(errors * sharpness, sharpness**2)
        misfit = replace(misfit, groups=fit.groups)
        read, X = (fit.read, fit.rows[some]), fit.X[some]
        if (mixed := fit.marginal) is None:
            mean = self.mean.grown(offered, True, misfit.weighted(weights).take(some), X, *read)
        else:
            mean = self.mean.grown(
                offered, True, mixed.misfit, fit.X, fit.read, fit.rows, mixed.lift
            )
        if mean is not self.mean:
            return _changed(replace(self, mean=mean), memory, residuals)
        if isinstance(fit.misfit, Misfit):
            return None
        misfit = Misfit(
            (errors[None] ** 2 - 1) / 2, np.full((1, len(y)), 0.5), fit.groups
        ).weighted(weights)
        X = self.variance.columns(*read, len(X)).T
        offered = [margin for margin in offered if margin.name not in self.unspread]
        variance = self.variance.grown(offered, False, misfit.take(some), X, *read)
        if variance is not self.variance:
            residuals = replace(residuals, spread=None)
            return _changed(replace(self, variance=variance), memory, residuals)
        if fit.readings is not None and residuals.shape.is_normal:
            # Values drawn as if normal are blurred twice, and their readings only once.
            readings, noise = fit.readings
            sharper = (readings - around.mean) / np.sqrt(sd**2 + noise)
            errors = np.where((noise < 2 * sd**2) & ~np.isnan(readings), sharper, errors)
        some, index = _some(len(y), MOST_ROWS_FOR_SHAPE), index_of(around)[0]
        worth = weights[some] * weights.sum() / (weights @ weights)
        shape = best_shape(residuals.shape, errors[some], index[:, some], worth)
        memory["residuals"] = replace(residuals, shape=shape)
        return None

    def defies_order(self, fit: Fit, margins: dict[str, Margin]) -> bool:
        """Whether an ordinal model leaves some level going with a variable."""
        assert isinstance(fit.misfit, Misfit)
        some = _some(len(fit.rows), MOST_ROWS)
        misfit, rows = (
            replace(fit.misfit, groups=fit.groups).weighted(fit.weights).take(some),
            fit.rows[some],
        )
        offered = [margins[name] for name in self.names if name in margins]
        straight = (x.at(fit.read, rows, 1 if x.bends else None) for x in offered)
        nothing, hurdles = np.empty((len(rows), 0)), [np.log(len(offered) + 1) + 0.5]
        return any(worthwhile(misfit, nothing, [columns], hurdles) for columns in straight)

    def described(self, memory: dict[str, Any]) -> list[str]:
        parts = [
            f"curve in {x.names[0]}" if len(x.names) == 1 else " by ".join(x.names)
            for x in self.mean.terms
        ]
        parts += [f"variance by {' and '.join(x.names)}" for x in self.variance.terms]
        components = len(_residuals(memory).shape.sds)
        return parts + [f"residuals from {components} normal components"] * (components > 1)


def _residuals(memory: dict[str, Any]) -> Residuals:
    return memory.get("residuals", Residuals())


def _changed(form: Form, memory: dict[str, Any], residuals: Residuals) -> Form:
    for key in memory.keys() - {"effects"}:  # other warm starts have the old width
        del memory[key]
    memory["residuals"] = residuals
    return form


def _some(n: int, most: int) -> IntArray | slice:
    """Evenly spaced rows could all be cases, say."""
    return slice(None) if n <= most else stream(0).choice(n, most, replace=False)
