"""What can be asked of one fitted model, whether it stands alone or within an analysis."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import astuple
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from epimend.core.errors import DataError, EpimendError, OptionError
from epimend.core.options import as_names
from epimend.data.factors import Spline
from epimend.data.quoting import takes_backticks
from epimend.facts.derived import TestedJointly
from epimend.models.result import Result, Tabulated, Titled
from epimend.models.summary import Summary
from epimend.report.document import Document, Paragraph, without_rows
from epimend.stats.rubin import jackknife_errors

if TYPE_CHECKING:
    from epimend.models.curve import Curve
    from epimend.models.fit import Fit
    from epimend.models.prediction import Prediction
    from epimend.models.proportionality import ProportionalHazards


class JointTests(Tabulated):
    """F tests, a row each. The attributes are those of the first, or only, one."""

    @property
    def statistic(self) -> float:
        return float(self.content["f"].iloc[0])

    @property
    def df1(self) -> int:
        return int(self.content["df1"].iloc[0])

    @property
    def df2(self) -> float:
        return float(self.content["df2"].iloc[0])

    @property
    def p_value(self) -> float:
        return float(self.content["p_value"].iloc[0])


class OfModel(Result):
    @abstractmethod
    def _one_model(self, purpose: str) -> "Fit":
        """The fit, or a refusal that begins with ``purpose``."""

    @takes_backticks
    def test(self, *terms: str | Sequence[str]) -> JointTests:
        """Test that some coefficients are all zero: by Wald's test, or over imputations by D1.

        Parameters
        ----------
        *terms
            A factor's name, such as ``"sex"``, stands for all its levels.

        Returns
        -------
        JointTests
            It prints as a table, and has ``statistic``, ``df1``, ``df2`` and ``p_value``.

        Examples
        --------
        >>> result.test("log(cd4)", "log10(vl)").df1
        2
        """
        return self.tests([name for each in terms for name in as_names(each)])

    @takes_backticks
    def tests(self, *groups: str | Sequence[str]) -> JointTests:
        """Several joint tests in one table.

        Parameters
        ----------
        *groups
            A term or a list of terms for each row, as in :meth:`test`.

        Examples
        --------
        >>> tests = result.tests("log(cd4)", ["log(cd4)", "log10(vl)"])
        """
        fit, named = self._one_model("A joint test"), list(map(as_names, groups))
        if not (named and all(named)):
            raise OptionError("Name the terms to test, as in test('age', 'sex').")
        rows = {", ".join(terms): astuple(fit._tested(terms)) for terms in named}
        table = pd.DataFrame(rows.values(), list(rows), ["f", "df1", "df2", "p_value"])
        how = (TestedJointly(len(fit.each) > 1),)
        about = Summary("Joint tests", None, how, basis=fit.about.basis)
        return JointTests(table.rename_axis("terms"), about)

    @takes_backticks
    def contrast(self, weights: Mapping[str, Any]) -> "Fit":
        """A weighted sum of coefficients.

        Parameters
        ----------
        weights
            By term, as in ``{"a": 1, "b": -1}``; or several such dicts, by name.

        Examples
        --------
        >>> result.contrast({"doubling": {"log(cd4)": 0.693}}).terms
        ('doubling',)
        """
        fit = self._one_model("A contrast")
        several = all(isinstance(value, Mapping) for value in weights.values())
        named = weights if several else {_spell(weights): weights}
        matrix = np.zeros((len(named), len(fit.terms)))
        for row, each in zip(matrix, named.values(), strict=True):
            for term, weight in each.items():
                row[fit._position(term)] = weight
        return fit._combined(matrix, tuple(named))

    @takes_backticks
    def curve(
        self,
        column: str,
        at: Any = None,
        ref: float | None = None,
        given: Mapping[str, Any] | None = None,
    ) -> "Curve":
        """The effect of a column along its range, through all its terms.

        Parameters
        ----------
        column
            A column of numbers.
        at, ref
            In its own units; by default, its percentiles against its median.
        given
            A value for each column that it interacts with.

        Examples
        --------
        >>> curve = result.curve("cd4", at=[50, 200], ref=100)
        """
        from epimend.models.curve import curve_of

        return curve_of({"": self._one_model("A curve")}, column, at, ref, given)

    @takes_backticks
    def predict(self, new: Any, times: Any = None) -> "Prediction":
        """Risks or expected outcomes for new people.

        Parameters
        ----------
        new
            A table, or a dict of columns. After correction for error, these are true values.
        times
            For a survival model: by when.

        Examples
        --------
        >>> risks = result.predict({"cd4": [50, 200], "vl": 10_000}, times=1)
        """
        from epimend.models.prediction import predict

        return predict(self._one_model("Prediction"), new, times)

    def proportional_hazards(self, transform: str = "km") -> "ProportionalHazards":
        """Test whether each term's hazard ratio changes with time.

        Parameters
        ----------
        transform
            The scale of time: "km", "rank", "identity" or "log".

        Examples
        --------
        >>> tests = result.proportional_hazards()
        """
        from epimend.models.proportionality import proportional_hazards

        return proportional_hazards(self._one_model("A test of proportional hazards"), transform)

    def variance_components(self, level: float = 0.95) -> pd.DataFrame:
        """The variance, SD and correlations of each random effect, and of the residuals.

        Parameters
        ----------
        level
            Of the intervals for the SDs.

        Examples
        --------
        >>> studies = em.simulate.meta(8, 100, seed=1).complete
        >>> list(em.fit(studies, "y ~ x1 + (1 | study)").variance_components().index)
        ['Intercept', 'Residual']
        """
        if (components := self._one_model("A variance component").components) is None:
            raise OptionError("This model has no random effects. Add some, as in (1 | study).")
        return components.table(level)

    def shape(self, level: float = 0.95) -> pd.DataFrame:
        """The shape of a Weibull model: above 1, the hazard rises with time.

        Parameters
        ----------
        level
            Of the interval.

        Examples
        --------
        >>> shape = em.fit(cohort.complete, cohort.formula, family="weibull").shape()
        """
        extras = self._one_model("A shape").extras
        if extras is None or "shape" not in extras.terms:
            raise OptionError("Only family='weibull' has a shape.")
        return limits_of(extras, level)

    def mc_errors(self, level: float = 0.95) -> pd.DataFrame:
        """How far each number in the table would move under another seed, by the jackknife.

        Parameters
        ----------
        level
            Of the intervals.

        Examples
        --------
        >>> errors = em.analyze(cohort.data, cohort.formula, m=5, seed=1).mc_errors()
        """
        fit = self._one_model("A table of Monte Carlo errors")
        if len(fit.each) < 3:
            raise DataError("Monte Carlo errors of a whole table need at least 3 imputations.")
        coefs = np.array([each.coef for each in fit.each])
        variances = np.array([each.cov.diagonal() for each in fit.each])
        errors = jackknife_errors(coefs, variances, fit.df_complete, level)
        return pd.DataFrame(errors, index=pd.Index(fit.terms, name="term"))

    def _document(self, further: Titled | None = None) -> Document:
        """A spline's coefficients give way to its curve."""
        from epimend.models.curve import Curve

        curves, further = dict(self._spline_curves()), further or []
        asked = [other.column for _, other in further if isinstance(other, Curve)]
        added = [(f"The curve in {x.column}", x) for x in curves if x.column not in asked]
        document = super()._document([*added, *further])
        own = slice(len(document.sections) - len(added) - len(further))
        for curve, labels in curves.items():
            document.sections[own] = [without_rows(x, labels) for x in document.sections[own]]
            shown = Paragraph(f"The spline in {curve.column} is shown as a curve.")
            document.sections[0].blocks.append(shown)
        return document

    def _spline_curves(self) -> Iterator[tuple["Curve", Sequence[str]]]:
        basis = self.summary().basis
        for block in basis.model.design.blocks if basis and basis.model else ():
            if isinstance(block.factors[0], Spline) and len(block.variables) == 1:
                with suppress(EpimendError):  # it has an interaction, or was fitted by study
                    yield self.curve(min(block.variables)), block.labels


def limits_of(extras: Result, level: float = 0.95) -> pd.DataFrame:
    """The parameters that a family adds, on their natural scale."""
    table = extras.table(extras.summary().ratio is not None, level)
    return table[["estimate", "ci_low", "ci_high"]].rename_axis(index=None, columns=None)


def _spell(weights: Mapping[str, float]) -> str:
    parts = [
        f"{'-' if weight < 0 else '+'} {'' if abs(weight) == 1 else f'{abs(weight):g} '}{term}"
        for term, weight in weights.items()
    ]
    return " ".join(parts).removeprefix("+ ")
