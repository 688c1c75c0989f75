"""Models of one variable given the others. They share a signature, so any can fill any step."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray, IntArray, Rows
from epimend.core.errors import OptionError, require_choice
from epimend.facts.fact import Fact
from epimend.facts.fallbacks import CountsWidened, LevelEmpty, SideEmpty
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.stats.categorical import Multinomial, Ordinal
from epimend.stats.flexible.residuals import Residuals
from epimend.stats.flexible.shrinkage import Misfit
from epimend.stats.glm import Binomial, Gaussian, Poisson, softplus
from epimend.stats.likelihood import Likelihood
from epimend.stats.posterior import Draw, draw_parameters
from epimend.stats.predictive import (
    DONORS,
    Categorical,
    Normal,
    Predictive,
    Sampled,
    matched_donors,
)

if TYPE_CHECKING:
    from epimend.stats.mixed_layout import Layout

FEWEST_FOR_MATCHING = 50  # observed values; fewer leave too few to choose from


@dataclass(frozen=True)
class StudyCodes:
    count: int
    fitted: IntArray  # of the rows of X
    new: IntArray  # of the rows of X_new
    varying: IntArray  # the columns whose coefficients matter most to let differ between studies


@dataclass(frozen=True)
class GroupRows:
    fitted: "Layout"  # the rows of X
    new: "Layout"  # the rows of X_new
    constant: FloatArray | None  # by group: the one value that it has, or NaN


@dataclass(frozen=True)
class Task:
    """Learn ``y`` from ``X``, and predict it at ``X_new``. The first column of each is ones."""

    variable: Variable
    y: FloatArray  # standardised values, or level codes
    X: FloatArray
    X_new: FloatArray
    prior: FloatArray  # precision of the coefficients
    weights: FloatArray | None
    clusters: IntArray | None
    memory: dict[str, Any]  # kept between cycles, for warm starts
    spread: tuple[FloatArray, FloatArray] | None = None  # the variance's columns, (k, rows) each
    unchanging: bool = False  # X and y are the same at every visit
    studies: StudyCodes | None = None
    groups: GroupRows | None = None
    fallbacks: set[Fact] = field(default_factory=set)  # a model adds any that it takes

    @property
    def precision(self) -> FloatArray | None:
        """Of each row, by the variance that its residuals have been found to need."""
        residuals = self.memory.get("residuals", Residuals())
        return None if self.spread is None else residuals.precision(self.spread[0])

    def take(self, rows: Rows) -> "Task":
        """With only some of the rows to learn from."""
        studies, groups = self.studies, self.groups
        return replace(
            self,
            y=self.y[rows],
            X=self.X[rows],
            weights=None if self.weights is None else self.weights[rows],
            studies=studies and replace(studies, fitted=studies.fitted[rows]),
            groups=groups and replace(groups, fitted=groups.fitted.take(rows)),
        )

    def draw(self, likelihood: Likelihood, rng: np.random.Generator) -> Draw:
        previous = self.memory.get("draw")
        draw = draw_parameters(likelihood, self.X, self.prior, rng, previous, self.clusters)
        self.memory["draw"] = draw
        return draw


Conditional = Callable[[Task, np.random.Generator], Predictive]


def linear(task: Task, rng: np.random.Generator) -> Predictive:
    """With whatever variance and shape its residuals have been found to need."""
    likelihood, precision = Gaussian(task.y, task.weights), task.precision
    draw = task.draw(
        likelihood if precision is None else Gaussian(task.y, likelihood.weighted(precision)), rng
    )
    return with_residuals(
        task, lambda: Normal(task.X @ draw.coef, np.sqrt(draw.variance)), _normal(task, draw), rng
    )


def with_residuals(
    task: Task, fitted: Callable[[], Normal], new: Normal, rng: np.random.Generator
) -> Predictive:
    """``fitted`` and ``new`` are a plain regression's draws for the rows of X and X_new."""
    residuals = task.memory.get("residuals")
    if residuals is None or task.spread is None or not np.any(new.sd):
        return new
    if residuals.shape.is_normal and not len(task.spread[0]):
        return new
    sampling = task.weights, task.clusters
    residuals = residuals.redrawn(task.y, fitted(), task.spread[0], *sampling, rng)
    task.memory["residuals"] = residuals
    return residuals.distribution(new, task.spread[1])


