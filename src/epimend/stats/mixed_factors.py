"""Linear, logistic and Poisson models with random intercepts for nested or crossed factors."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular

from epimend.core.arrays import BoolArray, FloatArray, IntArray
from epimend.stats.ascent import DIFFERENCE, ascend, by_differences
from epimend.stats.covariance_search import NEGLIGIBLE_VARIANCE
from epimend.stats.factor_system import Factors, FactorSystem
from epimend.stats.glm import Glm
from epimend.stats.mixed import STARTING_VARIANCE, MixedEstimates, pooled_start, require_valid
from epimend.stats.mixed_design import MixedDesign, Tiles, df_without_reml, roughness
from epimend.stats.mixed_laplace import FAMILIES, MAX_MODE_STEPS, SAFE_STEP, Family
from epimend.stats.mixed_linear import EXACT_FIT, exact_fit
from epimend.stats.mixed_precision import Precision

# The last step is still taken, which leaves an error of about its square.
MODE_TOLERANCE = 1e-6
GRADIENT_DIFFERENCE = 1e-5
LARGEST_RATIO = 1e4  # of an SD to the residuals', beyond which rounding hides the maximum


@dataclass(frozen=True)
class FactorModel:
    factors: Factors
    X: FloatArray  # (n, p) with orthogonal columns of mean square one
    y: FloatArray
    offset: FloatArray | float
    penalty: FloatArray
    free: BoolArray  # (F,) the factors whose variance can be estimated

    def sd(self, free: FloatArray) -> FloatArray:
        sd = np.zeros(len(self.free))
        sd[self.free] = free
        return sd


@dataclass(frozen=True)
class LinearModel:
    """Coefficients and the residual variance are profiled out (Bates et al. 2015)."""

    model: FactorModel
    reml: bool

    @property
    def df(self) -> int:
        return len(self.model.y) - self.reml * self.model.X.shape[1]

    @cached_property
    def columns(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Least-squares coefficients; X and its residuals; and their totals in each group."""
        X, y = self.model.X, self.model.y - self.model.offset
        baseline = y @ X / len(y)
        columns = np.column_stack([X, y - X @ baseline])
        if not columns[:, -1] @ columns[:, -1] > EXACT_FIT * (y @ y):
            raise exact_fit()
        return baseline, columns, self.model.factors.indicators.T @ columns

    def at(self, parameters: FloatArray) -> "LinearPoint | None":
        """Each is the arcsinh of an SD over the residuals', so that large ones are soon reached."""
        model, (baseline, columns, totals) = self.model, self.columns
        factors, sd = model.factors, model.sd(np.sinh(parameters))
        if np.abs(sd).max() > LARGEST_RATIO:
            raise exact_fit()
        system, loadings = (
            FactorSystem(factors, np.ones(len(columns)), sd),
            sd[factors.factor, None],
        )
        u = system.solve(loadings * totals)
        # Sums of squares keep their digits where groups explain nearly all; differences would not.
        left = columns - factors.indicators @ (loadings * u)
        prior = np.column_stack([np.eye(len(baseline)), -baseline])
        products = left.T @ left + u.T @ u + prior.T @ model.penalty @ prior
        cov = np.linalg.inv(products[:-1, :-1])
        coef = cov @ products[:-1, -1]
        if not (scale := (products[-1, -1] - products[-1, :-1] @ coef) / self.df) > 0:
            raise exact_fit()
        deviance = system.log_determinant - self.reml * np.linalg.slogdet(cov)[1]
        deviance += self.df * (np.log(2 * np.pi * scale) + 1)
        return LinearPoint(self, parameters, -deviance / 2, system, baseline + coef, cov, scale)


