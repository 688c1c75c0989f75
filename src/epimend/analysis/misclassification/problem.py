"""A request to correct a misclassified outcome, checked and turned into arrays."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from numbers import Real
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from epimend.analysis.misclassification.accuracy import AccuracyModels, Measure
from epimend.analysis.misclassification.validation import Validation
from epimend.analysis.source import Source
from epimend.core.arrays import IntArray
from epimend.core.errors import DataError, FormulaError, OptionError, require_choice
from epimend.data.table import Groups
from epimend.models.model import Model
from epimend.models.sample import Sample
from epimend.stats.linalg import dependence, gram
from epimend.stats.misclassification.model import (
    RECORDED_0,
    TRULY_0,
    Study,
    distinct_rows,
    standardiser,
)


@dataclass(frozen=True)
class Priors:
    """SDs of normal priors on log odds, and the scale of each SD's half-normal prior."""

    intercept: float = 5.0
    slope: float = 2.5
    accuracy_intercept: float = 5.0
    accuracy_slope: float = 2.5
    sd: float = 2.5

    @classmethod
    def of(cls, stated: Any) -> "Priors":
        if stated is not None and not isinstance(stated, Mapping):
            raise OptionError(f"priors={stated!r} must be a dict, such as {{'slope': 1}}.")
        for name, scale in (stated or {}).items():
            require_choice("priors", name, [field.name for field in fields(cls)])
            if not isinstance(scale, Real) or not 0 < float(scale) < np.inf:
                raise OptionError(f"The prior scale {name}={scale!r} must be a positive number.")
        return cls(**{name: float(scale) for name, scale in (stated or {}).items()})


@dataclass(frozen=True)
class Problem:
    source: Source
    groups: tuple[Groups, ...]
    validation: Validation | None
    measures: tuple[Measure, ...]
    priors: Priors

    @property
    def outcome(self) -> Model:
        return self.source.model

    def study(self, accuracy: AccuracyModels, k: int) -> Study:
        """The arrays of imputation ``k``, or with k = 0 of the data themselves."""
        outcome, priors, values = self.outcome, self.priors, self.source.values(k)
        sample = Sample.of(outcome, values, self.source.rows)
        sample.require_estimable(dependence(gram(sample.matrix.X)).relations)
        recorded = outcome.response.y.evaluate(values)
        status = RECORDED_0 + recorded
        if self.validation and self.validation.internal:
            status = np.where(self.validation.rows, TRULY_0 + self.validation.truth, status)
        accuracy.require_informative(recorded)

        x = outcome.design.matrix(values, len(recorded))
        to_units = standardiser(x, outcome.design.intercept)
        prior_sd = np.full(x.shape[1], priors.slope)
        prior_sd[: outcome.design.intercept] = priors.intercept
        (sensitivity, se_to_units), (specificity, sp_to_units) = accuracy.arrays(
            k, priors.accuracy_intercept, priors.accuracy_slope
        )
        offset = outcome.response.offset(values)
        return Study(
            x=x @ to_units,
            offset=np.zeros(len(x)) if offset is None else offset,
            status=status.astype(np.intp),
            groups=tuple(groups.codes for groups in self.groups),
            sensitivity=sensitivity,
            specificity=specificity,
            prior_sd=prior_sd,
            sd_scale=priors.sd,
            to_units=block_diag(to_units, se_to_units, sp_to_units, np.eye(len(self.groups))),
        )


def random_intercepts(outcome: Model) -> tuple[Groups, ...]:
    found: list[tuple[Groups, IntArray]] = []
    for bar in outcome.formula.bars:
        if bar.terms or not bar.intercept:
            raise FormulaError(
                "A misclassified outcome can have random intercepts but not random slopes. "
                f"Write (1 | {'/'.join(bar.groups[-1])})."
            )
        for groups in (outcome.table.groups(*names) for names in bar.groups):
            if len(groups.labels) in (1, len(groups.codes)):
                fault = "only one group" if len(groups.labels) == 1 else "one row in every group"
                raise DataError(
                    f"{groups.name!r} has {fault}, so its SD cannot be estimated. Remove its "
                    "random intercept."
                )
            first, _ = distinct_rows(groups.codes[:, None])
            leaders = first[groups.codes]
            for other, others_leaders in found:
                if np.array_equal(leaders, others_leaders):
                    raise DataError(
                        f"{other.name!r} and {groups.name!r} group the rows in the same way, so "
                        "their SDs cannot be told apart. Keep one of the random intercepts."
                    )
            found.append((groups, leaders))
    return tuple(groups for groups, _ in found)
