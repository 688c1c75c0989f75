from dataclasses import replace
from typing import Annotated

from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.core.errors import DataError

OFFERS = Offers(tables=("estimates",), plots=("coefficients",), report=True, estimates=True)


def command(
    *,
    file: o.File,
    estimate: Annotated[str, o.option("With ratios as logarithms.", "COLUMN")] = "estimate",
    se: Annotated[str, o.option("The standard errors.", "COLUMN")] = "se",
    term: Annotated[str | None, o.option("Names each row's term, if several.", "COLUMN")] = None,
    df: Annotated[float | None, o.option("Of one complete data set's analysis.", "N")] = None,
    ratio: o.Ratio = None,
    reading: o.Reading,
) -> Findings:
    """Pool other programs' fits by Rubin's rules.

    FILE has a row for each imputation and term.
    """
    import numpy as np
    import pandas as pd

    from epimend.data.expression import Name
    from epimend.data.table import Groups, Table
    from epimend.models.pooling import pool

    table = Table(reading.read(file))
    if term is None and "term" in table:  # pooling different terms as one would go unnoticed
        term = "term"
    everything = Groups("", np.zeros(len(table), dtype=np.intp), ("estimate",))
    terms = everything if term is None else table.groups(term)
    rows = dict(sorted(zip(terms.labels, terms.rows(), strict=True), key=lambda pair: pair[1][0]))
    estimates, errors = (table.evaluate(Name(name)) for name in (estimate, se))
    if len(set(map(len, rows.values()))) > 1 or (errors < 0).any():
        raise DataError("Every term needs one row for each imputation, with a positive SE.")
    by_term = ({x: own[each] for x, each in rows.items()} for own in (estimates, errors**2))
    result = pool(*map(pd.DataFrame, by_term), df=df)
    findings = Findings.of(replace(result, about=replace(result.about, ratio=ratio)))
    findings.plots["coefficients"] = lambda: [findings.subject.plot()]
    return findings
