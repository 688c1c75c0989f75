"""Checks the usual imputation models against the observed data, and relaxes those that fail."""

from dataclasses import replace
from itertools import chain

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import listing
from epimend.core.parallel import stream
from epimend.data.table import Table
from epimend.imputation.choice import is_linear, parameters
from epimend.imputation.predictors import label_of, predictors_of
from epimend.imputation.problem import Problem
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.stats.codes import compact, sum_by
from epimend.stats.misfit import FEWEST_ROWS, goes_with, is_crooked, is_irregular, residuals

MOST_ROWS = 5_000  # enough to see any departure that matters
ROWS_PER_PREDICTOR = 10
CURVE_SHARE = 0.01  # of the residual variance
STRONG_DIFFERENCE = 0.9  # between cases and the rest, in SDs of a covariate
HEAP = 0.1  # a share of the values that are all the same


def screened(problem: Problem, table: Table) -> Problem:
    if not problem.uncertain:
        return problem
    problem = _with_unordered_codes(problem, table)
    if problem.options.method == "emb":
        return problem
    return replace(_with_shapes_and_curves(problem), strong=_strong(problem))


def _some(rows: IntArray) -> IntArray:
    """The same rows under any seed; evenly spaced ones could all be cases, say."""
    return rows if len(rows) <= MOST_ROWS else stream(0).choice(rows, MOST_ROWS, replace=False)


def _columns(variable: Variable, rows: IntArray) -> FloatArray:
    """(k, rows), with NaN where nothing was recorded."""
    recorded = variable.recorded[rows]
    return np.where(np.isnan(recorded), np.nan, variable.columns(np.nan_to_num(recorded)))


def _with_unordered_codes(problem: Problem, table: Table) -> Problem:
    """A few repeated numbers may be a scale or mere labels; a scale goes straight with the rest."""
    options, variables, found = problem.options, dict(problem.variables), []
    stated = {*table.kinds, *options.models, *options.shifts}
    guessed = {
        name: variable
        for name in problem.auxiliary
        if isinstance(variable := variables[name], Discrete) and variable.numeric
        and name not in stated
    }  # fmt: skip
    for name, variable in guessed.items():
        rows = _some(np.flatnonzero(~np.isnan(variable.recorded)))
        others = (_columns(x, rows) for x in problem.variables.values() if x.name != name)
        codes = variable.recorded[rows].astype(np.intp)
        if is_crooked(codes, variable.support, chain.from_iterable(others)):
            variables[name] = replace(variable, ordered=False, numeric=False)
            found.append(name)
    if not found:
        return problem
    note = f"The codes of {listing(found, 12)} were taken as labels, as they do not act as a scale."
    return replace(problem, variables=variables, notes=(*problem.notes, note))


def _with_shapes_and_curves(problem: Problem) -> Problem:
    model, variables = problem.model, dict(problem.variables)
    outcomes = model.response.outcome_variables if model else ()
    covariates = _covariates(problem)
    width = sum(len(x.support) - 1 if isinstance(x, Discrete) else 1 for x in covariates)
    studies = len(problem.studies.labels) if problem.studies else 0
    width = max(width, parameters(problem)) + studies
    smooth = [x for x in covariates if isinstance(x, Continuous) and not len(x.rows)]
    terms = [p for p in predictors_of(problem) if p.role == "covariate" and p.own is None]
    curves: set[str] = set()
    for variable in covariates:
        if len(variable.rows) and (smooth or (model and isinstance(variable, Continuous))):
            rows = _some(np.flatnonzero(~np.isnan(variable.recorded)))
            if len(rows) >= max(FEWEST_ROWS, ROWS_PER_PREDICTOR * width):
                parts = [term.compute(problem.values)[:, rows] for term in terms]
                parts += [_columns(x, rows) for x in covariates if x is not variable]
                bent, variables[variable.name] = _examined(problem, variable, parts, smooth, rows)
                curves.update(bent)
    gaussian = model is not None and model.family == "gaussian"
    linear = gaussian and is_linear(problem)
    irregular = [label_of(x) for x in variables.values() if x.irregular]
    if linear and irregular and not _gaps_follow_the_outcome(problem):
        variables, irregular = problem.variables, []
    notes = problem.notes
    if irregular and model is not None and problem.options.method != "chained":
        notes += (f"Far from normal, so imputed in its own shape: {listing(irregular, 12)}.",)
    numbers = any(isinstance(problem.variables.get(name), Continuous) for name in outcomes)
    return replace(
        problem, variables=variables, notes=notes,
        shape_matters=gaussian and numbers and bool(irregular or not linear),
        curves=tuple(name for name in problem.variables if name in curves),
    )  # fmt: skip


