"""A first look at a table: what epimend takes each column to be, and what it would refuse."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from epimend.analysis.options import CheckCall
from epimend.core.errors import DataError, counted
from epimend.core.options import takes
from epimend.data.column import Column
from epimend.data.expression import Name
from epimend.data.missingness import gaps_in, missing_by_column, missing_by_study, missingness_map
from epimend.data.quoting import takes_backticks
from epimend.data.suspects import UndeclaredCodes, unread_dates
from epimend.data.table import Groups, Table
from epimend.facts.columns import (
    ColumnRefused,
    DatesAsText,
    EmptyColumns,
    EventUnclear,
    HoldsImputations,
)
from epimend.facts.fact import Fact
from epimend.imputation.imputations import Imputations
from epimend.imputation.options import Options
from epimend.imputation.selection import select
from epimend.imputation.stacked import unstacked
from epimend.models.result import Tabulated
from epimend.models.summary import Summary
from epimend.report.document import Block
from epimend.report.subject import Plots

if TYPE_CHECKING:
    from epimend.report.style import Plot

MOST_SUGGESTED_TERMS = 4


@dataclass(frozen=True, repr=False, eq=False)
class Check(Tabulated):
    """``table()`` has a row for each column."""

    gaps: pd.DataFrame  # whether each cell is missing
    studies: Groups | None
    problems: dict[str, str]  # by column: why an analysis would refuse it, and the remedy
    codes: dict[str, list[object]]  # by column: values that seem to mean missing
    usable: tuple[str, ...]  # the columns that imputation takes unasked

    def by_study(self) -> pd.DataFrame:
        """The share of each column that each study lacks.

        Examples
        --------
        >>> result.by_study().shape
        (5, 3)
        """
        if self.studies is None:
            raise DataError("Name the column of studies with study= (--study).")
        return missing_by_study(self.gaps, self.studies)

    def _plots(self) -> Plots:
        return {"missingness": self._missingness_plot}

    def _missingness_plot(self) -> "Plot":
        from epimend.report.missingness import missingness_plot

        return missingness_plot(missingness_map(self.gaps, self.studies), self.gaps.shape[1])

    def _pictures(self) -> list[Block]:
        return []

    def _answer(self, said: Collection[Fact] = ()) -> list[Block]:
        """The ends of a range are two people's own values."""
        return Tabulated._answer(replace(self, content=self.content.drop(columns="values")), said)

    def example_formula(self) -> str:
        """A formula to start from. Columns with gaps come first; only the user knows the outcome.

        Examples
        --------
        >>> result.example_formula()
        'OUTCOME ~ x2 + y + x1'
        """
        names = sorted(self.usable, key=lambda name: not self.gaps[name].any())
        return f"OUTCOME ~ {' + '.join(str(Name(x)) for x in names[:MOST_SUGGESTED_TERMS]) or 'X'}"


@takes_backticks
@takes(CheckCall)
def check(call: CheckCall) -> Check:
    """Each column's kind, values and gaps, and any that an analysis would refuse.

    With ``study``, gaps are told apart as sporadic or systematic.

    Returns
    -------
    Check
        Its table has a row for each column, and ``plot`` draws the missingness map.

    Examples
    --------
    >>> import epimend as em
    >>> result = em.check(em.simulate.meta(5, 100, seed=1).data, study="study")
    >>> result.table().loc["x2", "gaps"]
    'sporadic'
    """
    options, study = call.part(Options), call.study
    declared = {**options.kinds, **({study: "nominal"} if study else {})}
    data, said = unstacked(call.data, options.kinds), []
    if isinstance(data, Imputations):
        said.append(HoldsImputations(data.m))
        data = data.table.frame
    table = Table(data, declared, options.limit_ranges)
    studies = None if study is None else table.groups(study)
    columns, problems = {}, {}
    codes: dict[str, list[object]] = {}
    for name in (name for name in table.names if name != study):
        try:
            columns[name] = table[name]
        except DataError as error:
            problems[name] = str(error)
            codes |= {name: error.codes} if isinstance(error, UndeclaredCodes) else {}
    empty = [name for name, column in columns.items() if column.kind == "empty"]
    reserved = {*problems, *empty, *filter(None, [study])}
    selection = select(table, options, [], reserved, has_formula=False)
    gaps = pd.DataFrame(
        {
            name: gaps_in(columns[name]) if name in columns else table.series(name).isna().array
            for name in table.names
            if name != study
        },
        pd.RangeIndex(len(table)),
        dtype=bool,
    )
    described = [_described(columns.get(name), name in selection.names) for name in gaps]
    found = pd.DataFrame(described, gaps.columns, ["kind", "values"])
    found = found.join(missing_by_column(gaps, studies)).rename_axis("column")
    title = f"{counted(len(table), 'row')} and {counted(len(table.names), 'column')}"
    facts: list[Fact] = [ColumnRefused(name, problem) for name, problem in problems.items()]
    facts += [*said, *selection.facts, *_cautions(columns.values())]
    facts += [EmptyColumns(tuple(empty))] * bool(empty)
    tables = {}
    if studies is not None:
        title += f", in {counted(len(studies.labels), 'study')}"
        shares = missing_by_study(gaps.loc[:, gaps.any()], studies)
        if not shares.empty:
            tables["Missing by study"] = shares.map(_share_missing)
    about = Summary(title, None, tuple(facts), tables)
    return Check(found, about, gaps, studies, problems, codes, tuple(selection.names))


def _cautions(columns: Collection[Column]) -> Iterator[Fact]:
    """What an analysis would refuse in only some roles."""
    yield from map(DatesAsText, filter(None, map(unread_dates, columns)))
    two = (column for column in columns if column.storage == "labels" and column.kind == "binary")
    if doubtful := [column.name for column in two if column.event is None]:
        yield EventUnclear(tuple(doubtful), str(Name(doubtful[0])))


def _described(column: Column | None, used: bool) -> tuple[str, str]:
    if column is None:
        return "unclear", "see the note"
    kind = column.storage if column.storage in ("date", "duration") else column.kind
    if not len(column.support):
        return kind, ""
    if not used or (column.storage == "labels" and not column.is_quotable):
        return kind + ", left out" * (not used), counted(len(column.support), "distinct value")
    if column.discrete or column.kind == "constant":
        labels = [column.label(value) for value in column.support]
        return kind, ", ".join(labels[:5]) + f" and {len(labels) - 5} more" * (len(labels) > 5)
    ends = column.support[[0, -1]]
    return kind, " to ".join(column.label(x) if kind == "date" else f"{x:.6g}" for x in ends)


def _share_missing(share: float) -> str:
    if share in (0, 1):
        return "all" if share else ""
    return f"{min(max(share, 0.01), 0.99):.0%}" if share >= 0.005 else "<1%"
