"""Weights that let the traced stand in for everyone lost to follow-up."""

import numpy as np
import pandas as pd
from scipy import special

from epimend.analysis.options import LinkageCall
from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, FormulaError
from epimend.core.options import takes
from epimend.data.formula import parse_formula
from epimend.data.quoting import takes_backticks
from epimend.data.table import Table
from epimend.models.families.outcomes import yes_or_no
from epimend.models.model import Model, Specification
from epimend.models.sample import Sample
from epimend.stats.regression import regress

NO_CHANCE = 1e-6


@takes_backticks
@takes(LinkageCall)
def linkage_weights(call: LinkageCall) -> pd.Series:
    """A weight for each person, for ``weights=`` (Schomaker and others 2015).

    Returns
    -------
    Series
        1 for those not lost, 0 for those lost and not traced, and for the traced the inverse of
        their chance of being so, from a logistic regression among the lost.

    Examples
    --------
    >>> import epimend as em
    >>> people = em.simulate.cohort(500, loss=True, seed=1).data
    >>> weights = em.linkage_weights(people, "traced ~ male", lost="lost")
    >>> round(weights.sum())
    500
    """
    data, lost, kinds = call.data, call.lost, call.kinds
    specification = Specification(parse_formula(call.formula), family="binomial")
    response, everyone = specification.formula.response, Table(data, kinds)
    if response is None or specification.formula.bars:
        raise FormulaError("Write the model of being traced as in 'traced ~ age + sex'.")
    is_lost = yes_or_no(everyone, lost)
    if (unknown := np.isnan(is_lost)).any():
        raise DataError(f"{lost} is missing in {everyone.name_rows(unknown)}. Say who was lost.")
    weights, rows = np.ones(len(everyone)), np.flatnonzero(is_lost)
    if len(rows):
        table = specification.table(everyone.frame.iloc[rows], kinds)
        for name in specification.formula.measured:
            table.require_complete(table[name], "the chance of being traced needs it for the lost")
        traced = yes_or_no(table, response)
        if not traced.any():
            raise DataError(f"Nobody who was lost was traced ({response}). Check how it is coded.")
        weights[rows] = 1 if traced.all() else traced / _chances(Model(specification, table))
    return pd.Series(weights, everyone.frame.index, name="linkage_weight")


def _chances(model: Model) -> FloatArray:
    """Only fitted values are needed, so a group in which all were traced is no obstacle."""
    sample = Sample.of(model, model.values(), np.arange(len(model.table)))
    eta = sample.matrix.X @ regress(sample.likelihood, sample.matrix.X).coef
    offset = model.response.offset(model.values())
    chances = special.expit(eta if offset is None else eta + offset)
    if (hopeless := ~(chances > NO_CHANCE)).any():
        raise DataError(
            f"Nobody like the lost in {model.table.name_rows(hopeless)} was traced, so no weight "
            f"can stand in for them. Merge categories or drop terms in {model.formula.text!r}."
        )
    return chances
