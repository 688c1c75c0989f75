"""Which covariates each study never measured, and the models that remain without them."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from epimend.core.arrays import IntArray
from epimend.core.errors import DataError
from epimend.data.design import Block
from epimend.data.factors import Categorical
from epimend.data.formula import Formula, variables_of
from epimend.data.table import Groups, Table
from epimend.models.model import Model


def unmeasured_by_study(model: Model, studies: Groups) -> list[frozenset[str]]:
    names, table = model.formula.measured, model.table
    absent = {name: np.bincount(studies.codes, ~table[name].missing) == 0 for name in names}
    return [
        frozenset(name for name in names if absent[name][k]) for k in range(len(studies.labels))
    ]


def model_without(model: Model, names: Collection[str], table: Table | None = None) -> Model:
    """The model less every term that needs those variables, on the same table or another."""
    if not names and table is None:
        return model
    formula = _formula_without(model.formula, set(names)) if names else model.formula
    return Model(replace(model.specification, formula=formula), table or model.table)


def model_of_studies(model: Model, rows: IntArray, study: str) -> Model:
    """The model for some studies' rows, with terms that mean what they do in all the data."""
    part = model_without(model, (), model.table.subset(rows))
    for k, (own, whole) in enumerate(zip(part.design.blocks, model.design.blocks, strict=True)):
        if study in own.variables:
            continue
        if references_of(own) != references_of(whole):
            raise DataError(
                f"These studies lack the reference level of {whole.name}. Choose one that they "
                "have, with ref=."
            )
        if own.labels == whole.labels:  # so knots and quantiles carry over
            part.design.blocks[k] = replace(own, factors=whole.factors)
    return part


def references_of(block: Block) -> list[str]:
    factors = [factor for factor in block.factors if isinstance(factor, Categorical)]
    return [factor.levels[k] for factor in factors for k in factor.references]


def _formula_without(formula: Formula, names: set[str]) -> Formula:
    def kept(terms: tuple) -> tuple:
        return tuple(term for term in terms if names.isdisjoint(variables_of(*term)))

    return replace(
        formula,
        text=f"{formula.text}, without {', '.join(sorted(names))}",
        terms=kept(formula.terms),
        strata=tuple(stratum for stratum in formula.strata if names.isdisjoint(stratum.variables)),
        bars=tuple(replace(bar, terms=kept(bar.terms)) for bar in formula.bars),
    )
