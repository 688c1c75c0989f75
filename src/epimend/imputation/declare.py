"""Builds each column's variable from the table and the user's options, and checks the two agree."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Real

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, OptionError, counted, listing, require_choice
from epimend.data.column import Column
from epimend.data.expression import Call, Expression, Name, parse_expression
from epimend.data.options import as_range
from epimend.data.scales import Scale, as_scale, domain, least_skewed, steadiest
from epimend.data.table import Table
from epimend.facts.columns import Skewed
from epimend.facts.fact import Fact
from epimend.facts.measurement import (
    AdditiveError,
    BeyondLimit,
    Calibrated,
    CellPriors,
    MisreadingLearnt,
    MisreadingStated,
)
from epimend.imputation.error_model import Misreading, Noise, check_accuracy
from epimend.imputation.errors import Error
from epimend.imputation.options import Options
from epimend.imputation.variables import Continuous, Discrete, Variable

FEWEST_VALIDATED = 5
_NAMED_SCALES = ("identity", "log", "log10", "sqrt", "logit")


@dataclass(frozen=True)
class Declared:
    variable: Variable
    values: FloatArray  # the table's encoding of the cells known exactly
    surrogate: Continuous | None = None  # the error-prone reading, where a gold standard exists
    facts: list[Fact] = field(default_factory=list)


@dataclass(frozen=True)
class Role:
    """What the analysis asks of a column."""

    uses: Sequence[Expression]  # the expressions in which it meets the column
    count: bool  # it is the outcome of a model of counts
    any_scale: bool  # the analysis model weighs its draws, on whatever scale they were made
    mates: IntArray | None = None  # the groups for which its model has random effects
    ordinal: bool = False  # it is the outcome of a model of ordered levels


def as_expression(text: str, columns: Sequence[str] | Table) -> Expression:
    """A column's exact name, however awkward, or else an expression."""
    return Name(text) if text in columns else parse_expression(str(text))


def declared_errors(options: Options, columns: Sequence[str]) -> dict[str, tuple[Scale, Error]]:
    """By column: the scale on which its error is additive, and what is known of that error."""
    errors: dict[str, tuple[Scale, Error]] = {}
    for key, value in options.errors.items():
        scale = as_scale(as_expression(key, columns))
        if scale is None or scale.name in errors:
            raise OptionError(
                f"Cannot use {key!r} in errors. Name each column once, alone or on a scale that "
                "can be undone, such as log(x), log10(x + 1), sqrt(x) or logit(x)."
            )
        errors[scale.name] = scale, value if isinstance(value, Error) else Error(sd=value)
    return errors


def declare(
    name: str,
    table: Table,
    options: Options,
    role: Role,
    error: tuple[Scale, Error] | None,
) -> Declared:
    column, model = table[name], options.models.get(name)
    if column.storage == "number" and (
        (role.count and column.kind != "binary") or model in ("linear", "count")
    ):
        column = replace(column, kind="continuous" if model == "linear" else "count")
    if role.ordinal and len(column.support) > 2 and name not in options.kinds:
        column = replace(column, kind="ordinal")
    priors = {row: prior for (row, target), prior in options.priors.items() if target == name}
    additive = error is not None and error[1].sensitivity is None and error[1].gold is None
    if column.discrete and (additive or priors):
        if column.storage != "number" or column.kind != "ordinal":
            raise OptionError(
                f"{name!r} holds categories, so an error SD or a normal prior does not fit it. "
                "Give Error(sensitivity=, specificity=) or Error(gold=)."
            )
    elif column.discrete:
        if name not in table.kinds and _only_picked_out(name, role.uses):
            column = replace(column, kind="nominal") if column.kind == "ordinal" else column
        return _discrete(column, table, error and error[1])
    elif error and error[1].sensitivity is not None:
        raise OptionError(f"Sensitivity and specificity need a two-valued column, unlike {name!r}.")
    scale = error[0] if error else _working_scale(column, options, role)
    if column.kind == "count":
        _check_counts(column, table)
    working = table.evaluate(scale.expression)
    known = working[~np.isnan(working)]
    if not len(known):
        raise DataError(f"Every value of {name!r} is beyond its detection limit. Remove it.")
    variable = Continuous(
        name, working, None, scale, known.mean(), known.std() or 1.0, count=column.kind == "count"
    )
    variable = replace(variable, recorded=(working - variable.centre) / variable.spread)
    variable = _confined(variable, column, table, options, role.uses)
    declared = Declared(variable, column.values)
    stated = {node for use in role.uses for node in use.walk()}
    chosen = error or name in options.scales or scale.expression in stated
    if scale.is_curved and len(variable.rows) and not chosen:
        declared.facts.append(Skewed(name, str(scale.expression)))
    if variable.censored.any():
        declared.facts.append(BeyondLimit(name, int(variable.censored.sum())))
    if error and error[1].gold is not None:
        if error[1].validation is None:  # another study's waits for the covariates
            declared = _with_gold(declared, variable, table, error[1].gold)
    elif error:
        declared = _with_noise(declared, variable, table, error[1])
    return _with_priors(declared, table, priors) if priors else declared


