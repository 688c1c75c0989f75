"""One step of the chained loop: redraw one variable's unknown cells given everything else."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from epimend.core.arrays import BoolArray, FloatArray, IntArray, Rows
from epimend.core.errors import ConvergenceError
from epimend.imputation.conditionals import Conditional, Task
from epimend.imputation.constraints import Constraint
from epimend.imputation.declare import FEWEST_VALIDATED
from epimend.imputation.outcome import Line, outcome_strata
from epimend.imputation.predictors import Predictor
from epimend.imputation.problem import Problem
from epimend.imputation.sharing import Sharing, Visit
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.imputation.workspace import Verdict, Workspace
from epimend.stats.codes import compact
from epimend.stats.flexible.extras import Extras
from epimend.stats.flexible.form import Form
from epimend.stats.flexible.support import Matching, reined
from epimend.stats.grouped import with_columns
from epimend.stats.predictive import (
    Categorical,
    Mixture,
    Normal,
    Predictive,
    Sampled,
    grid_step,
    in_the_tails,
    metropolis,
    nearest,
    tilted,
)

# Metropolis steps are repeated until a typical row has this little chance of not moving.
CHANCE_OF_STAYING = 0.15
MOST_METROPOLIS_STEPS = 12
VISITS_BETWEEN_SEARCHES = 6  # for the rows in the tails, which hardly change
ROWS_PER_GRID = 1000

Columns = tuple[IntArray, FloatArray]  # a step's predictors, and the prior on their coefficients


@dataclass
class StepState:
    """What one chain carries from one visit of a step to the next."""

    error: FloatArray | None = None  # error variances by row, or a table of misreading
    readings: FloatArray | None = None  # as a drawn calibration corrects them
    memory: dict[str, Any] = field(default_factory=dict)
    acceptance: float = 0.0  # summed over visits
    visits: int = 0
    tails: IntArray = field(default_factory=lambda: np.empty(0, dtype=np.intp))
    shifted: FloatArray | None = None  # the draws to report, where a shift makes them differ


@dataclass(frozen=True)
class Step:
    """``accepts`` says that the analysis model weighs the draws, rather than the outcome
    standing among their predictors. ``shift`` is added to the log odds of imputed gaps.
    """

    problem: Problem
    variable: Variable
    model_name: str
    model: Conditional
    predictors: tuple[Predictor, ...]
    accepts: bool
    sharing: tuple[Sharing, ...] = ()
    population: BoolArray | None = None  # the rows that resemble the unknown ones, if not all
    shift: FloatArray | None = None  # (levels, n)
    verdict: type[Verdict] = Verdict
    form: Form | None = None  # None for a model that is taken as it is
    matching: Matching | None = None

    def modelled(self, name: str, plain: Conditional) -> "Step":
        """With this model, in the form that its sharing needs."""
        named = name, plain
        for sharing in self.sharing:
            named = sharing.conditional(self.variable, named)
        return replace(self, model_name=named[0], model=named[1])

    @property
    def iterates(self) -> bool:
        """Whether it needs a chain even as the only step."""
        return (
            self.accepts
            or self._hinted
            or self.variable.latent
            or any(x.has_state for x in self.sharing)
        )

    @property
    def looks_back(self) -> bool:
        """Whether it reads its own earlier draws."""
        variable = self.variable
        blurred = variable.noise or variable.censoring or variable.misreading
        return bool(self.accepts or self._hinted or blurred)

    @cached_property
    def fit_rows(self) -> Rows:
        """Given the outcome, rows with nothing observed add nothing; without it, they do."""
        chosen = self.variable.leading & (self.accepts | self._hinted | self.variable.informed)
        for sharing in self.sharing:
            chosen &= sharing.evidence(self.variable)
        if self.population is not None:
            chosen &= self.population
        # A slice spares a copy. Every step keeps its rows, so they take the narrower type.
        return slice(None) if chosen.all() else np.flatnonzero(chosen).astype(np.int32)

    @cached_property
    def rows(self) -> Rows:
        return slice(None) if self.variable.unknown.all() else self.variable.rows

    @cached_property
    def targets(self) -> IntArray:
        """One row for each true value to be drawn."""
        rows, units = self.variable.rows, self.variable.units
        return rows if units is None else rows[units[rows] == rows]

    @cached_property
    def target_of(self) -> IntArray | None:
        """For each unknown row, the position of its true value among the targets."""
        units = self.variable.units
        return None if units is None else self.targets.searchsorted(units[self.rows])

    @cached_property
    def _sampling(self) -> tuple[FloatArray | None, IntArray | None]:
        weights, clusters = self.problem.weights, self.problem.clusters
        return (
            None if weights is None else weights[self.fit_rows],
            None if clusters is None else compact(clusters[self.fit_rows]),
        )

    @cached_property
    def _ends(self) -> FloatArray:
        return np.array([np.nanmin(self.variable.recorded), np.nanmax(self.variable.recorded)])

    def starting(self, draws: FloatArray) -> FloatArray:
        """Normal draws, made fit to start from. Metropolis steps could keep a value that no one
        has, or that an extreme outcome flung far out."""
        variable = self.variable
        if not (self.accepts and isinstance(variable, Continuous) and variable.censoring is None):
            return draws
        if self.model_name != "pmm" and self.matching is None:
            return np.clip(draws, *self._ends)
        return nearest(np.unique(variable.recorded[variable.informed]), draws)

    def set_error(self, state: StepState, rng: np.random.Generator | None) -> None:
        """Fix the error model at its estimate, or with ``rng`` at a draw from its posterior."""
        variable = self.variable
        if (noise := variable.noise) is not None:
            state.error = noise.variance(rng)
            if noise.calibration is not None:
                state.readings, variance = noise.calibration.draw(rng)
                state.error = np.where(state.error > 0, variance, 0.0)
        elif variable.misreading and variable.misreading.is_stated:
            state.error = variable.misreading.stated(rng)[:, None]
        state.memory.pop("evidence", None)

    def predict(self, task: Task, rng: np.random.Generator) -> Predictive:
        try:
            return self.model(task, rng)
        except ConvergenceError as error:
            raise ConvergenceError(
                f"Cannot impute {self.variable.name!r}: {error}. Merge its rare levels, give it "
                "another model (models=), or leave out auxiliary columns. Every variable of the "
                "analysis must stay among its predictors."
            ) from None

    def update(
        self, task: Task, space: Workspace, state: StepState, rng: np.random.Generator
    ) -> FloatArray:
        """Redraw the variable, and give its new working values in the unknown rows."""
        variable, name = self.variable, self.variable.name
        predictive = self._with_readings(self.predict(task, rng), space, state, rng)
        if self._tests:
            predictive = tilted(predictive, self._chance(space, rng))
        if self.accepts:
            verdict = self.verdict(space, variable, self.rows)
            draws = self._weighed(predictive, verdict, space, state, rng)
        else:
            draws = self._sample(predictive, state, rng)
        if self.matching is not None:
            kept = self.accepts and draws == space.working[name][self.targets]
            draws = np.where(kept, draws, self.matching(draws))
        elif isinstance(predictive, Mixture) and not variable.latent:
            draws = reined(draws, self._ends, predictive.around)
        draws = draws if self.target_of is None else draws[self.target_of]
        if self.accepts:
            draws = verdict.settle(draws, rng)
        space.assign(name, self.rows, draws)
        return draws

    @cached_property
    def _tests(self) -> list[Constraint]:
        """Those on it that leave room to draw from. An equation is met after the draws instead."""
        name = self.variable.name
        own = (x for x in self.problem.constraints if name in x.expression.variables)
        return [x for x in own if x.is_test]

    @property
    def is_bound(self) -> bool:
        return bool(self._tests)

    @cached_property
    def _hinted(self) -> bool:
        """Whether other answers settled some gaps, which leaves the rest no random sample."""
        return any(test.unsettled is not None for test in self._tests)

    def _chance(self, space: Workspace, rng: np.random.Generator) -> Line:
        """Of what its tests show, given working values for the targets."""
        values, variable = space.values, self.variable
        strata = outcome_strata(self.problem, values) if self._hinted else None
        tests = [(x, x.chance_of_a_blank(values, strata, rng)) for x in self._tests]

        def chance(working: FloatArray) -> FloatArray:
            own = variable.decode(self.matching(working) if self.matching else working)
            at = values, variable.name, self.targets, own
            return np.prod([test.chance(*at, blanks) for test, blanks in tests], axis=0)

        return chance

    def _sample(
        self, predictive: Predictive, state: StepState, rng: np.random.Generator
    ) -> FloatArray:
        if self.shift is not None and isinstance(predictive, Categorical):
            # The chain goes on unshifted; fed back, a shift would compound from cycle to cycle.
            tilt = self.shift[:, self.targets]
            shifted = Categorical(predictive.log_probabilities + tilt).sample(deepcopy(rng))
            state.shifted = shifted if self.target_of is None else shifted[self.target_of]
        return predictive.sample(rng)

    def task(
        self, space: Workspace, own: Columns, memory: dict, targets: IntArray | None = None
    ) -> Task:
        """To predict ``targets``; by default, the unknown cells."""
        (columns, prior), fit_rows = own, self.fit_rows
        targets, form = self.targets if targets is None else targets, self.form
        y = space.working.get(self.variable.name, self.variable.recorded)[fit_rows]
        everywhere = isinstance(fit_rows, slice) and len(targets) == self.problem.n
        X = space.predictors.gathered(columns, fit_rows)
        X_new = X if everywhere else space.predictors.gathered(columns, targets)
        if len(y) < 2 * (p := len(prior)):  # more parameters than the rows can bear
            prior = prior + np.diag(np.append(0.0, np.full(p - 1, p / 2)))

        def of_both(extras: Extras) -> tuple[FloatArray, FloatArray]:
            fitted = extras.columns(space.read, fit_rows, len(y))
            if isinstance(fit_rows, slice):
                return fitted, fitted if everywhere else fitted[:, targets]
            return fitted, extras.columns(space.read, targets, len(targets))

        if form and form.mean.terms:
            fitted, new = of_both(form.mean)
            X = with_columns(X, fitted)
            X_new = X if everywhere else with_columns(X_new, new)
            prior = block_diag(prior, np.eye(len(new)))
        spread = of_both(form.variance) if form else None
        task = Task(
            self.variable, y, X, X_new, prior, *self._sampling, memory, spread, space.unchanging,
            fallbacks=space.fallbacks,
        )  # fmt: skip
        visit = Visit(space.values, space.predictors, self.predictors, fit_rows, targets)
        for sharing in self.sharing:
            task = sharing.arranged(task, visit)
        return task

    def _with_readings(
        self, predictive: Predictive, space: Workspace, state: StepState, rng: np.random.Generator
    ) -> Predictive:
        """Add what the cell's own imperfect reading, and its bounds, say."""
        variable, targets = self.variable, self.targets
        if isinstance(predictive, Categorical) and isinstance(variable, Discrete):
            misreading, table, strata = variable.misreading, state.error, None
            if misreading is None:
                return predictive
            if table is None:
                if variable.name not in _outcome_variables(self.problem):
                    strata = outcome_strata(self.problem, space.values)
                shown = (
                    np.bincount(strata, variable.informed & ~variable.unknown)
                    if strata is not None
                    else ()
                )
                if min(shown, default=0) < FEWEST_VALIDATED:  # nothing could tell them apart
                    strata = None
                true = np.nan_to_num(space.working[variable.name]).astype(np.intp)
                table = misreading.learnt(true, strata, self.variable.leading.astype(float), rng)
            evidence = misreading.log_likelihood(table, targets, strata)
            return Categorical(predictive.log_probabilities + evidence)
        if not (isinstance(predictive, Normal | Mixture) and isinstance(variable, Continuous)):
            return predictive
        predictive = predictive.within(None if self.matching else variable.bounds_of(targets))
        if state.error is None:
            return predictive
        if "evidence" not in state.memory:
            state.memory["evidence"] = variable.evidence(state.error, targets, state.readings)
        recorded, precision = state.memory["evidence"]
        hidden = variable.censored[targets] & (state.error[targets] > 0)
        if variable.censoring is None or not hidden.any():
            return predictive.given(recorded, precision)
        # A noisy reading past a limit is itself unknown, so it is drawn together with its truth.
        noise, limits = state.error[targets], tuple(end[targets] for end in variable.censoring)
        readings = predictive.blurred(noise).within((limits[0], limits[1]))
        precision = np.where(hidden, 1 / noise, precision)

        def sample(rng: np.random.Generator) -> FloatArray:
            read = np.where(hidden, readings.sample(rng), recorded)
            return predictive.given(read, precision).sample(rng)

        return Sampled(sample)

    def _weighed(
        self,
        predictive: Predictive,
        verdict: Verdict,
        space: Workspace,
        state: StepState,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Draw from the predictive distribution times the likelihood of each row's outcome."""
        variable, target_of = self.variable, self.target_of

        def by_target(by_row: FloatArray) -> FloatArray:
            return by_row if target_of is None else np.bincount(target_of, by_row).astype(float)

        def log_likelihood(working: FloatArray) -> FloatArray:
            working = self.matching(working) if self.matching else working
            by_row = working if target_of is None else working[target_of]
            return by_target(verdict.on(by_row))

        if isinstance(predictive, Categorical):
            known = predictive.log_probabilities
            each = [log_likelihood(np.full(known.shape[1], level)) for level in range(len(known))]
            return self._sample(Categorical(known + np.array(each)), state, rng)
        staying = 1 - state.acceptance / state.visits if state.visits else 0.5
        needed = np.log(CHANCE_OF_STAYING) / np.log(np.clip(staying, 1e-3, 0.999))
        # A study without the variable must reach a newly drawn distribution within each visit.
        by_study = any(sharing.by_study for sharing in self.sharing)
        needed *= 3 if by_study and not isinstance(self.fit_rows, slice) else 1
        steps = min(int(np.ceil(needed)), MOST_METROPOLIS_STEPS)
        current = space.working[variable.name][self.targets]
        now = verdict.now()
        draws, acceptance = metropolis(
            predictive, log_likelihood, current, by_target(now), steps, rng
        )
        state.acceptance += acceptance
        if verdict.by_row and not isinstance(predictive, Sampled) and np.all(predictive.around.sd):
            if state.visits % VISITS_BETWEEN_SEARCHES == 0:
                state.tails = in_the_tails(predictive.around, log_likelihood)
            normal = predictive.holding(draws, rng) if len(state.tails) else predictive.around
            for first in range(0, len(state.tails), ROWS_PER_GRID):
                some = state.tails[first : first + ROWS_PER_GRID]
                on_grid = self._density_of(some, space)
                draws[some] = grid_step(normal.take(some), on_grid, draws[some], rng)
        state.visits += 1
        return draws

    def _density_of(self, chosen: IntArray, space: Workspace) -> Callable[[FloatArray], FloatArray]:
        """The outcome's log density at (copies, chosen) working values of some of the targets."""
        variable = self.variable
        rows, place = self.targets[chosen], np.arange(len(chosen))
        if variable.units is not None:
            rows = np.flatnonzero(np.isin(variable.units, rows))
            place = self.targets[chosen].searchsorted(variable.units[rows])

        def log_likelihood(working: FloatArray) -> FloatArray:
            copies, working = len(working), self.matching(working) if self.matching else working
            verdict = Verdict(space, variable, np.tile(rows, copies))
            by_row = verdict.on(working[:, place].ravel())
            if variable.units is None:
                return by_row.reshape(working.shape)
            cells = (place + len(chosen) * np.arange(copies)[:, None]).ravel()
            return np.bincount(cells, by_row).reshape(working.shape).astype(float)

        return log_likelihood


def _outcome_variables(problem: Problem) -> tuple[str, ...]:
    return problem.model.response.outcome_variables if problem.model else ()
