"""The chained-equations loop, which serves plain and compatible imputation alike."""

from dataclasses import dataclass, field

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError, OptionError, listing
from epimend.imputation.conditionals import choose_conditional
from epimend.imputation.emb import Draws, EmBootstrap
from epimend.imputation.options import as_names
from epimend.imputation.outcome import OutcomeModel, outcome_design
from epimend.imputation.predictors import Predictor, PredictorMatrix, label_of, predictors_of
from epimend.imputation.problem import Problem
from epimend.imputation.steps import Step, StepState, Workspace
from epimend.imputation.variables import Continuous, Variable
from epimend.stats.posterior import weak_prior


@dataclass
class Chain:
    """All that one chain needs to carry on, here or in another process."""

    rng: np.random.Generator
    draws: Draws = field(default_factory=dict)
    states: list[StepState] = field(default_factory=list)
    outcome_memory: dict = field(default_factory=dict)
    trace: list[FloatArray] = field(default_factory=list)


class Loop:
    def __init__(self, problem: Problem, compatible: bool) -> None:
        self.problem = problem
        self.design = outcome_design(problem, problem.studies is not None) if compatible else None
        available = predictors_of(problem)
        self.steps = [self._step(variable, available) for variable in problem.uncertain.values()]
        self.predictors = [p for p in available if any(p in step.predictors for step in self.steps)]
        if not any(step.accepts for step in self.steps):
            self.design = None
        # One incomplete variable, fitted to its observed rows, has nothing to iterate.
        first = self.steps[0]
        self.iterates = len(self.steps) > 1 or first.accepts or first.variable.latent
        self.start = EmBootstrap(problem) if self.iterates else None
        self.traced = [f"mean of {label_of(step.variable)}" for step in self.steps]
        if self.design is not None:
            blocks = self.design.involving(problem.uncertain)
            self.watched = np.concatenate(
                [np.arange(b.columns.start, b.columns.stop) for b in blocks]
            )
            self.traced += [f"coefficient of {self.design.names[k]}" for k in self.watched]

    def _step(self, variable: Variable, available: list[Predictor]) -> Step:
        problem, name = self.problem, variable.name
        structural = problem.model.response.variables if problem.model else ()
        compatible = self.design is not None
        # The analysis model ties covariates to the outcome, so their own models leave it out.
        is_covariate = compatible and name not in structural
        accepts = is_covariate and self.design is not None and name in self.design.variables
        predictors = [
            predictor
            for predictor in available
            if name not in predictor.variables
            and (predictor.role == "covariate" or not is_covariate)
        ]
        if name in problem.options.predictors:
            allowed = {*as_names(problem.options.predictors[name]), *problem.surrogates}
            if name in allowed:
                raise OptionError(f"{name!r} cannot be its own predictor.")
            predictors = [p for p in predictors if p.variables <= allowed or p.role == "outcome"]
        is_time = (
            problem.model is not None and name in structural and problem.model.response.is_survival
        )
        normal = (
            (compatible and not is_time) or problem.studies is not None or bool(problem.surrogates)
        )
        model_name, model = choose_conditional(variable, problem.options.models.get(name), normal)
        stratified = problem.studies is not None
        return Step(problem, variable, model_name, model, tuple(predictors), accepts, stratified)

    def advance(self, chain: Chain, cycles: int, redraw_errors: bool) -> Chain:
        """Run more cycles; ``redraw_errors`` first draws any estimated error parameters anew."""
        rng = chain.rng
        if not chain.states:
            chain.states = [StepState() for _ in self.steps]
            chain.draws = self._initial_draws(rng)
            for step, state in zip(self.steps, chain.states, strict=True):
                step.set_error(state, None)
        for step, state in zip(self.steps, chain.states, strict=True) if redraw_errors else ():
            step.set_error(state, rng)
        space = self._workspace(chain.draws)
        matrix = space.predictors
        prior = weak_prior(matrix.Z.T, matrix.indicator)
        columns = [matrix.columns_of(step.predictors) for step in self.steps]
        priors = [prior[np.ix_(chosen, chosen)] for chosen in columns]
        # Proposals outside the domain of a term give NaN, and are rejected.
        with np.errstate(all="ignore"):
            for _ in range(cycles):
                watched = self._redraw_outcome(space, chain)
                for k, (step, state) in enumerate(zip(self.steps, chain.states, strict=True)):
                    draws = step.update(space, columns[k], priors[k], state, rng)
                    chain.draws[step.variable.name] = draws
                if space.outcome is not None:
                    space.outcome.refresh(space.values, list(chain.draws))
                means = [draws.sum() / len(draws) for draws in chain.draws.values()]
                chain.trace.append(np.concatenate([means, watched]))
        for state in chain.states:
            state.memory.pop("evidence", None)
        return chain

    def _redraw_outcome(self, space: Workspace, chain: Chain) -> FloatArray:
        if space.outcome is None:
            return np.empty(0)
        try:
            return space.outcome.redraw(chain.outcome_memory, chain.rng)[self.watched]
        except ConvergenceError:
            raise ConvergenceError(
                f"The analysis model did not converge while imputing {listing(chain.draws)}. "
                "Check them for extreme values, or use method='chained'."
            ) from None

    def _initial_draws(self, rng: np.random.Generator) -> Draws:
        if self.start is not None:
            return self.start.draw(rng)
        variable = self.steps[0].variable
        observed = variable.recorded[variable.informed]
        return {variable.name: np.resize(observed, len(variable.rows))}

    def _workspace(self, draws: Draws) -> Workspace:
        problem = self.problem
        values, working = dict(problem.values), {}
        for name, variable in problem.uncertain.items():
            working[name], values[name] = variable.recorded.copy(), values[name].copy()
            working[name][variable.rows] = draws[name]
            values[name][variable.rows] = variable.decode(draws[name])
        predictors = PredictorMatrix(self.predictors, values, problem.n)
        outcome = None if self.design is None else OutcomeModel(problem, self.design, values)
        return Workspace(values, working, predictors, outcome)

    def in_user_units(self, traces: FloatArray) -> FloatArray:
        """Traces with the means on each variable's own scale, rather than standardised."""
        traces = traces.copy()
        for k, step in enumerate(self.steps):
            if isinstance(step.variable, Continuous):
                traces[..., k] = step.variable.centre + step.variable.spread * traces[..., k]
        return traces

    @property
    def estimates_errors(self) -> bool:
        """Whether some error parameter is uncertain, and must vary between imputations."""
        variables = [step.variable for step in self.steps]
        noises = [getattr(variable, "noise", None) for variable in variables]
        misreadings = [getattr(variable, "misreading", None) for variable in variables]
        return any(noise and np.isfinite(noise.df) for noise in noises) or any(
            misreading and misreading.estimated for misreading in misreadings
        )
