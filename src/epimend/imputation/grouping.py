"""Finds the rows that belong together, and the column that orders each person's."""

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import EpimendError
from epimend.data.design import Design
from epimend.data.expression import Expression, Name
from epimend.data.factors import Categorical
from epimend.data.formula import Term, variables_in
from epimend.data.groupings import are_small_sets
from epimend.data.sampling_units import clusters_of
from epimend.data.table import Table
from epimend.facts.fact import Fact
from epimend.facts.model import VisitsAbsent
from epimend.imputation.longitudinal import time_design
from epimend.imputation.options import Options, Structure
from epimend.imputation.repeats import Repeats
from epimend.models.model import Model
from epimend.stats.codes import FEWEST_REPEATS, compact

MOST_STRATA_AS_PREDICTORS, ROWS_PER_STRATUM = 100, 20
MOST_COMMON_TIMES = 24
MOST_SLOPES = 2  # that the outcome gets unasked, where nothing orders the rows
GLIMPSE = 500
ODD_ROWS = 0.02  # the share that may repeat a time, or be out of order


def are_sets(stratum: Categorical, model: Model) -> bool:
    """Whether strata are too many or too small to have a column each."""
    count = len(stratum.levels)
    return are_small_sets(count, len(model.table)) or count > MOST_STRATA_AS_PREDICTORS


def repeats_of(
    table: Table, model: Model | None, options: Options, structure: Structure, trend: Design | None
) -> Repeats | None:
    bars = model.formula.bars if model else ()
    sets = _matched_sets(model, options) if trend is None and model is not None else None
    if sets and not bars:
        return sets
    others: list[Repeats] = []
    if bars:
        every = {names: table.groups(*names) for bar in bars for names in bar.groups}.values()
        factors = [Repeats(each.name, each.codes) for each in every]
        # A factor with a row to each group is only more residual variation.
        *others, main = sorted(
            [x for x in factors if x.recur] or factors[:1], key=lambda x: x.count
        )
        others += [sets] if sets and sets.name != main.name else []
        name, codes = main.name, main.codes
    elif (cluster := structure.cluster) is not None:
        groups = clusters_of(table, cluster, structure.study, structure.survey_strata)
        name, codes = cluster, groups.codes
        if structure.survey_strata and trend is None:  # a sampling unit's people are not visits
            return Repeats(name, codes)
    else:
        return None
    terms = list(dict.fromkeys(term for bar in bars for term in bar.terms))
    time = trend.variables[0] if trend else None
    if time is None and not (model and model.response.is_survival):
        time = _time(table, model, options, codes, terms)
    if model is not None and time is None and not bars:
        terms = _varying_terms(model, Repeats(name, codes))
    slopes = Design(terms, table) if terms else None
    times = None if time is None else table[time].values
    return Repeats(name, codes, time, times, slopes, others=tuple(others))


def visits_absent(model: Model, options: Options, structure: Structure) -> list[Fact]:
    """Drop-out can be imputed only in rows that are there. A mixed model needs none."""
    if structure.cluster is None or model.formula.bars or model.response.is_survival:
        return []
    trend = time_design(options.time, model.table) if options.time else None
    repeats = repeats_of(model.table, model, options, structure, trend)
    if repeats is None or repeats.times is None or not (repeats.time and repeats.visits):
        return []
    timed = trend is not None or repeats.time in model.formula.variables
    finished = len(np.unique(repeats.codes[repeats.times == repeats.times.max()]))
    if not timed or model.table[repeats.time].kind == "nominal" or finished == repeats.count:
        return []
    return [VisitsAbsent(repeats.name, repeats.time, repeats.count - finished, repeats.count)]


def design_predictors(
    table: Table, model: Model | None, options: Options, structure: Structure
) -> list[Expression]:
    """A survey's strata and weights, on which both the values and the gaps may depend."""
    if (strata := structure.survey_strata) is None:
        return []
    count, found = len(table.groups(strata).labels), []
    if count <= min(MOST_STRATA_AS_PREDICTORS, len(table) / ROWS_PER_STRATUM):
        found.append(strata)
    if (weights := structure.weights) is not None:
        by_stratum = pd.Series(table.weights(weights)).groupby(table.groups(strata).codes)
        found += [weights] if not found or by_stratum.nunique().max() > 1 else []
    barred = (*options.ignore, structure.study, *(model.formula.variables if model else ()))
    return [Name(x) for x in found if x not in barred and len(table[x].support) > 1]


def _matched_sets(model: Model, options: Options) -> Repeats | None:
    for stratum in model.response.strata:
        names = stratum.argument.variables
        known = not any(model.table[x].missing.any() or x in options.errors for x in names)
        if known and are_sets(stratum, model):
            return Repeats(names[0], compact(stratum.codes(model.values())), matched=True)
    return None


def _time(
    table: Table, model: Model | None, options: Options, codes: IntArray, slopes: list[Term]
) -> str | None:
    """One of the formula's, or else any column that numbers or dates the visits."""
    own = [*variables_in(slopes), *(model.formula.measured if model else ()), *options.auxiliary]
    barred = {
        *(model.response.outcome_variables if model else ()),
        *options.ignore,
        *options.errors,
    }
    if len(codes) - codes.max() - 1 < FEWEST_REPEATS:
        return None
    for names in (own, table.names):
        found = [x for x in names if x in table and x not in barred and _orders(table, x, codes)]
        if found:
            # The treatment of a crossover trial also differs at each visit, but is in no order.
            return min(found, key=lambda name: not _ascends(table[name].values, codes))
    return None


def _orders(table: Table, name: str, codes: IntArray) -> bool:
    """Whether it tells a group's rows apart, by a few common values or by rising with them."""
    series = table.series(name)
    try:
        for rows in (slice(GLIMPSE), slice(None)):
            own, distinct = pd.factorize(series.iloc[rows])
            groups = codes[rows]
            repeated = len(own) - len(pd.unique(groups * len(distinct) + own))
            if own.min() < 0 or repeated > ODD_ROWS * (len(own) - len(pd.unique(groups))) + 1:
                return False
        column = table[name]
    except (EpimendError, TypeError):  # it need not be a column that an analysis could use
        return False
    if column.missing.any():
        return False
    if len(distinct) <= min(MOST_COMMON_TIMES, len(codes) / 3) or column.storage == "date":
        return True
    counts_rows = series.is_monotonic_increasing or series.is_monotonic_decreasing
    return column.storage != "labels" and not counts_rows and _ascends(column.values, codes)


def _ascends(values: FloatArray, codes: IntArray) -> bool:
    order = np.argsort(codes, kind="stable")
    steps = np.diff(values[order])[np.diff(codes[order]) == 0]
    return bool(min(np.mean(steps < 0), np.mean(steps > 0)) <= ODD_ROWS)


def _varying_terms(model: Model, repeats: Repeats) -> list[Term]:
    """Single columns that vary within groups; those of interactions first."""
    if model.response.is_survival or len(repeats.codes) < 3 * repeats.count:
        return []
    blocks, values = model.design.blocks, model.values()
    crossed = variables_in(block.term for block in blocks if len(block.term) > 1)
    chosen = [
        block
        for block in blocks
        if block.width == len(block.term) == 1
        and not any(model.table[name].missing.any() for name in block.variables)
        and repeats.varies(block.basis(values))[0]
    ]
    chosen.sort(key=lambda block: block.variables.isdisjoint(crossed))
    return [block.term for block in chosen[:MOST_SLOPES]]
