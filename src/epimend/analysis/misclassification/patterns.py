"""Covariate patterns of the main data, and how the validation data's mix differs."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from epimend.analysis.misclassification.accuracy import AccuracyModels
from epimend.analysis.misclassification.problem import Problem
from epimend.core.arrays import FloatArray, IntArray
from epimend.data.column import Column
from epimend.data.formula import variables_of
from epimend.stats.misclassification.model import distinct_rows

MOST_PATTERNS = 500
MOST_LEVELS = 10  # a number with more values is shown at three of them


@dataclass(frozen=True)
class PatternDraws:
    labels: list[str]
    rows: IntArray  # main rows with each pattern
    chances: dict[str, FloatArray]  # (draws, patterns) by measure

    @property
    def at_most_chance(self) -> FloatArray:
        """The posterior probability that sensitivity plus specificity is at most 1."""
        return np.mean(np.sum(list(self.chances.values()), axis=0) <= 1, axis=0)


def pattern_draws(models: AccuracyModels, draws: pd.DataFrame) -> PatternDraws:
    """Sensitivity and specificity at the commonest patterns, of the first imputation if any."""
    main, _ = models.values(0)
    shown = {name: _representative(models, name, main[name]) for name in models.variables}
    first, pattern = distinct_rows(np.column_stack([np.zeros(models.rows), *shown.values()]))
    rows = np.bincount(pattern)
    common = np.sort(np.argsort(-rows, kind="stable")[:MOST_PATTERNS])
    values = {name: column[first[common]] for name, column in shown.items()}
    labels = [
        ", ".join(f"{name}={_label(models.table[name], values[name][k])}" for name in values)
        for k in range(len(common))
    ]
    chances = {}
    for measure, design, names in zip(models.measures, models.designs, models.names, strict=True):
        if measure.known is None:
            z = design.matrix(values, len(common))
            chances[measure.name] = special.expit(draws[names].to_numpy() @ z.T)
        else:
            chances[measure.name] = np.full((len(draws), len(common)), measure.known)
    return PatternDraws([label or "all rows" for label in labels], rows[common], chances)


def _representative(models: AccuracyModels, name: str, values: FloatArray) -> FloatArray:
    """Categories as they are; a continuous value as the median of its third."""
    labelled = models.table[name].storage == "labels" or name in models.table.categorical
    if labelled or len(np.unique(values)) <= MOST_LEVELS:
        return values
    sixths = np.quantile(values, np.arange(1, 6) / 6, method="lower")
    return sixths[::2][np.searchsorted(sixths[1::2], values)]


def _label(column: Column, value: float) -> str:
    return f"{value:.6g}" if column.storage == "number" else column.label(value)


def covariate_mix(problem: Problem, models: AccuracyModels) -> pd.DataFrame:
    """Means of the numbers and shares of the categories that both data sets have."""
    columns = ["main", "validation", "standardised_difference"]
    validation, main = problem.validation, problem.outcome.table
    lines = {}
    if validation is not None:
        factors = (factor for term in problem.outcome.formula.terms for factor in term)
        for name in dict.fromkeys([*variables_of(*factors), *models.variables]):
            if name not in validation.table:
                continue
            labelled = name in main.categorical or name in models.table.categorical
            ours = _indicators(main[name], labelled)
            theirs = _indicators(validation.table[name], labelled)[validation.rows]
            ours, theirs = ours.align(theirs, axis=1, fill_value=0.0)
            for line in ours:
                a, b = ours[line].dropna(), theirs[line].dropna()
                spread = np.sqrt((a.var(ddof=0) + b.var(ddof=0)) / 2)
                lines[line] = (
                    a.mean(),
                    b.mean(),
                    (b.mean() - a.mean()) / spread if spread else np.nan,
                )
    table = pd.DataFrame.from_dict(lines, orient="index", columns=pd.Index(columns), dtype=float)
    return table.rename_axis("covariate")


def _indicators(column: Column, labelled: bool) -> pd.DataFrame:
    if column.storage != "labels" and not labelled:
        return pd.DataFrame({column.name: column.values})
    levels = {f"{column.name}[{column.label(x)}]": column.values == x for x in column.support}
    return pd.DataFrame(levels, index=range(len(column.values)), dtype=float).mask(
        pd.Series(column.missing), axis=0
    )
