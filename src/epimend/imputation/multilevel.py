"""Conditional models that borrow across studies while letting each study differ."""

from dataclasses import replace
from functools import partial

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError
from epimend.facts.fallbacks import TwoStageInstead
from epimend.imputation.conditionals import Task, linear, successive_choices, with_residuals
from epimend.imputation.variables import Discrete
from epimend.stats.codes import constant_by_group, rows_by_code
from epimend.stats.glm import Binomial, Gaussian, Glm
from epimend.stats.hierarchical import EXACT, StudyDraws, draw_mixed, draw_two_stage, fit_two_stage
from epimend.stats.mixed import fit_mixed
from epimend.stats.predictive import Normal, Predictive


def by_study(two_stage: bool, published: bool, task: Task, rng: np.random.Generator) -> Predictive:
    assert task.studies is not None
    drawer = _two_stage if two_stage else partial(_mixed, published)
    codes, new = task.studies.fitted, task.studies.new

    def linear_predictor(draws: StudyDraws) -> FloatArray:
        return np.einsum("ij,ij->i", task.X_new, draws.coef[new])

    def choice(part: Task, level: int) -> FloatArray:
        part = replace(part, memory=task.memory.setdefault(f"level {level}", {}))
        return linear_predictor(drawer(part, Binomial, rng))

    if isinstance(task.variable, Discrete):
        return successive_choices(task, choice)
    if _is_exact(task):
        return linear(task, rng)
    draws = drawer(task, Gaussian, rng)
    sds, constants = np.sqrt(draws.variance), constant_by_group(task.y, codes, task.studies.count)

    def fitted() -> Normal:
        return Normal(np.einsum("ij,ij->i", task.X, draws.coef[codes]), sds[codes])

    plain = Normal(linear_predictor(draws), sds[new]).held(constants[new])
    return with_residuals(task, fitted, plain, rng)


def _is_exact(task: Task) -> bool:
    """Whether the predictors determine the variable, in the same way in every study."""
    spare = len(task.y) - task.X.shape[1]
    squares = -2 * Gaussian(task.y).maximise(task.X, None, 1e-9 * task.prior).loglik
    return spare >= 3 and squares < EXACT * spare


def _mixed(published: bool, task: Task, family: type[Glm], rng: np.random.Generator) -> StudyDraws:
    studies, memory = task.studies, task.memory
    assert studies is not None
    groups, varying = studies.fitted, studies.varying
    if groups.min() == groups.max():  # one study says nothing of how studies differ
        task.fallbacks.add(TwoStageInstead(task.variable.name, one_study=True))
        return _two_stage(task, family, rng)
    if not (task.unchanging and "fit" in memory):
        try:
            memory["fit"] = fit_mixed(
                task.X, task.X[:, varying], task.y, groups, family,
                blocks=[[k] for k in range(len(varying))], start=memory.get("fit"),
                n_groups=studies.count, penalty=task.prior,
            )  # fmt: skip
        except DataError:  # exact within each study, as a value less its study's mean is
            task.fallbacks.add(TwoStageInstead(task.variable.name, one_study=False))
            return _two_stage(replace(task, memory={}), family, rng)
    return draw_mixed(memory["fit"], task.X, varying, task.y, groups, family, published, rng)


def _two_stage(task: Task, family: type[Glm], rng: np.random.Generator) -> StudyDraws:
    studies, memory, weights = task.studies, task.memory, task.weights
    assert studies is not None
    if family is Gaussian or not (task.unchanging and "fit" in memory):
        each = [
            (family(task.y[rows], None if weights is None else weights[rows]), task.X[rows])
            if len(rows) and (weights is None or weights[rows].any())
            else None
            for rows in rows_by_code(studies.fitted, studies.count)
        ]
        memory["fit"] = fit_two_stage(each, task.prior, memory.get("fit"), rng)
    return draw_two_stage(memory["fit"], rng)
