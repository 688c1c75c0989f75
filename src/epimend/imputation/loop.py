"""The chained-equations loop, which serves plain and compatible imputation alike."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import ConvergenceError, listing
from epimend.core.parallel import stream
from epimend.core.threads import stop_if_abandoned
from epimend.imputation.emb import Draws, EmBootstrap
from epimend.imputation.options import MULTILEVEL
from epimend.imputation.outcome import (
    OutcomeModel,
    StudyOutcomeModel,
    outcome_design,
    straight_slopes,
)
from epimend.imputation.planning import plan_steps
from epimend.imputation.predictor_matrix import PredictorMatrix
from epimend.imputation.predictors import label_of
from epimend.imputation.problem import Problem
from epimend.imputation.rivals import RivalModel, depends_on, other_exits
from epimend.imputation.steps import StepState
from epimend.imputation.variables import Continuous, Discrete
from epimend.imputation.workspace import Workspace
from epimend.stats.likelihood import Outcome
from epimend.stats.posterior import weak_prior


@dataclass
class Chain:
    """All that one chain needs to carry on, here or in another process."""

    rng: np.random.Generator
    draws: Draws = field(default_factory=dict)
    states: list[StepState] = field(default_factory=list)
    outcome_memory: dict[int, dict] = field(default_factory=dict)  # for each outcome model
    trace: list[FloatArray] = field(default_factory=list)

    @property
    def imputation(self) -> Draws:
        return {
            name: draws if state.shifted is None else state.shifted
            for (name, draws), state in zip(self.draws.items(), self.states, strict=True)
        }


class Loop:
    def __init__(self, problem: Problem, compatible: bool, across: str | None) -> None:
        self.problem, self.multilevel = problem, across in MULTILEVEL
        self.design = outcome_design(problem, across == "stratified") if compatible else None
        self.steps = plan_steps(problem, self.design, across)
        self.predictors = list(dict.fromkeys(p for step in self.steps for p in step.predictors))
        if not any(step.accepts for step in self.steps):
            self.design = None
        self.rivals: dict[str, Outcome] = {}
        self.iterates = not self.steps[0].alone
        self.traced = [f"mean of {label_of(step.variable)}" for step in self.steps]
        if self.design is not None:
            self.slopes = straight_slopes(problem, self.design)
            blocks = self.design.involving(problem.uncertain)
            self.watched = np.r_[*(block.columns for block in blocks)]
            self.traced += [f"coefficient of {self.design.names[k]}" for k in self.watched]
        if not self.iterates:
            self._prepare_once()

    def _prepare_once(self) -> None:
        """Where nothing iterates, one task and one warm start serve every imputation."""
        (step,) = self.steps
        variable = step.variable
        stand_ins = np.resize(variable.recorded[variable.informed], len(variable.rows))
        self.space = self._workspace({variable.name: stand_ins})
        self.task = step.task(self.space, *self._predictors_by_step(self.space)[0], {})
        with np.errstate(all="ignore"):
            step.predict(self.task, stream(0))

    def _draw_once(self, chain: Chain) -> Chain:
        (step,), task = self.steps, replace(self.task, memory=deepcopy(self.task.memory))
        chain.states = [StepState()]
        with np.errstate(all="ignore"):
            draws = step.update(task, self.space, chain.states[0], chain.rng)
        chain.draws, chain.trace = {step.variable.name: draws}, [np.array([draws.mean()])]
        return chain

    def start(self, joint: EmBootstrap, rng: np.random.Generator) -> Chain:
        """A chain that starts from a draw under the joint normal model."""
        initial = joint.draw(rng)
        draws = {x.variable.name: x.starting(initial[x.variable.name]) for x in self.steps}
        return self._resting(Chain(rng, draws, [StepState() for _ in self.steps]))

    def find_rivals(self, chain: Chain) -> None:
        """Judging by one chain's start, add the other exits that depend on imputed values."""
        if self.design is not None and (exits := other_exits(self.problem)):
            main = self._workspace(chain.draws).outcomes[0]
            self.rivals = {x: exits[x] for x in exits if depends_on(exits[x], main, self.watched)}

    def advance(self, chain: Chain, cycles: int, redraw_errors: bool) -> Chain:
        """Run more cycles; ``redraw_errors`` first draws any estimated error parameters anew."""
        if not self.iterates:
            return self._draw_once(chain)
        rng = chain.rng
        for step, state in zip(self.steps, chain.states, strict=True):
            if state.error is None or redraw_errors:
                step.set_error(state, rng if redraw_errors else None)
        space = self._workspace(chain.draws)
        predictors = self._predictors_by_step(space)
        # Proposals outside the domain of a term give NaN, and are rejected.
        with np.errstate(all="ignore"):
            for _ in range(cycles):
                watched = self._redraw_outcome(space, chain)
                for step, own, state in zip(self.steps, predictors, chain.states, strict=True):
                    stop_if_abandoned()
                    chain.draws[step.variable.name] = step.update(
                        step.task(space, *own, state.memory), space, state, rng
                    )
                if space.outcomes:
                    space.outcomes[0].refresh(space.values, list(chain.draws))
                means = [draws.sum() / len(draws) for draws in chain.draws.values()]
                chain.trace.append(np.concatenate([means, watched]))
        return self._resting(chain)

    def _resting(self, chain: Chain) -> Chain:
        """Without what is large and can be worked out again, as many chains wait at once."""
        for memory in (*chain.outcome_memory.values(), *(state.memory for state in chain.states)):
            memory.pop("evidence", None)
            if "draw" in memory:
                memory["draw"] = replace(memory["draw"], root=None)
        for name, variable in self.problem.uncertain.items():
            if isinstance(variable, Discrete):
                smallest = np.min_scalar_type(len(variable.support))
                chain.draws[name] = chain.draws[name].astype(smallest)
        return chain

    def _redraw_outcome(self, space: Workspace, chain: Chain) -> FloatArray:
        if not space.outcomes:
            return np.empty(0)
        try:
            coefs = [
                model.redraw(chain.outcome_memory.setdefault(k, {}), chain.rng)
                for k, model in enumerate(space.outcomes)
            ]
        except ConvergenceError:
            raise ConvergenceError(
                f"The analysis model did not converge while imputing {listing(chain.draws)}. "
                "Check them for extreme values, or use method='chained'."
            ) from None
        return coefs[0][self.watched]

    def _predictors_by_step(self, space: Workspace) -> list[tuple[IntArray, FloatArray]]:
        """Each step's columns, and the prior on their coefficients."""
        matrix = space.predictors
        prior = weak_prior(matrix.Z.T, matrix.indicator)
        columns = [matrix.columns_of(step.predictors) for step in self.steps]
        return [(chosen, prior[np.ix_(chosen, chosen)]) for chosen in columns]

    def _workspace(self, draws: Draws) -> Workspace:
        problem = self.problem
        values, working = dict(problem.values), {}
        for step in self.steps:
            variable, name = step.variable, step.variable.name
            values[name] = values[name].copy()
            values[name][variable.rows] = variable.decode(draws[name])
            if step.looks_back:
                working[name] = variable.recorded.copy()
                working[name][variable.rows] = draws[name]
        predictors = PredictorMatrix(self.predictors, values, problem.n)
        kind = StudyOutcomeModel if self.multilevel else OutcomeModel
        outcomes = [] if self.design is None else [kind(problem, self.design, self.slopes, values)]
        outcomes += [RivalModel(outcomes[0], each) for each in self.rivals.values()]
        if problem.model is None:
            read = {name for p in self.predictors if p.own is None for name in p.variables}
            values = {name: values[name] for name in read}
        return Workspace(values, working, predictors, outcomes)

    def in_user_units(self, traces: FloatArray) -> FloatArray:
        """Traces with the means on each variable's own scale, rather than standardised."""
        traces = traces.copy()
        for k, step in enumerate(self.steps):
            if isinstance(step.variable, Continuous):
                traces[..., k] = step.variable.centre + step.variable.spread * traces[..., k]
        return traces

    @property
    def estimates_errors(self) -> bool:
        return any(step.variable.uncertain_error for step in self.steps)

    @property
    def arrays(self) -> tuple[int, int]:
        """The size of a chain's arrays, if chains can share threads."""
        own = any(map(callable, self.problem.options.models.values()))
        return self.problem.size if self.iterates and not (own or self.multilevel) else (0, 0)
