"""Completed data sets, kept as the original table and the cells that were replaced."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, overload

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, counted
from epimend.core.files import PathLike
from epimend.core.parallel import parallel_map
from epimend.data.formula import Formula, parse_formula
from epimend.data.groupings import holds_studies
from epimend.data.table import Table
from epimend.facts.fact import notes_in
from epimend.facts.model import ImputedFor
from epimend.imputation.options import Options, Structure
from epimend.imputation.record import STACKED, Record
from epimend.imputation.review import plots_of, sections_of
from epimend.models.basis import Basis
from epimend.models.fit import PooledFit
from epimend.models.model import Specification
from epimend.models.pooling import pool
from epimend.report.cells import Printout, plain
from epimend.report.document import Document, Paragraph, Section, notes
from epimend.report.subject import Plots, Subject

if TYPE_CHECKING:
    from epimend.imputation.overimputation import Overimputation


@dataclass(frozen=True)
class Replaced:
    rows: IntArray  # (k,) positions
    values: FloatArray  # (m, k) as the table encodes them


@dataclass(frozen=True)
class Recipe:
    """What it takes to impute other rows in the same way. It may hold code, so is never saved."""

    specification: Specification | None
    options: Options
    structure: Structure


@dataclass(frozen=True, repr=False, eq=False)
class Imputations(Subject, Sequence[pd.DataFrame]):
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
        """Some columns of imputation ``k``, as the table encodes them.

        Parameters
        ----------
        k
            Counted from 0.
        names
            The columns.

        Examples
        --------
        >>> result.values(0, ["cd4"])["cd4"].shape
        (300,)
        """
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
        return notes_in(self.record.facts)

    @property
    def rhat(self) -> pd.Series:
        """R-hat of each traced quantity; empty for methods without chains."""
        return pd.Series(self.record.rhat, dtype=float, name="rhat").rename_axis("quantity")

    def traces(self) -> pd.DataFrame:
        """Each traced quantity, by chain and cycle.

        Examples
        --------
        >>> traces = result.traces()
        """
        columns = {name: pd.DataFrame(values).stack() for name, values in self.chains.items()}
        if not columns:
            return pd.DataFrame()
        return pd.DataFrame(columns).rename(index=lambda k: k + 1).rename_axis(["chain", "cycle"])

    def models(self) -> pd.DataFrame:
        """For each imputed column: how many cells, from which model and which predictors.

        Examples
        --------
        >>> result.models().index.tolist()
        ['cd4', 'vl']
        """
        models = pd.DataFrame(self.record.models, columns=["column", "model", "predictors"])
        counts = {name: len(cells.rows) for name, cells in self.cells.items()}
        table = pd.Series(counts, dtype=int, name="cells").rename_axis("column").to_frame()
        return table.join(models.set_index("column")).fillna({"model": "deduced", "predictors": ""})

    def long(self, original: bool = True) -> pd.DataFrame:
        """All imputations stacked, as mice and Stata read them, numbered by ``.imp`` and ``.id``.

        Parameters
        ----------
        original
            Put the original data first, as ``.imp`` 0. Those programs take only gaps for imputed,
            so every replaced cell is empty there.

        Examples
        --------
        >>> len(result.long())
        1800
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

        Parameters
        ----------
        analysis
            Returns a fit (epimend, statsmodels or lifelines) or ``(estimate, variance)``.
        df
            As in :func:`epimend.pool`.
        workers
            Processes; None for as many as the job needs.

        Examples
        --------
        >>> mean = result.pool(lambda data: (data["cd4"].mean(), data["cd4"].sem() ** 2))
        """
        results = parallel_map(lambda k: analysis(self[k]), range(self.m), workers, "Analysing")
        if all(isinstance(result, tuple) and len(result) == 2 for result in results):
            return pool(*map(list, zip(*results, strict=True)), df=df)
        return pool(results, df=df)

    def save(self, path: PathLike) -> None:
        """Write everything to one file that :meth:`load` reads back.

        Parameters
        ----------
        path
            By custom it ends in .epimend. It holds participants' data.

        Examples
        --------
        >>> result.save("cohort.epimend")
        """
        from epimend.imputation.storage import save

        save(self, path)

    @staticmethod
    def load(path: PathLike) -> "Imputations":
        """Read what :meth:`save` wrote, in this release or an earlier one.

        Parameters
        ----------
        path
            The file.

        Examples
        --------
        >>> result.save("cohort.epimend")
        >>> len(em.Imputations.load("cohort.epimend"))
        5
        """
        from epimend.imputation.storage import load

        return load(path)

    @staticmethod
    def from_long(data: Any) -> "Imputations":
        """The reverse of :meth:`long`, also for the stacked tables of mice, Stata, SPSS and SAS.

        Parameters
        ----------
        data
            The stacked table.

        Examples
        --------
        >>> len(em.Imputations.from_long(result.long()))
        5
        """
        from epimend.imputation.stacked import unstacked

        if not isinstance(found := unstacked(data), Imputations):
            raise DataError("No column numbers the imputations. Name that column .imp.")
        return found

    @property
    def _basis(self) -> Basis:
        record = self.record
        named = record.study is not None and holds_studies(record.study, self.formula)
        return Basis(
            self.table,
            [name for name in record.variables if name != record.study],
            study=record.study if named else None,
            seed=None if record.method == STACKED else record.seed,
            imputed=list(self.cells),
            corrected=record.corrected,
            how_imputed=record.facts,
            checks=partial(sections_of, self),
        )

    @cached_property
    def _overimputation(self) -> "Overimputation":
        from epimend.imputation.overimputation import overimpute

        return overimpute(self)

    @property
    def _title(self) -> str:
        return f"{counted(self.m, 'imputation')} of {counted(len(self.table), 'row')}"

    def _printout(self) -> Printout:
        table = plain(
            self.models()[["cells", "model"]], {"cells": "Cells replaced", "model": "Model"}
        )
        return Printout(self._title, table, self.record.facts)

    def _plots(self) -> Plots:
        return plots_of(self)

    def _private_labels(self) -> Iterable[str]:
        return self._basis.private_labels()

    def _document(self) -> Document:
        facts, formula, basis = self.record.facts, self.record.formula or "", self._basis
        how = " ".join(filter(None, (fact.public() for fact in facts if not fact.is_note)))
        sections = [Section("Result", [Paragraph(how), *notes(facts)]), *basis.sections(facts)]
        methods = [*[ImputedFor(formula)] * bool(formula), *facts]
        return Document(self._title, formula, sections, [("", methods)], basis.provenance())
