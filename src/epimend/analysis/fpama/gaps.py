"""Imputes sporadic gaps, together for the studies that measured the same variables."""

import numpy as np

from epimend.analysis.adjustment import model_without
from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError
from epimend.data.factor_building import build_factor
from epimend.data.table import Groups, Table
from epimend.facts.fact import Fact
from epimend.facts.studies import GapsImputedFirst
from epimend.imputation.imputer import Imputer
from epimend.imputation.options import Options, Structure
from epimend.models.model import Model


def completed_values(
    model: Model,
    studies: Groups,
    lacking: list[frozenset[str]],
    used: list[int],
    m: int,
    seed: int,
    workers: int | None,
) -> tuple[list[dict[str, FloatArray]], list[Fact], bool]:
    """Values with sporadic gaps imputed, how that was done, and whether studies shared models."""
    table, borrowed = model.table, False
    facts: list[Fact] = []
    completed = [model.values()]
    for number, names in enumerate(sorted({lacking[k] for k in used}, key=sorted)):
        members = [k for k in used if lacking[k] == names]
        rows = np.flatnonzero(np.isin(studies.codes, members))
        if not any(table[x].missing[rows].any() for x in model.formula.measured if x not in names):
            continue
        part = table.subset(rows)
        plain = _without_contrast(model, names, part)
        own = model_without(model, {*names, *plain}, part)
        structure = Structure.of(studies.name, own.specification)
        imputer = Imputer(own.table, own, Options(auxiliary=plain), structure, seed + number)
        imputations = imputer.draw(m, workers)
        completed = completed * (m // len(completed))
        for k, values in enumerate(completed):
            completed[k] = values | {name: values[name].copy() for name in imputations.cells}
            for name, cells in imputations.cells.items():
                completed[k][name][rows[cells.rows]] = cells.values[k]
        borrowed |= imputations.across != "within"
        how = imputations.record.facts
        facts.append(GapsImputedFirst(tuple(imputations.cells), len(members), how))
    return completed, facts, borrowed


def _without_contrast(model: Model, lacks: frozenset[str], part: Table) -> tuple[str, ...]:
    """Variables that vary too little in some studies for their bins or splines to be formed."""
    found: list[str] = []
    for factor in (x for x in model.formula.factors if lacks.isdisjoint(x.variables)):
        try:
            build_factor(factor, part)
        except DataError:
            found += factor.variables
    return tuple(dict.fromkeys(found))
