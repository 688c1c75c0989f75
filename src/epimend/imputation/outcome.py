"""The analysis model inside compatible imputation (Bartlett, Seaman, White and Carpenter 2015)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.data.design import Block, Design
from epimend.data.design_matrix import DesignMatrix
from epimend.data.expression import Call, Expression, Literal, Name, Values
from epimend.data.formula import Term, is_levels_of
from epimend.imputation.predictors import is_own_column
from epimend.imputation.problem import Problem
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.stats.codes import rows_by_code
from epimend.stats.glm import Gaussian
from epimend.stats.likelihood import Outcome, RowDensity
from epimend.stats.posterior import draw_parameters, weak_prior

_STEPS = ("cut", "tertiles", "quantiles", "<", "<=", ">", ">=")

# Starting values ignore curves, which would pass for an odd shape of the residuals.
CYCLES_BEFORE_SHAPE = 5

Slopes = dict[str, tuple[int, float]]  # by variable: its column, and its rise per working unit


def outcome_design(problem: Problem, by_study: bool) -> Design:
    """The analysis terms with the auxiliary variables, and splines in place of categories.

    A step function would pull imputed values across its cut points. The analysis cuts them later.
    """
    model, study = problem.model, problem.options.study
    assert model is not None
    formula = model.formula
    terms: list[Term] = []
    for term in (*formula.terms, *(term for bar in formula.bars for term in bar.terms)):
        if not (study and len(term) == 1 and is_levels_of(term[0], study)):
            terms.append(tuple(dict.fromkeys(_smoothed(factor, problem) for factor in term)))
    for name in problem.auxiliary:
        variable = problem.variables.get(name)
        if isinstance(variable, Continuous):
            terms.append((variable.scale.expression,))
        elif isinstance(variable, Discrete):
            terms.append((Name(name) if variable.numeric else Call("C", (Name(name),)),))
    if by_study and study is not None and not model.response.is_survival:
        terms.append((Call("C", (Name(study),)),))
    ordered = sorted(dict.fromkeys(terms), key=len)
    return Design(ordered, model.table, absorbed=model.family == "cox")


def _smoothed(factor: Expression, problem: Problem) -> Expression:
    for node in factor.walk():
        if isinstance(node, Call) and node.function in _STEPS:
            argument = next(
                x for x in (*node.arguments, *dict(node.keywords).values()) if x.variables
            )
            variables = [problem.uncertain.get(name) for name in argument.variables]
            if any(isinstance(variable, Continuous) for variable in variables):
                if len(variables) == 1 and isinstance(variables[0], Continuous):
                    argument = variables[0].scale.expression
                return _spline(argument, problem)
    return factor


def _spline(argument: Expression, problem: Problem) -> Expression:
    """A restricted cubic spline, or a straight line where heaped values leave too few knots."""
    assert problem.model is not None
    shares = np.linspace(0.05, 0.95, 5 if len(problem.model.table) >= 5000 else 4)  # Harrell (2015)
    knots = np.unique(np.nanquantile(problem.model.table.evaluate(argument), shares))
    if len(knots) < 3:
        return argument
    inner, ends = (Call("c", tuple(map(Literal, x))) for x in (knots[1:-1], knots[[0, -1]]))
    return Call("ns", (argument,), (("knots", inner), ("Boundary.knots", ends)))


def straight_slopes(problem: Problem, design: Design) -> Slopes:
    """For the variables whose one term is a straight line in their working values."""
    slopes = {}
    for name, variable in problem.uncertain.items():
        blocks = design.involving([name])
        if (
            len(blocks) == 1
            and blocks[0].width == 1
            and isinstance(variable, Continuous)
            and is_own_column(blocks[0], problem)
        ):
            (ends,) = blocks[0].basis({name: variable.decode(np.array([0.0, 1.0]))})
            slopes[name] = blocks[0].columns.start, ends[1] - ends[0]
    return slopes


class OutcomeModel:
    """One chain's current draw of the analysis model, and its verdict on proposed values."""

    grouping = True

    def __init__(self, problem: Problem, design: Design, slopes: Slopes, values: Values) -> None:
        assert problem.model is not None
        self.slopes = slopes
        self.problem, self.design, self.response = problem, design, problem.model.response
        grouping = self.grouping and not self.response.is_survival
        self.matrix = DesignMatrix(design, values, problem.n, grouping)
        self.prior = weak_prior(self.matrix.X, self.matrix.indicator)
        if problem.n < 2 * len(self.prior):
            self.prior += np.eye(len(self.prior)) * len(self.prior) * np.std(self.matrix.X, axis=0)
        self.likelihood = self._likelihood(values)

    def _likelihood(self, values: Values) -> Outcome:
        studies = None if self.problem.studies is None else self.problem.studies.codes
        return self.response.likelihood(values, self.problem.weights, studies)

    def redraw(self, memory: dict[str, Any], rng: np.random.Generator) -> FloatArray:
        """Draw the parameters given the current values; give the coefficients, for tracing."""
        X, likelihood = self.matrix.X, self.likelihood
        previous, clusters = memory.get("draw"), self.problem.clusters
        draw = draw_parameters(likelihood, X, self.prior, rng, previous, clusters)
        memory["draw"], p = draw, X.shape[1]
        self.coef = draw.coef[:p] / self.matrix.spread
        self.eta = X @ draw.coef[:p]
        extra = np.array([draw.variance]) if isinstance(likelihood, Gaussian) else draw.coef[p:]
        shaped, memory["cycles"] = None, memory.get("cycles", 0) + 1
        settled = self.problem.shape_matters and memory["cycles"] > CYCLES_BEFORE_SHAPE
        if settled and isinstance(likelihood, Gaussian):
            shaped = likelihood.shaped_density(self.eta, rng)
        self.density: RowDensity = shaped or likelihood.row_density(self.eta, extra, rng)
        return self.coef

    def share(self, blocks: list[Block], values: Values, rows: Rows) -> FloatArray:
        """What some terms add to the linear predictor of ``rows``, at those rows' ``values``."""
        total = blocks[0].times(values, self.coef)
        for block in blocks[1:]:
            total = total + block.times(values, self.coef)
        return total

    def coefficient(self, column: int, rows: Rows) -> FloatArray:
        return self.coef[column]

    def predictor(
        self, variable: Variable, rows: Rows, current: FloatArray, values: Values
    ) -> Callable[[FloatArray], FloatArray]:
        """The linear predictor of some rows, given one variable's working values in them."""
        name = variable.name
        if name in self.slopes:
            column, unit = self.slopes[name]
            slope = unit * self.coefficient(column, rows)
            level = self.eta[rows] - slope * current
            return lambda proposed: level + slope * proposed
        blocks = self.design.involving([name])
        local = {other: values[other][rows] for block in blocks for other in block.variables}
        rest = self.eta[rows] - self.share(blocks, local, rows)
        return lambda proposed: (
            rest + self.share(blocks, local | {name: variable.decode(proposed)}, rows)
        )

    def refresh(self, values: Values, changed: list[str]) -> None:
        self.matrix.refresh(values, self.design.involving(changed))
        if not set(changed).isdisjoint(self.response.variables):
            self.likelihood = self._likelihood(values)


