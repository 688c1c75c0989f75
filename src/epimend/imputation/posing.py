"""Turns a table, a model and the user's options into an imputation problem."""

from dataclasses import replace

import numpy as np

from epimend.core.errors import OptionError, listing
from epimend.data.design import Design
from epimend.data.expression import Expression, Name
from epimend.data.formula import variables_of
from epimend.data.table import Table
from epimend.imputation.assembly import Assembly
from epimend.imputation.declare import Role, as_expression, declare, declared_errors
from epimend.imputation.grouping import repeats_of
from epimend.imputation.longitudinal import time_design
from epimend.imputation.options import Options
from epimend.imputation.problem import Problem
from epimend.imputation.selection import select
from epimend.imputation.stand_in import model_to_impute_under
from epimend.imputation.variables import Discrete
from epimend.models.model import Model
from epimend.models.response import TITLES


def pose(
    table: Table, model: Model | None, options: Options, weights: str | None, cluster: str | None
) -> Problem:
    errors = declared_errors(options, list(table.names))
    extra = [as_expression(text, table) for text in options.auxiliary]
    analysis = model
    if model is not None:
        noisy = [*errors, *options.limits, *map(_prior_column, options.priors)]
        model = model_to_impute_under(model, noisy)
    formula = model and model.formula
    uses: list[Expression] = [*extra]
    if formula:
        uses = [*formula.outcome, *formula.factors, *formula.strata, *formula.offsets, *extra]
        uses += analysis.formula.outcome if analysis else ()
    analysed = [name for name in (formula.measured if formula else ()) if name != options.study]
    described = [*options.scales, *options.bounds, *options.limits, *options.models]
    described += [*options.predictors, *(_prior_column(key) for key in options.priors)]
    companions = {name for _, error in errors.values() for name in error.columns}
    if used := [name for name in (*analysed, *variables_of(*extra)) if name in companions]:
        raise OptionError(f"{listing(used)} describes an error, so it cannot also be a predictor.")
    named = [*analysed, *errors, *variables_of(*extra), *options.columns, *described]
    named = [name for name in dict.fromkeys(named) if name != options.study]
    trend = _trend(table, model, options, cluster)
    repeats = repeats_of(table, model, options, cluster, trend)
    timed = not (formula and formula.survival) and repeats is not None and repeats.time is not None
    if repeats and repeats.time and timed and repeats.time not in (*named, *options.ignore):
        named.append(repeats.time)  # so that a model may learn how it matters
    reserved = companions | set(filter(None, (weights, cluster, options.study)))
    reserved |= set(trend.variables if trend else ())
    selection = select(table, options, named, reserved, model is not None)
    assembly = Assembly(table, model.values() if model else {}, notes=selection.notes)
    if model is not None and model is not analysis:
        how = TITLES[model.family].lower()
        assembly.methods.append(f"Imputation modelled {model.formula.response} by {how}.")
    # Studies often number their participants alike.
    nesting = dict.fromkeys(filter(None, (options.study, cluster)))
    clusters = None if cluster is None else table.groups(*nesting).codes
    for name in selection.names:
        column = table[name]
        if len(column.support) == 1 and column.low is None and name not in errors:
            assembly.add_constant(column)
        elif name in errors or name in analysed or not assembly.add_recoding(column):
            role = _role(name, uses, model, options)
            assembly.add(declare(name, table, options, role, errors.get(name)))
    if options.last_contact is not None:
        assembly.follow_the_lost(options.last_contact, model)
    if formula and formula.survival:
        assembly.keep_times_possible(formula.survival)
    studies = None if options.study is None else table.groups(options.study)
    if studies is not None:
        assembly.values |= table.values([studies.name])
        assembly.settle_study_level(studies)
    if trend is not None:
        assembly.values |= table.values(trend.variables)
    if repeats is not None and repeats.name != options.study and not repeats.matched:
        assembly.share_within(repeats, model, options.method == "emb")
    outside = [name for name in assembly.variables if name not in (*analysed, *assembly.surrogates)]
    for name in outside if options.method == "emb" else ():
        # Numbered categories may be mere labels, and a joint normal model cannot learn that.
        if isinstance(codes := assembly.variables[name], Discrete) and name not in options.ordinal:
            assembly.variables[name] = replace(codes, numeric=False)
    return Problem(
        options,
        model,
        assembly.variables,
        assembly.values or {"": np.zeros(len(table))},
        tuple(outside),
        assembly.surrogates,
        None if weights is None else table.weights(weights),
        clusters,
        studies,
        trend,
        assembly.recodings,
        tuple(assembly.methods),
        tuple(assembly.notes),
        repeats,
    )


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
