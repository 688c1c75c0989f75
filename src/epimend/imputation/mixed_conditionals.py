"""The conditional models once more, with random effects for the groups that rows belong to."""

from functools import partial

import numpy as np

from epimend.core.arrays import FloatArray, Rows
from epimend.facts.fallbacks import LevelEmpty
from epimend.imputation.conditionals import (
    Conditional,
    Task,
    counts_around,
    log_odds,
    successive_choices,
    with_residuals,
)
from epimend.imputation.variables import Discrete
from epimend.stats.categorical import Ordinal
from epimend.stats.flexible.residuals import Residuals
from epimend.stats.glm import Binomial, Poisson
from epimend.stats.likelihood import Outcome, RowDensity
from epimend.stats.mixed_gibbs import MixedChain, Numbers, Response
from epimend.stats.predictive import Categorical, Normal, Predictive


def _run(
    task: Task, response: Response, rng: np.random.Generator, key: int = 0
) -> tuple[MixedChain, FloatArray]:
    """The chain after one more visit, and the linear predictor of the new rows."""
    assert task.groups is not None
    states = task.memory.setdefault("effects", {})
    X = np.asarray(task.X)
    chain = MixedChain(response, X, task.prior, task.groups.fitted, states.get(key), rng)
    states[key], task.memory["evidence of misfit"] = chain.run(), chain.marginal
    return chain, chain.state.predict(task.X_new, task.groups.new)


def density_of(outcome: Outcome, rng: np.random.Generator) -> Response:
    return partial(outcome.row_density, extra=np.empty(0), rng=rng)


def linear(task: Task, rng: np.random.Generator) -> Predictive:
    assert task.groups is not None
    residuals = task.memory.get("residuals", Residuals())
    columns = task.spread[0] if task.spread else np.empty((0, len(task.y)))
    chain, mean = _run(task, Numbers(task.y, residuals, columns), rng)
    sd, task.memory["chain"] = np.sqrt(chain.state.variance), chain
    new = Normal(mean, sd)
    if task.groups.constant is not None:
        new = new.held(task.groups.constant[task.groups.new.codes])
    return with_residuals(task, lambda: Normal(chain.eta, sd), new, rng)


def logistic(task: Task, rng: np.random.Generator) -> Predictive:
    return log_odds(_run(task, density_of(Binomial(task.y), rng), rng)[1])


def count(task: Task, rng: np.random.Generator) -> Predictive:
    model = Poisson(np.rint(task.variable.decode(task.y)), task.weights)
    chain, eta = _run(task, density_of(model, rng), rng)
    return counts_around(task, model, chain.eta, eta)


def multinomial(task: Task, rng: np.random.Generator) -> Predictive:
    def choice(part: Task, level: int) -> FloatArray:
        return _run(part, density_of(Binomial(part.y), rng), rng, level + 1)[1]

    predictive = successive_choices(task, choice)
    task.memory.pop("evidence of misfit")  # of the last choice alone
    return predictive


def ordinal(task: Task, rng: np.random.Generator) -> Predictive:
    assert isinstance(task.variable, Discrete)
    model = Ordinal(task.y.astype(np.intp), len(task.variable.support), task.weights)
    if model.counts.min() <= 0.5:  # an empty level has no threshold
        task.fallbacks.add(LevelEmpty(task.variable.name))
        return multinomial(task, rng)
    drawn = []

    def response(eta: FloatArray) -> RowDensity:
        drawn.append(cuts := model.thresholds_given(eta, rng))

        def density(eta: FloatArray, rows: Rows) -> FloatArray:
            return Ordinal.log_chance(cuts, model.codes[rows], eta)

        return density

    _, eta = _run(task, response, rng)
    levels = np.arange(model.levels)[:, None]
    return Categorical(Ordinal.log_chance(drawn[-1], levels, eta))


CONDITIONALS: dict[str, Conditional] = {
    "flexible": linear,
    "linear": linear,
    "logistic": logistic,
    "multinomial": multinomial,
    "ordinal": ordinal,
    "count": count,
}
