"""A model together with the complete, or completed, data to fit it to."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from epimend.analysis.adjustment import references_of
from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError, listing
from epimend.data.conditions import restrict_as_recorded
from epimend.data.design import Block
from epimend.data.factor_building import declared_categorical
from epimend.data.factors import Spline
from epimend.data.formula import is_levels_of, variables_of
from epimend.data.frames import as_frame
from epimend.data.groupings import holds_people, holds_studies
from epimend.data.table import Groups
from epimend.data.weights import with_weights
from epimend.facts.fact import Fact
from epimend.facts.model import (
    CompleteCases,
    EventsImputed,
    ImputedFor,
    LeftOutOfImputation,
    ModelFitted,
    OriginalsLacking,
    SilentGroups,
    TermsUnforeseen,
)
from epimend.imputation.imputations import Imputations
from epimend.imputation.record import STACKED
from epimend.imputation.stacked import unstacked
from epimend.models.basis import Basis
from epimend.models.fit import require_several
from epimend.models.model import Model, Specification
from epimend.models.sampling import require_as_declared
from epimend.models.summary import Summary


@dataclass(frozen=True)
class Source:
    model: Model
    rows: IntArray
    basis: Basis
    imputations: Imputations | None = None
    facts: tuple[Fact, ...] = ()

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
            if not table.frame.index.equals(old.frame.index):
                raise DataError(
                    "Each row was imputed as one person, but stands for several. Impute again, "
                    "with this formula and any counts=."
                )
            table.categorical |= old.categorical
            table.adopt(old[name] for name in imputations.cells)
            restrict_as_recorded(table, imputations.record.applies)
            fixed: tuple[str | None, ...] = (
                weights,
                specification.cluster,
                specification.survey_strata,
                study,
            )
            fixed += specification.formula.groups
            if varying := [name for name in imputations.record.unrecorded if name in fixed]:
                raise DataError(
                    f"{listing(varying)} differs between the imputations, but weights and groups "
                    "cannot. Sort every imputation's rows alike, or number them in a column .id."
                )
        require_as_declared(table, specification, specification.formula.variables)
        model = Model(specification, table)
        source = cls.prepared(model, imputations, study, complete_cases)
        if imputations is not None or len(source.rows) == len(table):
            return source
        # Levels and knots come from the rows analysed, as they would had the user dropped the rest.
        units, model = model.units, Model(specification, table.subset(source.rows))
        model.units = units and units.domain(source.rows)
        basis = replace(source.basis, table=model.table, model=model, whole=False)
        return cls(model, np.arange(len(source.rows)), basis, None, source.facts)

    @classmethod
    def prepared(
        cls, model: Model, imputations: Imputations | None, study: str | None, complete_cases: bool
    ) -> "Source":
        table, formula = model.table, model.formula
        stated = None if imputations is None else imputations.formula
        facts: list[Fact] = []
        gaps = {name: table[name].gaps & model.counted_rows() for name in model.formula.measured}
        if imputations is not None:
            require_several(len(imputations))
            for name in gaps.keys() & imputations.cells.keys():
                model.require_possible(name, imputations.cells[name].values)
                gaps[name][imputations.cells[name].rows] = False
        if imputations is not None and imputations.method != STACKED:
            known = {*imputations.record.variables, imputations.record.study}
            if imputations.cells and (others := tuple(x for x in gaps if x not in known)):
                facts.append(LeftOutOfImputation(others))
            facts += _unforeseen(model, imputations)
        lost = np.any(list(gaps.values()), axis=0)
        if lost.any():
            grouping = study or next(iter(formula.groups), None)
            named = grouping is None or holds_studies(grouping, formula, stated)
            by_column = tuple((name, int(gap.sum())) for name, gap in gaps.items() if gap.any())
            by_group = _losses_by_group(table.groups(grouping), lost) if grouping and named else ()
            losses = CompleteCases(int(lost.sum()), len(lost), by_column, grouping, by_group)
            if not complete_cases or lost.all():
                other = ", or ask for complete_cases=True (--complete-cases)" * (not lost.all())
                raise DataError(
                    f"Values are missing in {losses.losses(True)} Impute them with analyze() or "
                    f"impute(){other}."
                )
            facts.append(losses)
        basis = replace(
            Basis(table, ()) if imputations is None else imputations._basis,
            table=table,
            names=[name for name in formula.measured if name != study],
            model=model,
            study=study if study and holds_studies(study, formula, stated) else None,
        )
        return cls(model, np.flatnonzero(~lost), basis, imputations, tuple(facts))

    def without_silent_groups(self, study: str | None) -> "Source":
        """For a one-stage model: drop groups that cannot move any estimate but their own.

        One without events has an infinite intercept, at which its rows add nothing to the
        likelihood, so leaving them out is exact.
        """
        source, formula = self, self.model.formula
        declared = [x for x in (study, *formula.groups) if x and formula.models(x)][:1]
        penalised = self.model.specification.penalty is not None
        others = [] if penalised else declared_categorical(formula.factors)
        for name in dict.fromkeys([*declared, *others]):
            source = source._without_silent(name, is_grouping=name in declared)
        return source

    def _without_silent(self, name: str, is_grouping: bool) -> "Source":
        model, formula = self.model, self.model.formula
        own_intercepts = any(len(x) == 1 and is_levels_of(x[0], name) for x in formula.terms)
        if model.table[name].missing.any() or not (is_grouping or own_intercepts):
            return self
        values, y = model.table[name].values, model.response.y.evaluate(model.values())
        levels, codes = model.table[name].support, model.table[name].support.searchsorted(values)
        used = np.zeros(len(y), dtype=bool)
        used[self.rows] = model.counted_rows()[self.rows]
        kinds = [~np.isnan(y), *(model.response.needed_outcomes(y) if own_intercepts else ())]
        silent = np.any([np.bincount(codes, used & kind) == 0 for kind in kinds], axis=0)
        labels = tuple(map(model.table[name].label, levels[silent]))
        if not labels or (~silent).sum() < 2:
            return self
        moved = not _references(model, name).isdisjoint(labels)
        # The first term is taken for the exposure, whose contrasts must keep their reference.
        if moved and not is_grouping and name in variables_of(*formula.terms[0]):
            return self
        dropped, table = silent[codes], model.table.subset(np.arange(len(y)))
        table.adopt([replace(table[name], values=np.where(dropped, np.nan, values))])
        rows = self.rows[~dropped[self.rows]]
        stated = None if self.imputations is None else self.imputations.formula
        named = holds_studies(name, formula, stated) and not holds_people(name, np.bincount(codes))
        model = Model(model.specification, table)
        model.units = self.model.units
        reference = min(_references(model, name)) if moved and named else None
        shown = labels if named else ()
        fact = SilentGroups(name, len(labels), len(self.rows) - len(rows), shown, reference)
        return replace(self, model=model, rows=rows, facts=(*self.facts, fact))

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
        about = replace(about, basis=self.basis)
        if self.imputations is None:
            return about.adding(*self.facts)
        record, response = self.imputations.record, self.model.response
        facts = [*self.facts, *record.facts]
        if record.formula not in (None, self.model.formula.text):
            facts.insert(len(self.facts), ImputedFor(record.formula or ""))
        if self.inexact:
            facts.append(OriginalsLacking(tuple(self.inexact)))
        if response.counts_events and not set(self.changing).isdisjoint(response.outcome_variables):
            own = (
                replace(x, outcome_imputed=True) if isinstance(x, ModelFitted) else x
                for x in about.facts
            )
            about, facts = replace(about, facts=tuple(own)), [*facts, EventsImputed()]
        return about.adding(*facts)


def recorded_study(data: Any) -> str | None:
    return data.record.study if isinstance(data, Imputations) else None


def _losses_by_group(groups: Groups, lost: BoolArray) -> tuple[tuple[str, int, int], ...]:
    counts, sizes = np.bincount(groups.codes, lost), np.bincount(groups.codes)
    return tuple((groups.labels[k], int(counts[k]), int(sizes[k])) for k in np.flatnonzero(counts))


def _references(model: Model, name: str) -> set[str]:
    return {x for block in model.design.involving([name]) for x in references_of(block)}


def _unforeseen(model: Model, imputations: Imputations) -> list[Fact]:
    """A note on what the analysis asks of imputed variables that their imputation did not know."""
    stated = imputations.formula
    foreseen = {frozenset(term) for term in stated.terms} if stated else set()
    blocks = model.design.involving(imputations.cells)
    if not model.response.is_survival or (stated and stated.survival):
        blocks = [x for x in blocks if frozenset(x.term) not in foreseen and _is_curved(x)]
    return [TermsUnforeseen(tuple(x.name for x in blocks))] if blocks else []


def _is_curved(block: Block) -> bool:
    (factor, *others) = block.factors
    return (
        bool(others)
        or isinstance(factor, Spline)
        or any(x.calls("^") for x in block.term[0].walk())
    )
