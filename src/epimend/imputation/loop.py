"""The chained-equations loop, which serves plain and compatible imputation alike."""

from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError, listing
from epimend.core.threads import stop_if_abandoned
from epimend.facts.fact import Fact
from epimend.imputation.choice import has_mixed_outcome
from epimend.imputation.emb import Draws, EmBootstrap
from epimend.imputation.outcome import OutcomeModel, StudyOutcomeModel
from epimend.imputation.planning import plan_steps
from epimend.imputation.predictor_matrix import PredictorMatrix
from epimend.imputation.predictors import label_of
from epimend.imputation.problem import Problem
from epimend.imputation.sharing import Sharing, Stratified
from epimend.imputation.steps import Columns, StepState
from epimend.imputation.variables import Continuous, Discrete
from epimend.imputation.witnesses import witnesses_of
from epimend.imputation.workspace import Workspace
from epimend.stats.posterior import weak_prior


@dataclass
class Chain:
    """All that one chain needs to carry on, here or in another process."""

    rng: np.random.Generator
    draws: Draws = field(default_factory=dict)
    states: list[StepState] = field(default_factory=list)
    memories: list[dict] = field(default_factory=list)  # of each witness's model
    trace: list[FloatArray] = field(default_factory=list)
    fallbacks: set[Fact] = field(default_factory=set)

    @property
    def imputation(self) -> Draws:
        return {
            name: draws if state.shifted is None else state.shifted
            for (name, draws), state in zip(self.draws.items(), self.states, strict=True)
        }