def _only_picked_out(name: str, uses: Sequence[Expression]) -> bool:
    """Whether the formula only tests for some of its codes, as in status == 2, with no order."""
    nodes = [node for use in uses for node in use.walk()]
    tests = [x for x in nodes if isinstance(x, Call) and x.function in ("==", "!=")]
    return 0 < sum(Name(name) in test.arguments for test in tests) == nodes.count(Name(name))


def _working_scale(column: Column, options: Options, role: Role) -> Scale:
    plain = Scale(Name(column.name))
    if column.name in options.scales:
        named = options.scales[column.name]
        require_choice("scales", named, _NAMED_SCALES)
        return plain if named == "identity" else Scale(Call(named, (plain.expression,)))
    if column.kind == "count":
        return plain
    # Outermost first, so that log(x) is found before x, also inside ns(log(x), 4).
    nodes = (node for use in role.uses for node in use.walk() if node.variables == (column.name,))
    first = next(filter(None, map(as_scale, nodes)), plain)
    if first.is_curved:
        return first
    free = role.any_scale and column.storage == "number"
    usual = least_skewed(column.name, column.observed) if free else plain
    if role.mates is None or column.storage != "number" or not column.gaps.any():
        return usual
    return steadiest(usual, column.observed, role.mates[~column.missing])


