"""Completed data sets, kept as the original table and the cells that were replaced."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, counted
from epimend.core.files import PathLike
from epimend.core.parallel import parallel_map
from epimend.data.formula import Formula, parse_formula
from epimend.data.table import Table
from epimend.imputation.options import Options
from epimend.models.fit import PooledFit
from epimend.models.model import Specification
from epimend.models.pooling import pool

if TYPE_CHECKING:
    from matplotlib.figure import Figure

STACKED = "stacked"  # the method of imputations that were made elsewhere


@dataclass(frozen=True)
class Replaced:
    rows: IntArray  # (k,) positions
    values: FloatArray  # (m, k) as the table encodes them


@dataclass(frozen=True)
class Record:
    """How imputations were made, in plain values."""

    method: str
    seed: int
    formula: str | None = None
    study: str | None = None
    across: str | None = None
    cycles: int = 0
    variables: Sequence[str] = ()  # all that took part, complete ones too
    corrected: Sequence[str] = ()  # those whose measurement error was allowed for
    models: Sequence[Sequence[str]] = ()  # variable, model, predictors
    rhat: dict[str, float] = field(default_factory=dict)
    acceptance: dict[str, float] = field(default_factory=dict)
    methods: Sequence[str] = ()
    notes: Sequence[str] = ()
    # Of stacked imputations: the columns whose recorded values and gaps are not known exactly,
    # and those among them for which the table holds the first imputation instead.
    inexact: Sequence[str] = ()
    unrecorded: Sequence[str] = ()
    applies: dict[str, str] = field(default_factory=dict)  # by column: where it exists
    derived: dict[str, str] = field(default_factory=dict)  # by column: how it is worked out


@dataclass(frozen=True)
class Recipe:
    """What it takes to impute other rows in the same way. It may hold code, so is never saved."""

    specification: Specification | None
    options: Options
    weights: str | None
    cluster: str | None


@dataclass(frozen=True, repr=False, eq=False)
class Imputations(Sequence[pd.DataFrame]):
    """m completed versions of a table. ``[k]`` is one, in the user's own units, types and index."""

    table: Table
    m: int
    cells: dict[str, Replaced]
    record: Record
    chains: dict[str, FloatArray] = field(default_factory=dict)  # by quantity: (chains, cycles)
    recipe: Recipe | None = None

    def __len__(self) -> int:
        return self.m

    @overload
    def __getitem__(self, k: int) -> pd.DataFrame: ...
    @overload
    def __getitem__(self, k: slice) -> "Imputations": ...
    def __getitem__(self, k: int | slice) -> "pd.DataFrame | Imputations":
        if isinstance(k, slice):
            some = {name: Replaced(x.rows, x.values[k]) for name, x in self.cells.items()}
            return replace(self, m=len(range(self.m)[k]), cells=some)
        if not -self.m <= k < self.m:
            raise IndexError(f"There are {self.m} imputations, numbered from 0; not {k}.")
        frame = self.table.frame.copy()
        for name, cells in self.cells.items():
            filled = self.table[name].filled(self.table.series(name), cells.rows, cells.values[k])
            frame.isetitem(self.table.names[name], filled)
        return frame

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (self[k] for k in range(self.m))

    def values(self, k: int, names: Iterable[str]) -> dict[str, FloatArray]:
        """Some columns of imputation ``k``, as the table encodes them."""
        values = self.table.values(names)
        for name in values.keys() & self.cells.keys():
            values[name] = values[name].copy()
            values[name][self.cells[name].rows] = self.cells[name].values[k]
        return values

    @property
    def data(self) -> pd.DataFrame:
        """The table before imputation."""
        return self.table.frame.copy()

    @property
    def method(self) -> str:
        return self.record.method

    @property
    def formula(self) -> Formula | None:
        """That of the analysis they were made for."""
        if self.recipe is not None:
            return self.recipe.specification.formula if self.recipe.specification else None
        return parse_formula(self.record.formula) if self.record.formula else None

    @property
    def across(self) -> str | None:
        return self.record.across

    @property
    def seed(self) -> int:
        return self.record.seed

    @property
    def cycles(self) -> int:
        return self.record.cycles

    @property
    def notes(self) -> tuple[str, ...]:
        return tuple(self.record.notes)

    @property
    def rhat(self) -> pd.Series:
        """R-hat of each traced quantity; empty for methods without chains."""
        return pd.Series(self.record.rhat, dtype=float, name="rhat").rename_axis("quantity")

    def traces(self) -> pd.DataFrame:
        """Each traced quantity, by chain and cycle."""
        columns = {name: pd.DataFrame(values).stack() for name, values in self.chains.items()}
        if not columns:
            return pd.DataFrame()
        return pd.DataFrame(columns).rename(index=lambda k: k + 1).rename_axis(["chain", "cycle"])

    def models(self) -> pd.DataFrame:
        """For each imputed column: how many cells, from which model and which predictors."""
        models = pd.DataFrame(self.record.models, columns=["column", "model", "predictors"])
        counts = {name: len(cells.rows) for name, cells in self.cells.items()}
        table = pd.Series(counts, dtype=int, name="cells").rename_axis("column").to_frame()
        return table.join(models.set_index("column")).fillna({"model": "deduced", "predictors": ""})

    def long(self, original: bool = True) -> pd.DataFrame:
        """All imputations stacked, as mice and Stata read them.

        ``.imp`` is 0 for the original data, and ``.id`` numbers the rows from 1. Those programs
        take only gaps for imputed, so every replaced cell is empty in the original.
        """
        if clash := [name for name in (".imp", ".id") if name in self.table]:
            raise DataError(f"The data already have a column {clash[0]!r}. Rename it.")
        frames = dict(enumerate(self, start=1))
        if original:
            blanked = self[0]
            for name, cells in self.cells.items():
                position, gaps = self.table.names[name], np.zeros(len(blanked), dtype=bool)
                gaps[cells.rows] = True
                blanked.isetitem(position, blanked.iloc[:, position].mask(gaps))
            frames = {0: blanked} | frames
        stacked = pd.concat(frames.values())
        n = len(self.table)
        stacked.insert(0, ".id", np.tile(np.arange(1, n + 1), len(frames)))
        stacked.insert(0, ".imp", np.repeat(list(frames), n))
        return stacked.reset_index(drop=isinstance(self.table.frame.index, pd.RangeIndex))

    def pool(
        self,
        analysis: Callable[[pd.DataFrame], Any],
        *,
        df: float | None = None,
        workers: int | None = 1,
    ) -> PooledFit:
        """Apply any analysis to each completed table, and pool the results by Rubin's rules.

        ``analysis`` returns a fit (epimend, statsmodels or lifelines) or ``(estimate, variance)``.
        """
        results = parallel_map(lambda k: analysis(self[k]), range(self.m), workers, "Analysing")
        if all(isinstance(result, tuple) and len(result) == 2 for result in results):
            return pool(*map(list, zip(*results, strict=True)), df=df)
        return pool(results, df=df)

    def plot(self, kind: str = "imputed", path: PathLike | None = None) -> "Figure":
        """Draw "imputed" (beside observed values), "missingness", "convergence" or
        "overimputation"; also saved if ``path`` names an SVG, PNG or PDF file."""
        from epimend.report.plots import plot

        return plot(self, kind, path)

    def report(self, path: PathLike) -> None:
        """Write one self-contained HTML file with the models, their checks and the Methods."""
        from epimend.report.document import write_report

        write_report(self, path)

    def save(self, path: PathLike) -> None:
        """Write everything to one file that :meth:`load` reads back."""
        from epimend.imputation.storage import save

        save(self, path)

    @staticmethod
    def load(path: PathLike) -> "Imputations":
        from epimend.imputation.storage import load

        return load(path)

    @staticmethod
    def from_long(data: Any) -> "Imputations":
        """The reverse of :meth:`long`, also for the stacked tables of mice, Stata, SPSS and SAS."""
        from epimend.imputation.stacked import unstacked

        if not isinstance(found := unstacked(data), Imputations):
            raise DataError("No column numbers the imputations. Name that column .imp.")
        return found

    def __repr__(self) -> str:
        from epimend.report.terminal import showable

        counts = [f"{name} ({len(cells.rows):,})" for name, cells in self.cells.items()]
        lines = [
            f"{counted(self.m, 'imputation')} of {counted(len(self.table), 'row')}",
            f"Cells replaced: {', '.join(counts) or 'none'}.",
            *self.record.methods,
            *(f"Note: {note}" for note in self.notes),
        ]
        return "\n".join(map(showable, lines))
