"""Estimated coefficients with their covariance, from one data set or pooled over several."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, OptionError, suggestion
from epimend.facts.model import Pooled
from epimend.facts.sampling import NoSandwich
from epimend.models.components import VarianceComponents
from epimend.models.questions import OfModel, limits_of
from epimend.models.summary import Summary
from epimend.models.tables import wald_table
from epimend.stats import rubin
from epimend.stats.rubin import Combined, JointTest
from epimend.stats.smoothing import leading_contrasts

if TYPE_CHECKING:
    from epimend.models.model import Model
    from epimend.models.sample import Sample, Samples
    from epimend.stats.regression import Regression

_NO_COVARIANCES = (
    "Combining terms needs their covariances, but only variances were pooled. "
    "Pool covariance matrices instead."
)


@dataclass(frozen=True, repr=False, eq=False)
class Fit(OfModel):
    terms: tuple[str, ...]
    coef: FloatArray  # (p,)
    cov: FloatArray  # (p, p)
    df: FloatArray  # (p,) of the intervals; infinite for normal ones
    df_complete: FloatArray  # (p,) what the sample size allows, for Barnard and Rubin's rule
    about: Summary
    model: "Model | None" = field(default=None, kw_only=True)
    components: VarianceComponents | None = field(default=None, kw_only=True)
    extras: "Fit | None" = field(default=None, kw_only=True)  # such as a Weibull shape
    regression: "Regression | None" = field(default=None, kw_only=True)  # on the sample's scale
    samples: "Samples | None" = field(default=None, kw_only=True)
    # Of a sandwich as a whole. Its variances are NaN where nothing supports them.
    sandwich_df: float | None = field(default=None, kw_only=True)

    @property
    def se(self) -> FloatArray:
        return np.sqrt(self.cov.diagonal())

    def _table(self, level: float) -> pd.DataFrame:
        extra = {"df": self.df} if np.isfinite(self.df).any() else None
        return wald_table(self.terms, self.coef, self.se, self.df, level, extra)

    def summary(self) -> Summary:
        tables = {} if self.extras is None else {self.extras.about.title: limits_of(self.extras)}
        if self.components is not None:
            tables["Variance components"] = self.components.table()
        return replace(self.about, tables=tables)

    def _one_model(self, purpose: str) -> "Fit":
        return self

    @property
    def each(self) -> tuple["Fit", ...]:
        """The fit to each completed data set."""
        return (self,)

    def _with_data(self, purpose: str) -> Iterator[tuple["Sample", "Regression"]]:
        """Each completed data set in turn, with the estimates from it."""
        for k, fit in enumerate(self.each):
            samples, place = (fit.samples, 0) if self.samples is None else (self.samples, k)
            if samples is None or fit.regression is None:
                raise OptionError(
                    f"{purpose} needs the whole result of fit() or analyze(), for a model without "
                    "random effects."
                )
            yield samples.at(place), fit.regression

    def _combined(self, matrix: FloatArray, names: tuple[str, ...]) -> "Fit":
        """The fit of ``matrix @ coef``."""

        def fewest(df: FloatArray) -> FloatArray:
            return np.where(matrix != 0, df, np.inf).min(axis=1)

        used = (matrix != 0).astype(float)
        unknown = used @ np.isnan(self.cov) @ used.T > 0
        if unknown.diagonal().any() and self.sandwich_df is None:
            raise DataError(_NO_COVARIANCES)
        cov = np.where(unknown, np.nan, matrix @ np.nan_to_num(self.cov) @ matrix.T)
        df, df_complete = fewest(self.df), fewest(self.df_complete)
        return Fit(
            names,
            matrix @ self.coef,
            cov,
            df,
            df_complete,
            self.about,
            sandwich_df=self.sandwich_df,
        )

    def _tested(self, names: Sequence[str]) -> JointTest:
        chosen = sorted({position for name in names for position in self._positions(name)})
        matrix = self._testable(chosen)
        part = self._combined(matrix, tuple(map(str, range(len(matrix)))))
        if self.sandwich_df is None:
            if np.isnan(part.cov).any():
                raise DataError(_NO_COVARIANCES)
            return part._test_all()
        if np.isnan(part.cov).any() or len(matrix) > self.sandwich_df:
            return JointTest(np.nan, len(matrix), np.nan, np.nan)
        return rubin.as_hotelling(part._test_all(), self.sandwich_df)

    def _testable(self, positions: Sequence[int]) -> FloatArray:
        """Contrasts that stand for these coefficients: fewer of them for a penalised spline."""
        identity, left, rows = np.eye(len(self.terms)), set(positions), []
        for columns, spline in self.model.design.smooths if self.model else ():
            if (own := set(range(columns.start, columns.stop))) <= left:
                within = np.mean([fit.cov[columns, columns] for fit in self.each], axis=0)
                rows.append(leading_contrasts(spline.spread, within, spline.df) @ identity[columns])
                left -= own
        return np.vstack([identity[sorted(left)], *rows])

    def _test_all(self) -> JointTest:
        return rubin.wald_test(self.coef, self.cov, self.df.min())

    def _position(self, term: str) -> int:
        if term not in self.terms:
            raise OptionError(f"There is no term {term!r}. {suggestion(term, self.terms)}")
        return self.terms.index(term)

    def _positions(self, name: str) -> Sequence[int]:
        for block in self.model.design.blocks if self.model else ():
            if name in (block.name, ":".join(map(str, block.term))):
                return [self._position(label) for label in block.labels]
        levels = [k for k, term in enumerate(self.terms) if term.startswith(f"{name}[")]
        return [k for k in levels if "]:" not in self.terms[k]] or [self._position(name)]


@dataclass(frozen=True, repr=False, eq=False)
class PooledFit(Fit):
    """Fits to m completed data sets, combined by Rubin's rules."""

    fits: tuple[Fit, ...]
    rules: Combined

    @classmethod
    def of(cls, fits: Sequence[Fit]) -> "PooledFit":
        """The fits must have the same terms in the same order."""
        require_several(len(fits))
        first = fits[0]
        coefs, covs = _stacked(fits)
        variances = covs.diagonal(axis1=1, axis2=2)
        invalid = ~(np.isfinite(coefs) & np.isfinite(variances) & (variances >= 0))
        if first.sandwich_df is not None:
            invalid &= ~(np.isfinite(coefs) & np.isnan(variances))
        if invalid.any():
            imputation, term = np.argwhere(invalid)[0]
            raise DataError(
                f"Imputation {imputation + 1} has no valid estimate and variance for "
                f"{first.terms[term]!r}. Refit it; leaving it out would bias the result."
            )
        df_complete = np.mean([fit.df_complete for fit in fits], axis=0)
        rules = rubin.rubin(coefs, variances, df_complete)
        cov = rubin.total_covariance(coefs, covs)
        each = [fit.components for fit in fits if fit.components is not None]
        components = VarianceComponents.pooled(each) if each else None
        extras = [fit.extras for fit in fits if fit.extras is not None]
        unsupported = (x for fit in fits for x in fit.about.facts if isinstance(x, NoSandwich))
        df = np.where(np.isnan(rules.df), df_complete, rules.df)
        return cls(
            first.terms, rules.estimate, cov, df, df_complete, first.about.adding(*unsupported),
            tuple(fits), rules, model=first.model, components=components,
            sandwich_df=first.sandwich_df,
            extras=cls.of(extras) if len(extras) == len(fits) else None,
        )  # fmt: skip

    @property
    def m(self) -> int:
        return len(self.fits)

    @property
    def each(self) -> tuple[Fit, ...]:
        return self.fits

    @property
    def fmi(self) -> FloatArray:
        return self.rules.fmi

    def _table(self, level: float) -> pd.DataFrame:
        extra = {"df": self.df, "fmi": self.fmi, "mc_error": self.rules.mc_error}
        return wald_table(self.terms, self.coef, self.se, self.df, level, extra)

    def summary(self) -> Summary:
        return super().summary().adding(Pooled(self.m, bool(np.isfinite(self.df_complete).any())))

    def _combined(self, matrix: FloatArray, names: tuple[str, ...]) -> "PooledFit":
        pooled = PooledFit.of([fit._combined(matrix, names) for fit in self.fits])
        return replace(pooled, about=self.about)

    def _test_all(self) -> JointTest:
        return rubin.d1_test(*_stacked(self.fits), self.df_complete.min())


def require_several(m: int) -> None:
    if m < 2:
        raise DataError(
            f"Pooling needs at least two imputations to measure their spread, not {m}. "
            "Ask for m=20, say."
        )


def _stacked(fits: Sequence[Fit]) -> tuple[FloatArray, FloatArray]:
    return np.array([fit.coef for fit in fits]), np.array([fit.cov for fit in fits])