def _normal(task: Task, draw: Draw) -> Normal:
    if draw.variance < 1e-9:  # an exact relation, which noise would only spoil
        return Normal(task.X_new @ draw.mode, 0.0)
    return Normal(task.X_new @ draw.coef, np.sqrt(draw.variance))


def matching(task: Task, rng: np.random.Generator, widely: bool = False) -> Predictive:
    """Predictive mean matching (Little 1988): every draw is a value that someone has.

    ``widely`` takes enough donors to stand for a distribution, which the outcome can then weigh.
    """
    draw = task.draw(Gaussian(task.y, task.weights), rng)
    if draw.variance < 1e-9 and isinstance(task.variable, Continuous):
        return _normal(task, draw)
    count = max(int(len(task.y) ** 0.6), 20) if widely else DONORS
    donors = matched_donors(task.X @ draw.mode, task.X_new @ draw.coef, task.weights, rng, count)
    return Sampled(lambda rng: task.y[donors(rng)])


def by_class(holds: BoolArray, task: Task, rng: np.random.Generator) -> Predictive:
    """Whether a condition holds, as the analysis models it; then a matched value that agrees."""
    counted = np.ones(len(holds), dtype=bool) if task.weights is None else task.weights > 0
    classes = [np.flatnonzero(counted & ~holds), np.flatnonzero(counted & holds)]
    if not all(map(len, classes)):
        task.fallbacks.add(SideEmpty(task.variable.name))
        return matching(task, rng)
    binary = replace(task, y=holds.astype(float), memory=task.memory.setdefault("class", {}))
    side = logistic(binary, rng)
    chosen = side.sample(rng)
    draw = task.draw(Gaussian(task.y, task.weights), rng)
    fitted, new, values = task.X @ draw.mode, task.X_new @ draw.coef, np.empty(len(chosen))
    for level, rows in enumerate(classes):
        weights = None if task.weights is None else task.weights[rows]
        donors = matched_donors(fitted[rows], new[chosen == level], weights, rng)
        values[chosen == level] = task.y[rows[donors(rng)]]
    return Sampled(lambda _: values, lambda: side.misfit(binary.y))


def logistic(task: Task, rng: np.random.Generator) -> Categorical:
    return log_odds(task.X_new @ task.draw(Binomial(task.y, task.weights), rng).coef)


def log_odds(eta: FloatArray) -> Categorical:
    return Categorical(np.array([np.zeros_like(eta), eta]))


def _categorical(
    kind: type[Multinomial | Ordinal], task: Task, rng: np.random.Generator
) -> Predictive:
    assert isinstance(task.variable, Discrete)
    model = kind(task.y.astype(np.intp), len(task.variable.support), task.weights)
    if kind is Ordinal and model.counts.min() <= 0.5:  # an empty level has no threshold
        task.fallbacks.add(LevelEmpty(task.variable.name))
        return _categorical(Multinomial, task, rng)
    return Categorical(model.log_probabilities(task.X_new, task.draw(model, rng).coef))


def successive_choices(task: Task, log_odds_of: Callable[[Task, int], FloatArray]) -> Categorical:
    """Several levels as a sequence of binary choices: this level, or one of those after it."""
    assert isinstance(task.variable, Discrete)
    levels = len(task.variable.support)
    log_probabilities = np.zeros((levels, len(task.X_new)))
    for level in range(levels - 1):
        left = task.take(np.flatnonzero(task.y >= level)) if level else task
        eta = log_odds_of(replace(left, y=(left.y > level).astype(float)), level)
        log_probabilities[level:] -= softplus(eta)
        log_probabilities[level + 1 :] += eta
    return Categorical(log_probabilities)


