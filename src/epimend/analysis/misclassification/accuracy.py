"""Sensitivity and specificity as the user states them, and the covariates they depend on."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from epimend.analysis.misclassification.validation import Validation, require_columns
from epimend.analysis.source import Source
from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, FormulaError, OptionError, counted, listing
from epimend.data.design import Design
from epimend.data.expression import Values
from epimend.data.factor_building import declared_categorical
from epimend.data.factors import Categorical
from epimend.data.formula import Term, parse_formula, variables_of
from epimend.data.table import Table
from epimend.models.model import Model
from epimend.stats.linalg import dependence, gram
from epimend.stats.misclassification.model import Accuracy, standardiser

MEASURES = {"sensitivity": 1, "specificity": 0}  # with the true outcome that each is about


@dataclass(frozen=True)
class Measure:
    """Sensitivity or specificity: ``known``, published ``counts``, or else modelled."""

    name: str
    terms: tuple[Term, ...] = ()
    counts: tuple[int, int] | None = None
    known: float | None = None

    def describe(self) -> str:
        if self.known is not None:
            return f"{self.name} fixed at {self.known:g}"
        if self.counts:
            return f"{self.name} from published counts ({self.counts[0]:,} of {self.counts[1]:,})"
        terms = (":".join(factor.label for factor in term) for term in self.terms)
        return f"{self.name} ~ {' + '.join(terms) or 1}"

    def uses(self, validation: Validation | None) -> bool:
        """Internal validation is part of the main data's likelihood, so it joins any counts."""
        if validation is None or self.known is not None:
            return False
        return self.counts is None or validation.internal


def read_measure(name: str, stated: Any, outcome: Model, validation: Validation | None) -> Measure:
    if isinstance(stated, Real) and not isinstance(stated, bool):
        if not 0 < float(stated) <= 1:
            raise OptionError(f"{name}={stated!r} must be above 0 and at most 1, such as 0.9.")
        return Measure(name, known=float(stated))
    if stated is not None and not isinstance(stated, str):
        return Measure(name, counts=_counts(name, stated))
    if validation is None:
        raise OptionError(
            f"Nothing says what the {name} is. Give truth= (with validation= if that is a separate "
            f"study), or set {name}= to a number or to published counts (correct, total)."
        )
    if stated is None:
        shared = [
            term
            for term in outcome.formula.terms
            if all(column in validation.table for column in variables_of(*term))
        ]
        return Measure(name, tuple(shared))
    formula = parse_formula(stated, one_sided=True)
    if formula.bars or formula.offsets or not formula.intercept:
        raise FormulaError(
            f"{name}={stated!r} must keep its intercept, and cannot hold random effects or "
            "offsets. To let it differ between groups, add a term such as C(examiner)."
        )
    if circular := set(formula.variables) & set(outcome.response.outcome_variables):
        raise FormulaError(f"{name} cannot depend on the outcome {listing(circular)}. Remove it.")
    for table in outcome.table, validation.table:
        require_columns(table, formula.variables, f"{name}={stated!r}")
    return Measure(name, formula.terms)


def _counts(name: str, stated: Any) -> tuple[int, int]:
    pair = list(stated) if isinstance(stated, Sequence | np.ndarray) else []
    if len(pair) == 2 and all(isinstance(x, Real) and float(x).is_integer() for x in pair):
        correct, total = map(int, pair)
        if 0 <= correct <= total and total > 0:
            return correct, total
    raise OptionError(
        f"{name}={stated!r} must be a formula such as '~ molar', a number, or whole counts "
        "(correct, total) such as (45, 50)."
    )


