"""Gathers the variables of a problem, and ties together cells that stand for one true value."""

from dataclasses import dataclass, field, replace

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, OptionError, counted, listing
from epimend.data.column import Column
from epimend.data.expression import Name
from epimend.data.formula import Survival, variables_of
from epimend.data.table import Groups, Table
from epimend.facts.columns import CarriedForward, Constant, Relabelled, SameThroughout
from epimend.facts.fact import Fact
from epimend.facts.imputation import NeighbouringVisits
from epimend.facts.measurement import LostImputed
from epimend.imputation.declare import Declared
from epimend.imputation.longitudinal import carried_forward, neighbours, whole_clusters
from epimend.imputation.repeats import Repeats
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.models.model import Model
from epimend.stats.codes import FEWEST_REPEATS

FEWEST_GROUPS = 20  # that have a value of their own, before another can be imputed one


@dataclass
class Assembly:
    table: Table
    values: dict[str, FloatArray]
    variables: dict[str, Variable] = field(default_factory=dict)
    surrogates: dict[str, str] = field(default_factory=dict)
    recodings: dict[str, tuple[str, FloatArray]] = field(default_factory=dict)
    facts: list[Fact] = field(default_factory=list)

    def add(self, declared: Declared) -> None:
        name = declared.variable.name
        self.variables[name], self.values[name] = declared.variable, declared.values
        self.facts += declared.facts
        if surrogate := declared.surrogate:
            self.surrogates[surrogate.name] = name
            self.variables[surrogate.name] = surrogate
            self.values[surrogate.name] = self.table[name].values

    def restrict(self, name: str) -> None:
        """To the rows where it may apply. In the rest it holds a stand-in, which nothing uses."""
        exempt = self.table[name].exempt
        for own in [name, *(key for key, true in self.surrogates.items() if true == name)]:
            if (variable := self.variables.get(own)) is not None and exempt is not None:
                self.variables[own] = replace(variable, exists=~exempt)
                self.values[own] = np.where(exempt, variable.decode(np.zeros(1)), self.values[own])

    def add_constant(self, column: Column) -> None:
        self.values[column.name] = np.full(len(self.table), column.support[0])
        self.facts.append(Constant(column.name, bool(column.missing.any())))

    def add_recoding(self, column: Column) -> bool:
        """If the column only relabels an earlier one, impute the two as one."""
        for name, first in self.variables.items() if column.discrete else ():
            if not isinstance(first, Discrete) or first.misreading is not None:
                continue
            levels = len(first.support)
            if levels != len(column.support) or not (column.missing.any() or len(first.rows)):
                continue
            both = first.informed & ~column.missing
            ours = np.searchsorted(column.support, column.values[both])
            pairs = np.bincount(first.recorded[both].astype(int) * levels + ours, None, levels**2)
            matches = pairs.reshape(levels, levels) > 0
            one_to_one = (matches.sum(axis=0) == 1).all() and (matches.sum(axis=1) == 1).all()
            if not one_to_one or both.sum() - pairs.max() < FEWEST_REPEATS:
                continue
            recorded, gaps = first.recorded.copy(), first.unknown & ~column.missing
            theirs = matches.argmax(axis=0)[np.searchsorted(column.support, column.values[gaps])]
            recorded[gaps] = theirs
            self.variables[name] = replace(first, recorded=recorded)
            self.values[name] = np.where(
                gaps, first.decode(np.nan_to_num(recorded)), self.values[name]
            )
            self.recodings[column.name] = name, column.support[matches.argmax(axis=1)]
            self.facts.append(Relabelled(column.name, name))
            return True
        return False

    def keep_times_possible(self, survival: Survival) -> None:
        for name in variables_of(*survival.parts[:-1]):
            variable = self.variables.get(name)
            if variable is None or not len(variable.rows):
                continue
            if survival.start or survival.stop != Name(name):
                reason = "only a single column of survival times can be imputed"
                self.table.require_complete(self.table[name], reason)
            if isinstance(variable, Continuous):
                floor = np.fmax(variable.bounds[0], variable.encode(np.zeros(1))[0])
                self.variables[name] = replace(variable, bounds=(floor, variable.bounds[1]))

    def settle_study_level(self, studies: Groups) -> None:
        """A variable that describes whole studies keeps one value in each."""
        for name, variable in self.variables.items():
            leaders = (
                whole_clusters(variable.recorded, studies.codes) if len(variable.rows) else None
            )
            if leaders is None:
                continue
            absent = np.unique(studies.codes[~variable.informed[leaders]])
            if len(absent) and len(studies.labels) - len(absent) < FEWEST_GROUPS:
                raise DataError(
                    f"{name!r} describes whole studies, and is unknown for "
                    f"{listing(studies.labels[k] for k in absent)}; the others are too few to "
                    "impute it from. Fill it in, or leave out those studies or the variable."
                )
            self._repeat(variable, leaders, studies.name)

    def _repeat(self, variable: Variable, leaders: IntArray, group: str) -> None:
        name = variable.name
        self.variables[name], self.values[name] = (
            variable.take(leaders, leaders),
            self.values[name][leaders],
        )
        self.facts.append(SameThroughout(name, group))

    def share_within(self, repeats: Repeats, model: Model | None, lags: bool) -> None:
        """Give one true value to rows that repeat one measurement. With ``lags``, the readings
        before and after each of the rest become variables too."""
        clusters, times = repeats.codes, repeats.times
        order = None if times is None else np.lexsort((times, clusters))
        response = model.response if model else None
        for name, variable in list(self.variables.items()):
            is_outcome = response is not None and name in response.outcome_variables
            settled = not len(variable.rows) or variable.units is not None
            if settled or (is_outcome and response and response.is_survival):
                continue
            misread = variable.misreading is not None
            stated = misread and np.isnan(variable.recorded).all()
            reading = self.table[name].values if stated else variable.recorded
            units = None if is_outcome else whole_clusters(reading, clusters)
            if units is not None:
                self._repeat(variable, units, repeats.name)
            elif order is not None and not misread and name not in self.surrogates:
                intervals = response is not None and response.start is not None
                if intervals and isinstance(variable, Continuous):
                    variable = self._with_runs(variable, carried_forward(reading, clusters, order))
                others = neighbours(variable, self.values[name], clusters, order) if lags else ()
                self.facts += [NeighbouringVisits((name,))] * bool(others)
                for other, values in others:
                    self.variables[other.name], self.values[other.name] = other, values
                    self.surrogates[other.name] = name

    def _with_runs(self, variable: Variable, units: IntArray | None) -> Variable:
        if units is not None:
            self.variables[variable.name] = variable = variable.take(units, units)
            rows = int(np.count_nonzero(units != np.arange(len(units))))
            self.facts.append(CarriedForward(variable.name, rows))
        return variable

    def follow_the_lost(self, name: str, model: Model | None) -> None:
        """The untraced have no survival time, whatever date stands in its place."""
        survival = model and model.formula.survival
        if not (survival and not survival.start and isinstance(survival.stop, Name)):
            raise OptionError("last_contact= needs an outcome of the form Surv(time, event).")
        table, time = self.table, self.variables.get(survival.stop.name)
        self.values[name] = last = table.evaluate(Name(name))
        untraced = np.any([table[x].missing for x in variables_of(*survival.parts)], axis=0)
        if (unexplained := untraced & np.isnan(last)).any():
            raise DataError(
                f"The outcome is missing in {table.name_rows(unexplained)} that have no {name!r}. "
                "Give their time of last contact."
            )
        traced = ~untraced & ~np.isnan(last)
        if (early := traced & (table[survival.stop.name].values < last)).any():
            raise DataError(f"{survival.stop} comes before {name!r} in {table.name_rows(early)}.")
        if traced.sum() < FEWEST_REPEATS or not isinstance(time, Continuous):
            raise DataError(
                f"Only {counted(traced.sum(), 'row')} with a {name!r} have a known outcome, too "
                "few to impute the others from. Censoring the untraced at their last contact "
                "assumes that they fared like those who stayed, so report it beside the other "
                "extreme, in which they all had the event then."
            )
        self.variables[time.name] = replace(
            time, recorded=np.where(untraced, np.nan, time.recorded)
        )
        self.facts.append(LostImputed(int(untraced.sum()), int(traced.sum())))