def _confined(
    variable: Continuous,
    column: Column,
    table: Table,
    options: Options,
    uses: Sequence[Expression],
) -> Continuous:
    def standardised(low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
        ends = (np.array(variable.scale.interval(low, high)) - variable.centre) / variable.spread
        return ends[0], ends[1]

    name = column.name
    ranges = [(-np.inf, np.inf), *(domain(use, name) for use in uses)]
    if name in options.bounds:
        ranges.append(as_range("bounds", name, options.bounds[name]))
        if (outside := (column.values < ranges[-1][0]) | (column.values > ranges[-1][1])).any():
            raise DataError(
                f"{name!r} lies outside its bounds {options.bounds[name]} in "
                f"{table.name_rows(outside)}. Correct those values, or widen the bounds."
            )
    if column.kind == "count":
        ranges.append((0, np.inf))
    low, high = standardised(np.max(ranges, axis=0)[:1], np.min(ranges, axis=0)[1:])
    variable = replace(variable, bounds=(low[0], high[0]))
    if column.low is None or column.high is None:
        return variable
    marked = np.isfinite(column.low) | np.isfinite(column.high)
    censoring = np.where(marked, standardised(column.low, column.high), [[-np.inf], [np.inf]])
    return replace(variable, censoring=(censoring[0], censoring[1]))


def _check_counts(column: Column, table: Table) -> None:
    if (wrong := (column.values < 0) | (column.values % 1 > 0)).any():
        raise DataError(
            f"{column.name!r} is to be imputed as a count, but is negative or fractional in "
            f"{table.name_rows(wrong)}. Correct those values, or treat it as continuous."
        )


def _companion(variable: Continuous, table: Table, name: str) -> FloatArray:
    """Another column that measures the same thing, on the variable's working scale."""
    values = table.evaluate(Name(name))
    working = variable.encode(values)
    if (undefined := ~np.isfinite(working) & ~np.isnan(values)).any():
        raise DataError(
            f"{name!r} has no value on the scale {variable.scale.expression} in "
            f"{table.name_rows(undefined)}. Give it in the same units as {variable.name!r}."
        )
    return working


def _with_noise(declared: Declared, variable: Continuous, table: Table, error: Error) -> Declared:
    n, label = len(table), variable.scale.expression.label
    recorded, repeats = variable.recorded, 0
    size: float | str
    if error.replicates is not None:
        others = [_companion(variable, table, name) for name in error.replicate_columns]
        every = np.array([recorded, *others])
        readings = (~np.isnan(every)).sum(axis=0).astype(float)
        recorded = np.nansum(every, axis=0) / np.where(readings > 0, readings, np.nan)
        squares = np.nansum((every - recorded) ** 2, axis=0)
        noise = Noise(np.zeros(n), readings=readings, squares=squares)
        if noise.df < FEWEST_VALIDATED or variable.censoring is not None:
            raise DataError(
                f"The error in {label} cannot be estimated: that needs {FEWEST_VALIDATED} or more "
                f"repeat measurements in {listing(error.replicate_columns)} (there are "
                f"{noise.df:.0f}), and no detection limit. Give an SD or a reliability instead."
            )
        sd = np.sqrt(squares.sum() / noise.df) * variable.spread
        size, repeats = float(f"{sd:.3g}"), int(noise.df)
    elif error.reliability is not None:
        noise = Noise(np.full(n, 1 - error.reliability), from_reliability=True)
        size = float(f"{np.sqrt(1 - error.reliability) * variable.spread:.3g}")
    elif isinstance(error.sd, str):
        sds = table.evaluate(Name(error.sd))
        if (unusable := variable.informed & ~(sds >= 0)).any():
            raise DataError(
                f"The error SD {error.sd!r} is missing or negative in {table.name_rows(unusable)} "
                f"where {variable.name!r} was measured. Fill it in; zero means exact."
            )
        noise = Noise(np.where(variable.informed, sds / variable.spread, 0) ** 2)
        size = error.sd
    else:
        noise = Noise(np.full(n, (np.float64(error.sd) / variable.spread) ** 2))
        size = float(np.float64(error.sd))
    total = np.nanvar(recorded)
    typical = noise.variance()[~np.isnan(recorded)].mean()
    if typical >= total:
        unit = variable.spread**2
        raise DataError(
            f"The error variance of {label} ({typical * unit:.3g}) reaches its observed variance "
            f"({total * unit:.3g}), which leaves no true variation. Was a variance given for an "
            "SD, or an SD on the raw scale for one on the log scale?"
        )
    fact = AdditiveError(label, size, 1 - typical / total, repeats)
    variable = replace(variable, recorded=recorded, noise=noise)
    return Declared(variable, declared.values, None, [*declared.facts, fact])


def _with_gold(declared: Declared, reading: Continuous, table: Table, gold: str) -> Declared:
    """The truth is an incomplete column that the reading predicts, so the reading may be biased."""
    true = _companion(reading, table, gold)
    validated = require_validated(reading.name, gold, ~np.isnan(true) & reading.informed)
    known = true[~np.isnan(true)] * reading.spread + reading.centre
    centre, spread = known.mean(), known.std() or 1.0

    def restated(working: FloatArray | float) -> FloatArray:
        return (working * reading.spread + reading.centre - centre) / spread

    bounds = (float(restated(reading.bounds[0])), float(restated(reading.bounds[1])))
    variable = Continuous(reading.name, restated(true), None, reading.scale, centre, spread)
    surrogate = replace(reading, name=f"{reading.name} (as recorded)")
    facts = [*declared.facts, Calibrated(reading.name, gold, validated)]
    return Declared(replace(variable, bounds=bounds), table[gold].values, surrogate, facts)


def validation_values(table: Table, name: str, error: Error) -> tuple[FloatArray, FloatArray]:
    """The true values and readings in another study's table, as this one encodes them."""
    theirs = Table(error.validation)
    if absent := [x for x in (name, error.gold) if x not in theirs]:
        raise DataError(
            f"The validation table has no column {listing(absent)}. It needs the reading under the "
            f"same name, {name!r}, beside the gold standard."
        )
    true, read = (
        table.values_of(pd.DataFrame({name: theirs.series(str(x))}), [name])[name]
        for x in (error.gold, name)
    )
    return true, read


def _counts(column: Column, table: Table, error: Error) -> FloatArray:
    """[true, recorded] in another study."""
    pairs = np.array(validation_values(table, column.name, error))
    pairs = pairs[:, ~np.isnan(pairs).any(axis=0)]
    _require_same_codes(column, str(error.gold), pairs.ravel())
    counts = np.zeros((len(column.support),) * 2)
    np.add.at(counts, tuple(column.support.searchsorted(pairs)), 1)
    if len(unseen := column.support[counts.sum(axis=1) == 0]):
        raise DataError(
            f"In the validation table, {error.gold!r} is never "
            f"{listing(map(column.label, unseen))}, so nothing shows how that level is misread. "
            "Merge it with another."
        )
    return counts


def _require_same_codes(column: Column, gold: str, true: FloatArray) -> None:
    if len(strays := np.setdiff1d(true[~np.isnan(true)], column.support)):
        raise DataError(
            f"The gold standard {gold!r} has values that {column.name!r} never takes: "
            f"{listing(strays.tolist())}. Code both alike."
        )


def require_validated(name: str, gold: str, both: np.ndarray) -> int:
    if both.sum() < FEWEST_VALIDATED:
        raise DataError(
            f"Only {counted(int(both.sum()), 'row')} have both {name!r} and its gold standard "
            f"{gold!r}; at least {FEWEST_VALIDATED} are needed. State the error directly instead."
        )
    return int(both.sum())


def _with_priors(declared: Declared, table: Table, priors: dict) -> Declared:
    """A prior acts as a measurement of the cell, carried to the working scale by its slope."""
    variable, index = declared.variable, table.frame.index
    assert isinstance(variable, Continuous)
    noise = variable.noise or Noise(np.zeros(len(table)))
    recorded, known = variable.recorded.copy(), noise.known.copy()
    readings = None if noise.readings is None else noise.readings.copy()
    for label, prior in priors.items():
        row = index.get_loc(label) if label in index else None
        if not isinstance(row, int | np.integer):
            raise OptionError(f"A prior names row {label!r}, but no single row has that label.")
        valid = np.shape(prior) == (2,) and all(isinstance(x, Real) for x in prior)
        mean, sd = prior if valid else (np.nan, np.nan)
        low, centre, high = variable.encode(mean + 1e-4 * sd * np.array([-1.0, 0, 1]))
        if not (sd > 0 and np.isfinite([low, high]).all()):
            raise OptionError(
                f"The prior for row {label!r} of {variable.name!r} must be (mean, sd) in that "
                f"column's own units, with a possible mean and a positive sd, not {prior!r}."
            )
        recorded[row], known[row] = centre, ((high - low) / 2e-4) ** 2
        if readings is not None:
            readings[row] = 0
    noise = replace(noise, known=known, readings=readings)
    declared.facts.append(CellPriors(variable.name, len(priors)))
    return replace(declared, variable=replace(variable, recorded=recorded, noise=noise))


def _discrete(column: Column, table: Table, error: Error | None) -> Declared:
    name, support = column.name, column.support

    def coded(values: FloatArray) -> FloatArray:
        return np.where(np.isnan(values), np.nan, np.searchsorted(support, values))

    ordered = column.kind == "ordinal"
    numeric = ordered and column.storage != "labels"
    variable = Discrete(name, coded(column.values), None, support, ordered, numeric)
    if error is None:
        return Declared(variable, column.values)
    misreading = Misreading(np.nan_to_num(variable.recorded, nan=-1).astype(np.intp), len(support))
    if error.gold is not None and error.validation is not None:
        counts, true = _counts(column, table, error), np.full(len(table), np.nan)
        validated = require_validated(name, error.gold, np.ones(int(counts.sum())))
        misreading = replace(misreading, counts=counts)
        if len(support) == 2:
            right = misreading.stated().diagonal()
            check_accuracy(name, right[1], right[0], float(np.mean(column.observed == support[1])))
        fact: Fact = MisreadingLearnt(name, error.gold, validated, elsewhere=True)
    elif error.gold is not None:
        true = table.values_of(pd.DataFrame({name: table.series(error.gold)}), [name])[name]
        _require_same_codes(column, error.gold, true)
        validated = require_validated(name, error.gold, ~np.isnan(true) & ~column.missing)
        fact = MisreadingLearnt(name, error.gold, validated)
    elif len(support) == 2 and error.sensitivity is not None and error.specificity is not None:
        positive = 1 if column.affirmative is None else column.affirmative
        share = np.mean(column.observed == support[positive])
        check_accuracy(name, error.sensitivity, error.specificity, float(share))
        pair = (error.specificity, error.sensitivity)
        misreading = replace(misreading, accuracy=(pair[1 - positive], pair[positive]))
        true = np.full(len(table), np.nan)
        stated = (tuple(map(int, x)) if isinstance(x, Sequence) else x for x in pair[::-1])
        fact = MisreadingStated(name, column.label(support[positive]), *stated)
    else:
        raise OptionError(f"Sensitivity and specificity need a two-valued column, unlike {name!r}.")
    variable = replace(variable, recorded=coded(true), misreading=misreading)
    return Declared(variable, true, None, [fact])
