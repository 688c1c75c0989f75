"""The left side of a model with its offsets, strata and weights: what each family fills in."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray, Rows
from epimend.core.errors import OptionError
from epimend.data.design import Design
from epimend.data.design_matrix import DesignMatrix
from epimend.data.expression import Expression, Values
from epimend.data.factor_building import build_factor, distinct_values
from epimend.data.factors import Categorical
from epimend.data.formula import Formula, variables_of
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.models.families.causes import Causes
from epimend.models.options import Fitting
from epimend.stats.likelihood import Outcome
from epimend.stats.linalg import quadratic
from epimend.stats.regression import Regression
from epimend.stats.risk_sets import RiskSets, risk_sets

Estimates = tuple[FloatArray, FloatArray]  # and their variances
_NO_EXPOSURE = (
    "Adding a constant would distort every rate. Remove the rows with neither time at risk nor an "
    "event, and give the others their true time, such as half a day."
)


@dataclass(frozen=True)
class Link:
    """From the scale on which a quantity is pooled to the one on which it is shown."""

    quantity: str
    scale: str
    inverse: Callable[[FloatArray], FloatArray]
    slope: Callable[[FloatArray], FloatArray]


@dataclass(frozen=True)
class Fitted:
    """One completed data set and its estimates, which are on the scale of ``matrix``."""

    likelihood: Outcome
    matrix: DesignMatrix
    values: Values  # of the response's variables
    clusters: IntArray | None
    penalty: FloatArray | None
    found: Regression
    further: dict[Any, Any] = field(default_factory=dict)  # fits that a family has made since


@dataclass(frozen=True)
class Extras:
    """Parameters beside the coefficients, on the scale on which they are pooled."""

    caption: str
    names: tuple[str, ...]
    estimate: FloatArray
    cov: FloatArray
    logged: bool


class Response(ABC):
    """All that fitting, imputation, prediction and reports know of a family."""

    name: ClassVar[str]
    adjective: ClassVar[str]  # as in "the logistic regression model"
    ratio: ClassVar[str | None] = None  # of which the coefficients are logarithms
    link: ClassVar[Link]  # of predictions

    is_linear: ClassVar[bool] = False  # it has a residual variance, t intervals and no separation
    is_binary: ClassVar[bool] = False
    is_count: ClassVar[bool] = False
    is_survival: ClassVar[bool] = False
    takes_random_effects: ClassVar[bool] = False
    is_conditional: ClassVar[bool] = False  # strata, risk sets or thresholds absorb the intercept
    takes_strata: ClassVar[bool] = False
    stratified: ClassVar[str | None] = None  # the family that it becomes with strata()

    start: Expression | None = None
    stop: Expression | None = None
    causes = Causes()  # that compete with the event
    levels: tuple[str, ...] = ()  # of an ordered outcome, each of which is predicted

    def __init__(
        self, formula: Formula, table: Table, options: Fitting, weights: str | None
    ) -> None:
        self.formula, self.options = formula, options
        self.weights = None if weights is None else table.weights(weights)
        self.variables = variables_of(*formula.outcome, *formula.offsets, *formula.strata)
        self.outcome_variables = variables_of(*formula.outcome)
        for offset in formula.offsets:
            table.evaluate(offset, _NO_EXPOSURE)
        self.offsets = [table.bind(offset) for offset in formula.offsets]
        self.strata = [_stratifier(expression, table) for expression in formula.strata]
        self.y, self.coding = self.read_outcome(table)

    @classmethod
    def suits(cls, formula: Formula, table: Table) -> bool:
        """Whether it may be taken for this outcome unasked."""
        return False

    @abstractmethod
    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        """The checked outcome, and any choice made in coding it."""

    @abstractmethod
    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        """Each of ``groups`` has its own baseline hazard, if the family has one."""

    def require_suitable(self, design: Design, rows: int) -> None:  # noqa: B027
        """Refuse terms whose estimates it is known to bias."""

    def facts(self) -> list[Fact]:
        """What else a reader must know of how it was fitted."""
        return []

    def needed_outcomes(self, y: FloatArray) -> list[BoolArray]:
        """The kinds of row, such as cases, without one of which an intercept is infinite."""
        return [y > 0]

    def extras(self, fitted: Fitted) -> Extras | None:
        return None

    def predicted(
        self, fitted: Fitted, X: FloatArray, new: Values, times: FloatArray | None
    ) -> Estimates:
        """For new rows, whose design matrix is ``X``, from one data set."""
        offset = self.offset(new)
        eta = X @ fitted.found.coef
        return eta if offset is None else eta + offset, quadratic(X, fitted.found.cov)

    def prediction_facts(self, fitted: Fitted) -> list[Fact]:
        """What else ``predicted`` took, in one data set."""
        return []

    def linked(self, estimates: FloatArray, variances: FloatArray) -> Estimates:
        """Every data set's predictions, on the scale of ``link``."""
        return estimates, variances

    def checked_times(self, times: FloatArray | None) -> FloatArray | None:
        if times is not None:
            raise OptionError("times= belongs to survival models; leave it out.")
        return None

    def imputed_as(self, table: Table) -> str:
        """The family whose likelihood imputation keeps to."""
        return self.name

    @property
    def needs_sandwich(self) -> bool:
        return bool(self.options.cluster or self.weights is not None)

    @property
    def counts_events(self) -> bool:
        return self.is_binary or self.is_survival

    def title(self, kind: str = "regression") -> str:
        return f"{self.adjective[0].upper()}{self.adjective[1:]} {kind}"

    def offset(self, values: Values) -> FloatArray | None:
        if not self.offsets:
            return None
        return np.sum([offset.evaluate(values) for offset in self.offsets], axis=0)

    def of_event(self, happened: Expression) -> Self:
        """The same follow-up with another event, of which an offset does not speak."""
        other = copy(self)
        other.y, other.offsets = happened, []
        return other

    def follow_up(self, values: Values) -> tuple[FloatArray, FloatArray, FloatArray | None]:
        """Each row's exit time, event indicator and any entry time."""
        assert self.stop is not None
        start = None if self.start is None else self.start.evaluate(values)
        return self.stop.evaluate(values), self.y.evaluate(values), start

    def risk_sets(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> RiskSets:
        """``groups`` stratifies further."""
        return risk_sets(*self.follow_up(values), self.strata_codes(values, groups), weights)

    def strata_codes(self, values: Values, groups: IntArray | None = None) -> IntArray | None:
        for factor in self.strata:
            codes = factor.codes(values)
            if groups is not None:
                codes = np.unique(groups * len(factor.levels) + codes, return_inverse=True)[1]
            groups = codes
        return groups

    def likelihood_of(self, values: Values, rows: Rows) -> Outcome:
        """The likelihood of some rows of the table."""
        weights = None if self.weights is None else self.weights[rows]
        return self.likelihood(self.part(values, rows), weights)

    def part(self, values: Values, rows: Rows) -> Values:
        return {name: values[name][rows] for name in self.variables}


def _stratifier(expression: Expression, table: Table) -> Categorical:
    if not expression.calls("cut", "tertiles", "quantiles", "C", "factor"):
        return distinct_values(table, expression)
    factor = build_factor(expression, table)
    assert isinstance(factor, Categorical)
    return factor
