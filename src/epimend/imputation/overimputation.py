"""A check on the imputation model: hide observed values, impute them, and compare.

After Amelia's overimputation diagnostic, but in bins, so that no one's own value is shown.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.errors import DataError
from epimend.core.parallel import stream
from epimend.data.expression import parse_expression
from epimend.data.formula import variables_of
from epimend.data.table import Table
from epimend.imputation.declare import declared_errors
from epimend.imputation.imputations import Imputations, Recipe
from epimend.imputation.imputer import Imputer
from epimend.imputation.options import Options, Structure
from epimend.imputation.posing import pose
from epimend.imputation.problem import Problem
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.models.model import Model, Specification

# A value that is exchangeable with 19 draws lies within their range 18 times in 20.
DRAWS, COVERAGE = 19, 0.9
SHARE_HIDDEN = 0.2
MOST_ROWS, ROWS_PER_STUDY = 5000, 200
FEWEST_PER_BIN, MOST_BINS = 10, 10
FEWEST_CYCLES = 10
_STREAM = 2**31  # a key that no imputation or study has


@dataclass(frozen=True)
class Overimputation:
    variables: pd.DataFrame  # hidden, and the coverage of 90% intervals if continuous
    bins: pd.DataFrame  # by variable: mean imputed, mean observed, and the SE of their difference
    description: str
    level: float = COVERAGE


def overimpute(imputations: Imputations) -> Overimputation:
    record, recipe = imputations.record, imputations.recipe or _recorded_recipe(imputations)
    rng = stream(record.seed, _STREAM)
    options = replace(
        recipe.options, priors={}, shifts={}, method=record.method, across=record.across or "auto",
        cycles=None if record.method == "emb" else max(record.cycles, FEWEST_CYCLES),
        applies={**recipe.options.applies, **record.applies}, derived=record.derived,
    )  # fmt: skip
    rows = _some_rows(imputations.table, record.study, recipe.structure.cluster, rng)
    table, spoilt = imputations.table.subset(rows), imputations.table.subset(rows)

    def model_of(own: Table) -> Model | None:
        return None if recipe.specification is None else Model(recipe.specification, own)

    problem = pose(table, model_of(table), options, recipe.structure)
    hidden = _choose(problem, table, rng)
    if not hidden:
        raise DataError("No imputed variable has enough plainly observed values to hide.")
    rules = [
        (x, parse_expression(text))
        for x, text in (*record.derived.items(), *record.applies.items())
    ]
    for name, chosen in hidden.items():
        # A derived column, or an answer to a further question, would give the value away.
        telling = [other for other, rule in rules if name in rule.variables]
        for column in (spoilt[source] for source in (*_sources(name, options, table), *telling)):
            spoilt.adopt([replace(column, values=np.where(chosen, np.nan, column.values))])
    imputer = Imputer(spoilt, model_of(spoilt), options, recipe.structure, record.seed)
    again = imputer.draw(DRAWS, None)
    variables, bins = {}, {}
    for name, chosen in hidden.items():
        variable = problem.variables[name]
        asked = variables_of(*(rule for other, rule in rules if other == name))
        own = np.flatnonzero(chosen & ~np.any([spoilt[x].missing for x in asked], axis=0))
        own = own if variable.units is None else np.unique(variable.units[own])
        draws = np.array([again.values(k, [name])[name][own] for k in range(DRAWS)])
        label, observed, draws = _comparable(variable, table, own, draws, rng)
        inside = (draws.min(axis=0) <= observed) & (observed <= draws.max(axis=0))
        variables[label] = len(own), inside.mean() if isinstance(variable, Continuous) else np.nan
        bins[label] = _binned(observed, draws, rng)
    summary = pd.DataFrame(variables.values(), list(variables), ["hidden", "coverage"])
    return Overimputation(
        summary.rename_axis("variable"),
        pd.concat(bins, names=["variable", "bin"]),
        _description(imputations, len(rows)),
    )


def _recorded_recipe(imputations: Imputations) -> Recipe:
    record, table = imputations.record, imputations.table
    formula = imputations.formula
    known = (record.study, *(formula.variables if formula else ()))
    others = [name for name in record.variables if name not in known]
    structure = Structure(record.study)
    options = Options(kinds=table.kinds, limits=table.limits)
    if formula is None:
        unused = [name for name in table.names if name not in (*others, *known)]
        return Recipe(None, replace(options, columns=others, ignore=unused), structure)
    return Recipe(Specification(formula), replace(options, auxiliary=others), structure)


def _some_rows(
    table: Table, study: str | None, cluster: str | None, rng: np.random.Generator
) -> IntArray:
    """Whole clusters, of a large table, so that the check takes little time."""
    studies = 0 if study is None else len(table.groups(study).labels)
    share = max(MOST_ROWS, ROWS_PER_STUDY * studies) / len(table)
    units = np.arange(len(table)) if cluster is None else table.groups(cluster).codes
    return np.flatnonzero((rng.random(units.max() + 1) < share)[units])


def _choose(problem: Problem, table: Table, rng: np.random.Generator) -> dict[str, BoolArray]:
    """Rows that share one measurement are hidden together."""
    response = problem.model.response if problem.model else None
    follow_up = response.outcome_variables if response and response.is_survival else ()
    hidden = {}
    for name, variable in problem.uncertain.items():
        # Values inside a detection limit are no random sample, and misread ones not the truth.
        unfair = variable.censoring or variable.misreading
        if unfair or name in follow_up or name in problem.surrogates or name not in table:
            continue
        units = np.arange(problem.n) if variable.units is None else variable.units
        chosen = (rng.random(problem.n) < SHARE_HIDDEN)[units] & ~np.isnan(variable.recorded)
        if (exempt := table[name].exempt) is not None:
            chosen &= ~exempt
        if problem.weights is not None:
            chosen &= np.isin(units, units[problem.weights > 0])
        if len(np.unique(units[chosen])) >= 2 * FEWEST_PER_BIN:
            hidden[name] = chosen
    return hidden


def _sources(name: str, options: Options, table: Table) -> tuple[str, ...]:
    """The columns that hold a variable's readings."""
    errors = declared_errors(options, list(table.names))
    if name not in errors:
        return (name,)
    error = errors[name][1]
    return (
        error.columns
        if error.gold and error.validation is None
        else (name, *error.replicate_columns)
    )


