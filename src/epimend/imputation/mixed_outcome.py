"""The analysis model with random effects, whose likelihood weighs a covariate's draws given them.

Beside each covariate it has that covariate's course in the group, so effects within and between
groups may differ. The rows of a group then depend on each other, which two moves allow for.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from epimend.core.arrays import FloatArray, Rows
from epimend.data.expression import Values
from epimend.imputation.mixed_conditionals import density_of
from epimend.imputation.outcome import Line, OutcomeModel
from epimend.imputation.predictors import stay_of
from epimend.imputation.problem import Problem
from epimend.imputation.repeats import Courses
from epimend.imputation.variables import Variable
from epimend.imputation.witnesses import Witness
from epimend.imputation.workspace import Verdict, Workspace
from epimend.stats.flexible.extras import Read
from epimend.stats.flexible.form import Fit
from epimend.stats.grouped import with_columns
from epimend.stats.mixed_gibbs import MixedChain, Numbers
from epimend.stats.mixed_layout import Layout

# Of a group's sampling variance. With no variance between groups at all, nothing could move.
LEAST_BETWEEN = 0.005


class MixedOutcomeModel(OutcomeModel):
    grouping = False

    def __init__(self, problem: Problem, witness: Witness, values: Values) -> None:
        super().__init__(problem, witness, values)
        assert problem.repeats is not None and witness.random is not None
        self.repeats, self.terms = problem.repeats, witness.random
        robust = problem.weights is not None or problem.clusters is not None
        self.layout = Layout(
            self.repeats.codes, self.repeats.count, self.terms(values), problem.weights, robust,
            witness.among, self.repeats.other_codes,
        )  # fmt: skip
        self.means: dict[str, FloatArray] = {}
        self.centres: dict[str, tuple[FloatArray, FloatArray]] = {}
        for name in witness.averaged:
            columns = problem.variables[name].basis(values)
            self.centres[name] = columns.mean(axis=1)[:, None], columns.std(axis=1)[:, None] + 1e-9
        self.courses = Courses(self.repeats, sum(len(x) for x, _ in self.centres.values()))
        # What a course multiplies, as combinations of the columns that have random effects.
        self.as_random = self.courses.effects @ np.linalg.pinv(self.layout.Z)
        self.stay = [
            x - x.mean(axis=1)[:, None]
            for x in (each.compute(values) for each in stay_of(self.repeats))
        ]
        self._average(values, witness.averaged)

    def _average(self, values: Values, names: tuple[str, ...] | list[str]) -> None:
        for name in self.centres.keys() & names:
            centre, spread = self.centres[name]
            columns = (self.problem.variables[name].basis(values) - centre) / spread
            self.means[name] = self.courses(columns)

    def refresh(self, values: Values, changed: list[str]) -> None:
        super().refresh(values, changed)
        self._average(values, changed)
        if self.terms.slopes and self.terms.slopes.involving(changed):
            self.layout = replace(self.layout, Z=self.terms(values))

    def _regress(
        self,
        prior: FloatArray,
        precision: FloatArray | None,
        memory: dict,
        rng: np.random.Generator,
    ) -> None:
        own, p = self.likelihood, len(self.prior)
        means = [*(self.means[name] for name in self.witness.averaged), *self.stay]
        ends = p + np.cumsum([0, *map(len, means)])
        # They stand before the extras, which come and go while the model is learnt.
        self.wide = with_columns(self.X[:, :p], np.vstack([*means, self.X.T[p:]]))
        prior = block_diag(prior[:p, :p], np.eye(ends[-1] - p), prior[p:, p:])
        response = (
            density_of(own, rng)
            if self.y is None
            else Numbers(self.y, self.residuals, self.columns)
        )
        self.chain = MixedChain(response, self.wide, prior, self.layout, memory.get("effects"), rng)
        memory["effects"] = self.state = state = self.chain.run()
        self.coef = np.delete(state.coef, np.s_[p : ends[-1]])
        self.between = dict(
            zip(self.witness.averaged, np.split(state.coef, ends)[1:], strict=False)
        )
        self.eta, self.sd = self.chain.eta.copy(), np.sqrt(state.variance)
        self.plain = own.row_density(
            self.eta, np.full(int(self.y is not None), state.variance), rng
        )

    def fit(self, read: Read) -> Fit:
        marginal, groups = self.chain.marginal(), self.layout.codes
        return replace(super().fit(read), X=self.wide, marginal=marginal, groups=groups)

    def _terms(self, variable: Variable, rows: Rows, values: Values) -> Line | None:
        fixed, slopes, name = (
            super()._terms(variable, rows, values),
            self.terms.slopes,
            variable.name,
        )
        if slopes is None or not (blocks := slopes.involving([name])):
            return fixed
        own = (self.state.random @ self.terms.transform)[self.repeats.codes[rows]].T
        local = {other: values[other][rows] for block in blocks for other in block.variables}

        def line(working: FloatArray) -> FloatArray:
            at = local | {name: variable.decode(working)}
            random = np.vstack([x.basis(at) * own[x.columns] for x in blocks]).sum(axis=0)
            return random + (fixed(working) if fixed else 0)

        return line

    def through_course(
        self, variable: Variable, rows: Rows, current: FloatArray, proposed: FloatArray
    ) -> FloatArray:
        """(K, q) random effects that equal what new values add through their course."""
        name = variable.name
        change = (variable.columns(proposed) - variable.columns(current)) / self.centres[name][1]
        slopes = self.between[name].reshape(len(self.as_random), -1)
        return (slopes @ self.courses.summaries(change, rows)).T @ self.as_random

    def vetted(
        self,
        variable: Variable,
        rows: Rows,
        current: FloatArray,
        draws: FloatArray,
        rng: np.random.Generator,
    ) -> FloatArray:
        """The draws took each group's whole effects as given, so their random part must make up
        for the new course. They are kept by the chance of that."""
        if variable.name not in self.between:
            return draws
        state, layout = self.state, self.layout
        assert state.curvature is not None
        loadings = state.loadings
        least = LEAST_BETWEEN / max(float(np.mean(state.curvature * layout.sizes)), 1e-3)
        along = np.linalg.solve(loadings @ loadings.T + least * np.eye(len(loadings)), loadings)
        moved = state.standard - self.through_course(variable, rows, current, draws) @ along
        cost = (moved**2 - state.standard**2).sum(axis=1) / 2
        kept = rng.standard_exponential(layout.count) > cost
        state.standard = np.where(kept[:, None], moved, state.standard)
        return np.where(kept[layout.codes[rows]], draws, current)


class GroupVerdict(Verdict):
    """On values for all the rows of some groups, whose random effects give way to them.

    Held fixed, those effects would pin each value down wherever groups differ much.
    """

    by_row = False

    def __init__(self, space: Workspace, variable: Variable, rows: Rows) -> None:
        super().__init__(space, variable, rows)
        (model, self.eta, self.wide), *self.rest = self.models
        assert isinstance(model, MixedOutcomeModel)
        self.model, self.chain, self.whole = model, model.chain, model.layout
        level = model.repeats.described_by(variable)
        for k, other in enumerate(model.repeats.others):
            if other is level:
                self.chain, self.whole = model.chain.beside(k), model.layout.beside[k]
        self.absorb, self.layout = self.chain.absorption(rows), self.whole.take(rows)

    def _moved(self, proposed: FloatArray) -> tuple[FloatArray, FloatArray]:
        model, before = self.model, self.model.eta[self.rows]
        change = self.eta(proposed) - before
        if self.variable.name in model.between:
            course = model.through_course(self.variable, self.rows, self.current, proposed)
            change += self.layout.spread(course)
        left, taken = self.absorb(change[None])
        return before + left[0], self.chain.state.standard - taken[:, :, 0]

    def on(self, proposed: FloatArray) -> FloatArray:
        model = self.model
        eta, standard = self._moved(proposed)
        share = (standard**2).sum(axis=1) / (2 * self.whole.sizes)
        own = model.density(eta, self.wide(proposed), self.rows) - share[self.layout.codes]
        rest = (x.density(eta(proposed), wide(proposed), self.rows) for x, eta, wide in self.rest)
        return sum(rest, own)

    def now(self) -> FloatArray:
        return self.on(self.current)

    def settle(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        model = self.model
        model.eta[self.rows], self.chain.state.standard = self._moved(draws)
        model.log_variance[self.rows] = self.wide(draws)
        for other, eta, wide in self.rest:
            other.eta[self.rows], other.log_variance[self.rows] = eta(draws), wide(draws)
        return draws
