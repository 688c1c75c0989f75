"""Recognises columns that were worked out from others: sums, changes of unit, powers, products,
ratios and logarithms, whatever was rounded."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.core.parallel import stream
from epimend.data.column import Column
from epimend.data.expression import Expression, Name, parse_expression
from epimend.imputation.constraints import PRECISION, slopes_of, spreads, unit_of
from epimend.stats.codes import FEWEST_REPEATS

SCREENED_ROWS = 500
SUSPECT, EXPLAINED = 0.05, 0.01  # shares of a column's variance left, when sought and when found
SLIPS = 0.01  # the share of rows that may break a relation
_CURVES = (("{x}", "{x}^2"), ("log({x})",), ("log({x} + 1)",))

Candidate = tuple[Column, Iterator[str]]  # a column, and ever more precise expressions for it


def agreement(
    column: Column, expression: Expression, sources: list[Column]
) -> tuple[FloatArray, BoolArray]:
    """In the rows that have them all: how far the column is from an expression of the sources, and
    whether rounding explains that."""
    rows = ~np.any([x.missing for x in (column, *sources)], axis=0)
    values, own = {x.name: x.values[rows] for x in sources}, column.values[rows]
    with np.errstate(all="ignore"):
        distance = np.abs(own - expression.evaluate(values))
    units = [0 if x.discrete else unit_of(x) for x in sources]
    slack = np.abs(slopes_of(expression, values, spreads(sources))) @ units + unit_of(column)
    size = np.abs(own) + column.observed.std()
    return distance, distance <= 0.501 * slack + PRECISION * size


def find_relations(
    columns: list[Column], barred: Collection[str], analysed: Collection[str]
) -> dict[str, Expression]:
    """By derived column, which is none of the ``barred``. An expression may use another one."""
    found: dict[str, Expression] = {}
    if len(columns) < 2:
        return found
    seen = np.sum([~x.missing for x in columns], axis=0)
    rows = np.argsort(stream(0).random(len(seen)) - seen)[: SCREENED_ROWS + len(columns)]
    searches = (_curves, _sums, _products)
    for search in (*searches, *searches[1:]):  # one relation can hide another
        pool = [x for x in columns if x.name not in found]
        for candidates in search(pool, rows, analysed):
            for column, texts in candidates:
                if column.name in barred or column.name in found:
                    continue
                others = [x for x in pool if x.name not in (*found, column.name)]
                if expression := _first_that_holds(column, texts, others):
                    found[column.name] = expression
                    break
        if search is _products and not found:
            break
    return found


def _first_that_holds(
    column: Column, texts: Iterator[str], pool: list[Column]
) -> Expression | None:
    """Of those that fit about as well as any, the one with the roundest numbers."""
    by_name, fitting = {x.name: x for x in pool}, []
    for expression in map(parse_expression, dict.fromkeys(texts)):
        if not (expression.variables and by_name.keys() >= {*expression.variables}):
            continue
        sources = [by_name[name] for name in expression.variables]
        distance, agrees = agreement(column, expression, sources)
        own = column.values[~np.any([x.missing for x in (column, *sources)], axis=0)][agrees]
        # A rare value can agree with another by chance.
        telling = len(own) - np.unique(own, return_counts=True)[1].max(initial=0)
        if telling >= FEWEST_REPEATS + len(sources) and agrees.mean() >= 1 - SLIPS:
            fitting.append((np.mean(distance[agrees] ** 2) / own.var(), expression))
    least = min((left for left, _ in fitting), default=1)
    return next((x for left, x in fitting if left < min(1.1 * least + 1e-13, EXPLAINED)), None)


def _fitted(y: FloatArray, X: FloatArray) -> FloatArray:
    """The intercept and slopes on (k, n) columns, without the few rows that fit worst."""
    rows = np.flatnonzero(np.isfinite(y) & np.isfinite(X).all(axis=0))
    coef = np.zeros(len(X) + 1)
    for _ in range(3 if len(rows) > len(coef) else 0):
        centre, spread = X[:, rows].mean(axis=1), X[:, rows].std(axis=1) + 1e-300
        Z, level = (X[:, rows].T - centre) / spread, y[rows].mean()
        slopes = np.linalg.lstsq(Z, y[rows] - level)[0]
        coef = np.append(level - slopes / spread @ centre, slopes / spread)
        misses = np.abs(y[rows] - level - Z @ slopes)
        rows = rows[misses <= np.quantile(misses, 1 - SLIPS, method="higher")]
    return coef


def _is_close(column: Column, fitted: FloatArray) -> bool:
    """A quick test that most real associations fail, before each rounding is tried."""
    misses = np.abs(column.values - fitted)
    misses = misses[np.isfinite(misses) & (column.values != 0)]
    return (
        bool(len(misses)) and np.quantile(misses, 0.95) ** 2 < 4 * EXPLAINED * column.observed.var()
    )


def _as_sum(column: Column, terms: list[str], X: FloatArray) -> Iterator[str]:
    coef = _fitted(column.values, X)
    if not _is_close(column, coef[0] + (slopes := coef[1:]) @ X):
        return
    for digits in (1, 2, 3, 4, 5, 6, 8, 12):
        short = np.array([float(f"{x:.{digits}g}") for x in slopes])
        text = " + ".join(
            f"{b:.12g} * {x}".removeprefix("1 * ") for b, x in zip(short, terms, strict=True)
        )
        rest = column.values - short @ X
        level = np.median(rest[np.isfinite(rest)]) if np.isfinite(rest).any() else 0
        for whole in (text, f"{text} + {level:.{digits}g}", f"{text} + {level:.12g}"):
            yield whole.replace("+ -1 * ", "- ").replace("+ -", "- ")


def _as_product(column: Column, sources: list[Column], switches: list[Column]) -> Iterator[str]:
    """A column of zeros and ones has no logarithm, so each is tried as a further factor."""
    powers = np.round(2 * _fitted(_logs(column), np.array(list(map(_logs, sources))))[1:]) / 2
    pairs = [(x, float(power)) for x, power in zip(sources, powers, strict=True) if power]
    with np.errstate(all="ignore"):
        product = np.prod([x.values**power for x, power in pairs], axis=0)
        ratios = column.values / product
    if not pairs or not len(ratios := ratios[np.isfinite(ratios) & (ratios != 0)]):
        return
    if not _is_close(column, np.median(ratios) * product):
        return
    text = "".join(
        f" {'*' if power > 0 else '/'} {Name(x.name)}" + f"^{abs(power):g}" * (abs(power) != 1)
        for x, power in sorted(pairs, key=lambda pair: pair[1] < 0)
    )
    zeros = column.values == 0
    gates = [
        x for x in switches if zeros.any() and not (x.values[~zeros & ~column.missing] == 0).any()
    ]
    for gate in ("", *(f" * {Name(x.name)}" for x in gates)):
        for digits in (1, 2, 3, 4, 5, 6, 8, 12):
            yield f"{float(f'{np.median(ratios):.{digits}g}'):.12g}{text}{gate}".removeprefix(
                "1 * "
            )


def _logs(column: Column) -> FloatArray:
    return np.log(np.abs(np.where(column.values == 0, np.nan, column.values)))


def _standardised(data: FloatArray) -> FloatArray:
    """Of (k, n) columns with gaps, which become zeros."""
    seen = np.isfinite(data)
    counts = np.maximum(seen.sum(axis=1, keepdims=True), 1)
    data = np.where(seen, data, 0)
    data = (data - data.sum(axis=1, keepdims=True) / counts) * seen
    return data / (np.sqrt((data**2).sum(axis=1, keepdims=True) / counts) + 1e-300)


def _curves(
    pool: list[Column], rows: IntArray, analysed: Collection[str]
) -> Iterator[list[Candidate]]:
    """A square about any centre, or a logarithm, of a single column."""
    data = np.array([x.values[rows] for x in pool])
    seen, targets = ~np.isnan(data), _standardised(data)
    for k, source in enumerate(pool):
        for forms in _CURVES if len(source.support) > 2 else ():
            terms = [form.format(x=Name(source.name)) for form in forms]

            def basis(
                values: FloatArray, terms: list[str] = terms, name: str = source.name
            ) -> FloatArray:
                with np.errstate(all="ignore"):
                    return np.array([parse_expression(x).evaluate({name: values}) for x in terms])

            if not np.isfinite(basis(source.support)).all():
                continue
            B = np.vstack([seen[k], _standardised(basis(data[k]))])
            cross = (seen @ (B[:, None] * B).reshape(-1, len(rows)).T).reshape(-1, len(B), len(B))
            moments, squares = targets @ B.T, targets**2 @ seen[k]
            slopes = np.linalg.solve(cross + 1e-9 * np.eye(len(B)), moments[..., None])[..., 0]
            whole = squares - moments[:, 0] ** 2 / np.maximum(cross[:, 0, 0], 1)
            straight = np.linalg.solve(cross[:, :2, :2] + 1e-9 * np.eye(2), moments[:, :2, None])
            left = squares - (slopes * moments).sum(axis=1)
            # A straight line is a sum, in which either column could be the derived one.
            bent = len(terms) == 1 or 2 * left + 1e-7 * whole < squares - (
                straight[..., 0] * moments[:, :2]
            ).sum(axis=1)
            for j in np.flatnonzero((left < SUSPECT * whole) & bent):
                if j != k and len(pool[j].support) > 2:
                    yield [(pool[j], _as_sum(pool[j], terms, basis(source.values)))]


def _sums(
    pool: list[Column], rows: IntArray, analysed: Collection[str]
) -> Iterator[list[Candidate]]:
    def texts(column: Column, others: list[Column]) -> Iterator[str]:
        names = [str(Name(x.name)) for x in others]
        return _as_sum(column, names, np.array([x.values for x in others]))

    return _linear(pool, np.array([x.values[rows] for x in pool]), analysed, texts, True)


def _products(
    pool: list[Column], rows: IntArray, analysed: Collection[str]
) -> Iterator[list[Candidate]]:
    switches = [x for x in pool if x.support.tolist() == [0, 1]]
    pool = [x for x in pool if len(x.support) > 2]
    data = np.array([_logs(replace(x, values=x.values[rows])) for x in pool])
    return _linear(pool, data, analysed, lambda x, others: _as_product(x, others, switches), False)


def _linear(
    pool: list[Column],
    data: FloatArray,
    analysed: Collection[str],
    texts: Callable[[Column, list[Column]], Iterator[str]],
    totals: bool,
) -> Iterator[list[Candidate]]:
    """For each relation among the rows of ``data``, its members from the likeliest to be derived.

    That is one which is never recorded without the rest, and then one of the ``totals``
    rather than its parts.
    """
    for places, signs in _dependences(data) if len(pool) > 1 else ():
        members = [pool[k] for k in places]
        gaps = np.sum([x.missing for x in members], axis=0)
        ranks = [
            (
                ((gaps > 1) & ~x.missing).any(),
                totals and (signs == sign).sum() > 1,
                x.name in analysed,
                -k,
            )
            for k, (x, sign) in enumerate(zip(members, signs, strict=True))
        ]
        ordered = [members[k] for k in sorted(range(len(members)), key=ranks.__getitem__)]
        yield [(x, texts(x, [other for other in members if other is not x])) for x in ordered[:3]]


def _dependences(data: FloatArray) -> Iterator[tuple[IntArray, FloatArray]]:
    """Smallest sets of (k, n) columns of which some combination hardly varies, with its signs."""
    seen, known, told = np.isfinite(data), {}, set()
    for target in reversed(range(len(data))):
        # As many columns as leave enough rows, from those most often recorded with the target.
        order = np.argsort(
            -(seen @ (1.0 * seen[target])) - (np.arange(len(data)) == target), kind="stable"
        )
        together = np.logical_and.accumulate(seen[order])
        count = np.count_nonzero(together.sum(axis=1) >= np.arange(len(data)) + 2 * FEWEST_REPEATS)
        if count < 2:
            continue
        chosen, size = np.sort(order[:count]), together[count - 1].sum()
        if (key := chosen.tobytes()) not in known:
            Z = _standardised(data[chosen][:, together[count - 1]])
            known[key] = np.linalg.inv(Z @ Z.T / size + np.diag(np.where(Z.any(axis=1), 1e-10, 1)))
        at = int(chosen.searchsorted(target))
        if 1 / known[key][at, at] < SUSPECT * (1 - count / size):
            kept, weights = _pruned(known[key], at, size - count)
            if len(kept) > 1 and (members := chosen[kept]).tobytes() not in told:
                told.add(members.tobytes())
                yield members, np.sign(weights)


def _pruned(precision: FloatArray, at: int, df: int) -> tuple[IntArray, FloatArray]:
    """Drop the columns that one does not need, by backward elimination."""
    kept = np.arange(len(precision))
    while len(kept) > 1:
        own = int(kept.searchsorted(at))
        without = precision[own, own] - precision[own] ** 2 / precision.diagonal()
        left = 1 / np.maximum(without, 1e-3)
        left[own] = np.inf
        if left[k := int(left.argmin())] > (1 + 20 / df) / precision[own, own] + 1e-7:
            break
        precision = precision - np.outer(precision[k], precision[k]) / precision[k, k]
        kept, precision = np.delete(kept, k), np.delete(np.delete(precision, k, 0), k, 1)
    return kept, precision[kept.searchsorted(at)]
