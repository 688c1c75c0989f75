"""What helps to predict an unknown cell, derived from the analysis formula."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.data.design import Block
from epimend.data.expression import Expression, Values
from epimend.data.factors import Categorical
from epimend.data.formula import is_levels_of, variables_of
from epimend.imputation.grouping import are_sets
from epimend.imputation.problem import Problem
from epimend.imputation.repeats import Courses, Repeats, group_means
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.models.model import Model
from epimend.stats.codes import mean_of_mates
from epimend.stats.risk_sets import nelson_aalen

HAZARD = "cumulative hazard"


@dataclass(frozen=True, eq=False)
class Predictor:
    """``role`` is one of:

    covariate
        A variable, or a term of the analysis that is known in every row.
    term
        A power, product or other term of a variable that is being imputed.
    outcome
        A summary of the outcome.
    """

    name: str
    variables: frozenset[str]
    role: str
    compute: Callable[[Values], FloatArray]  # (k, n)
    own: Variable | None = None  # the variable, where it stands for just that
    condition: Expression | None = None  # outside which it is zero
    unconditional: "Predictor | None" = None


def predictors_of(problem: Problem) -> list[Predictor]:
    model = problem.model
    shared = [
        Predictor(block.name, block.variables, "covariate", block.basis)
        for block in (problem.trend.blocks if problem.trend else ())
    ]
    if model is None:
        return [*shared, *(_gated(x, "covariate", problem) for x in problem.variables.values())]
    response, uncertain, study = model.response, set(problem.uncertain), problem.study
    predictors, covered = shared, set(response.outcome_variables)
    if len(parts := model.formula.outcome[-1].variables) > 1 and uncertain.intersection(parts):
        predictors += [
            _own(problem.variables[x], "outcome") for x in parts if x in problem.variables
        ]
    for block in model.design.blocks:
        if study and len(block.term) == 1 and is_levels_of(block.term[0], study):
            continue  # studies enter by the route that `across` chose
        if block.variables.isdisjoint(uncertain):
            predictors.append(Predictor(block.name, block.variables, "covariate", block.basis))
            covered |= block.variables if len(block.variables) == 1 else set()
        elif not is_own_column(block, problem):
            predictors.append(Predictor(block.name, block.variables, "term", block.basis))
    for offset in response.offsets:
        names = frozenset(offset.variables)
        role = "covariate" if names.isdisjoint(uncertain) else "term"
        predictors.append(Predictor(str(offset), names, role, partial(_row, offset.evaluate)))
        covered |= names - uncertain
    for stratum in response.strata:
        if are_sets(stratum, model):
            covered |= set(stratum.argument.variables)
    for name, variable in problem.variables.items():
        if name not in covered:
            of_outcome = problem.surrogates.get(name) in response.variables
            of_outcome |= problem.surrogates.get(name, name) in problem.downstream
            predictors.append(_gated(variable, "outcome" if of_outcome else "covariate", problem))
    return predictors + _outcome_summaries(problem, model)


def group_mean(predictor: Predictor, repeats: Repeats) -> Predictor:
    name = f"mean {predictor.name} in each {repeats.name}"
    compute = partial(_group_mean, predictor.compute, repeats.codes)
    return Predictor(name, predictor.variables, predictor.role, compute)


def group_course(predictor: Predictor, courses: Courses) -> Predictor:
    kind = "course of" if len(courses.effects) > 1 else "mean"
    name, compute = f"{kind} {predictor.name} in each {courses.name}", predictor.compute
    return Predictor(name, predictor.variables, predictor.role, partial(_course, compute, courses))


def stay_of(repeats: Repeats) -> list[Predictor]:
    """Rows may end at death. How long a person has rows then tells of their level, and how far
    through them a row lies of their decline."""
    if repeats.times is None or not repeats.varies(repeats.times[None])[1]:
        return []
    by_person = pd.Series(repeats.times).groupby(repeats.codes)
    first, last = (by_person.transform(end).to_numpy() for end in ("min", "max"))
    if not (length := last - first).any():
        return []
    through = np.divide(repeats.times - first, length, out=0 * length + 0.5, where=length > 0)
    columns = np.array([np.sqrt(length / length.mean()), through])
    return [
        Predictor(f"each {repeats.name}'s stay", frozenset(), "covariate", partial(_fixed, columns))
    ]


def _course(compute: Callable, courses: Courses, values: Values) -> FloatArray:
    return courses(compute(values))


def _group_mean(compute: Callable, codes: IntArray, values: Values) -> FloatArray:
    return group_means(compute(values), codes)


def mates_of(variable: Variable, repeats: Repeats) -> list[Predictor]:
    """For a model without random effects. Imputed values must resemble their group's, or
    intervals come out too narrow."""
    seen = ~np.isnan(variable.recorded)
    if variable.units is not None or not seen.any():
        return []
    columns = variable.columns(np.nan_to_num(variable.recorded))
    means = [mean_of_mates(column, seen, repeats.codes) for column in columns]
    if not (found := [mean for mean in means if mean is not None]):
        return []
    label = f"{label_of(variable)} in the other rows of each {repeats.name}"
    return [Predictor(label, frozenset(), "covariate", partial(_fixed, np.array(found)))]


def _fixed(columns: FloatArray, values: Values) -> FloatArray:
    return columns


def is_own_column(block: Block, problem: Problem) -> bool:
    """Whether a term is just one variable, as imputation itself represents that variable."""
    if len(block.term) > 1 or len(block.variables) > 1:
        return False
    (name,), (expression,) = block.variables, block.term
    variable = problem.variables.get(name)
    if isinstance(variable, Discrete):
        categorical = isinstance(block.factors[0], Categorical)
        plain = is_levels_of(expression, name)
        return len(variable.support) == 2 or (plain and categorical != variable.numeric)
    return isinstance(variable, Continuous) and variable.scale.is_linear_in(expression)


def _own(variable: Variable, role: str) -> Predictor:
    return Predictor(label_of(variable), frozenset([variable.name]), role, variable.basis, variable)


def _gated(variable: Variable, role: str, problem: Problem) -> Predictor:
    own, test = _own(variable, role), problem.conditions.get(variable.name)
    if test is None:
        return own
    names, compute = (
        own.variables | {*test.variables},
        partial(_product, own.compute, test.evaluate),
    )
    return Predictor(own.name, names, role, compute, None, test, own)


def last_contact(name: str) -> Predictor:
    """When the lost were last seen; it predicts only their outcomes."""
    return Predictor(name, frozenset([name]), "outcome", lambda x: np.nan_to_num(x[name])[None])


def label_of(variable: Variable) -> str:
    if isinstance(variable, Continuous) and variable.scale.name == variable.name:
        return variable.scale.expression.label
    return variable.name


def _row(compute: Callable[[Values], FloatArray], values: Values) -> FloatArray:
    return compute(values)[None]


def _outcome_summaries(problem: Problem, model: Model) -> list[Predictor]:
    """For survival, the event and the cumulative hazard (White and Royston 2009)."""
    response, outcome = model.response, model.formula.outcome
    summaries = {outcome[-1].label: (outcome[-1].variables, response.y.evaluate)}
    if response.is_count and response.offsets:
        names = variables_of(*response.offsets)
        summaries["exposure"] = names, lambda values: np.exp(np.asarray(response.offset(values)))
    if response.is_survival:
        times = filter(None, (response.start, response.stop))
        use_log = problem.options.survival_time == "log"
        if not use_log:
            summaries[HAZARD] = response.variables, partial(_hazard, problem, model, response.y)
        if use_log or not problem.uncertain.keys().isdisjoint(response.variables):
            summaries["log time"] = variables_of(*times), partial(_log_time, model)
        for cause in response.causes.found:
            summaries[cause.label] = cause.happened.variables, cause.happened.evaluate
            if not use_log:
                hazard = partial(_hazard, problem, model, cause.happened)
                summaries[f"{HAZARD} of {cause.label}"] = response.variables, hazard
    clusters = problem.clusters
    whole = clusters is not None and any(x.describes(clusters) for x in problem.uncertain.values())
    if clusters is not None and whole and response.is_survival:
        summaries |= {
            f"{name} of the cluster": (names, partial(_cluster_total, clusters, compute))
            for name, (names, compute) in summaries.items()
        }
    predictors = [
        Predictor(name, frozenset(names), "outcome", partial(_row, compute))
        for name, (names, compute) in summaries.items()
    ]
    return predictors + _outcome_interactions(problem, model, predictors)


def _outcome_interactions(
    problem: Problem, model: Model, summaries: list[Predictor]
) -> list[Predictor]:
    """If the analysis has x:g, then how x goes with the outcome depends on g."""
    uncertain = problem.uncertain.keys()
    partners = {
        factor.name: (frozenset(expression.variables), factor)
        for block in model.design.blocks
        for expression, factor in zip(block.term, block.factors, strict=True)
        if (block.variables - set(expression.variables)) & uncertain
    }
    return [
        Predictor(
            f"{summary.name}:{name}",
            summary.variables | names,
            "outcome",
            partial(_product, summary.compute, factor.basis),
        )
        for name, (names, factor) in partners.items()
        for summary in summaries
    ]


def _product(first: Callable, second: Callable, values: Values) -> FloatArray:
    return first(values) * second(values)


def _hazard(problem: Problem, model: Model, event: Expression, values: Values) -> FloatArray:
    studies = None if problem.studies is None else problem.studies.codes
    sets = model.response.of_event(event).risk_sets(values, problem.weights, studies)
    return nelson_aalen(sets, problem.weights)


def _log_time(model: Model, values: Values) -> FloatArray:
    start, stop = model.response.start, model.response.stop
    assert stop is not None
    time = stop.evaluate(values) - (0 if start is None else start.evaluate(values))
    # The shift admits times of zero, and keeps very short ones from dominating.
    return np.log(time + np.nanmean(time) / 4)


def _cluster_total(clusters: IntArray, compute: Callable, values: Values) -> FloatArray:
    return np.bincount(clusters, compute(values))[clusters].astype(float)


def study_contrasts(measuring: BoolArray) -> FloatArray:
    """(studies, k) deviations from the average study, which stands for any not ``measuring``."""
    chosen = np.flatnonzero(measuring)
    contrasts = np.zeros((max(len(chosen) - 1, 0), len(measuring)))
    if len(chosen) > 1:
        contrasts[np.arange(len(chosen) - 1), chosen[1:]] = 1
        contrasts[:, chosen[0]] = -1
    return contrasts.T
