"""What every result offers: a table, how it was reached, and its part of a report."""

from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from epimend.core.errors import OptionError
from epimend.core.files import PathLike
from epimend.data.factors import Spline
from epimend.facts.fact import Fact
from epimend.models.summary import Summary
from epimend.models.tables import require_level
from epimend.report import cells
from epimend.report.cells import Printout
from epimend.report.document import Block, Document, Section, grid, notes, picture
from epimend.report.masking import is_withheld
from epimend.report.ratios import exponentiated
from epimend.report.subject import Plots, Subject

if TYPE_CHECKING:
    from epimend.report.style import Plot

Titled = list[tuple[str, "Result"]]


class Result(Subject):
    """Base of all results. A subclass gives ``_table`` and ``summary``; the rest have defaults."""

    @abstractmethod
    def _table(self, level: float) -> pd.DataFrame:
        """The table on the scale of the linear predictor."""

    @abstractmethod
    def summary(self) -> Summary:
        """What ran, and what was left out.

        Returns
        -------
        Summary
            Its ``methods`` and ``notes`` are sentences, and ``facts`` the records behind them.

        Examples
        --------
        >>> notes = result.summary().notes
        """

    def table(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Estimates by term, with their intervals.

        Parameters
        ----------
        exponentiate
            Turn estimates and limits into ratios. The heading of the columns then names those
            that stay on the log scale, such as ``se``.
        level
            Of the intervals.

        Examples
        --------
        >>> table = result.table(level=0.9)
        """
        require_level(level)
        table = self._table(level)
        return exponentiated(table) if exponentiate else table

    def export(self, path: PathLike, exponentiate: bool = False, level: float = 0.95) -> None:
        """Write :meth:`table` at full precision.

        Parameters
        ----------
        path
            A CSV or Excel file, or another that :func:`epimend.write` knows.
        exponentiate, level
            As in :meth:`table`. A last column, ``log_scale``, names those that are not ratios.

        Examples
        --------
        >>> result.export("estimates.csv")
        """
        from epimend.data.write import write

        write(self.table(exponentiate, level), path, index=True)

    def report(
        self,
        path: PathLike,
        *further: "Result | Mapping[str, Result]",
        hashes: Mapping[str, str] | None = None,
    ) -> None:
        """Write one self-contained HTML file: the answer, its checks and a Methods paragraph.

        Parameters
        ----------
        path
            Its name ends in .html.
        *further
            Results such as curves, which get a section each; a dict gives their headings.
        hashes
            By name, the SHA-256 of any input files to list.

        Examples
        --------
        >>> result.report("report.html")
        """
        titled = list(_titled(further))
        self._write(partial(self._document, titled), [x for _, x in titled], path, hashes)

    def _cells(self) -> cells.Cells:
        ratio = self.summary().ratio
        return cells.estimates(self.table(exponentiate=ratio is not None), ratio or "Estimate")

    def _printout(self) -> Printout:
        about = self.summary()
        return Printout(about.title, self._cells(), about.facts, about.tables)

    def _plots(self) -> Plots:
        return {"coefficients": self._coefficient_plot}

    def _coefficient_plot(self) -> "Plot":
        from epimend.report.estimates import coefficient_plot

        return coefficient_plot(self.table().loc[effects_of(self)], self.summary().ratio)

    def _private_labels(self) -> Iterable[str]:
        basis = self.summary().basis
        return () if basis is None else basis.private_labels()

    def _provenance(self) -> dict[str, str]:
        basis = self.summary().basis
        return {} if basis is None else basis.provenance()

    def _pictures(self) -> list[Block]:
        """What stands beside the table in a report."""
        return [picture(draw) for draw in [*self._plots().values()][:1]]

    def _answer(self, said: Collection[Fact] = ()) -> list[Block]:
        """The table, the notes that were not ``said`` already, and the plot."""
        about = self.summary()
        fresh = notes(fact for fact in about.facts if fact not in said)
        tables = [grid(table, caption) for caption, table in about.tables.items()]
        return [grid(self._cells()), *fresh, *self._pictures(), *tables]

    def _sections(self) -> Iterator[Section]:
        """Those after the description of the data, in a report of which this is the subject."""
        if "fmi" in (table := self.table()) and "mc_error" in table:
            scale = "On the log scale. " * bool(self.summary().ratio)
            caption = "Another seed would move each estimate by about its Monte Carlo error."
            shown = table[["estimate", "se", "mc_error", "fmi"]]
            yield Section("Monte Carlo error", [grid(shown, scale + caption)])

    def _document(self, further: Titled | None = None) -> Document:
        about, further = self.summary(), further or []
        basis = about.basis
        sections = [
            Section("Result", self._answer()),
            *(basis.sections(about.facts) if basis else ()),
            *self._sections(),
            *(Section(title, other._answer(about.facts)) for title, other in further),
        ]
        methods: list[tuple[str, Sequence[Fact]]] = [("", about.facts)]
        methods += [(title, other.summary().beyond(about)) for title, other in further]
        formula = basis.model.formula.text if basis and basis.model else ""
        return Document(about.title, formula, sections, methods, self._provenance())


@dataclass(frozen=True, repr=False, eq=False)
class Tabulated(Result):
    """A finished table without ratios or intervals, such as one of tests."""

    content: pd.DataFrame
    about: Summary

    def _table(self, level: float) -> pd.DataFrame:
        return self.content.copy()

    def summary(self) -> Summary:
        return self.about

    def _cells(self) -> cells.Cells:
        return cells.plain(self.content, cells.HEADINGS)

    def _plots(self) -> Plots:
        return {}


def effects_of(result: Result) -> list[str]:
    """The terms worth a picture: not the intercept, nor a spline's columns, unless alone."""
    terms = [term for term in result.table().index if not is_withheld(term)]
    basis = result.summary().basis
    blocks = basis.model.design.blocks if basis and basis.model else ()
    splines = [x for b in blocks if any(isinstance(f, Spline) for f in b.factors) for x in b.labels]
    return [term for term in terms if term not in ("Intercept", *splines)] or terms


def _titled(further: Iterable[Any]) -> Iterator[tuple[str, Result]]:
    for entry in further:
        for title, result in entry.items() if isinstance(entry, Mapping) else [("", entry)]:
            if not isinstance(result, Result):
                raise OptionError(
                    f"A report takes further results, such as curves, not a "
                    f"{type(result).__name__}."
                )
            yield title or result.summary().title, result
