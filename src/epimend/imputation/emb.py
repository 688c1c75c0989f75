"""EM-bootstrap imputation and overimputation under a joint normal model."""

from dataclasses import dataclass

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import ConvergenceError, DataError, listing
from epimend.facts.fact import Fact
from epimend.facts.fallbacks import Collinear, RidgeAdded
from epimend.imputation.predictor_matrix import PredictorMatrix
from epimend.imputation.predictors import label_of, mates_of, predictors_of, study_contrasts
from epimend.imputation.problem import Problem
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.stats.codes import bootstrap_weights
from epimend.stats.em import IncompleteNormal, Moments, Variances
from epimend.stats.joint_normal import category_given_rest, cell_given_rest, with_exact_relations
from epimend.stats.linalg import dependence, gram

Draws = dict[str, FloatArray]  # by variable: working values for its unknown rows


@dataclass(frozen=True)
class _Place:
    variable: Variable
    columns: slice


class EmBootstrap:
    """Each draw reweights the rows, finds the maximum by EM, and draws every unknown cell.

    The weights are Rubin's (1981) Bayesian bootstrap. None is zero, so no resample ever loses a
    column or a rare category.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.facts: list[Fact] = []
        uncertain = problem.uncertain
        self.predictors = [p for p in predictors_of(problem) if p.variables.isdisjoint(uncertain)]
        repeats, studies = problem.repeats, problem.studies
        # Studies have a column each, and the visits before and after may be variables already.
        known = repeats is None or (studies is not None and studies.name == repeats.name)
        if repeats and not known and (repeats.times is None or problem.options.method != "emb"):
            self.predictors += [x for each in uncertain.values() for x in mates_of(each, repeats)]
        parts = [self._known_columns()]
        self.places = []
        for variable in uncertain.values():
            first = sum(map(len, parts))
            parts.append(_columns(variable))
            self.places.append(_Place(variable, slice(first, first + len(parts[-1]))))
        self.noisy = {
            place.columns.start: (place.variable, noise)
            for place in self.places
            if (noise := place.variable.noise) is not None
        }
        self.variances = {column: noise.variance() for column, (_, noise) in self.noisy.items()}
        self.model = IncompleteNormal(np.concatenate(parts), self.variances)
        p, observed = len(self.model.data), self.model.observed
        self.ridge = problem.options.ridge
        if not self.ridge and observed.min() <= 2 * p:
            self._add_ridge("few observed values for the number of parameters")
        self.start = self._full_data_estimate()
        # A residual variance loses p degrees of freedom to the fit, and p more to the bootstrap.
        self.spread = np.ones(p)
        if not self.exact_relations:
            self.spread = observed / np.maximum(observed - p + 1, observed / 1.5)
            self.spread[list(self.noisy)] = 1

    def _known_columns(self) -> FloatArray:
        problem = self.problem
        Z = PredictorMatrix(self.predictors, problem.values, problem.n).Z
        if problem.studies is not None:
            codes = problem.studies.codes
            counts = [np.bincount(codes, each.informed) for each in problem.uncertain.values()]
            Z = np.concatenate([Z, study_contrasts(np.min(counts, axis=0) > 0)[codes].T])
        kept = dependence(gram(Z.T), 1e-9, np.full(len(Z), float(problem.n))).kept
        return Z if kept.all() else Z[kept]

    def _add_ridge(self, reason: str) -> None:
        p = len(self.model.data)
        undetermined = self.model.observed.min() <= p
        self.ridge = max(0.01 * self.problem.n, p / (2 if undetermined else 8), 4 * self.ridge)
        self.facts.append(RidgeAdded(self.ridge, reason))

    def _full_data_estimate(self) -> FloatArray:
        model, weights = self.model, self.problem.weights
        # First take every reading at its word, to see how much of it the other columns explain.
        as_read = {column: _near_exact(variance) for column, variance in self.variances.items()}
        moments = model.fit(model.independent(), as_read, weights, self.ridge)
        exact = with_exact_relations(moments, model.data)
        self.exact_relations = exact is not None
        if exact is None and not moments.converged:
            self._add_ridge("EM did not converge without it")
            moments = model.fit(model.independent(), as_read, weights, self.ridge)
        if exact is not None:
            self.facts.append(Collinear())
            moments = model.fit(exact, as_read, weights, self.ridge)
        if not self.noisy:
            return moments.second
        start = moments.second - np.diag(self._checked_error_variances(moments))
        return model.fit(start, self.variances, weights, self.ridge).second

    def _checked_error_variances(self, moments: Moments) -> FloatArray:
        columns = list(self.noisy)
        errors = np.zeros(len(moments.second))
        for column, (variable, _) in self.noisy.items():
            errors[column] = np.median(self.variances[column][variable.informed])
        unexplained = np.linalg.inv(moments.precision[np.ix_(columns, columns)])
        values, vectors = np.linalg.eigh(unexplained - np.diag(errors[columns]))
        if values[0] <= 0 and errors.any():
            worst = int(np.abs(vectors[:, 0] * errors[columns]).argmax())
            variable = self.noisy[columns[worst]][0]
            unit = getattr(variable, "spread", 1) ** 2
            left = unit / moments.precision[columns[worst], columns[worst]]
            raise DataError(
                f"The error variance of {label_of(variable)} ({errors[columns[worst]] * unit:.3g}) "
                f"leaves nothing of the variance that the other columns do not explain "
                f"({left:.3g}). Was a variance given for an SD, or an SD on the raw scale for one "
                "on the log scale? Or is another column computed from this one?"
            )
        return errors

    def draw(self, rng: np.random.Generator) -> tuple[Draws, float]:
        """With the ridge that it took."""
        problem = self.problem
        resample = bootstrap_weights(problem.n, problem.clusters, rng)
        variances = self._drawn_variances(resample, rng)
        weights = resample if problem.weights is None else resample * problem.weights
        moments, ridge = self._bootstrap_estimate(variances, weights)
        completed = self.model.draw(moments, variances, self.spread, rng)
        draws = {
            place.variable.name: _valid(place, completed, moments, variances, rng)
            for place in self.places
        }
        return draws, ridge

    def _drawn_variances(self, resample: FloatArray, rng: np.random.Generator) -> Variances:
        variances = {}
        for column, (variable, noise) in self.noisy.items():
            variances[column] = noise.variance(rng)
            if noise.from_reliability:
                seen = variable.recorded[variable.informed]
                again = np.cov(seen, aweights=resample[variable.informed], ddof=0)
                variances[column] = variances[column] * again / seen.var()
        return variances

    def _bootstrap_estimate(
        self, variances: Variances, weights: FloatArray
    ) -> tuple[Moments, float]:
        for extra in (0, 0.01, 0.05):
            ridge = self.ridge + extra * self.problem.n
            moments = self.model.fit(self.start, variances, weights, ridge)
            if moments.converged:
                return moments, ridge
        moving = np.abs(moments.change).max(axis=0)
        names = [p.variable.name for p in self.places if not moving[p.columns].max() < 1e-4]
        raise ConvergenceError(
            f"EM did not converge for {listing(names)}. Drop auxiliary variables that are rarely "
            "observed together, or set ridge= to at most 1% of the rows; more would weaken every "
            "association."
        )


def _near_exact(variance: FloatArray) -> FloatArray:
    """Errors too small to matter, but for vague priors, whose means are not readings."""
    return np.where(variance > 10, variance, 1e-12 * (variance > 0))


def _columns(variable: Variable) -> FloatArray:
    """A variable as normal columns. Chains that start from here add what those cannot hold."""
    recorded = variable.recorded
    if isinstance(variable, Discrete):
        if variable.misreading is not None:
            read = variable.misreading.recorded
            recorded = np.where(variable.unknown & (read >= 0), read, recorded)
        indicators = recorded == np.arange(1, len(variable.support))[:, None]
        return np.where(np.isnan(recorded), np.nan, indicators)
    if isinstance(variable, Continuous) and variable.censoring:
        recorded = np.where(variable.censored, np.clip(0, *variable.censoring), recorded)
    return recorded[None]


def _valid(
    place: _Place,
    completed: FloatArray,
    moments: Moments,
    variances: Variances,
    rng: np.random.Generator,
) -> FloatArray:
    """A variable's draws, with categories and bounds respected."""
    variable, columns, rows = place.variable, place.columns, place.variable.rows
    if isinstance(variable, Discrete):
        draws = category_given_rest(moments, completed[:, rows], columns).sample(rng)
        completed[columns, rows] = draws == np.arange(1, len(variable.support))[:, None]
    else:
        assert isinstance(variable, Continuous)
        draws = completed[columns.start].take(rows)
        if (bounds := variable.bounds_of(rows)) is not None:
            normal = cell_given_rest(moments, completed[:, rows], columns.start, bounds)
            if columns.start in variances:
                normal = normal.given(*variable.evidence(variances[columns.start], rows))
            completed[columns.start, rows] = draws = normal.confine(draws, rng)
    if variable.units is not None:
        draws = draws[rows.searchsorted(variable.units[rows])]
    return draws
