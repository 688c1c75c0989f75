"""Rows that stand for several people, who each get a row of their own."""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, listing
from epimend.data.encoding import encode
from epimend.data.expression import Name
from epimend.data.formula import Tally
from epimend.data.table import Table

MOST_PEOPLE = 10_000_000
COUNT_LIKE = re.compile("n|counts?|freq|frequency", re.IGNORECASE)
FILLED = 0.25  # the least share of a cross-classification's cells that a table of counts lists


def as_people(
    frame: pd.DataFrame,
    counts: str | None,
    tally: Tally | None,
    needed: Collection[str | None] = (),
) -> pd.DataFrame:
    """A row for each person, in which the counting columns count that person alone.

    So a second call changes nothing, and returns the frame that it was given.
    """
    counting = [*([counts] if counts else ()), *(tally.variables if tally else ())]
    if not counting:
        return frame
    if clash := [x for x in counting if x in needed or counting.count(x) > 1]:
        raise DataError(
            f"{listing(dict.fromkeys(clash))} counts people, so it cannot also describe them. "
            "Copy it to a column of another name for that."
        )
    table = Table(frame)
    whole = {name: _whole_numbers(table, name) for name in counting}
    sizes = np.ones((len(frame), 1))
    if tally is not None:
        sizes = np.column_stack([part.evaluate(whole) for part in (tally.events, tally.others)])
        if (wrong := sizes.min(axis=1) < 0).any():
            raise DataError(f"{tally} is negative in {table.name_rows(wrong)}. Correct them.")
    if counts is not None:
        sizes = sizes * whole[counts][:, None]
    if (sizes.sum(axis=1) == 1).all():
        return frame
    if not 0 < sizes.sum() <= MOST_PEOPLE:
        raise DataError(
            f"The rows stand for {sizes.sum():,.0f} people, by {listing(counting)}; between 1 and "
            f"{MOST_PEOPLE:,} are possible. For a rare outcome in more, model each row's number of "
            "cases with family='poisson' and offset(log(people))."
        )
    rows, kinds = np.divmod(
        np.repeat(np.arange(sizes.size), sizes.astype(int).ravel()), sizes.shape[1]
    )
    people = frame.take(rows)
    own = dict.fromkeys(counting, np.ones(len(rows), dtype=int))
    if tally is not None:
        parts = enumerate((tally.events, tally.others))
        own |= {x.name: (kinds == k) * 1 for k, x in parts if isinstance(x, Name)}
    for name in counting:
        people.isetitem(table.names[name], own[name])
    return people


def _whole_numbers(table: Table, name: str) -> FloatArray:
    column = encode(name, table.series(name), "continuous")
    table.require_complete(column, "every row must say how many people it stands for")
    if (wrong := (column.values < 0) | (column.values % 1 != 0)).any():
        raise DataError(
            f"{name!r} counts people, but is negative or fractional in {table.name_rows(wrong)}. "
            "Correct them; sampling weights go in weights=."
        )
    return column.values


def refuse_counts_as_weights(table: Table, weights: str, variables: Collection[str]) -> None:
    """Whole numbers that are called counts, or that go with each cell of a table."""
    values = encode(weights, table.series(weights), "continuous").values
    if (values % 1 != 0).any() or values.max() <= 1:
        return
    others = [name for name in table.names if name != weights]
    if COUNT_LIKE.fullmatch(weights) or any(_lists_cells(table, x) for x in (variables, others)):
        raise DataError(
            f"{weights!r} looks like the number of people that each row stands for, but weights= "
            f"takes each row for one sampled person. Say counts={weights!r} (--counts) instead. "
            "If they are sampling weights, divide them by their mean."
        )


def _lists_cells(table: Table, names: Collection[str]) -> bool:
    """Whether each row is another combination of some columns' few values."""
    cells, size = np.zeros(len(table), dtype=np.intp), 1
    for name in names:
        try:
            codes, levels = pd.factorize(table.series(name), use_na_sentinel=False)
        except TypeError:  # it need not be a column that an analysis could use
            continue
        finer, found = pd.factorize(cells * len(levels) + codes)
        if len(levels) <= 0.75 * len(table) and len(found) > cells.max() + 1:
            cells, size = finer, size * len(levels)
        if FILLED * size > len(table):
            return False
    return bool(cells.max() + 1 == len(table))