class AccuracyModels:
    """Both measures' designs, frozen on the main and validation rows together."""

    def __init__(
        self, measures: Sequence[Measure], source: Source, validation: Validation | None
    ) -> None:
        self.measures, self.validation = measures, validation
        self.imputations = source.imputations
        factors = tuple(f for measure in measures for term in measure.terms for f in term)
        self.variables = variables_of(*factors)
        main = source.model.table
        self.rows = len(main)
        categorical = {*declared_categorical(factors), *main.categorical}
        frames = [main.frame if self.imputations is None else self.imputations[0]]
        if validation and not validation.internal:
            frames.append(validation.table.frame)
        kinds = {name: kind for name, kind in main.kinds.items() if name in self.variables}
        for part in (Table(frame, kinds, categorical=categorical) for frame in frames):
            for name in self.variables:
                part.require_complete(part[name], "sensitivity or specificity depends on it")
        # A table needs a column, so without covariates the main one stands in.
        self.table = main
        if self.variables:
            stacked = pd.concat(frame.rename(columns=str)[list(self.variables)] for frame in frames)
            self.table = Table(stacked, kinds, categorical=categorical)
        self.designs = [Design(measure.terms, self.table) for measure in measures]

    @property
    def names(self) -> list[list[str]]:
        """Each measure's coefficients."""
        return [
            [f"{measure.name}: {term}" for term in design.names] if measure.known is None else []
            for measure, design in zip(self.measures, self.designs, strict=True)
        ]

    def values(self, k: int) -> tuple[Values, Values]:
        """The covariates of the main rows, in imputation ``k`` if any, and the validated ones."""
        stacked = self.table.values(self.variables)
        main = {name: values[: self.rows] for name, values in stacked.items()}
        if self.imputations is not None and k > 0:
            main = self.table.values_of(self.imputations[k], self.variables)
        for name in self.table.categorical.intersection(main):
            if not np.isin(main[name], self.table[name].support).all():
                raise DataError(
                    f"Some imputed values of {name!r} are not among its levels. Impute with "
                    f"kinds={{{name!r}: 'nominal'}}."
                )
        if self.validation and self.validation.internal:
            return main, {name: values[self.validation.rows] for name, values in main.items()}
        return main, {name: values[self.rows :] for name, values in stacked.items()}

    def readings(self, measure: Measure) -> tuple[FloatArray, FloatArray]:
        """Correct readings and all readings: by validated row, and last any published counts."""
        correct = total = np.empty(0)
        if self.validation and measure.uses(self.validation):
            rows, state = self.validation.rows, MEASURES[measure.name]
            total = (self.validation.truth[rows] == state).astype(float)
            correct = total * (self.validation.recorded[rows] == state)
        if measure.counts:
            correct, total = (
                np.append(correct, measure.counts[0]),
                np.append(total, measure.counts[1]),
            )
        return correct, total

    def arrays(
        self, k: int, intercept_sd: float, slope_sd: float
    ) -> list[tuple[Accuracy, FloatArray]]:
        """Each measure, standardised, with the matrix that takes it back to the user's units."""
        main, validated = self.values(k)
        parts = []
        for measure, design in zip(self.measures, self.designs, strict=True):
            if measure.known is not None:
                parts.append((Accuracy.fixed(measure.known, self.rows), np.empty((0, 0))))
                continue
            correct, total = self.readings(measure)
            _require_levels_validated(measure, design, main, validated)
            with np.errstate(all="ignore"):
                z = np.vstack(
                    [design.matrix(main, self.rows), design.matrix(validated, len(total))]
                )
            if len(undefined := np.array(design.names)[~np.isfinite(z).all(axis=0)]):
                raise DataError(
                    f"{listing(undefined)} is undefined for some imputed values. Impute with a "
                    "formula that holds it, so that they respect it."
                )
            to_units = standardiser(z, intercept=True)
            z_main, z_validated = np.split(z @ to_units, [self.rows])
            _require_estimable(measure, design, z_validated)
            prior_sd = np.append(intercept_sd, np.full(z.shape[1] - 1, slope_sd))
            parts.append((Accuracy(z_main, z_validated, correct, total, prior_sd), to_units))
        return parts

    def require_informative(self, recorded: FloatArray) -> None:
        """Refuse readings no better than chance, and fixed values that the data rule out."""
        shares = []
        for measure in self.measures:
            correct, total = (counts.sum() for counts in self.readings(measure))
            shares.append(measure.known or (correct / total if total else np.nan))
        if sum(shares) <= 1 + 1e-12:
            raise DataError(
                f"Sensitivity ({shares[0]:.3g}) plus specificity ({shares[1]:.3g}) is at most 1, "
                "so the recorded outcome is no better than chance. Check that it is coded like the "
                "true one, or supply better validation data."
            )
        for measure in self.measures:
            # Whatever the prevalence, wrong readings are at least this common.
            other = 1 - MEASURES[measure.name]
            seen = int((recorded == other).sum())
            if measure.known and special.bdtr(seen, len(recorded), 1 - measure.known) < 1e-3:
                raise DataError(
                    f"A {measure.name} of {measure.known:g} would by itself give about "
                    f"{1 - measure.known:.1%} of rows a {'positive' if other else 'negative'} "
                    f"reading, but only {counted(seen, 'row')} of {len(recorded):,} had one. It "
                    f"cannot hold for these data: supply a higher {measure.name}."
                )


def _require_levels_validated(
    measure: Measure, design: Design, main: Values, validated: Values
) -> None:
    for factor in (factor for block in design.blocks for factor in block.factors):
        unseen: list[Any] = []
        if isinstance(factor, Categorical):
            codes = np.setdiff1d(factor.codes(main), factor.codes(validated))
            unseen = [factor.levels[k] for k in codes]
        elif len(own := np.unique(factor.argument.evaluate(main))) == 2:
            unseen = [f"{x:g}" for x in np.setdiff1d(own, factor.argument.evaluate(validated))]
        if levels := listing(unseen):
            raise DataError(
                f"{factor.name!r} was never validated at {levels}, so the {measure.name} there is "
                f"unknown. Merge that with another level, code it alike in both data sets or, only "
                f"if it has no bearing on misreading, give {measure.name}= a formula without it."
            )


def _require_estimable(measure: Measure, design: Design, z: FloatArray) -> None:
    relations = dependence(gram(z)).relations
    if relations.size:
        involved = np.array(design.names)[1:][(np.abs(relations[1:]) > 1e-6).any(axis=1)]
        raise DataError(
            f"Among the validated rows, {listing(involved)} is constant or collinear, so its "
            f"effect on {measure.name} is unknown. Merge the levels that were never validated with "
            f"others or, only if it has no bearing on misreading, give {measure.name}= a formula "
            "without it."
        )
