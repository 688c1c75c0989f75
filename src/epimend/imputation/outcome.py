"""The models whose likelihoods weigh the draws (Bartlett, Seaman, White and Carpenter 2015)."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.data.design import Block
from epimend.data.design_matrix import DesignMatrix
from epimend.data.expression import Values
from epimend.facts.fact import Fact
from epimend.facts.fallbacks import OutcomeWidened
from epimend.imputation.problem import Problem
from epimend.imputation.variables import Variable
from epimend.imputation.witnesses import Witness
from epimend.stats.codes import rows_by_code
from epimend.stats.flexible.extras import Extras, Read
from epimend.stats.flexible.form import Fit
from epimend.stats.flexible.residuals import Residuals
from epimend.stats.flexible.shrinkage import Misfit
from epimend.stats.glm import Gaussian, Poisson
from epimend.stats.grouped import with_columns
from epimend.stats.likelihood import RowDensity, rowwise
from epimend.stats.linalg import cholesky, gram, solve
from epimend.stats.posterior import draw_parameters, weak_prior
from epimend.stats.predictive import Normal

Line = Callable[[FloatArray], FloatArray]
EVERY = slice(None)


class OutcomeModel:
    """One chain's current draw of a witness's model, and its verdict on proposed values."""

    grouping = True

    def __init__(self, problem: Problem, witness: Witness, values: Values) -> None:
        self.problem, self.witness = problem, witness
        self.weights, among = problem.weights, witness.among
        if among is not None:
            self.weights = among if problem.weights is None else among * problem.weights
        self.likelihood = self._likelihood(values)
        grouping = self.grouping and not witness.is_survival
        self.matrix = DesignMatrix(witness.design, values, problem.n, grouping)
        self.prior = weak_prior(self.matrix.X, self.matrix.indicator)
        if problem.n < 2 * len(self.prior):
            self.prior += np.eye(len(self.prior)) * len(self.prior) * np.std(self.matrix.X, axis=0)

    def _likelihood(self, values: Values) -> Any:
        return self.witness.likelihood(values)

    def redraw(self, read: Read, memory: dict[str, Any], rng: np.random.Generator) -> None:
        """Draw the parameters given the current values."""
        form, n, own = self.witness.form, self.problem.n, self.likelihood
        self.X, prior = self.matrix.X, self.prior
        self.y = own.response if isinstance(own, Gaussian) else None
        if form.mean.terms:
            self.X = with_columns(self.X, form.mean.columns(read, EVERY, n))
            prior = block_diag(prior, np.eye(form.mean.width))
        self.residuals: Residuals = memory.get("residuals", Residuals())
        self.columns = columns = form.variance.columns(read, EVERY, n)
        self._regress(prior, self.residuals.precision(columns), memory, rng)
        self.log_variance = np.zeros(n)
        if self.y is not None:
            sampling = self.weights, self.problem.clusters
            plain = Normal(self.eta, self.sd)
            self.residuals = self.residuals.redrawn(self.y, plain, columns, *sampling, rng)
            memory["residuals"] = self.residuals
            self.log_variance += self.residuals.log_variance(columns)

    def _regress(
        self,
        prior: FloatArray,
        precision: FloatArray | None,
        memory: dict,
        rng: np.random.Generator,
    ) -> None:
        own, p = self.likelihood, self.X.shape[1]
        if precision is not None:
            own = Gaussian(own.y, own.weighted(precision), own.offset)
        draw = draw_parameters(own, self.X, prior, rng, memory.get("draw"), self.problem.clusters)
        memory["draw"], self.coef = draw, draw.coef[:p]
        self.eta, self.sd = self.X @ self.coef, np.sqrt(draw.variance)
        extra = np.array([draw.variance]) if self.y is not None else draw.coef[p:]
        self.plain: RowDensity = own.row_density(self.eta, extra, rng)

    def fallbacks(self) -> set[Fact]:
        """Those of the latest draw."""
        counts = [(own, rows) for own, rows in self._parts() if isinstance(own, Poisson)]
        widened = any(own.overdispersion(self.eta[rows]) for own, rows in counts)
        return {OutcomeWidened()} if widened else set()

    def _parts(self) -> Iterable[tuple[Any, Rows]]:
        return [(self.likelihood, EVERY)]

    def coefficients(self, columns: slice, rows: Rows) -> FloatArray:
        """(k,), or (k, rows) where they differ between rows."""
        return self.coef[columns]

    def projected(self) -> FloatArray:
        """The plain terms' coefficients, with what they can stand for of the extras."""
        X, p = self.matrix.X, len(self.prior)
        coef = np.atleast_2d(self.coef).mean(axis=0)
        if len(coef) > p:
            coef = solve(cholesky(gram(X) + self.prior), (self.X @ coef) @ X)
        return coef / self.matrix.spread

    def density(self, eta: FloatArray, log_variance: FloatArray, rows: Rows) -> FloatArray:
        if self.y is None or self.residuals.are_plain:
            density = self.plain(eta, rows)
        else:
            plain = Normal(eta, self.sd[rows] if np.ndim(self.sd) else self.sd)
            around = self.residuals.around(plain, log_variance)
            density = self.residuals.log_density(self.y[rows], around)
        return density if self.witness.among is None else density * self.witness.among[rows]

    def lines(
        self, variable: Variable, rows: Rows, current: FloatArray, values: Values, read: Read
    ) -> tuple[Line, Line]:
        """The linear predictor and log variance of some rows, given a variable's working values."""
        form, name, n = self.witness.form, variable.name, len(current)

        def along(extras: Extras, coef: FloatArray) -> Line | None:
            if name not in self.problem.conditional or not extras.terms:
                return extras.along(name, coef, read, rows, n)
            # A condition switches other variables' extras on and off.
            local = {
                x: values[x][rows] for x in extras.variables | self.problem.conditional & {*values}
            }

            def line(working: FloatArray) -> FloatArray:
                at = partial(self.problem.read, local | {name: variable.decode(working)})
                return (extras.columns(at, EVERY, n).T * coef.T).sum(axis=1)

            return line

        coef, spread = self.coefficients(slice(len(self.prior), None), rows), self.residuals.spread
        parts = self._terms(variable, rows, values), along(form.mean, coef)
        varying = along(form.variance, spread.coef[1:]) if spread else None
        return (
            _through(self.eta[rows], current, *parts),
            _through(self.log_variance[rows], current, varying),
        )

    def _terms(self, variable: Variable, rows: Rows, values: Values) -> Line | None:
        name, spread = variable.name, self.matrix.spread
        if name in self.witness.slopes:
            column, unit = self.witness.slopes[name]
            slope = unit / spread[column] * self.coefficients(slice(column, column + 1), rows)[0]
            return lambda working: slope * working
        if not (blocks := self.witness.design.involving([name])):
            return None
        local = {other: values[other][rows] for block in blocks for other in block.variables}
        return lambda working: self._share(blocks, local | {name: variable.decode(working)}, rows)

    def _share(self, blocks: list[Block], values: Values, rows: Rows) -> FloatArray:
        coef = self.coef[: len(self.prior)] / self.matrix.spread
        return sum((x.times(values, coef) for x in blocks[1:]), blocks[0].times(values, coef))

    def vetted(
        self,
        variable: Variable,
        rows: Rows,
        current: FloatArray,
        draws: FloatArray,
        rng: np.random.Generator,
    ) -> FloatArray:
        """Of draws that were weighed row by row, those that may stand together: here, all."""
        return draws

    def refresh(self, values: Values, changed: list[str]) -> None:
        self.matrix.refresh(values, self.witness.design.involving(changed))
        if not set(changed).isdisjoint(self.witness.reads):
            self.likelihood = self._likelihood(values)

    def fit(self, read: Read) -> Fit:
        """The latest draw, as evidence of what the model lacks."""
        rows = np.arange(self.problem.n)
        if self.y is not None:
            around = self.residuals.around(Normal(self.eta, self.sd), self.log_variance)
            return Fit(read, rows, self.X, self.weights, (self.y, around))
        at = rowwise(lambda eta, rows: self.density(eta, self.log_variance, rows), self.eta)
        misfit = Misfit(at.score[None], at.curvature[None])
        return Fit(read, rows, self.X, self.weights, misfit)


