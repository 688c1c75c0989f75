"""Turns a table, a model and the user's options into an imputation problem."""

from dataclasses import dataclass, field, replace

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, OptionError, counted, listing
from epimend.data.column import Column
from epimend.data.design import Design
from epimend.data.expression import Expression, Name
from epimend.data.formula import Survival, variables_of
from epimend.data.table import Groups, Table
from epimend.imputation.declare import Declared, Role, as_expression, declare, declared_errors
from epimend.imputation.longitudinal import (
    FEWEST_REPEATS,
    carried_forward,
    neighbours,
    time_design,
    whole_clusters,
)
from epimend.imputation.options import Options
from epimend.imputation.problem import Problem
from epimend.imputation.screening import screened
from epimend.imputation.selection import select
from epimend.imputation.stand_in import model_to_impute_under
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.models.model import Model

FEWEST_GROUPS = 20  # that have a value of their own, before another can be imputed one


def pose(
    table: Table, model: Model | None, options: Options, weights: str | None, cluster: str | None
) -> Problem:
    errors = declared_errors(options, list(table.names))
    extra = [as_expression(text, table) for text in options.auxiliary]
    stated = model.formula.outcome if model else ()
    if model is not None:
        noisy = [*errors, *options.limits, *map(_prior_column, options.priors)]
        model = model_to_impute_under(model, noisy)
    formula = model and model.formula
    uses: list[Expression] = [*extra]
    if formula:
        uses = [*formula.outcome, *formula.factors, *formula.strata, *formula.offsets, *extra]
        uses += stated
    analysed = [name for name in (formula.measured if formula else ()) if name != options.study]
    described = [*options.scales, *options.bounds, *options.limits, *options.models]
    described += [*options.predictors, *(_prior_column(key) for key in options.priors)]
    companions = {name for _, error in errors.values() for name in error.columns}
    if used := [name for name in (*analysed, *variables_of(*extra)) if name in companions]:
        raise OptionError(f"{listing(used)} describes an error, so it cannot also be a predictor.")
    named = [*analysed, *errors, *variables_of(*extra), *options.columns, *described]
    named = [name for name in dict.fromkeys(named) if name != options.study]
    trend = _trend(table, model, options, cluster)
    reserved = companions | set(filter(None, (weights, cluster, options.study)))
    reserved |= set(trend.variables if trend else ())
    selection = select(table, options, named, reserved, model is not None)
    builder = _Builder(table, model.values() if model else {}, notes=selection.notes)
    # Studies often number their participants alike.
    nesting = dict.fromkeys(filter(None, (options.study, cluster)))
    clusters = None if cluster is None else table.groups(*nesting).codes
    for name in selection.names:
        column = table[name]
        if len(column.support) == 1 and column.low is None and name not in errors:
            builder.add_constant(column)
        elif name in errors or name in analysed or not builder.add_recoding(column):
            role = _role(name, uses, model, options)
            builder.add(declare(name, table, options, role, errors.get(name)))
    if options.last_contact is not None:
        builder.follow_the_lost(options.last_contact, model)
    if formula and formula.survival:
        builder.keep_times_possible(formula.survival)
    studies = None if options.study is None else table.groups(options.study)
    if studies is not None:
        builder.values |= table.values([studies.name])
        builder.settle_study_level(studies)
    if trend is not None:
        builder.values |= table.values(trend.variables)
    if clusters is not None:
        time = None if trend is None else table[trend.variables[0]].values
        builder.share_within(clusters, time, model)
    outside = [name for name in builder.variables if name not in (*analysed, *builder.surrogates)]
    problem = Problem(
        options,
        model,
        builder.variables,
        builder.values or {"": np.zeros(len(table))},
        tuple(outside),
        builder.surrogates,
        None if weights is None else table.weights(weights),
        clusters,
        studies,
        trend,
        builder.recodings,
        tuple(builder.methods),
        tuple(builder.notes),
    )
    return screened(problem, table)


