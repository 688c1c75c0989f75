"""Turns a table, a model and the user's options into an imputation problem."""

from dataclasses import replace

import numpy as np

from epimend.core.arrays import IntArray
from epimend.core.errors import OptionError, listing
from epimend.data.conditions import conditions_of, restrict
from epimend.data.design import Design
from epimend.data.expression import Expression, Name
from epimend.data.formula import variables_of
from epimend.data.sampling_units import clusters_of
from epimend.data.table import Table
from epimend.facts.columns import SkipFound
from epimend.facts.imputation import OutcomeStandIn
from epimend.imputation.assembly import Assembly
from epimend.imputation.calibration import carry_over
from epimend.imputation.declare import Role, as_expression, declare, declared_errors
from epimend.imputation.grouping import design_predictors, repeats_of
from epimend.imputation.longitudinal import time_design, whole_clusters
from epimend.imputation.options import Options, Structure
from epimend.imputation.problem import Problem
from epimend.imputation.relation_search import find_relations
from epimend.imputation.relations import (
    Relations,
    declared_conditions,
    declared_derived,
    substituted,
)
from epimend.imputation.repeats import Repeats
from epimend.imputation.selection import Selection, select
from epimend.imputation.shifts import declared_shifts, shift_parts
from epimend.imputation.skips import Skips
from epimend.imputation.stand_in import model_to_impute_under
from epimend.imputation.variables import Discrete
from epimend.models.model import Model