def _through(now: FloatArray, current: FloatArray, *parts: Line | None) -> Line:
    """The sum of some parts, and of what makes that ``now`` at the current values."""
    present = [part for part in parts if part is not None]
    rest = now - sum(part(current) for part in present)
    return lambda working: sum((part(working) for part in present), rest)


class StudyOutcomeModel(OutcomeModel):
    """The analysis model, where every study has its own coefficients, shrunk to the others'."""

    grouping = False

    def _likelihood(self, values: Values) -> Any:
        problem, weights = self.problem, self.problem.weights
        assert problem.studies is not None and problem.model is not None
        self.codes, self.parts = problem.studies.codes, problem.studies.rows()
        self.places = np.empty_like(self.codes)  # of each row within its study
        self.places[np.concatenate(self.parts)] = np.concatenate(
            [np.arange(len(x)) for x in self.parts]
        )
        response = problem.model.response
        self.by_study = [
            response.likelihood(response.part(values, x), None if weights is None else weights[x])
            for x in self.parts
        ]
        return None if response.is_survival else self.witness.likelihood(values)

    def _regress(
        self,
        prior: FloatArray,
        precision: FloatArray | None,
        memory: dict,
        rng: np.random.Generator,
    ) -> None:
        from epimend.stats.hierarchical import draw_two_stage, fit_two_stage

        X, p = self.X, self.X.shape[1]
        studies = [
            (each, X[rows]) if each.weighted(np.ones(len(rows))).any() else None
            for each, rows in zip(self.by_study, self.parts, strict=True)
        ]
        memory["fit"] = fit_two_stage(studies, prior, memory.get("fit"), rng)
        draws = draw_two_stage(memory["fit"], rng)
        self.coef, self.sd = draws.coef[:, :p], np.sqrt(draws.variance)[self.codes]
        self.eta = np.einsum("ij,ij->i", X, self.coef[self.codes])
        extras = draws.coef[:, p:] if self.y is None else draws.variance[:, None]
        densities = [
            each.row_density(self.eta[rows], extra, rng)
            for each, rows, extra in zip(self.by_study, self.parts, extras, strict=True)
        ]

        def density(eta: FloatArray, rows: Rows) -> FloatArray:
            result, places = np.empty_like(eta), self.places[rows]
            by_study = rows_by_code(self.codes[rows], len(densities))
            for own, part in zip(densities, by_study, strict=True):
                result[part] = own(eta[part], places[part])
            return result

        self.plain = density

    def _parts(self) -> Iterable[tuple[Any, Rows]]:
        return zip(self.by_study, self.parts, strict=True)

    def coefficients(self, columns: slice, rows: Rows) -> FloatArray:
        return self.coef.T[columns, self.codes[rows]]

    def _share(self, blocks: list[Block], values: Values, rows: Rows) -> FloatArray:
        spread = self.matrix.spread[:, None]
        parts = [
            x.basis(values) * self.coefficients(x.columns, rows) / spread[x.columns] for x in blocks
        ]
        return np.concatenate(parts).sum(axis=0)


def outcome_strata(problem: Problem, values: Values) -> IntArray | None:
    """Two groups by outcome, between which a misreading may differ."""
    if problem.model is None:
        return None
    y = problem.model.response.y.evaluate(values)
    return (y > (0.5 if y.min() >= 0 and y.max() <= 1 else np.median(y))).astype(np.intp)