@dataclass(frozen=True)
class LinearPoint:
    model: LinearModel
    parameters: FloatArray
    loglik: float
    system: FactorSystem
    coef: FloatArray
    cov: FloatArray  # over ``scale``
    scale: float

    def moved(self, step: FloatArray) -> "LinearPoint | None":
        return self.model.at(self.parameters + step)

    def derivatives(self) -> tuple[FloatArray, FloatArray]:
        return by_differences(self.moved, self.loglik, len(self.parameters))

    def errors(self, root: FloatArray, to_coef: FloatArray) -> list[FloatArray]:
        """Independent errors in the log variances of the coefficients, in the factors' variances,
        and in the log of the residual variance, which has one error of its own."""

        def figures(point: LinearPoint | None) -> FloatArray:
            assert point is not None
            own = np.log(point.scale * np.vecdot(to_coef @ point.cov, to_coef))
            return np.hstack([own, point.scale * point.system.sd**2, np.log(point.scale)])

        steps, p = DIFFERENCE * np.eye(len(root)), len(to_coef)
        slopes = [figures(self.moved(x)) - figures(self.moved(-x)) for x in steps]
        own = np.hstack([np.ones(p), self.scale * self.system.sd**2, 1])
        errors = root.T @ np.reshape(slopes, (len(root), len(own))) / (2 * DIFFERENCE)
        return np.split(np.vstack([errors, own * np.sqrt(2 / self.model.df)]), [p, -1], axis=1)


@dataclass(frozen=True)
class LaplacePoint:
    model: FactorModel
    family: Family
    parameters: FloatArray  # the coefficients, and then the free SDs
    loglik: float
    system: FactorSystem
    u: FloatArray  # the standard effects' modes
    mean: FloatArray
    w: FloatArray

    @classmethod
    def at(
        cls, model: FactorModel, family: Family, parameters: FloatArray, u: FloatArray
    ) -> "LaplacePoint | None":
        coef, free = np.split(parameters, [model.X.shape[1]])
        sd, Z = model.sd(free), model.factors.indicators
        loadings, settled = sd[model.factors.factor], False
        eta = model.X @ coef + model.offset + Z @ (loadings * u)
        for _ in range(MAX_MODE_STEPS):
            try:
                with np.errstate(over="raise", invalid="raise"):
                    cumulant, mean, w = family.glm.moments(eta)
                    system = FactorSystem(model.factors, w, sd)
            except (FloatingPointError, np.linalg.LinAlgError):
                return None
            if settled:
                cost = u @ u + system.log_determinant + coef @ model.penalty @ coef
                loglik = float(model.y @ eta - cumulant.sum() - cost / 2)
                return cls(model, family, parameters, loglik, system, u, mean, w)
            step = system.solve(loadings * ((model.y - mean) @ Z) - u)
            change = Z @ (loadings * step)
            longest = np.abs(change).max()
            share = np.log1p(longest) / longest if longest > SAFE_STEP else 1.0
            u, eta, settled = u + share * step, eta + share * change, longest < MODE_TOLERANCE
        return None

    def moved(self, step: FloatArray) -> "LaplacePoint | None":
        return self.at(self.model, self.family, self.parameters + step, self.u)

    def gradient(self) -> FloatArray:
        """The determinant moves with the SDs, and with the modes through the weights."""
        model, system, w = self.model, self.system, self.w
        index, Z = model.factors.index, model.factors.indicators
        loadings, with_rows = system.sd[model.factors.factor], system.with_rows()
        tilt = self.family.variance_slopes(self.mean, w)[0] * (system.sd @ with_rows) / 2
        pull, residuals = system.solve(loadings * (tilt @ Z)), model.y - self.mean
        net = residuals - tilt + w * (Z @ (loadings * pull))
        of_sd = self.u[index] @ net - pull[index] @ residuals - with_rows @ w
        of_coef = net @ model.X - model.penalty @ self.parameters[: model.X.shape[1]]
        return np.append(of_coef, of_sd[model.free])

    def derivatives(self) -> tuple[FloatArray, FloatArray]:
        gradient = self.gradient()
        near = map(self.moved, GRADIENT_DIFFERENCE * np.eye(len(gradient)))
        rises = np.array([x.gradient() if x else np.nan * gradient for x in near]) - gradient
        return gradient, (rises + rises.T) / (2 * GRADIENT_DIFFERENCE)


