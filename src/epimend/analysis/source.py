"""A model together with the complete, or completed, data to fit it to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError, counted, listing
from epimend.data.conditions import restrict_as_recorded
from epimend.data.design import Block
from epimend.data.factors import Spline
from epimend.data.formula import is_levels_of
from epimend.data.frames import as_frame
from epimend.data.groupings import STUDY_LIKE
from epimend.data.weights import with_weights
from epimend.imputation.imputations import STACKED, Imputations
from epimend.imputation.stacked import unstacked
from epimend.models.fit import require_several
from epimend.models.model import Model, Specification
from epimend.models.result import Summary


@dataclass(frozen=True)
class Source:
    model: Model
    rows: IntArray
    imputations: Imputations | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        data: Any,
        specification: Specification,
        kinds: Mapping[str, str] | None,
        study: str | None,
        complete_cases: bool,
    ) -> "Source":
        """``data`` is a data frame or imputations."""
        data = unstacked(data, kinds)
        imputations = data if isinstance(data, Imputations) else None
        # A copy, since a result reads its data again after the user may have changed them.
        frame = as_frame(data).copy() if imputations is None else imputations.table.frame
        frame, weights = with_weights(frame, specification.weights)
        specification = replace(specification, weights=weights)
        if imputations is None:
            table = specification.table(frame, kinds, study=study)
        else:
            old = imputations.table
            table = specification.table(frame, old.kinds | dict(kinds or {}), old.limits, study)
            table.categorical |= old.categorical
            table.adopt(old[name] for name in imputations.cells)
            restrict_as_recorded(table, imputations.record.applies)
            fixed = (weights, specification.cluster, study, *specification.formula.groups)
            if varying := [name for name in imputations.record.unrecorded if name in fixed]:
                raise DataError(
                    f"{listing(varying)} differs between the imputations, but weights and groups "
                    "cannot. Sort every imputation's rows alike, or number them in a column .id."
                )
        model = Model(specification, table)
        source = cls.prepared(model, imputations, study, complete_cases)
        if imputations is not None or len(source.rows) == len(table):
            return source
        # Levels and knots come from the rows analysed, as they would had the user dropped the rest.
        model = Model(specification, table.subset(source.rows))
        return cls(model, np.arange(len(source.rows)), None, source.notes)

    @classmethod
    def prepared(
        cls, model: Model, imputations: Imputations | None, study: str | None, complete_cases: bool
    ) -> "Source":
        table, notes = model.table, []
        gaps = {name: table[name].gaps & model.counted_rows() for name in model.formula.measured}
        if imputations is not None:
            require_several(len(imputations))
            for name in gaps.keys() & imputations.cells.keys():
                model.require_possible(name, imputations.cells[name].values)
                gaps[name][imputations.cells[name].rows] = False
        if imputations is not None and imputations.method != STACKED:
            known = {*imputations.record.variables, imputations.record.study}
            if imputations.cells and (others := [name for name in gaps if name not in known]):
                notes.append(
                    f"{listing(others)} took no part in the imputation, which weakens its "
                    "association with imputed variables. Impute with this formula."
                )
            notes += _unforeseen(model, imputations)
        lost = np.any(list(gaps.values()), axis=0)
        if lost.any():
            counts = ", ".join(f"{name}: {gap.sum():,}" for name, gap in gaps.items() if gap.any())
            groups = study or next(iter(model.formula.groups), None)
            losses = f"{counted(lost.sum(), 'row')} of {len(lost):,} ({counts})."
            by_group = _losses_by_group(model, groups, lost) if groups else ""
            named = groups is None or holds_studies(groups, model, imputations)
            if not complete_cases or lost.all():
                other = ", or ask for complete_cases=True (--complete-cases)" * (not lost.all())
                raise DataError(
                    f"Values are missing in {losses}{by_group * named} Impute them with "
                    f"analyze() or impute(){other}."
                )
            notes.append(f"Complete cases only, leaving out {losses}{by_group * named}")
        return cls(model, np.flatnonzero(~lost), imputations, tuple(notes))

    def without_silent_studies(self, study: str | None) -> "Source":
        """For a one-stage model: drop studies that cannot move any estimate but their own.

        One without events has an infinite intercept, at which its rows add nothing to the
        likelihood, so leaving them out is exact.
        """
        model, formula = self.model, self.model.formula
        candidates = [
            study,
            *formula.groups,
            *(x for x in formula.variables if STUDY_LIKE.fullmatch(x)),
        ]
        study = next((name for name in candidates if name and formula.models(name)), None)
        if study is None or model.table[study].missing.any():
            return self
        groups, y = model.table.groups(study), model.response.y.evaluate(model.values())
        used = np.zeros(len(y), dtype=bool)
        used[self.rows] = model.counted_rows()[self.rows]

        def lacks(chosen: BoolArray) -> BoolArray:
            return np.bincount(groups.codes, used & chosen) == 0

        silent = lacks(~np.isnan(y))
        if model.family != "gaussian" and any(is_levels_of(x, study) for x in formula.factors):
            silent |= lacks(y > 0) | (lacks(y == 0) & (model.family == "binomial"))
        if not silent.any() or (~silent).sum() < 2:
            return self
        dropped, table = silent[groups.codes], model.table.subset(np.arange(len(y)))
        table.adopt([replace(table[study], values=np.where(dropped, np.nan, table[study].values))])
        why = "so those rows bear on no other estimate and have no intercept of their own."
        labels = listing(np.array(groups.labels)[silent], 12)
        note = f"The outcome never varies in {study} {labels}, {why}"
        if not holds_studies(study, model, self.imputations):
            count = counted(silent.sum(), "group")
            note = f"The outcome never varies in {count} of {study}, {why}"
        rows = self.rows[~dropped[self.rows]]
        model = Model(model.specification, table)
        return replace(self, model=model, rows=rows, notes=(*self.notes, note))

    @property
    def m(self) -> int:
        return 1 if self.imputations is None else len(self.imputations)

    @property
    def changing(self) -> list[str]:
        """The formula's variables that differ between imputations."""
        cells = self.imputations.cells if self.imputations is not None else {}
        return [name for name in self.model.formula.variables if name in cells]

    @property
    def inexact(self) -> list[str]:
        """The formula's variables of which stacked imputations did not keep the original."""
        record = self.imputations.record.inexact if self.imputations is not None else ()
        return [name for name in self.model.formula.variables if name in record]

    def values(self, k: int) -> dict[str, FloatArray]:
        imputed = {} if self.imputations is None else self.imputations.values(k, self.changing)
        return self.model.values() | imputed

    def describe(self, about: Summary) -> Summary:
        """Add where the data came from."""
        if self.imputations is None:
            return about.adding(notes=self.notes)
        record = self.imputations.record
        notes = [*self.notes, *record.notes]
        if self.inexact:
            notes.append(
                f"The stacked table lacks {listing(self.inexact)} as first recorded, so its gaps "
                "may be miscounted."
            )
        varies = not set(self.changing).isdisjoint(self.model.response.outcome_variables)
        if varies and self.model.family not in ("gaussian", "poisson"):
            notes.append("Outcomes were imputed; the count of events is the first imputation's.")
        return about.adding(record.methods, notes)


