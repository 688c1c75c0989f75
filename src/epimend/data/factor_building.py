"""Makes each factor of a formula, taking its levels, cut points or knots from the data."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, FormulaError, listing, suggestion
from epimend.data.column import MOST_LABELS_QUOTED, Column
from epimend.data.encoding import MOST_ORDINAL_LEVELS
from epimend.data.expression import Call, Expression, Literal, Name
from epimend.data.factors import (
    Binned,
    BinnedByGroup,
    Categorical,
    Distinct,
    Factor,
    Nested,
    Numeric,
    PenalisedSpline,
    Spline,
    pair_codes,
)
from epimend.data.groupings import looks_like_ids
from epimend.data.splines import equally_spaced_basis, natural_basis
from epimend.data.suspects import unread_dates
from epimend.data.table import Table

MOST_LEVELS = 2_000
MOST_SPLINE_DF = 50
INTERVALS_PER_DF = 2.5
JUST_BEYOND, FAR_BEYOND = 1 + 1e-9, 1e9


def build_factor(expression: Expression, table: Table) -> Factor:
    if isinstance(expression, Call) and expression.function in _BUILDERS:
        builder, required, optional = _BUILDERS[expression.function]
        return builder(table, expression, **named_arguments(expression, required, optional))
    if isinstance(expression, Name) and (
        table[expression.name].storage == "labels" or table.kinds.get(expression.name) == "nominal"
    ):
        column = table[expression.name]
        is_many = column.name not in table.kinds and len(column.support) > MOST_ORDINAL_LEVELS
        if is_many and (problem := unread_dates(column)):
            raise DataError(problem)
        return _distinct(table, expression)
    table.evaluate(expression)
    return Numeric(expression.label, table.bind(expression))


def declared_categorical(factors: tuple[Expression, ...]) -> list[str]:
    """The columns that a formula itself declares to be categories."""
    calls = [f for f in factors if isinstance(f, Call) and f.function in ("C", "factor", "within")]
    return [name.name for call in calls for name in call.arguments if isinstance(name, Name)]


def named_arguments(
    call: Call, required: tuple[str, ...], optional: tuple[str, ...]
) -> dict[str, Expression]:
    names = (*required, *optional)
    given = dict(zip(names, call.arguments, strict=False)) | dict(call.keywords)
    all_used = len(given) == len(call.arguments) + len(call.keywords)
    if not (all_used and set(required) <= set(given) <= set(names)):
        usage = ", ".join([*required, *(f"{name}=" for name in optional)])
        raise FormulaError(f"Cannot read {call}; write it as {call.function}({usage}).")
    return given


def numbers(expression: Expression) -> FloatArray:
    """A number or a list of numbers, written out in the formula."""
    is_list = isinstance(expression, Call) and expression.function == "c"
    items = expression.arguments if isinstance(expression, Call) and is_list else (expression,)
    if not items or not all(isinstance(x, Literal) and isinstance(x.value, float) for x in items):
        raise FormulaError(f"Expected numbers, such as 3 or [25, 50], not {expression}.")
    return np.array([item.evaluate({}) for item in items])


def whole_number(expression: Expression, lowest: int, highest: int) -> int:
    value = numbers(expression)
    if len(value) != 1 or value[0] not in range(lowest, highest + 1):
        raise FormulaError(f"Expected a whole number from {lowest} to {highest}, not {expression}.")
    return int(value[0])


def observed_values(table: Table, x: Expression) -> FloatArray:
    values = table.evaluate(x)
    values = values[~np.isnan(values)]
    if not len(values) or values.min() == values.max():
        raise DataError(f"{x} does not vary, so it has no effect to estimate. Remove it.")
    return values


def _with_censored(table: Table, x: Expression, beyond: float) -> FloatArray:
    """The values of ``x``, with any past a detection limit put ``beyond`` it by that factor."""
    observed_values(table, x)  # refuses one that is undefined, or does not vary
    values = table.values(x.variables)
    for name in x.variables:
        column = table[name]
        if column.low is not None and column.high is not None:
            inside = np.where(np.isfinite(column.low), _above(column.low, beyond), column.values)
            values[name] = np.where(np.isfinite(column.high), -_above(-column.high, beyond), inside)
    with np.errstate(all="ignore"):
        return table.bind(x).evaluate(values)


def _above(limits: FloatArray, factor: float) -> FloatArray:
    """Without crossing zero, which a log would not survive."""
    return np.where(limits == 0, factor - 1, limits * factor ** np.sign(limits))


def distinct_values(table: Table, x: Expression) -> Distinct:
    """One level for each value that ``x`` takes."""
    column = table[x.name] if isinstance(x, Name) else Column(x.label, "", table.evaluate(x))
    levels = tuple(map(column.label, column.support))
    argument = x if isinstance(x, Name) else table.bind(x)
    return Distinct(x.label, argument, levels, (0,), column.support)


def refuse_ids(factor: Categorical, rows: int) -> None:
    if looks_like_ids(len(factor.levels), rows) or len(factor.levels) > MOST_LEVELS:
        raise DataError(
            f"{factor.name!r} has {len(factor.levels):,} different values, so it looks like an ID "
            "or free text and cannot be a term. Remove it, or group its values into fewer "
            "categories, as cut() does."
        )


def _distinct(table: Table, x: Expression) -> Distinct:
    factor = distinct_values(table, x)
    refuse_ids(factor, len(table))
    return factor


def _with_reference(factor: Any, ref: Expression | None) -> Any:
    if ref is None:
        return factor
    word = str(ref.value) if isinstance(ref, Literal) and isinstance(ref.value, str) else str(ref)
    if word not in factor.levels:
        few = len(factor.levels) <= MOST_LABELS_QUOTED
        hint = suggestion(word, factor.levels) if few else "Check its spelling."
        raise DataError(f"{factor.name} has no level {word!r}. {hint}")
    return replace(factor, references=(factor.levels.index(word),))


def _categories(table: Table, call: Call, x: Expression, ref: Expression | None = None) -> Factor:
    if x.calls("cut", "tertiles", "quantiles"):
        return _with_reference(build_factor(x, table), ref)
    return _with_reference(replace(_distinct(table, x), name=f"{call.function}({x})"), ref)


def _cut(
    table: Table,
    call: Call,
    x: Expression,
    breaks: Expression,
    right: Expression | None = None,
    ref: Expression | None = None,
) -> Factor:
    points, values = numbers(breaks), _with_censored(table, x, FAR_BEYOND)
    values = values[np.isfinite(values)]
    if not breaks.calls("c") or (np.diff(points) <= 0).any():
        raise FormulaError(f"In {call}, list the cut points in rising order, as in [25, 50].")
    closed = right is None or bool(numbers(right)[0])
    # The outer bins are open, so R's outer limits, as in c(0, 25, Inf), add nothing.
    outer = (points < values.min()) | (points > values.max())
    outer |= points == (values.max() if closed else values.min())
    if len(points) > 2 and outer[-1]:
        outer[0] |= points[0] == values.min()
    if outer.all():
        raise DataError(
            f"In {call}, no cut point lies within the values ({values.min():g} to "
            f"{values.max():g}). Give the points on the scale of {x}."
        )
    points = points[~outer]
    below, above = ("<=", ">") if closed else ("<", ">=")
    middle = [f"{a:g} to {b:g}" for a, b in pairwise(points)]
    levels = (f"{below}{points[0]:g}", *middle, f"{above}{points[-1]:g}")
    return _with_reference(Binned(f"cut({x})", table.bind(x), levels, (0,), points, closed), ref)


def _quantiles(
    table: Table,
    call: Call,
    x: Expression,
    n: Expression | None = None,
    by: Expression | None = None,
    ref: Expression | None = None,
) -> Factor:
    count = 3 if n is None else whole_number(n, 2, 100)
    shares = np.arange(1, count) / count
    values = _with_censored(table, x, JUST_BEYOND)
    overall = np.nanquantile(values, shares)
    common = (f"{call.function}({x})", table.bind(x), tuple(map(str, range(1, count + 1))), (0,))
    if by is None:
        return _with_reference(Binned(*common, overall, True), ref)
    group = distinct_values(table, by)
    codes = np.where(np.isnan(values), -1, group.codes(table.values(by.variables)))
    # A group that never measured x has only the overall cut points to go by.
    breaks = [
        np.quantile(values[codes == code], shares) if (codes == code).any() else overall
        for code in range(len(group.levels))
    ]
    return _with_reference(BinnedByGroup(*common, group, np.array(breaks)), ref)


def _within(table: Table, call: Call, x: Expression, by: Expression) -> Factor:
    inner, outer = _distinct(table, x), distinct_values(table, by)
    pairs = np.unique(pair_codes(inner, outer, table.values(call.variables)))
    pairs = pairs[pairs < len(outer.levels) * (len(inner.levels) + 1)]  # rows in no group
    parents, children = np.divmod(pairs, len(inner.levels) + 1)
    unrecorded = children == len(inner.levels)
    partly = np.intersect1d(parents[unrecorded], parents[~unrecorded])
    if len(partly):
        raise DataError(
            f"{x.label!r} is missing for only some rows of {by.label} "
            f"{listing(outer.levels[k] for k in partly)}. Fill it in, or leave it empty throughout."
        )
    names = (*inner.levels, "")
    levels = tuple(f"{outer.levels[a]}:{names[b]}" for a, b in zip(parents, children, strict=True))
    firsts = tuple(np.flatnonzero(np.diff(parents, prepend=-1)).tolist())
    return Nested(x.label, inner.argument, levels, firsts, inner, outer, pairs)


def _natural_spline(
    table: Table,
    call: Call,
    x: Expression,
    df: Expression | None = None,
    knots: Expression | None = None,
    **boundary: Expression,
) -> Factor:
    values = observed_values(table, x)
    ends = np.array([values.min(), values.max()])
    if boundary:
        ends = numbers(boundary["Boundary.knots"])
    if len(ends) != 2 or (df is None) == (knots is None):
        raise FormulaError(f"In {call}, give either df= or knots=, as in ns({x}, df=4).")
    if df is not None:
        inside = values[(values >= ends[0]) & (values <= ends[1])]
        shares = np.linspace(0, 1, whole_number(df, 1, MOST_SPLINE_DF) + 1)[1:-1]
        interior = np.quantile(inside, shares) if len(inside) else ends
    elif knots is not None:
        interior = np.sort(numbers(knots))
    every = np.concatenate([ends[:1], interior, ends[1:]])
    if not np.isfinite(every).all() or (np.diff(every) <= 0).any():
        raise DataError(
            f"The knots of {call} must differ and lie between {ends[0]:g} and {ends[1]:g}. "
            "Lower df, or list the knots."
        )
    return Spline(f"ns({x})", table.bind(x), natural_basis(interior, ends))


def _penalised_spline(
    table: Table, call: Call, x: Expression, **options: Expression
) -> PenalisedSpline:
    given = {name: numbers(value) for name, value in options.items()}
    values = np.sort(observed_values(table, x))
    ends = given.pop("Boundary.knots", values[[0, -1]])
    df, theta = (float(given.get(*default)[0]) for default in (("df", [4]), ("theta", [0.5])))
    if any(len(value) > 1 for value in given.values()) or not 1 < df <= MOST_SPLINE_DF:
        raise FormulaError(
            f"In {call}, df is one number above 1 and at most {MOST_SPLINE_DF}, as in "
            f"pspline({x}, df=4)."
        )
    if not (0 < theta < 1 and len(ends) == 2 and 0 < ends[1] - ends[0] < np.inf):
        raise FormulaError(
            f"In {call}, theta lies between 0 and 1, and Boundary.knots are two rising numbers."
        )
    intervals = max(round(INTERVALS_PER_DF * df), 3)
    if "nterm" in options:
        intervals = whole_number(options["nterm"], 3, 200)
    strength = theta / (1 - theta) if "theta" in given else None
    quantiles = values[np.linspace(0, len(values) - 1, 501).round().astype(int)]
    basis = equally_spaced_basis(ends, intervals)
    return PenalisedSpline(f"pspline({x})", table.bind(x), basis, df, strength, quantiles)


_BUILDERS: dict[str, tuple[Any, tuple[str, ...], tuple[str, ...]]] = {
    "C": (_categories, ("x",), ("ref",)),
    "factor": (_categories, ("x",), ("ref",)),
    "cut": (_cut, ("x", "breaks"), ("right", "ref")),
    "tertiles": (_quantiles, ("x",), ("by", "ref")),
    "quantiles": (_quantiles, ("x", "n"), ("by", "ref")),
    "within": (_within, ("x", "by"), ()),
    "ns": (_natural_spline, ("x",), ("df", "knots", "Boundary.knots")),
    "pspline": (_penalised_spline, ("x",), ("df", "theta", "nterm", "Boundary.knots")),
}
