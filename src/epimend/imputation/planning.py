"""Decides each step of the chained loop: its model, its predictors and its rows."""

from dataclasses import replace
from functools import partial

import numpy as np

from epimend.core.errors import OptionError
from epimend.core.options import as_names
from epimend.data.expression import Name
from epimend.imputation.choice import has_mixed_outcome, is_jointly_normal, outcome_can_predict
from epimend.imputation.conditionals import (
    FEWEST_FOR_MATCHING,
    after_last_contact,
    by_class,
    choose_conditional,
    matching,
)
from epimend.imputation.predictors import (
    Predictor,
    group_course,
    group_mean,
    last_contact,
    mates_of,
    predictors_of,
    stay_of,
)
from epimend.imputation.problem import Problem
from epimend.imputation.repeats import Courses, RandomTerms, Repeats
from epimend.imputation.sharing import (
    AsAnalysed,
    GroupLevel,
    RandomEffects,
    Sharing,
    Stratified,
    varying,
)
from epimend.imputation.shifts import odds_shift
from epimend.imputation.steps import Step
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.models.families.response import Response
from epimend.stats.flexible.form import Form


def plan_steps(problem: Problem, weighed: set[str] | None, studies: Sharing) -> list[Step]:
    """``weighed`` are the variables of the analysis model, if imputation is to keep to it."""
    variables = problem.uncertain.values()
    plain = not (problem.surrogates or any(x.latent for x in variables))
    if plain and is_jointly_normal(problem) and not has_mixed_outcome(problem, studies):
        weighed = None  # regressing on the outcome is then compatible as it stands
    steps = map(_Planner(problem, weighed, studies).step, variables)
    asking = {name for test in problem.conditions.values() for name in test.variables}
    tied = {x.name for each in problem.constraints if len(each.rows) for x in each.sources}
    # The analysis model is drawn at the start of a cycle, so the steps that use it come first.
    # Constraints are met at its end, so the steps that may break one come last.
    return sorted(
        steps, key=lambda x: (not x.accepts, x.variable.name not in asking, x.variable.name in tied)
    )


