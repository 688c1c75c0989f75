"""The study-level variables of a meta-regression, as a design matrix."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from epimend.analysis.meta.estimates import Estimates, as_pandas, columns_of, matched, refuse
from epimend.core.errors import DataError, FormulaError, OptionError, counted, listing
from epimend.data.design import Design
from epimend.data.design_matrix import DesignMatrix
from epimend.data.expression import Name
from epimend.data.factor_building import declared_categorical
from epimend.data.formula import parse_formula
from epimend.data.table import Table, as_frame
from epimend.stats.linalg import dependence


def moderator_matrix(
    moderators: Any, data: Any, given: Estimates, kinds: Mapping[str, str]
) -> DesignMatrix:
    """From a formula's right-hand side or names of columns in ``data``, or from the values."""
    formula = None
    if isinstance(moderators, str):
        if data is None:
            raise OptionError(f"moderators={moderators!r} names columns, so data= is needed too.")
        text = moderators if "~" in re.sub("`[^`]*`", "", moderators) else f"~ {moderators}"
        is_column = moderators in as_frame(data).columns
        formula = parse_formula(f"~ {Name(moderators)}" if is_column else text, one_sided=True)
        if formula.bars or formula.offsets:
            raise FormulaError("Moderators take no random effects or offsets. Remove them.")
        frame = as_frame(data)
    else:
        frame = _frame_of(moderators if data is None else columns_of(Table(data), moderators))
    frame, k = matched(frame, given.index, "moderators"), len(given.studies)
    if len(frame) != k:
        raise DataError(f"There are {k} estimates but moderators for {len(frame)} studies.")
    categorical = declared_categorical(formula.factors) if formula else ()
    kinds = {name: kind for name, kind in kinds.items() if name not in given.columns}
    table = Table(frame.set_axis(list(given.studies)), kinds, categorical=categorical)
    if formula:
        design = Design(formula.terms, table, formula.intercept)
    else:
        design = Design([(Name(name),) for name in table.names], table)
    if not design.blocks:
        raise FormulaError("The moderators name no variable. Add one, or leave them out.")
    for name in design.variables:
        if table[name].kind == "empty":
            raise DataError(f"The moderator {name!r} has no values at all. Remove it.")
        refuse(given.studies, table[name].missing, f"no value for the moderator {name!r}")
        if table[name].kind == "constant":
            raise DataError(f"The moderator {name!r} is the same in every study. Remove it.")
    matrix = DesignMatrix(design, table.values(design.variables), k)
    _require_estimable(matrix)
    return matrix


def _require_estimable(matrix: DesignMatrix) -> None:
    (k, p), names = matrix.X.shape, np.array(matrix.design.names)
    if k <= p:
        raise DataError(
            f"The meta-regression has {counted(p, 'coefficient')} but only {counted(k, 'study')}. "
            "Use fewer moderators."
        )
    relations = dependence(matrix.X.T @ matrix.X).relations
    if relations.size:
        involved = names[(np.abs(relations) > 1e-6).any(axis=1)]
        raise DataError(f"The moderators {listing(involved)} are collinear. Remove one.")


def _frame_of(moderators: Any) -> pd.DataFrame:
    moderators = as_pandas(moderators)
    if isinstance(moderators, pd.Series):
        return moderators.to_frame(moderators.name or "x1")
    if isinstance(moderators, pd.DataFrame | dict):
        return pd.DataFrame(moderators)
    frame = pd.DataFrame(moderators)
    return frame.set_axis([f"x{j + 1}" for j in range(frame.shape[1])], axis=1)
