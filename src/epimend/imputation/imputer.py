"""From a table and options to imputations that can be extended on demand."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, counted
from epimend.core.parallel import resolve_seed, single_threaded
from epimend.data.design import MOST_CELLS, MOST_COLUMNS
from epimend.data.table import Table
from epimend.facts.columns import Auxiliary
from epimend.facts.fact import Fact
from epimend.facts.fallbacks import AverageIntercept, CurvesWeakened, KeptNonNegative
from epimend.facts.imputation import AcrossStudies, Imputed
from epimend.facts.measurement import Shifted, TruthDrawn
from epimend.imputation.choice import choose_method, choose_sharing, is_linear, unmeasured
from epimend.imputation.declare import declared_errors
from epimend.imputation.imputations import Imputations, Recipe, Replaced
from epimend.imputation.options import MOST_IMPUTATIONS, Options, Structure, require_count
from epimend.imputation.posing import Poser
from epimend.imputation.problem import Problem
from epimend.imputation.record import Record, gaps_filled
from epimend.imputation.samplers import Cells, Sampler, WithinStudies, sampler_for
from epimend.imputation.sharing import AsAnalysed, Separate, Sharing, Stratified
from epimend.imputation.shifts import shifted
from epimend.imputation.tidying import is_amount, like_observed, non_negative
from epimend.imputation.variables import Continuous, Discrete
from epimend.models.model import Model

MOST_STORED_CELLS = 2_000_000_000


class Imputer:
    def __init__(
        self,
        table: Table,
        model: Model | None,
        options: Options,
        structure: Structure,
        seed: int | None,
    ) -> None:
        self.table, self.seed = table, resolve_seed(seed)
        self.recipe = Recipe(model.specification if model else None, options, structure)
        poser = Poser(table, model, options, structure)
        problem, self.relations = poser.problem(), poser.relations
        self.sharing, self.reason = sharing, _ = choose_sharing(problem)
        repeats = problem.repeats
        if repeats and repeats.name == structure.study and not isinstance(sharing, AsAnalysed):
            problem = replace(problem, repeats=None)  # those groups are allowed for as studies
        self.problem, self.method = problem, choose_method(problem, sharing)
        _require_room(problem, sharing)
        self.corrected = list(declared_errors(options, list(table.names)))
        self.cells: dict[str, Replaced] = {}
        self.raised: list[str] = []  # the columns whose negative draws were mended
        self.sampler: Sampler
        with single_threaded():
            if isinstance(sharing, Separate):
                self.sampler = WithinStudies(problem, self.method, self.seed)
            else:
                self.sampler = sampler_for(problem, self.method, self.seed, sharing)

    def draw(self, m: int, workers: int | None) -> Imputations:
        """The first ``m`` imputations, drawing only those not drawn yet."""
        require_count("m", m, MOST_IMPUTATIONS)
        unknown = sum(len(variable.rows) for variable in self.problem.uncertain.values())
        if unknown * m > MOST_STORED_CELLS:
            raise DataError(
                f"{m} imputations of {counted(unknown, 'cell')} would take "
                f"{8e-9 * unknown * m:.0f} GB. Lower m, or impute fewer columns."
            )
        count = m - self.sampler.drawn
        for name, new in self._replaced(self.sampler.draw(count, workers), count).items():
            old = self.cells.get(name)
            values = new.values if old is None else np.concatenate([old.values, new.values])
            self.cells[name] = Replaced(new.rows, values)
        chains = self.sampler.account.traces
        return Imputations(self.table, m, dict(self.cells), self._record(m), chains, self.recipe)

    def _replaced(self, drawn: Cells, count: int) -> dict[str, Replaced]:
        """Drawn cells, together with those that constants, clusters or a gold standard settle."""
        problem, table = self.problem, self.table
        cells = {}
        for name, values in problem.values.items():
            if name not in table or name in problem.surrogates:
                continue
            variable = problem.uncertain.get(name)
            settled = (values != table[name].values) & ~np.isnan(values)
            if (exempt := table[name].exempt) is not None:
                settled &= ~exempt
            if variable is not None:
                cells[name] = Replaced(variable.rows, self._tidied(name, drawn.pop(name)))
                settled &= ~variable.unknown
            if settled.any():
                rows = np.flatnonzero(settled if variable is None else settled | variable.unknown)
                merged = np.tile(values[rows], (count, 1))
                if variable is not None:
                    merged[:, variable.unknown[rows]] = cells[name].values
                cells[name] = Replaced(rows, merged)
        for name, (source, relabelled) in problem.recodings.items():
            if len(rows := np.flatnonzero(table[name].missing)):
                every = np.tile(problem.values[source][rows], (count, 1))
                if source in cells:
                    shared = np.intersect1d(rows, cells[source].rows, return_indices=True)
                    every[:, shared[1]] = cells[source].values[:, shared[2]]
                cells[name] = Replaced(rows, relabelled[table[source].support.searchsorted(every)])
        return cells | self._related(cells, count)

    def _related(self, cells: dict[str, Replaced], count: int) -> dict[str, Replaced]:
        """The cells of derived and conditional columns, and of those that they depend on."""
        relations, table = self.relations, self.table
        rows = {name: cells[name].rows for name in relations.names if name in cells}
        for name, derivation in relations.derived.items():
            column = table[name]
            rows[name] = np.flatnonzero(column.gaps | (derivation.everywhere & ~column.missing))
        found = {
            x: Replaced(own, np.empty((count, len(own)))) for x, own in rows.items() if len(own)
        }
        for k in range(count if found else 0):
            values = {name: table[name].values.copy() for name in relations.names}
            for name in values.keys() & cells.keys():
                values[name][cells[name].rows] = cells[name].values[k]
            relations.complete(values)
            for name, each in found.items():
                each.values[k] = values[name][each.rows]
        return found

    def _tidied(self, name: str, cells: FloatArray) -> FloatArray:
        variable, column = self.problem.variables[name], self.table[name]
        if not isinstance(variable, Continuous):
            return cells
        if is_amount(column, self.problem.options):
            # A count of zero may come back from its working scale a rounding error short.
            self.raised += [name] * bool((cells < -1e-9 * column.support[-1]).any())
            priors = any(key[1] == name for key in self.problem.options.priors)
            cells = non_negative(variable, column, cells, priors)
        if shifts := [x for x in self.problem.shifts if x.scale.name == name]:
            return reduce(partial(shifted, variable), shifts, cells)
        exact = not (variable.latent or name in self.corrected)
        return like_observed(variable, self.table, cells) if exact else cells

    def _record(self, m: int) -> Record:
        problem, account, model = self.problem, self.sampler.account, self.problem.model
        return Record(
            method=self.method,
            seed=self.seed,
            formula=model.formula.text if model else None,
            study=problem.study,
            across=self.sharing.across,
            cycles=account.cycles,
            variables=[
                name
                for name in (*problem.values, *problem.recodings, *self.relations.derived)
                if name in self.table
            ],
            corrected=self.corrected,
            models=account.rows(),
            rhat=account.rhat,
            acceptance=account.acceptance,
            facts=tuple(dict.fromkeys(self._facts(m))),
            applies={name: str(x) for name, x in self.relations.conditions.items()},
            derived={name: str(x) for name, x in self.relations.expressions.items()},
        )

    def _facts(self, m: int) -> Iterator[Fact]:
        problem, account, method, table = (
            self.problem,
            self.sampler.account,
            self.method,
            self.table,
        )
        yield from gaps_filled(table, self.cells, bool(problem.shifts))
        rhat = max((x for x in account.rhat.values() if not np.isnan(x)), default=None)
        yield Imputed(
            int(m), method, self.seed, account.cycles, rhat, isinstance(self.sharing, Separate)
        )
        if self.sharing.across and not isinstance(self.sharing, AsAnalysed):
            yield AcrossStudies(self.sharing.across, self.reason)
        if problem.auxiliary and problem.model:
            yield Auxiliary(problem.auxiliary)
        yield from problem.facts
        if self.corrected:
            yield TruthDrawn(method)
        yield from account.told(problem, table, chained=method != "emb")
        yield from map(KeptNonNegative, self.raised)
        for key, shift in zip(problem.options.shifts, problem.shifts, strict=True):
            yield Shifted(
                key, shift.amount, isinstance(problem.variables[shift.scale.name], Discrete)
            )
        if isinstance(self.sharing, Stratified) and (absent := unmeasured(problem)):
            yield AverageIntercept(tuple(absent))
        if problem.model and method != "compatible" and not is_linear(problem):
            yield CurvesWeakened(method)


def _require_room(problem: Problem, sharing: Sharing) -> None:
    """Refuse imputation models too wide to fit, before any of them is built."""
    widths = {
        f"the levels of {name!r}": len(variable.support)
        for name, variable in problem.variables.items()
        if isinstance(variable, Discrete) and (len(variable.rows) or name in problem.auxiliary)
    }
    if isinstance(sharing, Stratified) and problem.studies:
        widths["the studies, under across='stratified'"] = len(problem.studies.labels)
    width = len(problem.variables) + sum(widths.values())
    if problem.uncertain and (width > MOST_COLUMNS or width * problem.n > MOST_CELLS):
        cause = max(widths, key=widths.__getitem__, default="the columns")
        raise DataError(
            f"The imputation models would have {width:,} columns for {problem.n:,} rows, above all "
            f"for {cause}. Merge levels, use fewer columns, or borrow with across='mlmi'."
        )