def fit_factors(
    X: FloatArray,
    y: FloatArray,
    groups: Sequence[IntArray],
    family: type[Glm],
    *,
    terms: Sequence[str],
    reml: bool = True,
    offset: FloatArray | None = None,
    penalty: FloatArray | None = None,
    start: MixedEstimates | None = None,
) -> MixedEstimates:
    """As ``fit_mixed``, with codes for each factor, of which every group has rows.

    Each coefficient has no more degrees of freedom than any one factor would leave it.
    """
    ones, p = np.ones((len(X), 1)), X.shape[1]
    require_valid(X, ones, y, family, offset)
    prior = np.zeros((p, p)) if penalty is None else penalty
    order = np.argsort([-codes.max() for codes in groups], kind="stable")
    designs = [MixedDesign.of(X, ones, Tiles.of(groups[k]), [[0]], prior, terms) for k in order]
    to_coef, free = designs[0].to_coef, np.hstack([each.estimable for each in designs])
    model = FactorModel(
        Factors.of([groups[k] for k in order]), X @ to_coef, y, 0.0 if offset is None else offset,
        designs[0].penalty, free,
    )  # fmt: skip
    df = np.min([df_without_reml(each) for each in designs], axis=0)
    variances = np.full(len(order), STARTING_VARIANCE)
    if start is not None:
        variances = start.between.diagonal()[order] / start.residual_variance + 1e-4
    sd, residual = np.sqrt(variances[free]), []
    best: LinearPoint | LaplacePoint
    if family in FAMILIES:
        own = FAMILIES[family]
        coef = pooled_start(own.glm(y, offset=offset), X, designs[0], prior, terms)
        coef = coef if start is None else solve_triangular(to_coef, start.coef)
        u = np.zeros(len(model.factors.factor))
        best, root = ascend(LaplacePoint.at(model, own, np.append(coef, sd), u))
        coef, cov, scale, w = best.parameters[:p], root[:p] @ root[:p].T, 1.0, best.w
        moves = 2 * best.system.sd * np.array([model.sd(x) for x in root[p:].T])
        loglik = best.loglik + coef @ model.penalty @ coef / 2 - own.log_normaliser(y)
    else:
        best, root = ascend(LinearModel(model, reml).at(np.arcsinh(sd)))
        coef, cov, scale, w = best.coef, best.scale * best.cov, best.scale, ones[:, 0]
        of_coef, moves, of_residual = best.errors(root, to_coef)
        df = np.minimum(2 / (of_coef**2).sum(axis=0), np.inf if reml else df)
        loglik = best.loglik + reml * np.log(to_coef.diagonal()).sum()
        residual = [Precision.of_residual(of_residual[:, 0])]
    variances, precisions, rough = _components(model, best.system.sd, w, scale, moves)
    back = np.argsort(order)
    return MixedEstimates(
        coef=to_coef @ coef,
        cov=to_coef @ cov @ to_coef.T,
        df=df,
        between=np.diag(variances[back]),
        residual_variance=scale,
        loglik=float(loglik),
        singular=not variances[free].all(),
        estimable=free[back],
        precision=Precision.joined([*(precisions[k] for k in back), *residual]),
        roughness=0.0 if residual else rough,
    )


def _components(
    model: FactorModel, sd: FloatArray, w: FloatArray, scale: float, moves: FloatArray
) -> tuple[FloatArray, list[Precision], float]:
    """Each factor's variance and its precision, and how rough Laplace's approximation is."""
    factors, variances, precisions = model.factors, scale * sd**2, []
    sd = np.maximum(np.abs(sd), 1e-9)  # a group's precision is a ratio that has a limit at zero
    with_rows = FactorSystem(factors, w, sd).with_rows()
    for k, index in enumerate(factors.index):
        marginal = np.bincount(index, w * with_rows[k])[np.unique(index)] / (sd[k] * scale)
        variances[k] *= variances[k] * marginal.mean() > NEGLIGIBLE_VARIANCE
        own = variances[k, None, None], moves[:, k, None, None], marginal[:, None, None]
        precisions.append(Precision.of(*own, model.free[k, None]))
    return variances, precisions, roughness(w, sd @ with_rows, factors.count)
