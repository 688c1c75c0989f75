"""A result beside the analyses that correct less."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import pandas as pd

from epimend.core.errors import EpimendError
from epimend.facts.fact import Fact, Failed, notes_in
from epimend.models.result import Result, effects_of
from epimend.report import cells
from epimend.report.document import Block, Section, grid, notes, picture
from epimend.report.ratios import exponentiated
from epimend.report.subject import Plots

if TYPE_CHECKING:
    from epimend.report.style import Plot

Analyses = Mapping[str, Result | EpimendError]


class Compared(Result):
    @abstractmethod
    def _analyses(self) -> Analyses:
        """Each result, or the reason that these data do not allow it. They run only once."""

    def _own_label(self) -> str:
        return [*self._analyses()][-1]

    def compare(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """This analysis beside those that correct less, which the first call runs.

        Parameters
        ----------
        exponentiate, level
            As in :meth:`table`.

        Returns
        -------
        DataFrame
            With columns by analysis and statistic. ``attrs["notes"]`` says why any is empty.

        Examples
        --------
        >>> table = result.compare(exponentiate=True)
        """
        shown, index = ["estimate", "se", "ci_low", "ci_high"], self.table().index
        tables = {
            label: result.table(level=level)[shown].reindex(index)
            if isinstance(result, Result)
            else pd.DataFrame(index=index, columns=shown, dtype=float)
            for label, result in self._analyses().items()
        }
        table = pd.concat(tables, axis=1, names=["analysis", "statistic"])
        table.attrs["notes"] = list(notes_in(self._failures()))
        return exponentiated(table) if exponentiate else table

    def _failures(self) -> list[Fact]:
        failed = ((x, why) for x, why in self._analyses().items() if not isinstance(why, Result))
        return [Failed.of(f"result for {label}", why) for label, why in failed]

    def _plots(self) -> Plots:
        return super()._plots() | {"comparison": self._comparison_plot}

    def _comparison_plot(self) -> "Plot":
        from epimend.report.estimates import comparison_plot

        table = self.compare().loc[effects_of(self)]
        return comparison_plot(table, self.summary().ratio, self._own_label())

    def _comparison(self, remark: str = "") -> Section:
        blocks: list[Block] = []
        if len(self._analyses()) > 1:
            ratio = self.summary().ratio
            caption = f"{ratio or 'Estimate'} (95% interval).{remark}"
            blocks = [
                grid(cells.comparison(self.compare(), ratio), caption),
                *notes(self._failures()),
                picture(self._comparison_plot, "Each term has its own scale."),
            ]
        return Section("Comparison of analyses", blocks)


def attempted(runs: Mapping[str, Callable[[], Result]]) -> dict[str, Result | EpimendError]:
    """Each analysis's result, or the reason that these data do not allow it."""
    results: dict[str, Result | EpimendError] = {}
    for label, run in runs.items():
        try:
            results[label] = run()
        except EpimendError as error:
            results[label] = error
    return results
