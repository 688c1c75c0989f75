"""The ways in which groups of rows inform each other's imputation models."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar

import numpy as np
from scipy.linalg import block_diag

from epimend.core.arrays import BoolArray, FloatArray, IntArray, Rows
from epimend.data.expression import Values
from epimend.data.formula import variables_in
from epimend.imputation.conditionals import Conditional, GroupRows, StudyCodes, Task
from epimend.imputation.predictor_matrix import PredictorMatrix
from epimend.imputation.predictors import Predictor, study_contrasts
from epimend.imputation.problem import Problem
from epimend.imputation.repeats import RandomTerms, Repeats
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.stats.codes import constant_by_group
from epimend.stats.grouped import with_group_columns

MOST_VARYING = 6  # random effects in a mixed imputation model of studies

Named = tuple[str, Conditional]


@dataclass(frozen=True)
class Visit:
    """What a step is about to fit and predict."""

    values: Values
    matrix: PredictorMatrix
    predictors: tuple[Predictor, ...]
    fitted: Rows
    new: IntArray


@dataclass(frozen=True, eq=False)
class Sharing:
    """As it stands, all rows share one model and are otherwise independent."""

    across: ClassVar[str | None] = None  # the option that asks for it
    by_study: ClassVar[bool] = False  # each study has coefficients of its own
    has_state: ClassVar[bool] = False  # its draws depend on its earlier ones

    def predictors(self, offered: tuple[Predictor, ...]) -> tuple[Predictor, ...]:
        return offered

    def conditional(self, variable: Variable, plain: Named) -> Named:
        return plain

    def evidence(self, variable: Variable) -> BoolArray | bool:
        """The rows that its model may be fitted to."""
        return True

    def arranged(self, task: Task, visit: Visit) -> Task:
        return task


class Separate(Sharing):
    """Each study is a problem of its own."""

    across = "within"


class AsAnalysed(Sharing):
    """The studies are the groups of the analysis's own mixed model."""

    across = "mixed"


def _without_idle_columns(task: Task, count: int) -> tuple[Task, BoolArray]:
    """A centre of a study that never measured the variable is taken to be like the others."""
    own = task.X[:, :count]
    idle = own.min(axis=0) == own.max(axis=0)
    idle[0] = False
    extra = np.pad(1e6 * idle, (0, len(task.prior) - count))
    return replace(task, prior=task.prior + np.diag(extra)), idle


@dataclass(frozen=True, eq=False)
class Stratified(Sharing):
    """An intercept for each study; the average one for those without the variable."""

    across = "stratified"
    codes: IntArray

    def arranged(self, task: Task, visit: Visit) -> Task:
        task, _ = _without_idle_columns(task, len(visit.matrix.columns_of(visit.predictors)))
        contrasts = study_contrasts(np.bincount(self.codes, task.variable.informed) > 0)
        return replace(
            task,
            X=with_group_columns(task.X, self.codes[visit.fitted], contrasts),
            X_new=with_group_columns(task.X_new, self.codes[visit.new], contrasts),
            prior=block_diag(task.prior, 0.1 * (np.eye(contrasts.shape[1]) + 1)),
        )


@dataclass(frozen=True, eq=False)
class Borrowed(Sharing):
    """Each study has its own coefficients, shrunk towards the others' by a mixed model."""

    across, by_study = "mlmi", True
    codes: IntArray
    leading: frozenset[str]  # the variables whose effects matter most to let differ
    published: bool = False

    @classmethod
    def of(cls, problem: Problem) -> "Borrowed":
        """Those with random effects in the analysis lead, or else its first term."""
        assert problem.studies is not None
        formula = problem.model and problem.model.formula
        terms = [term for bar in formula.bars for term in bar.terms] if formula else []
        terms = terms or list(formula.terms[:1] if formula else ())
        leading = frozenset(variables_in(terms))
        return cls(problem.studies.codes, leading, problem.options.mlmi_draw == "published")

    def _varying(self, offered: tuple[Predictor, ...]) -> list[Predictor]:
        outcome = [x for x in offered if x.role == "outcome"]
        return outcome + [x for x in offered if x.role != "outcome" and x.variables <= self.leading]

    def predictors(self, offered: tuple[Predictor, ...]) -> tuple[Predictor, ...]:
        return tuple(dict.fromkeys([*self._varying(offered), *offered]))

    def conditional(self, variable: Variable, plain: Named) -> Named:
        from epimend.imputation.multilevel import by_study

        kind = "logistic" if isinstance(variable, Discrete) else "linear"
        two_stage = isinstance(self, MetaAnalysed)
        return f"multilevel {kind}", partial(by_study, two_stage, self.published)

    def evidence(self, variable: Variable) -> BoolArray:
        """Fitted to its own imputations, a study without the variable would barely move."""
        return (np.bincount(self.codes, variable.informed) > 0)[self.codes]

    def arranged(self, task: Task, visit: Visit) -> Task:
        matrix, codes = visit.matrix, self.codes
        task, idle = _without_idle_columns(task, len(matrix.columns_of(visit.predictors)))
        varying = np.flatnonzero(~idle[: len(matrix.columns_of(self._varying(visit.predictors)))])
        studies = StudyCodes(
            codes.max() + 1, codes[visit.fitted], codes[visit.new], varying[:MOST_VARYING]
        )
        return replace(task, studies=studies)


class MetaAnalysed(Borrowed):
    """Each study has its own regression and variance, shrunk by their meta-analysis."""

    across = "two-stage"


@dataclass(frozen=True, eq=False)
class GroupLevel(Sharing):
    """For a variable that describes whole groups, and is predicted from their means."""

    means: dict[Predictor, Predictor]

    def predictors(self, offered: tuple[Predictor, ...]) -> tuple[Predictor, ...]:
        return tuple(self.means.get(predictor, predictor) for predictor in offered)


@dataclass(frozen=True, eq=False)
class RandomEffects(Sharing):
    """The rows of a person, cluster or matched set share an intercept and a course over time.

    A covariate may go with another differently between groups and within (Mundlak 1978), so the
    groups' ``courses`` predict too.
    """

    has_state = True
    repeats: Repeats
    terms: RandomTerms
    courses: dict[Predictor, Predictor]
    weights: FloatArray | None
    robust: bool

    def predictors(self, offered: tuple[Predictor, ...]) -> tuple[Predictor, ...]:
        return (*offered, *(self.courses[x] for x in offered if x in self.courses))

    def conditional(self, variable: Variable, plain: Named) -> Named:
        from epimend.imputation.mixed_conditionals import CONDITIONALS

        return plain[0], CONDITIONALS[plain[0]]

    def arranged(self, task: Task, visit: Visit) -> Task:
        from epimend.stats.mixed_layout import Layout  # numba is slow to load

        codes, count, variable = self.repeats.codes, self.repeats.count, task.variable
        every = Layout(
            codes,
            count,
            self.terms(visit.values),
            self.weights,
            self.robust,
            others=self.repeats.other_codes,
        )
        constant = None
        if isinstance(variable, Continuous) and not variable.latent:
            seen = variable.informed
            constant = constant_by_group(variable.recorded[seen], codes[seen], count)
        groups = GroupRows(every.take(visit.fitted), every.take(visit.new), constant)
        return replace(task, groups=groups)


def varying(offered: list[Predictor], repeats: Repeats, values: Values) -> dict[Predictor, int]:
    """The widths of those that differ both within groups and between, time aside."""
    with np.errstate(all="ignore"):
        every = ((x, x.compute(values)) for x in offered if repeats.time not in x.variables)
        return {x: len(columns) for x, columns in every if all(repeats.varies(columns))}