def recorded_study(data: Any) -> str | None:
    return data.record.study if isinstance(data, Imputations) else None


def holds_studies(name: str, model: Model | None, imputations: Imputations | None) -> bool:
    """The groups of a random effect may be people, so they count only if named as studies."""
    formulas = [model.formula] if model else []
    if imputations is not None and imputations.formula:
        formulas.append(imputations.formula)
    return bool(STUDY_LIKE.fullmatch(name)) or not any(name in each.groups for each in formulas)


def _losses_by_group(model: Model, name: str, lost: BoolArray) -> str:
    groups = model.table.groups(name)
    counts, sizes = np.bincount(groups.codes, lost).astype(int), np.bincount(groups.codes)
    parts = [f"{groups.labels[k]}: {counts[k]:,} of {sizes[k]:,}" for k in np.flatnonzero(counts)]
    return f" By {name}: {'; '.join(parts)}."


def _unforeseen(model: Model, imputations: Imputations) -> list[str]:
    """A note on what the analysis asks of imputed variables that their imputation did not know."""
    stated = imputations.formula
    foreseen = {frozenset(term) for term in stated.terms} if stated else set()
    blocks = model.design.involving(imputations.cells)
    if not model.response.is_survival or (stated and stated.survival):
        blocks = [x for x in blocks if frozenset(x.term) not in foreseen and _is_curved(x)]
    if not blocks:
        return []
    return [
        f"The imputation was not told of {listing(x.name for x in blocks)} as this model has "
        "them, which can weaken their estimates. Impute with this formula."
    ]


def _is_curved(block: Block) -> bool:
    (factor, *others) = block.factors
    return (
        bool(others)
        or isinstance(factor, Spline)
        or any(x.calls("^") for x in block.term[0].walk())
    )
