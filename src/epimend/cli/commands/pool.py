from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from epimend.analysis.options import RATIO
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading
from epimend.core.errors import DataError, OptionError, listing
from epimend.models.options import PoolCall

if TYPE_CHECKING:
    from epimend.data.table import Table

OFFERS = Offers(tables=("estimates",), plots=("coefficients",), report=True, estimates=True)


def command(
    *,
    file: o.File,
    estimate: Annotated[str, o.option("With ratios as logarithms.", "COLUMN")] = "estimate",
    se: Annotated[str, o.option("The standard errors.", "COLUMN")] = "se",
    term: Annotated[str | None, o.option("Names each row's term, if several.", "COLUMN")] = None,
    options: Annotated[o.Keywords, PoolCall],
    ratio: Annotated[str | None, o.option(RATIO.meaning)] = None,
    reading: Reading,
) -> Findings:
    """Pool other programs' fits by Rubin's rules.

    FILE has a row for each imputation and term.
    """
    import numpy as np
    import pandas as pd

    from epimend.data.expression import Name
    from epimend.data.table import Groups, Table
    from epimend.models.pooling import pool

    table = Table(_without_numbering(reading.read(file)))
    term = term or _term_column(table, {estimate, se})
    everything = Groups("", np.zeros(len(table), dtype=np.intp), ("estimate",))
    terms = everything if term is None else table.groups(term)
    rows = dict(sorted(zip(terms.labels, terms.rows(), strict=True), key=lambda pair: pair[1][0]))
    estimates, errors = (table.evaluate(Name(name)) for name in (estimate, se))
    if (errors < 0).any():
        raise DataError(f"{se!r} is negative in {table.name_rows(errors < 0)}. Correct it.")
    m = max(map(len, rows.values()))
    if short := [name for name, own in rows.items() if len(own) < m]:
        raise DataError(
            f"{listing(short)} has fewer than the {m} rows of the other terms. Every term needs "
            "one row for each imputation."
        )
    by_term = ({x: own[each] for x, each in rows.items()} for own in (estimates, errors**2))
    result = pool(*map(pd.DataFrame, by_term), **options)
    return Findings.of(replace(result, about=replace(result.about, ratio=ratio)))


def _without_numbering(frame: Any) -> Any:
    """Here a column such as .imp numbers estimates, not copies of the data."""
    from epimend.data.stacking import stacking_columns

    return frame.drop(columns=list((stacking_columns(frame) or ())[:1]))


def _term_column(table: "Table", numbers: set[str]) -> str | None:
    """Pooling different terms as one would go unnoticed, so labels that recur need a word."""
    for name in table.names:
        if name.casefold() == "term":
            return name
    counts = {x: table.series(x).value_counts() for x in table.names if x not in numbers}
    if recurring := [x for x, n in counts.items() if len(n) > 1 and n.min() == n.max() > 1]:
        raise OptionError(
            f"The values of {listing(recurring)} recur, so the file seems to hold several terms. "
            "Name the column of terms with --term or, if there is one term, remove such columns."
        )
    return None