class Poser:
    """``relations`` are what the imputed cells must finally be made to keep to."""

    def __init__(
        self,
        table: Table,
        model: Model | None,
        options: Options,
        structure: Structure,
    ) -> None:
        self.given, self.analysis, self.options = table, model, options
        self.study, self.weights, self.cluster = (
            structure.study,
            structure.weights,
            structure.cluster,
        )
        self.strata = structure.survey_strata
        self.errors = declared_errors(options, list(table.names))
        self.extra = [as_expression(text, table) for text in options.auxiliary]
        self.extra += design_predictors(table, model, options, structure)
        self.trend = _trend(table, model, options, self.cluster)
        self.repeats = repeats_of(table, model, options, structure, self.trend)
        self.described = [*options.scales, *options.bounds, *options.limits, *options.models]
        self.described += [*options.predictors, *map(_prior_column, options.priors)]
        self.noisy = [*self.errors, *options.limits, *map(_prior_column, options.priors)]
        self.selection = self._selected()
        self.relations = self._related()
        self.table = self.relations.table
        self.model = self._model()

    def _measured(self, model: Model | None) -> list[str]:
        return [x for x in (model.formula.measured if model else ()) if x != self.study]

    def _selected(self) -> Selection:
        table, options, model, repeats = self.given, self.options, self.analysis, self.repeats
        used = [*self._measured(model), *variables_of(*self.extra)]
        companions = {name for _, error in self.errors.values() for name in error.columns}
        if clash := [name for name in used if name in companions]:
            raise OptionError(
                f"{listing(clash)} describes an error, so it cannot also be a predictor."
            )
        named = [*self._measured(model), *self.errors, *used, *options.columns, *self.described]
        named += [
            *options.derived,
            *(x for x, where in options.applies.items() if where is not True),
        ]
        self.conditions = declared_conditions(table, options)
        restrict(table, self.conditions)
        named += variables_of(*self.conditions.values(), *declared_derived(options).values())
        if repeats and repeats.time and not (model and model.response.is_survival):
            named += [repeats.time] * (repeats.time not in options.ignore)
        self.named = [name for name in dict.fromkeys(named) if name != self.study]
        self.reserved = companions | set(
            filter(None, (self.weights, self.cluster, self.study, self.strata))
        )
        trend = self.trend.variables if self.trend else ()
        return select(table, options, self.named, self.reserved | {*trend}, model is not None)

    def _related(self) -> Relations:
        table, options, names = self.given, self.options, self.selection.names
        self._find_skips()
        restrict(table, self.conditions)
        derived, model = declared_derived(options), self.analysis
        follow_up = model.response.variables if model and model.response.is_survival else ()
        usable = [x for x in names if x not in (*derived, *follow_up, *options.limits)]
        pool = [x for x in map(table.__getitem__, usable) if x.storage in ("number", "boolean")]
        pool = [x for x in pool if x.kind != "nominal" and len(x.support) > 1]
        if any(x.gaps.any() or x.name in self.errors for x in pool):
            shifted = variables_of(*(shift_parts(key, table)[0] for key in options.shifts))
            barred = {*self.errors, *self.described, *shifted, *variables_of(*derived.values())}
            found = find_relations(pool, barred, self._measured(model))
            derived |= _unsettled(found, {*self.errors, *(x.name for x in pool if x.gaps.any())})
        sources = {name: expression.variables for name, expression in derived.items()}
        stated = {name: str(condition) for name, condition in self.conditions.items()}
        self.conditions = conditions_of(stated, sources, table)
        restrict(table, self.conditions)
        return Relations.of(table, derived, self.conditions, self.noisy)

    def _find_skips(self) -> None:
        """A formula's terms depend on how such a column is read, so only its user can say."""
        model, options, names = self.analysis, self.options, self.selection.names
        undeclared = [x for x in names if x not in (*options.applies, *self.conditions)]
        skips = Skips(self.given, self._groupings())
        if model is None:
            unasked = (x for x in undeclared if x not in self.named)
            asking = [x for x in names if x not in self.noisy]
            for name in unasked:
                # A question that others depend on must not come to depend on them.
                leads = name in variables_of(*self.conditions.values())
                free = [x for x in asking if not (leads and x in self.conditions)]
                if (test := skips.condition(name, free)) is not None:
                    self.conditions[name] = test
                    self.selection.facts.append(SkipFound(name, str(test)))
            return
        measured, outcome = self._measured(model), model.response.variables
        for name in (x for x in undeclared if x in measured and x not in options.derived):
            # Outcomes for people who have none do little harm, unless a term sets them apart.
            if not (name in outcome and options.last_contact):
                skips.require_declared(name, measured if name in outcome else None)

    def _groupings(self) -> set[str]:
        """The columns that say where a variable was measured, rather than of whom it exists."""
        table, study, model = self.given, self.study, self.analysis
        found = {*self.reserved, *(model.formula.groups if model else ())}
        if study is None:
            return found
        codes = table.groups(study).codes
        few = Skips(table, found).questions
        return found | {x.name for x in few if whole_clusters(x.values, codes) is not None}

    def _model(self) -> Model | None:
        """That which imputation keeps to."""
        if (model := self.analysis) is None:
            return None
        if self.table is not self.given:
            formula = self.relations.restated(model.formula)
            specification = replace(
                model.specification, formula=formula, family=model.response.name
            )
            model = Model(specification, self.table)
        return model_to_impute_under(model, self.noisy)

    def _assembly(self) -> Assembly:
        table, model, analysis, relations = self.table, self.model, self.analysis, self.relations
        facts = [*self.selection.facts, *relations.facts]
        assembly = Assembly(table, model.values() if model else {}, facts=facts)
        uses = [substituted(x, relations.expressions) for x in self.extra]
        if model and analysis:
            formula = model.formula
            outcome = [substituted(x, relations.expressions) for x in analysis.formula.outcome]
            uses = [*formula.outcome, *formula.factors, *formula.strata, *formula.offsets, *uses]
            uses += outcome
            if (
                type(model.response) is not type(analysis.response)
                or list(formula.outcome) != outcome
            ):
                how = f"{model.response.adjective} regression"
                assembly.facts.append(OutcomeStandIn(str(formula.outcome[-1]), how))
        related = variables_of(*relations.expressions.values(), *relations.tests.values())
        own = {*self.errors, *self._measured(model), *related, *relations.conditions}
        for name in (name for name in self.selection.names if name not in relations.derived):
            column, error = table[name], self.errors.get(name)
            if len(column.support) == 1 and column.low is None and error is None:
                assembly.add_constant(column)
            elif name in own or not assembly.add_recoding(column):
                role = replace(
                    _role(name, uses, model, self.options, self.study is not None),
                    mates=self._mates,
                )
                assembly.add(declare(name, table, self.options, role, error))
        return assembly

    def problem(self) -> Problem:
        table, model, options, repeats = self.table, self.model, self.options, self.repeats
        assembly, formula = self._assembly(), model and model.formula
        studies = None if self.study is None else table.groups(self.study)
        errors = {name: error for name, (_, error) in self.errors.items()}
        carry_over(assembly, errors, model.response.variables if model else (), studies)
        conditions = {name: table.bind(test) for name, test in self.relations.tests.items()}
        for name in conditions:
            assembly.restrict(name)
        if options.last_contact is not None:
            assembly.follow_the_lost(options.last_contact, model)
        if formula and formula.survival:
            assembly.keep_times_possible(formula.survival)
        if studies is not None:
            assembly.values |= table.values([studies.name])
            assembly.settle_study_level(studies)
        for other in repeats.others if repeats else ():
            if other.name != self.study:
                assembly.share_within(other, model, lags=False)
        if self.trend is not None:
            assembly.values |= table.values(self.trend.variables)
        if repeats is not None and repeats.name != self.study and not repeats.matched:
            assembly.share_within(repeats, model, options.method == "emb")
        return Problem(
            options,
            self.study,
            model,
            assembly.variables,
            assembly.values or {"": np.zeros(len(table))},
            self._auxiliary(assembly),
            assembly.surrogates,
            None if self.weights is None else table.weights(self.weights),
            None
            if self.cluster is None
            else clusters_of(table, self.cluster, self.study, self.strata).codes,
            studies,
            self.trend,
            assembly.recodings,
            tuple(assembly.facts),
            repeats and replace(repeats, slopes=self._slopes(repeats)),
            declared_shifts(options.shifts, assembly.variables, table),
            conditions,
            tuple(self.relations.constraints),
            {name: self.relations.gates((Name(name),)) for name in conditions},
        )

    @property
    def _mates(self) -> IntArray | None:
        repeats, options = self.repeats, self.options
        if repeats is None or repeats.name == self.study or options.method == "emb":
            return None
        return repeats.codes

    def _slopes(self, repeats: Repeats) -> Design | None:
        if repeats.slopes is None or self.table is self.given:
            return repeats.slopes
        terms = self.relations.terms(tuple(block.term for block in repeats.slopes.blocks))
        return Design(terms, self.table)

    def _auxiliary(self, assembly: Assembly) -> tuple[str, ...]:
        analysed, options = self._measured(self.model), self.options
        outside = [x for x in assembly.variables if x not in (*analysed, *assembly.surrogates)]
        for name in outside if options.method == "emb" else ():
            # Numbered categories may be mere labels, and a joint normal model cannot learn that.
            codes = assembly.variables[name]
            if isinstance(codes, Discrete) and name not in options.ordinal:
                assembly.variables[name] = replace(codes, numeric=False)
        return tuple(outside)