class StudyOutcomeModel(OutcomeModel):
    """Every study has its own coefficients, shrunk towards the others'."""

    grouping = False

    def _likelihood(self, values: Values) -> Any:
        problem, weights = self.problem, self.problem.weights
        assert problem.studies is not None
        self.codes, self.parts = problem.studies.codes, problem.studies.rows()
        self.places = np.empty_like(self.codes)  # of each row within its study
        self.places[np.concatenate(self.parts)] = np.concatenate(
            [np.arange(len(x)) for x in self.parts]
        )
        return [
            self.response.likelihood(
                {name: values[name][rows] for name in self.response.variables},
                None if weights is None else weights[rows],
            )
            for rows in self.parts
        ]

    def redraw(self, memory: dict[str, Any], rng: np.random.Generator) -> FloatArray:
        from epimend.stats.hierarchical import draw_two_stage, fit_two_stage

        X, p = self.matrix.X, self.matrix.X.shape[1]
        every: Any = self.likelihood
        studies = [
            (each, X[rows]) if each.weighted(np.ones(len(rows))).any() else None
            for each, rows in zip(every, self.parts, strict=True)
        ]
        memory["fit"] = fit_two_stage(studies, self.prior, memory.get("fit"), rng)
        draws = draw_two_stage(memory["fit"], rng)
        self.coef = draws.coef[:, :p] / self.matrix.spread
        self.eta = np.einsum("ij,ij->i", X, draws.coef[self.codes, :p])
        extras = draws.variance[:, None] if isinstance(every[0], Gaussian) else draws.coef[:, p:]
        densities = [
            each.row_density(self.eta[rows], extra, rng)
            for each, rows, extra in zip(every, self.parts, extras, strict=True)
        ]

        def density(eta: FloatArray, rows: Rows) -> FloatArray:
            result, places = np.empty_like(eta), self.places[rows]
            by_study = rows_by_code(self.codes[rows], len(densities))
            for own, part in zip(densities, by_study, strict=True):
                result[part] = own(eta[part], places[part])
            return result

        self.density = density
        return self.coef.mean(axis=0)

    def coefficient(self, column: int, rows: Rows) -> FloatArray:
        return self.coef[self.codes[rows], column]

    def share(self, blocks: list[Block], values: Values, rows: Rows) -> FloatArray:
        codes = self.codes[rows]
        parts = [block.basis(values) * self.coef.T[block.columns, codes] for block in blocks]
        return np.concatenate(parts).sum(axis=0)


def outcome_strata(problem: Problem, values: Values) -> IntArray | None:
    """Two groups by outcome, between which a misreading may differ."""
    if problem.model is None:
        return None
    y = problem.model.response.y.evaluate(values)
    return (y > (0.5 if y.min() >= 0 and y.max() <= 1 else np.median(y))).astype(np.intp)