class _Planner:
    def __init__(self, problem: Problem, weighed: set[str] | None, studies: Sharing) -> None:
        self.problem, self.weighed, self.studies = problem, weighed, studies
        self.response = problem.model.response if problem.model else None
        self.available, repeats = predictors_of(problem), problem.repeats
        self.means: dict[Predictor, Predictor] = {}
        self.courses: dict[Predictor, Predictor] = {}
        if repeats is not None:
            widths = varying(self.available, repeats, problem.values)
            courses = Courses(repeats, sum(widths.values()))
            self.means = {x: group_mean(x, repeats) for x in widths}
            self.courses = {x: group_course(x, courses) for x in widths}
            # In a survival analysis the stay is the outcome, which weighs the draws already.
            if not (self.response and self.response.is_survival):
                self.available += stay_of(repeats)

    def step(self, variable: Variable) -> Step:
        problem, response, name = self.problem, self.response, variable.name
        options, is_covariate = problem.options, self._is_covariate(variable)
        accepts = self.weighed is not None and is_covariate and name in self.weighed
        is_time = self._is_outcome(name) and response is not None and response.is_survival
        asked = options.models.get(name)
        matched = is_time and isinstance(variable, Continuous) and not variable.latent
        matched = matched and int(variable.informed.sum()) >= FEWEST_FOR_MATCHING
        model_name, model = choose_conditional(variable, asked or ("pmm" if matched else None))
        if model_name == "pmm" and accepts:
            model = partial(matching, widely=True)
        offered = self._predictors(name, is_covariate)
        step = Step(problem, variable, model_name, model, offered, accepts)
        regression = model_name != "pmm" and not callable(asked)
        if regression and model_name != "linear" and not self._of_studies(variable):
            read = {x for predictor in offered for x in predictor.variables} - {name}
            step = replace(step, form=Form(tuple(x for x in problem.variables if x in read)))
        shifts = [x for x in problem.shifts if x.scale.name == name]
        if isinstance(variable, Discrete) and shifts:
            column = problem.model.table[name] if problem.model else None
            reverse = column is not None and len(variable.support) == 2 and column.affirmative == 0
            step = replace(step, shift=odds_shift(variable, shifts, reverse))
        if options.last_contact and is_time:
            return self._shared(_among_the_lost(step, options.last_contact), False, False)
        cut = asked is None and response is not None and _is_cut(variable, response)
        step = self._shared(step, regression, regression and asked is None and not cut)
        if cut and response and not any(sharing.has_state for sharing in step.sharing):
            model = partial(by_class, response.y.evaluate(problem.values)[step.fit_rows] > 0)
            return replace(step, model_name="logistic, then pmm", model=model)
        return step

    def _is_outcome(self, name: str) -> bool:
        own = self.problem.surrogates.get(name, name)
        return self.response is not None and own in self.response.variables

    def _of_studies(self, variable: Variable) -> bool:
        return self.problem.studies is not None and variable.describes(self.problem.studies.codes)

    def _is_covariate(self, variable: Variable) -> bool:
        """The analysis model ties covariates to the outcome, so their own models leave it out."""
        problem, name = self.problem, variable.name
        follows = self._is_outcome(name) or problem.surrogates.get(name, name) in problem.downstream
        apart = self._of_studies(variable) and not isinstance(self.studies, AsAnalysed)
        if self.weighed is None or follows or apart:
            return False
        direct = self.studies.by_study and name not in problem.surrogates
        return not (direct and outcome_can_predict(problem, variable))

    def _predictors(self, name: str, is_covariate: bool) -> tuple[Predictor, ...]:
        problem = self.problem
        predictors = [
            x
            for x in self.available
            if name not in x.variables and (x.role == "covariate" or not is_covariate)
        ]
        if name in problem.conditions:
            predictors = self._where_it_applies(problem.variables[name], predictors)
        if name in problem.options.predictors:
            allowed = {*as_names(problem.options.predictors[name]), *problem.surrogates}
            if name in allowed:
                raise OptionError(f"{name!r} cannot be its own predictor.")
            predictors = [x for x in predictors if x.variables <= allowed or x.role == "outcome"]
        return tuple(predictors)

    def _where_it_applies(self, variable: Variable, offered: list[Predictor]) -> list[Predictor]:
        """Its value is drawn as if its condition held, so the condition itself cannot predict."""
        problem, test = self.problem, self.problem.conditions[variable.name]
        same = {
            x for x in test.variables if len(np.unique(problem.values[x][variable.informed])) < 2
        }
        return [
            x.unconditional if x.unconditional and x.condition == test else x
            for x in offered
            if not x.variables <= same
        ]

    def _shared(self, step: Step, regression: bool, ours: bool) -> Step:
        """Only a ``regression`` can have random effects, and one of ``ours`` differ by study."""
        problem, variable, repeats = self.problem, step.variable, self.problem.repeats
        chosen: list[Sharing] = []
        studies, mixed = self.studies, has_mixed_outcome(problem, self.studies)
        level = repeats and repeats.described_by(variable)
        if problem.studies is not None and self._of_studies(variable):
            whole = Repeats(problem.studies.name, problem.studies.codes)
            chosen.append(GroupLevel({x: group_mean(x, whole) for x in step.predictors}))
            studies = Sharing()
        elif repeats is not None and level is not None:
            if level is not repeats:
                chosen.append(GroupLevel({x: group_mean(x, level) for x in step.predictors}))
            elif mixed or not (self.response and self.response.is_survival):
                chosen.append(GroupLevel(self.means))
            if regression and (wider := repeats.around(level)):
                terms = RandomTerms(wider.trend(), None, problem.values)
                chosen.append(RandomEffects(wider, terms, {}, None, False))
        elif repeats is not None:
            # Drop-out needs the person's own course more than the study's.
            needed = self._is_outcome(variable.name) or not (ours and studies.by_study)
            if regression and needed and self._shows_repeats(variable, repeats):
                chosen.append(self._random_effects(variable, repeats))
            else:
                mates = (x for each in (repeats, *repeats.others) for x in mates_of(variable, each))
                step = replace(step, predictors=(*step.predictors, *mates))
        if problem.studies and studies.by_study and (not ours or any(x.has_state for x in chosen)):
            studies = Stratified(problem.studies.codes)
        step = replace(step, sharing=(*chosen, studies))
        for sharing in step.sharing:
            step = replace(step, predictors=sharing.predictors(step.predictors))
        if mixed and step.accepts and level is not None:
            from epimend.imputation.mixed_outcome import GroupVerdict  # numba is slow to load

            step = replace(step, verdict=GroupVerdict)
        return step.modelled(step.model_name, step.model)

    @staticmethod
    def _shows_repeats(variable: Variable, repeats: Repeats) -> bool:
        return repeats.recur_in(variable.informed & variable.leading)

    def _random_effects(self, variable: Variable, repeats: Repeats) -> RandomEffects:
        problem = self.problem
        slopes = repeats.slopes if self._is_outcome(variable.name) else None
        terms = RandomTerms(repeats.trend(), slopes, problem.values)
        robust = problem.weights is not None or problem.clusters is not None
        return RandomEffects(repeats, terms, self.courses, problem.weights, robust)


def _is_cut(variable: Variable, response: Response) -> bool:
    """Whether the outcome is a condition on this one column of numbers."""
    numbers = isinstance(variable, Continuous) and not variable.latent
    return numbers and response.is_binary and response.y.variables == (variable.name,)


def _among_the_lost(step: Step, name: str) -> Step:
    problem, last = step.problem, step.problem.values[name]
    predictors = (*step.predictors, last_contact(name))
    step = replace(step, predictors=predictors, population=~np.isnan(last))
    assert problem.model is not None
    if problem.model.response.stop != Name(step.variable.name):
        return step
    model = partial(after_last_contact, last[step.fit_rows], last[step.targets])
    return replace(step, model_name="time after last contact", model=model)