def count(task: Task, rng: np.random.Generator) -> Predictive:
    y = np.rint(task.variable.decode(task.y))
    # Weights call up the sandwich variance, which allows for the overdispersion too.
    model = Poisson(y, np.ones(len(y)) if task.weights is None else task.weights)
    draw = task.draw(model, rng)
    return counts_around(task, model, task.X @ draw.mode, task.X_new @ draw.coef)


def counts_around(task: Task, model: Poisson, fitted: FloatArray, new: FloatArray) -> Predictive:
    """From log means: Poisson counts, widened to a negative binomial by any overdispersion."""
    variable, y, excess = task.variable, model.y, model.overdispersion(fitted)
    if excess:
        task.fallbacks.add(CountsWidened(variable.name))
    mean = np.exp(np.minimum(new, fitted.max() + 3))

    def sample(rng: np.random.Generator) -> FloatArray:
        rate = mean * rng.gamma(1 / excess, excess, len(mean)) if excess else mean
        return variable.encode(rng.poisson(rate).astype(np.float64))

    return Sampled(sample, lambda: Misfit(*np.array([[y - mean], [mean]]) / (1 + excess * mean)))


def after_last_contact(
    fitted: FloatArray, new: FloatArray, task: Task, rng: np.random.Generator
) -> Predictive:
    """A lost person's last contact, plus the time that a similar, traced one lived on."""
    further = task.variable.decode(task.y) - fitted
    ranked = replace(task, y=np.argsort(np.argsort(further)) / len(further) * np.sqrt(12))
    draw = ranked.draw(Gaussian(ranked.y, task.weights), rng)
    donors = matched_donors(task.X @ draw.mode, task.X_new @ draw.coef, task.weights, rng)
    return Sampled(lambda rng: task.variable.encode(new + further[donors(rng)]))


def _users(function: Callable[..., Any], task: Task, rng: np.random.Generator) -> Predictive:
    variable, y = task.variable, task.variable.decode(task.y)

    def sample(rng: np.random.Generator) -> FloatArray:
        X, X_new = np.asarray(task.X)[:, 1:], np.asarray(task.X_new)[:, 1:]
        draws = np.asarray(function(y, X, X_new, rng), dtype=np.float64)
        valid = draws.shape == (len(task.X_new),) and np.isfinite(variable.encode(draws)).all()
        if not valid or (
            isinstance(variable, Discrete) and not np.isin(draws, variable.support).all()
        ):
            raise OptionError(
                f"The model given for {variable.name!r} must return one possible value for each "
                f"of the {len(task.X_new)} rows of X_new."
            )
        return variable.encode(draws)

    return Sampled(sample)


CONDITIONALS: dict[str, Conditional] = {
    "flexible": linear,
    "linear": linear,
    "pmm": matching,
    "logistic": logistic,
    "multinomial": partial(_categorical, Multinomial),
    "ordinal": partial(_categorical, Ordinal),
    "count": count,
}


def choose_conditional(variable: Variable, asked: Any) -> tuple[str, Conditional]:
    """The model that the user asked for, or the default."""
    if isinstance(variable, Discrete):
        usual = "ordinal" if variable.ordered else "multinomial"
        suitable = ["logistic"] if len(variable.support) == 2 else [usual]
        suitable += ["multinomial", "ordinal"]
    else:
        assert isinstance(variable, Continuous)
        suitable = ["count"] * (variable.count and not variable.latent)
        suitable += ["flexible", "linear"]
    # A reading with error or a detection limit can be combined only with a density.
    free = not variable.latent
    if asked is None:
        return suitable[0], CONDITIONALS[suitable[0]]
    if callable(asked) and free:
        return getattr(asked, "__name__", "custom"), partial(_users, asked)
    if not callable(asked):
        require_choice("models", asked, CONDITIONALS)
    if asked not in suitable + ["pmm"] * free:
        raise OptionError(
            f"The model {asked!r} does not suit {variable.name!r}; use "
            f"{' or '.join(map(repr, dict.fromkeys(suitable)))}, or change its kind with kinds=."
        )
    return asked, CONDITIONALS[asked]
