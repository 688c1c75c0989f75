"""Decides each step of the chained loop: its model, its predictors and its rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from epimend.core.arrays import IntArray
from epimend.core.errors import OptionError
from epimend.core.options import as_names
from epimend.data.expression import Name
from epimend.data.formula import variables_of
from epimend.imputation.choice import is_jointly_normal, outcome_can_predict
from epimend.imputation.conditionals import (
    FEWEST_FOR_MATCHING,
    after_last_contact,
    by_class,
    choose_conditional,
    matching,
)
from epimend.imputation.options import MULTILEVEL
from epimend.imputation.predictors import (
    Predictor,
    last_contact,
    matched_sets,
    predictors_of,
    set_mean,
)
from epimend.imputation.problem import Problem
from epimend.imputation.steps import Step
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.models.families.response import Response
from epimend.stats.flexible.form import Form


def plan_steps(problem: Problem, weighed: set[str] | None, across: str | None) -> list[Step]:
    """``weighed`` are the variables of the analysis model, if imputation is to keep to it."""
    available, variables = predictors_of(problem), problem.uncertain.values()
    if is_jointly_normal(problem) and not (problem.surrogates or any(x.latent for x in variables)):
        weighed = None  # regressing on the outcome is then compatible as it stands
    steps = [_step(problem, variable, available, weighed, across) for variable in variables]
    plain = problem.studies is None and problem.weights is None and problem.trend is None
    if plain and (sets := matched_sets(problem)) is not None and sets.any():
        means = {predictor: set_mean(predictor, sets) for predictor in available}
        steps = [_within_sets(step, sets, means) for step in steps]
    if len(steps) == 1 and not (steps[0].accepts or steps[0].variable.latent):
        return [replace(steps[0], alone=True)]
    # The analysis model is drawn at the start of a cycle, so the steps that use it come first.
    return sorted(steps, key=lambda step: not step.accepts)


def _step(
    problem: Problem,
    variable: Variable,
    available: list[Predictor],
    weighed: set[str] | None,
    across: str | None,
) -> Step:
    name, options = variable.name, problem.options
    response = problem.model.response if problem.model else None
    structural = response is not None and problem.surrogates.get(name, name) in response.variables
    # The analysis model ties covariates to the outcome, so their own models leave it out.
    of_studies = problem.studies is not None and variable.describes(problem.studies.codes)
    follows = structural or problem.surrogates.get(name, name) in problem.downstream
    is_covariate = weighed is not None and not follows and not of_studies
    if across in MULTILEVEL and problem.model and name not in problem.surrogates:
        is_covariate &= not outcome_can_predict(problem, variable)
    accepts = weighed is not None and is_covariate and name in weighed
    predictors = [
        predictor
        for predictor in available
        if name not in predictor.variables and (predictor.role == "covariate" or not is_covariate)
    ]
    if name in options.predictors:
        allowed = {*as_names(options.predictors[name]), *problem.surrogates}
        if name in allowed:
            raise OptionError(f"{name!r} cannot be its own predictor.")
        predictors = [p for p in predictors if p.variables <= allowed or p.role == "outcome"]
    is_time = structural and response is not None and response.is_survival
    asked = options.models.get(name)
    matched = is_time and isinstance(variable, Continuous) and not variable.latent
    matched = matched and int(variable.informed.sum()) >= FEWEST_FOR_MATCHING
    model_name, model = choose_conditional(variable, asked or ("pmm" if matched else None))
    if model_name == "pmm" and accepts:
        model = partial(matching, widely=True)
    step = Step(problem, variable, model_name, model, tuple(predictors), accepts, across)
    if model_name not in ("linear", "pmm") and not (callable(asked) or of_studies):
        read = {x for predictor in predictors for x in predictor.variables} - {name}
        step = replace(step, form=Form(tuple(x for x in problem.variables if x in read)))
    if isinstance(variable, Discrete) and name in options.shifts:
        step = replace(step, shift=_odds_shift(problem, variable))
    if of_studies:
        return replace(step, across=None, of_studies=True)
    if options.last_contact and is_time:
        return _among_the_lost(step, options.last_contact)
    if asked is None and response is not None and _is_cut(variable, response):
        step = replace(step, across=across and "stratified")
        model = partial(by_class, response.y.evaluate(problem.values)[step.fit_rows] > 0)
        return replace(step, model_name="logistic, then pmm", model=model)
    if across in MULTILEVEL and asked is None and model_name != "pmm":
        return _multilevel(step, across)
    return replace(step, across=across and "stratified")


def _is_cut(variable: Variable, response: Response) -> bool:
    """Whether the outcome is a condition on this one column of numbers."""
    numbers = isinstance(variable, Continuous) and not variable.latent
    return numbers and response.is_binary and response.y.variables == (variable.name,)


def _within_sets(step: Step, sets: IntArray, means: dict[Predictor, Predictor]) -> Step:
    """A random intercept ties the draws of one set together.

    Drawn one by one, they would differ too much, and the analysis sees only those differences.
    """
    from epimend.imputation.multilevel import multilevel_conditional

    variable, options = step.variable, step.problem.options
    suitable = step.model_name in ("flexible", "logistic", "ordinal", "multinomial")
    ordinary = variable.units is None and step.population is None
    if not (suitable and ordinary) or variable.name in options.models:
        return step
    # Predictors of no variable hold the other rows' readings, which the intercept replaces.
    own = [predictor for predictor in step.predictors if predictor.variables]
    kind = "logistic" if isinstance(variable, Discrete) else "linear"
    return replace(
        step, model_name=f"multilevel {kind}", model=multilevel_conditional("mlmi", False),
        predictors=(*own, *(means[predictor] for predictor in own)), sets=sets,
    )  # fmt: skip


def _odds_shift(problem: Problem, variable: Discrete) -> np.ndarray:
    """Towards the affirmative of two levels, or by each step up an ordered scale."""
    levels = np.arange(len(variable.support), dtype=float)
    if len(levels) > 2 and not variable.ordered:
        raise OptionError(f"The categories of {variable.name!r} have no order to shift along.")
    column = problem.model.table[variable.name] if problem.model else None
    reverse = column is not None and len(levels) == 2 and column.affirmative == 0
    return problem.options.shifts[variable.name] * (levels[::-1] if reverse else levels)


def _among_the_lost(step: Step, name: str) -> Step:
    problem, last = step.problem, step.problem.values[name]
    predictors = (*step.predictors, last_contact(name))
    across = step.across and "stratified"
    step = replace(step, predictors=predictors, population=~np.isnan(last), across=across)
    assert problem.model is not None
    if problem.model.response.stop != Name(step.variable.name):
        return step
    model = partial(after_last_contact, last[step.fit_rows], last[step.targets])
    return replace(step, model_name="time after last contact", model=model)


def _multilevel(step: Step, across: str) -> Step:
    """The outcome's coefficients vary by study, then those that do in the analysis, then others."""
    from epimend.imputation.multilevel import multilevel_conditional

    problem = step.problem
    formula = problem.model and problem.model.formula
    slopes = [term for bar in formula.bars for term in bar.terms] if formula else []
    leading = variables_of(*(factor for term in slopes for factor in term))
    if formula and not leading and formula.terms:
        leading = variables_of(*formula.terms[0])
    outcome = [p for p in step.predictors if p.role == "outcome"]
    varying = outcome + [
        p for p in step.predictors if p.role != "outcome" and p.variables <= {*leading}
    ]
    predictors = tuple(dict.fromkeys([*varying, *step.predictors]))
    model = multilevel_conditional(across, problem.options.mlmi_draw == "published")
    kind = "logistic" if isinstance(step.variable, Discrete) else "linear"
    return replace(
        step, model_name=f"multilevel {kind}", model=model, predictors=predictors,
        varying=tuple(varying),
    )  # fmt: skip