def _role(name: str, uses: list[Expression], model: Model | None, options: Options) -> Role:
    own = [use for use in uses if name in use.variables]
    if model is None or name in model.response.variables:
        count = (
            model is not None and model.family == "poisson" and model.formula.response == Name(name)
        )
        return Role(own, count, False)
    # Where the outcome stands among the predictors, the scale must be that of the analysis.
    plain = all(use == Name(name) for use in own) and name not in options.limits
    regressed = plain and (model.family == "gaussian" or options.study is not None)
    return Role(own, False, options.method in ("auto", "compatible") and not regressed)


def _trend(
    table: Table, model: Model | None, options: Options, cluster: str | None
) -> Design | None:
    start = model.formula.survival.start if model and model.formula.survival else None
    if options.time is not None and cluster is None:
        raise OptionError("time= needs cluster=, the column that names each row's person.")
    if options.time is None and not (cluster and isinstance(start, Name)):
        return None
    return time_design(options.time or getattr(start, "name", ""), table)


def _prior_column(key: object) -> str:
    if not (isinstance(key, tuple) and len(key) == 2):
        raise OptionError(f"A prior is keyed by (row label, column name), not by {key!r}.")
    return key[1]


@dataclass
class _Builder:
    table: Table
    values: dict[str, FloatArray]
    variables: dict[str, Variable] = field(default_factory=dict)
    surrogates: dict[str, str] = field(default_factory=dict)
    recodings: dict[str, tuple[str, FloatArray]] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, declared: Declared) -> None:
        name = declared.variable.name
        self.variables[name], self.values[name] = declared.variable, declared.values
        self.methods += declared.methods
        if surrogate := declared.surrogate:
            self.surrogates[surrogate.name] = name
            self.variables[surrogate.name] = surrogate
            self.values[surrogate.name] = self.table[name].values

    def add_constant(self, column: Column) -> None:
        self.values[column.name] = np.full(len(self.table), column.support[0])
        filled = ", and its gaps were given that value" if column.missing.any() else ""
        self.notes.append(f"{column.name!r} is constant, so it predicts nothing{filled}.")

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
            self.notes.append(f"{column.name!r} relabels {name!r}; they were imputed as one.")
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
            self._repeat(variable, leaders, f"each {studies.name}")

    def _repeat(self, variable: Variable, leaders: IntArray, where: str) -> None:
        name = variable.name
        self.variables[name], self.values[name] = (
            variable.take(leaders, leaders),
            self.values[name][leaders],
        )
        self.notes.append(f"{name!r} is the same throughout {where}, and stays so.")

    def share_within(
        self, clusters: IntArray, time: FloatArray | None, model: Model | None
    ) -> None:
        """Give one true value to rows that repeat one measurement; add other visits to the rest."""
        order = None if time is None else np.lexsort((time, clusters))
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
                self._repeat(variable, units, "each cluster")
            elif order is not None and not misread and name not in self.surrogates:
                intervals = response is not None and response.start is not None
                if intervals and isinstance(variable, Continuous):
                    variable = self._with_runs(variable, carried_forward(reading, clusters, order))
                for other, values in neighbours(variable, self.values[name], clusters, order):
                    self.variables[other.name], self.values[other.name] = other, values
                    self.surrogates[other.name] = name

    def _with_runs(self, variable: Variable, units: IntArray | None) -> Variable:
        if units is not None:
            self.variables[variable.name] = variable = variable.take(units, units)
            rows = counted(np.count_nonzero(units != np.arange(len(units))), "row")
            self.notes.append(f"In {rows}, {variable.name!r} repeats the measurement before it.")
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
                "few to impute the others from. Censor the untraced at their last contact."
            )
        self.variables[time.name] = replace(
            time, recorded=np.where(untraced, np.nan, time.recorded)
        )
        lost = counted(untraced.sum(), "untraced row")
        self.methods.append(f"Outcomes of {lost} were imputed from {traced.sum():,} traced ones.")