def pose(table: Table, model: Model | None, options: Options, structure: Structure) -> Problem:
    return Poser(table, model, options, structure).problem()


def _unsettled(found: dict[str, Expression], doubtful: set[str]) -> dict[str, Expression]:
    """The relations that bear on some cell which is to be drawn."""
    for _ in found:
        doubtful |= {x for x, each in found.items() if doubtful.intersection(each.variables)}
    return {name: expression for name, expression in found.items() if name in doubtful}


def _role(
    name: str, uses: list[Expression], model: Model | None, options: Options, studies: bool
) -> Role:
    own = [use for use in uses if name in use.variables]
    if model is None or name in model.response.variables:
        if model is None or model.formula.response != Name(name):
            return Role(own, False, False)
        return Role(own, model.response.is_count, False, ordinal=bool(model.response.levels))
    # Where the outcome stands among the predictors, the scale must be that of the analysis.
    plain = all(use == Name(name) for use in own) and name not in options.limits
    regressed = plain and (model.response.is_linear or studies)
    auxiliary = name not in model.formula.variables
    free = options.method in ("auto", "compatible") and (auxiliary or not regressed)
    return Role(own, False, free and (auxiliary or bool(model.table[name].missing.any())))


def _trend(
    table: Table, model: Model | None, options: Options, cluster: str | None
) -> Design | None:
    start = model.formula.survival.start if model and model.formula.survival else None
    if options.time is not None and cluster is None and not (model and model.formula.bars):
        raise OptionError("time= needs cluster=, the column that names each row's person.")
    if options.time is None and not (cluster and isinstance(start, Name)):
        return None
    return time_design(options.time or getattr(start, "name", ""), table)


def _prior_column(key: object) -> str:
    if not (isinstance(key, tuple) and len(key) == 2):
        raise OptionError(f"A prior is keyed by (row label, column name), not by {key!r}.")
    return key[1]
