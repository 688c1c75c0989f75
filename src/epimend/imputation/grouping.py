"""Finds the rows that belong together, and the column that orders each person's."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import EpimendError
from epimend.data.design import Design
from epimend.data.factors import Categorical
from epimend.data.formula import Term, variables_of
from epimend.data.groupings import holds_people
from epimend.data.table import Table
from epimend.imputation.options import Options
from epimend.imputation.repeats import Repeats
from epimend.models.model import Model
from epimend.stats.codes import FEWEST_REPEATS, compact

MOST_STRATA_AS_PREDICTORS = 100
FEWEST_SETS, LARGEST_SET = 15, 15
SMALLEST_STUDY = 30  # rows; smaller groups of a mixed model are people or households
MOST_COMMON_TIMES = 24
MOST_SLOPES = 2  # that the outcome gets unasked, where nothing orders the rows
ODD_ROWS = 0.02  # the share that may repeat a time, or be out of order


def are_studies(name: str, sizes: IntArray) -> bool:
    """Whether the groups of a mixed model are."""
    return not holds_people(name, sizes) or bool(np.median(sizes) >= SMALLEST_STUDY)


def are_sets(stratum: Categorical, model: Model) -> bool:
    """Whether strata are too many or too small to have a column each."""
    count = len(stratum.levels)
    small = count >= FEWEST_SETS and len(model.table) < LARGEST_SET * count
    return small or count > MOST_STRATA_AS_PREDICTORS


def repeats_of(
    table: Table, model: Model | None, options: Options, cluster: str | None, trend: Design | None
) -> Repeats | None:
    if trend is None and model is not None and (sets := _matched_sets(model, options)):
        return sets
    bars = model.formula.bars if model else ()
    if bars:
        every = [table.groups(*names) for bar in bars for names in bar.groups]
        groups = max(every, key=lambda each: len(each.labels))
        name, codes = groups.name, groups.codes
    elif cluster is not None:
        # Studies often number their participants alike.
        name, codes = (
            cluster,
            table.groups(*dict.fromkeys(filter(None, (options.study, cluster)))).codes,
        )
    else:
        return None
    terms = list(dict.fromkeys(term for bar in bars for term in bar.terms))
    time = trend.variables[0] if trend else None
    if time is None and not (model and model.response.is_survival):
        time = _time(table, model, options, codes, terms)
    if model is not None and time is None and not bars:
        terms = _varying_terms(model, Repeats(name, codes))
    slopes = Design(terms, table) if terms else None
    return Repeats(name, codes, time, None if time is None else table[time].values, slopes)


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
    """One of the formula's, or where outcomes are missing any column that numbers the visits."""
    outcome = model.response.outcome_variables if model else ()
    own = [*variables_of(*(x for term in slopes for x in term)), *options.auxiliary]
    own += model.formula.measured if model else ()
    dropped = any(table[name].missing.any() for name in outcome)
    others = list(table.names) if dropped or model is None else []
    barred = {*outcome, *options.ignore, *options.errors}
    candidates = (x for x in dict.fromkeys([*own, *others]) if x in table and x not in barred)
    found = {name: kind for name in candidates if (kind := _orders(table, name, codes))}
    usable = [
        name
        for name, kind in found.items()
        if name in own or kind == "visits" or table[name].storage == "date"
    ]
    # The treatment of a crossover trial also differs at each visit, but is in no order.
    return min(usable, key=lambda name: not _ascends(table[name].values, codes), default=None)


def _orders(table: Table, name: str, codes: IntArray) -> str | None:
    """ "visits" or "times", if the column tells apart the rows of each group."""
    series, mates = table.series(name), len(codes) - codes.max() - 1
    if mates < FEWEST_REPEATS or series.hasnans:
        return None
    try:
        own, distinct = pd.factorize(series)
        if len(codes) - len(pd.unique(codes * len(distinct) + own)) > ODD_ROWS * mates:
            return None
        column = table[name]
    except (EpimendError, TypeError):  # it need not be a column that an analysis could use
        return None
    if column.missing.any():
        return None
    if len(distinct) <= min(MOST_COMMON_TIMES, len(codes) / 3):
        return "visits"
    rises = column.storage != "labels" and _ascends(column.values, codes)
    return "times" if rises or column.storage == "date" else None


def _ascends(values: FloatArray, codes: IntArray) -> bool:
    order = np.argsort(codes, kind="stable")
    steps = np.diff(values[order])[np.diff(codes[order]) == 0]
    return bool(min(np.mean(steps < 0), np.mean(steps > 0)) <= ODD_ROWS)


def _varying_terms(model: Model, repeats: Repeats) -> list[Term]:
    """Single columns that vary within groups; those of interactions first."""
    if model.response.is_survival or len(repeats.codes) < 3 * repeats.count:
        return []
    blocks, values = model.design.blocks, model.values()
    crossed = _names(block.term for block in blocks if len(block.term) > 1)
    chosen = [
        block
        for block in blocks
        if block.width == len(block.term) == 1
        and not any(model.table[name].missing.any() for name in block.variables)
        and repeats.varies(block.basis(values))[0]
    ]
    chosen.sort(key=lambda block: block.variables.isdisjoint(crossed))
    return [block.term for block in chosen[:MOST_SLOPES]]


def _names(terms: Iterable[Term]) -> tuple[str, ...]:
    return variables_of(*(factor for term in terms for factor in term))
