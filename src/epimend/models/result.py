"""What every result offers: a table, and a description of how it was reached."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy import special

from epimend.core.arrays import FloatArray
from epimend.core.errors import EpimendError, OptionError
from epimend.core.files import PathLike
from epimend.core.notes import failure_note

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ON_ESTIMATE_SCALE = ["estimate", "ci_low", "ci_high", "pi_low", "pi_high"]


@dataclass(frozen=True)
class Summary:
    """The words and side tables that go around a result's main table."""

    title: str
    ratio: str | None = None  # "Hazard ratio" or the like where estimates are its logarithm
    methods: tuple[str, ...] = ()  # what ran, a sentence each
    notes: tuple[str, ...] = ()  # every exclusion and fallback, a sentence each
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)  # by caption

    def adding(self, methods: Iterable[str] = (), notes: Iterable[str] = ()) -> "Summary":
        notes = dict.fromkeys((*self.notes, *notes))
        return replace(self, methods=(*self.methods, *methods), notes=tuple(notes))


class Result(ABC):
    """Base of all results. Dataclass subclasses need ``repr=False`` to keep its printing."""

    @abstractmethod
    def _table(self, level: float) -> pd.DataFrame:
        """The table on the scale of the linear predictor."""

    @abstractmethod
    def summary(self) -> Summary:
        """What ran, and what was left out."""

    def table(self, exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        """Estimates by term, with intervals at ``level``.

        ``exponentiate`` turns estimates and limits into ratios; ``se`` stays on the log scale.
        """
        require_level(level)
        table = self._table(level)
        return exponentiated(table) if exponentiate else table

    def export(self, path: PathLike, exponentiate: bool = False, level: float = 0.95) -> None:
        """Write :meth:`table` at full precision, as CSV or Excel by the file's name."""
        from epimend.data.write import write

        write(self.table(exponentiate, level), path, index=True)

    def plot(self, path: PathLike | None = None) -> "Figure":
        """The estimates and their intervals, also saved if ``path`` names an SVG, PNG or PDF."""
        from epimend.report.estimates import coefficient_plot

        return coefficient_plot(self, path)

    def report(self, path: PathLike, *further: "Result | Mapping[str, Result]") -> None:
        """Write one self-contained HTML file: the answer, its checks and a Methods paragraph.

        ``further`` results, such as curves, get a section each; a dict gives their headings.
        """
        from epimend.report.document import write_report

        write_report(self, path, further)

    def __repr__(self) -> str:
        from epimend.report.terminal import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from epimend.report.notebook import as_html

        return as_html(self)


@dataclass(frozen=True, repr=False, eq=False)
class Tabulated(Result):
    """A finished table without ratios or intervals, such as one of tests."""

    content: pd.DataFrame
    about: Summary

    def _table(self, level: float) -> pd.DataFrame:
        return self.content.copy()

    def summary(self) -> Summary:
        return self.about


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise OptionError(f"level={level!r} must lie between 0 and 1, such as 0.95.")


def wald_table(
    terms: list[str] | tuple[str, ...],
    estimate: FloatArray,
    se: FloatArray,
    df: FloatArray | float,
    level: float,
    extra: dict[str, FloatArray] | None = None,
) -> pd.DataFrame:
    """The standard columns from t distributions; infinite ``df`` gives the normal."""
    half_width = special.stdtrit(df, (1 + level) / 2) * se
    with np.errstate(divide="ignore", invalid="ignore"):
        statistic = np.where(estimate == 0, 0.0, np.abs(estimate) / se)
    columns = {
        "estimate": estimate,
        "se": se,
        "ci_low": estimate - half_width,
        "ci_high": estimate + half_width,
        "p_value": 2 * special.stdtr(df, -statistic),
        **(extra or {}),
    }
    return pd.DataFrame(
        np.column_stack(list(columns.values())),
        index=pd.Index(terms, name="term"),
        columns=_headings(*columns).view(),
        copy=False,
    )


@cache
def _headings(*names: str) -> pd.Index:
    """Making an index of text takes as long as a small fit."""
    return pd.Index(names)


def with_prediction(table: pd.DataFrame, low: FloatArray, high: FloatArray) -> pd.DataFrame:
    """Add prediction limits, widened where imputation makes the confidence limits the wider."""
    low, high = np.minimum(low, table["ci_low"]), np.maximum(high, table["ci_high"])
    return table.assign(pi_low=low, pi_high=high)


def attempted(runs: Mapping[str, Callable[[], Result]]) -> dict[str, Result | EpimendError]:
    """Each analysis's result, or the reason that these data do not allow it."""
    results: dict[str, Result | EpimendError] = {}
    for label, run in runs.items():
        try:
            results[label] = run()
        except EpimendError as error:
            results[label] = error
    return results


def side_by_side(
    results: Mapping[str, Result | EpimendError],
    exponentiate: bool,
    level: float,
    terms: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Several analyses under (analysis, statistic) columns; by default, the last one's terms."""
    shown = ["estimate", "se", "ci_low", "ci_high"]
    tables = {
        label: result.table(exponentiate, level)[shown]
        if isinstance(result, Result)
        else pd.DataFrame(columns=shown, dtype=float)
        for label, result in results.items()
    }
    index = [*tables.values()][-1].index if terms is None else pd.Index(terms, name="term")
    table = pd.concat(
        {label: part.reindex(index) for label, part in tables.items()},
        axis=1,
        names=["analysis", "statistic"],
    )
    failures = {label: why for label, why in results.items() if not isinstance(why, Result)}
    table.attrs["notes"] = [failure_note(f"No result for {x}.", why) for x, why in failures.items()]
    return table


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """The table with estimates and limits as ratios, under one or two levels of columns."""
    chosen = [k for k, x in enumerate(table.columns.get_level_values(-1)) if x in ON_ESTIMATE_SCALE]
    table = table.copy()
    with np.errstate(over="ignore"):
        table.iloc[:, chosen] = np.exp(table.to_numpy()[:, chosen].astype(float))
    return table