class Loop:
    def __init__(self, problem: Problem, compatible: bool, studies: Sharing) -> None:
        self.problem, self.studies = problem, studies
        self.mixed = has_mixed_outcome(problem, studies)
        self.by_study = studies.by_study and not self.mixed
        intercepts = isinstance(studies, Stratified) or (studies.by_study and self.mixed)
        self.witnesses = witnesses_of(problem, intercepts, self.mixed) if compatible else []
        self.steps = plan_steps(
            problem, self.witnesses[0].variables if compatible else None, studies
        )
        self.predictors = list(dict.fromkeys(p for step in self.steps for p in step.predictors))
        self.iterates = len(self.steps) > 1 or self.steps[0].iterates
        self.traced = [f"mean of {label_of(step.variable)}" for step in self.steps]
        if any(step.accepts for step in self.steps):
            design = self.witnesses[0].design
            self.watched = np.r_[*(block.columns for block in design.involving(problem.uncertain))]
            self.traced += [f"coefficient of {design.names[k]}" for k in self.watched]
        else:
            self.witnesses = []

    def start(self, joint: EmBootstrap | None, rng: np.random.Generator) -> Chain:
        """A chain that starts from a draw under the joint normal model, if it iterates."""
        if joint is None:
            variable = self.steps[0].variable
            observed = variable.recorded[variable.informed]
            draws = {variable.name: np.resize(observed, len(variable.rows))}
        else:
            initial, _ = joint.draw(rng)
            draws = {x.variable.name: x.starting(initial[x.variable.name]) for x in self.steps}
        states = [StepState() for _ in self.steps]
        return self.resting(Chain(rng, draws, states, [{} for _ in self.witnesses]))

    def prepare_once(self, pilot: Chain) -> None:
        """Where nothing iterates, one task and one warm start serve every imputation."""
        (step,), self.space = self.steps, self.workspace(pilot.draws)
        self.task = step.task(
            self.space, self.columns_by_step(self.space)[0], pilot.states[0].memory
        )
        with np.errstate(all="ignore"):
            step.predict(self.task, pilot.rng)

    def _draw_once(self, chain: Chain) -> Chain:
        (step,), memory = self.steps, deepcopy(self.task.memory)
        task = replace(self.task, memory=memory, fallbacks=chain.fallbacks)
        chain.states = [StepState()]
        with np.errstate(all="ignore"):
            draws = step.update(task, self.space, chain.states[0], chain.rng)
        chain.draws, chain.trace = {step.variable.name: draws}, [np.array([draws.mean()])]
        return chain

    def advance(self, chain: Chain, cycles: int, redraw_errors: bool) -> Chain:
        """Run more cycles; ``redraw_errors`` first draws any estimated error parameters anew."""
        if not self.iterates:
            return self._draw_once(chain)
        rng = chain.rng
        for step, state in zip(self.steps, chain.states, strict=True):
            if state.error is None or redraw_errors:
                step.set_error(state, rng if redraw_errors else None)
        space = self.workspace(chain.draws)
        predictors = self.columns_by_step(space)
        # Proposals outside the domain of a term give NaN, and are rejected.
        with np.errstate(all="ignore"):
            for left in reversed(range(cycles)):
                for model, memory in zip(space.outcomes, chain.memories, strict=True):
                    self.redraw(model, space, memory, rng)
                    if not left:  # this cycle's values are those that are kept
                        space.fallbacks |= model.fallbacks()
                watched = space.outcomes[0].projected()[self.watched] if space.outcomes else ()
                for step, own, state in zip(self.steps, predictors, chain.states, strict=True):
                    stop_if_abandoned()
                    chain.draws[step.variable.name] = step.update(
                        step.task(space, own, state.memory), space, state, rng
                    )
                    if step.accepts and "chain" in state.memory:
                        from epimend.imputation.relocation import relocated  # numba is slow to load

                        chain.draws[step.variable.name] = relocated(step, space, state, rng)
                self._keep_constraints(space, chain)
                for model in space.outcomes:
                    model.refresh(space.values, list(chain.draws))
                means = [draws.sum() / len(draws) for draws in chain.draws.values()]
                chain.trace.append(np.concatenate([means, watched]))
        chain.fallbacks |= space.fallbacks
        return self.resting(chain)

    def _keep_constraints(self, space: Workspace, chain: Chain) -> None:
        for constraint in (each for each in self.problem.constraints if len(each.rows)):
            for name, cells in constraint.mended(space.values, chain.rng).items():
                variable = self.problem.uncertain.get(name)
                if variable is None or variable.units is not None:
                    continue
                moved = (cells != space.values[name][constraint.rows]) & variable.can_be(cells)
                rows, working = constraint.rows[moved], variable.encode(cells[moved])
                space.assign(name, rows, working)
                chain.draws[name][variable.rows.searchsorted(rows)] = working

    def resting(self, chain: Chain) -> Chain:
        """Without what is large and can be worked out again, as many chains wait at once."""
        for memory in (*chain.memories, *(state.memory for state in chain.states)):
            for key in ("evidence", "evidence of misfit", "chain"):
                memory.pop(key, None)
            if "draw" in memory:
                memory["draw"] = replace(memory["draw"], root=None)
        for name, variable in self.problem.uncertain.items():
            if isinstance(variable, Discrete):
                smallest = np.min_scalar_type(len(variable.support))
                chain.draws[name] = chain.draws[name].astype(smallest)
        return chain

    def redraw(
        self, model: OutcomeModel, space: Workspace, memory: dict, rng: np.random.Generator
    ) -> None:
        try:
            model.redraw(space.read, memory, rng)
        except ConvergenceError:
            raise ConvergenceError(
                f"The model of {model.witness.name} did not converge while imputing "
                f"{listing(self.problem.uncertain)}. Check them for extreme values."
            ) from None

    def columns_by_step(self, space: Workspace) -> list[Columns]:
        matrix = space.predictors
        prior = weak_prior(matrix.Z.T, matrix.indicator)
        columns = [matrix.columns_of(step.predictors) for step in self.steps]
        return [(chosen, prior[np.ix_(chosen, chosen)]) for chosen in columns]

    def workspace(self, draws: Draws) -> Workspace:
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
        first = StudyOutcomeModel if self.by_study else OutcomeModel
        if self.mixed:
            from epimend.imputation.mixed_outcome import MixedOutcomeModel  # numba is slow to load

            first = MixedOutcomeModel
        outcomes = [
            (OutcomeModel if k else first)(problem, each, values)
            for k, each in enumerate(self.witnesses)
        ]
        return Workspace(problem, values, working, predictors, outcomes, not self.iterates)

    @property
    def negligible(self) -> FloatArray:
        """Readings pin a noisy column's mean down so well that chains can differ on it plainly,
        and yet by a tenth of its sampling variance, which does not matter."""
        means = [0.1 / self.problem.n * bool(step.variable.noise) for step in self.steps]
        return np.pad(means, (0, len(self.traced) - len(means)))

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
        return self.problem.size if self.iterates and not (own or self.studies.by_study) else (0, 0)
