"""Proportional odds regression, of an ordered scale."""

import numpy as np
import pandas as pd
from scipy import special

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError
from epimend.data.column import Column
from epimend.data.expression import Expression, Name, Values
from epimend.data.table import Table
from epimend.facts.fact import Cite, Fact, Names
from epimend.models.families.binomial import BinomialResponse
from epimend.models.families.response import Estimates, Extras, Fitted, Link, Response
from epimend.stats.likelihood import Outcome
from epimend.stats.linalg import quadratic
from epimend.stats.proportional_odds import ProportionalOdds

MOST_LEVELS = 50


class LevelsOrdered(Fact):
    outcome: str
    levels: Names

    def brief(self) -> str:
        return f"Proportional odds of a higher {self.outcome}: {' < '.join(self.levels)}."

    def prose(self, cite: Cite) -> str:
        return (
            f"Odds ratios are those of a higher level of {self.outcome} "
            f"({' < '.join(self.levels)}), taken to be the same at every threshold."
        )


class OrdinalResponse(Response):
    name, adjective, ratio = "ordinal", "ordinal logistic", "Odds ratio"
    link = Link("Probability", "log odds", special.expit, BinomialResponse.link.slope)
    is_conditional = True

    def read_outcome(self, table: Table) -> tuple[Expression, list[Fact]]:
        outcome = self.formula.outcome[-1]
        if isinstance(outcome, Name) and (column := table[outcome.name]).storage == "labels":
            if not isinstance(table.series(outcome.name).dtype, pd.CategoricalDtype):
                raise DataError(
                    f"{outcome} takes {column.quoted()}, and text does not say their order. Code "
                    "them as numbers from the lowest, or as a pandas Categorical in that order."
                )
        else:
            column, outcome = Column("", "", table.evaluate(outcome)), table.bind(outcome)
        if not 1 < len(column.support) <= MOST_LEVELS:
            raise DataError(
                f"An ordinal outcome has 2 to {MOST_LEVELS} levels, but {outcome} has "
                f"{len(column.support):,}. Check its coding, or group its values first."
            )
        self.support, self.levels = column.support, tuple(map(column.label, column.support))
        return outcome, []

    def likelihood(
        self, values: Values, weights: FloatArray | None, groups: IntArray | None = None
    ) -> Outcome:
        between = (self.support[1:] + self.support[:-1]) / 2
        codes = between.searchsorted(self.y.evaluate(values))
        return ProportionalOdds(codes, len(self.support), weights, self.offset(values))

    def facts(self) -> list[Fact]:
        return [LevelsOrdered(self.formula.outcome[-1].label, self.levels)]

    def needed_outcomes(self, y: FloatArray) -> list[BoolArray]:
        return [y > self.support[0], y < self.support[-1]]

    def _cumulative(self, fitted: Fitted, X: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The log odds of being at or below each threshold, (rows, thresholds); their gradients."""
        coef, p = fitted.found.coef, X.shape[1]
        cuts, slopes = ProportionalOdds.thresholds(coef[p:])
        gradients = np.empty((len(X), len(cuts), len(coef)))
        gradients[..., :p], gradients[..., p:] = -X[:, None], slopes
        return cuts - (X @ coef[:p])[:, None], gradients

    def extras(self, fitted: Fitted) -> Extras:
        matrix = fitted.matrix
        (cuts,), (gradients,) = self._cumulative(fitted, -(matrix.centre / matrix.spread)[None])
        names = tuple(
            f"{low} | {high}" for low, high in zip(self.levels, self.levels[1:], strict=False)
        )
        return Extras("Thresholds", names, cuts, gradients @ fitted.found.cov @ gradients.T, False)

    def predicted(
        self, fitted: Fitted, X: FloatArray, new: Values, times: FloatArray | None
    ) -> Estimates:
        """The log odds of each level."""
        log_odds, gradients = self._cumulative(fitted, X)
        if (offset := self.offset(new)) is not None:
            log_odds -= offset[:, None]
        ends = np.pad(log_odds, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        low, high = ends[:, :-1], ends[:, 1:]
        chance = special.expit(high) * special.expit(-low) * -np.expm1(low - high)
        rest = special.expit(low) + special.expit(-high)
        below = np.pad(gradients * self.link.slope(log_odds)[..., None], ((0, 0), (1, 1), (0, 0)))
        slopes = (np.diff(below, axis=1) / (chance * rest)[..., None]).reshape(chance.size, -1)
        return np.log(chance / rest).ravel(), quadratic(slopes, fitted.found.cov)


FAMILY = OrdinalResponse