def _comparable(
    variable: Variable, table: Table, rows: IntArray, draws: FloatArray, rng: np.random.Generator
) -> tuple[str, FloatArray, FloatArray]:
    """A label, the hidden values and their imputations, on one scale."""
    recorded = variable.recorded[rows]
    if isinstance(variable, Discrete):
        level = 1 if len(variable.support) == 2 else np.bincount(recorded.astype(int)).argmax()
        value = variable.support[level]
        label = f"{variable.name} = {table[variable.name].label(value)}"
        return label, (recorded == level).astype(float), (draws == value).astype(float)
    assert isinstance(variable, Continuous)
    working = variable.encode(draws)
    if variable.noise is not None:  # the draws are of true values, but readings were hidden
        working = rng.normal(working, np.sqrt(variable.noise.variance()[rows]))
    observed, working = (variable.centre + variable.spread * x for x in (recorded, working))
    return variable.scale.expression.label, observed, working


def _binned(observed: FloatArray, draws: FloatArray, rng: np.random.Generator) -> pd.DataFrame:
    # Sorting by the draws that are then averaged would make the outer bins look too extreme.
    sorting, averaged = np.array_split(draws, 2)
    order = np.lexsort((rng.random(len(observed)), sorting.mean(axis=0)))
    # The model's own variance, as a bin's observed values may all be zero.
    variance = draws.var(axis=0, ddof=1) * (1 + 1 / len(averaged))
    count = np.clip(len(order) // (2 * FEWEST_PER_BIN), 2, MOST_BINS)
    rows = [
        (averaged[:, own].mean(), observed[own].mean(), np.sqrt(variance[own].sum()) / len(own))
        for own in np.array_split(order, count)
    ]
    return pd.DataFrame(rows, columns=["imputed", "observed", "se"])


def _description(imputations: Imputations, rows: int) -> str:
    where = f" in a random {rows:,} rows" if rows < len(imputations.table) else ""
    text = f"About {SHARE_HIDDEN:.0%} of the observed values{where} were hidden and imputed anew."
    if imputations.recipe is None:
        return (
            f"{text} These imputations keep only their formula, method and variables, so the check "
            "ran without any other options, such as a family, errors, weights or clusters."
        )
    if imputations.record.corrected:
        text += " Where these were noisy readings, the error was added back to the imputed values."
    return text