def _examined(
    problem: Problem,
    variable: Variable,
    parts: list[FloatArray],
    smooth: list[Continuous],
    rows: IntArray,
) -> tuple[list[str], Variable]:
    """Those ``smooth`` covariates that it bends with, and the variable marked with its shape."""
    groups = _groups(problem, rows)
    X = _standardised(np.concatenate([np.zeros((1, len(rows))), *parts]).T, groups)
    X[:, 0] = 1
    own = _standardised(_columns(variable, rows).T, groups)
    errors = residuals(X, own)
    if not errors.std() > 1e-3:
        return [], variable
    bent = []
    if smooth:
        columns = np.array([x.recorded[rows] for x in smooth]).T
        squares = _standardised(columns**2, groups)
        # Matching, which serves when there is no formula, follows any curve in the fitted value.
        fitted = own - errors
        allowed = np.c_[X, fitted**2, fitted**3] if problem.model is None else X
        bends = goes_with(residuals(allowed, own), residuals(allowed, squares), CURVE_SHARE)
        bent = [x.name for x, bending in zip(smooth, bends, strict=True) if bending]
        errors = residuals(np.c_[X, squares[:, bends]], own) if bent else errors
    if isinstance(variable, Discrete) or variable.censoring is not None:
        return bent, variable
    sds = np.sqrt(np.bincount(groups, errors[:, 0] ** 2) / np.bincount(groups))
    scores = errors[:, 0] / np.maximum(sds, 1e-9)[groups]
    commonest = np.unique(variable.recorded[rows], return_counts=True)[1].max()
    heaped = commonest > HEAP * len(rows)
    return bent, replace(variable, irregular=bool(heaped) or is_irregular(scores, X))


def _gaps_follow_the_outcome(problem: Problem) -> bool:
    """If they do not, a joint normal model serves a linear one whatever the data's shape."""
    gaps = (np.isnan(x.recorded) for x in _covariates(problem))
    everyone = np.ones(problem.n, dtype=bool)
    return any(_goes_with_outcome(problem, gap * 1.0, everyone, 0) for gap in gaps if gap.any())


def _strong(problem: Problem) -> tuple[str, ...]:
    model = problem.model
    if problem.studies is None or model is None or model.family != "binomial":
        return ()
    explained = STRONG_DIFFERENCE**2 * np.nanvar(model.response.y.evaluate(problem.values))
    share = explained / (1 + explained)
    return tuple(
        x.name
        for x in _covariates(problem)
        if isinstance(x, Continuous) and len(x.rows)
        and _goes_with_outcome(problem, x.recorded, ~np.isnan(x.recorded), share)
    )  # fmt: skip


def _goes_with_outcome(problem: Problem, values: FloatArray, seen: BoolArray, share: float) -> bool:
    """Given the covariates that have no gaps."""
    assert problem.model is not None
    y = problem.model.response.y.evaluate(problem.values)
    rows = _some(np.flatnonzero(seen & ~np.isnan(y)))
    complete = [x for x in _covariates(problem) if not np.isnan(x.recorded).any()]
    if len(rows) < max(FEWEST_ROWS, parameters(problem)):
        return False
    parts = [y[rows], values[rows], *(_columns(x, rows) for x in complete)]
    columns = _standardised(np.vstack(parts).T, _groups(problem, rows))
    errors = residuals(np.c_[np.ones(len(rows)), columns[:, 2:]], columns[:, :2])
    return bool(goes_with(errors[:, :1], errors[:, 1:], share).any())


def _covariates(problem: Problem) -> list[Variable]:
    outcomes = problem.model.response.outcome_variables if problem.model else ()
    return [x for x in problem.variables.values() if x.name not in outcomes]


def _groups(problem: Problem, rows: IntArray) -> IntArray:
    studies = problem.studies
    return np.zeros(len(rows), dtype=np.intp) if studies is None else compact(studies.codes[rows])


def _standardised(columns: FloatArray, groups: IntArray) -> FloatArray:
    """(n, k) columns less their means in each group, which also fill their gaps."""
    if not columns.size:
        return columns
    seen = ~np.isnan(columns)
    means = sum_by(groups, np.where(seen, columns, 0)) / np.maximum(sum_by(groups, seen * 1.0), 1)
    centred = np.where(seen, columns - means[groups], 0)
    return centred / np.maximum(centred.std(axis=0), 1e-9 * np.abs(means).max(axis=0) + 1e-300)
