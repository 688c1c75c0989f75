"""The posterior of a model for a misclassified outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from epimend.analysis.misclassification.accuracy import MEASURES, Measure
from epimend.analysis.misclassification.patterns import covariate_mix
from epimend.analysis.misclassification.posterior import solve
from epimend.analysis.misclassification.problem import Priors, Problem
from epimend.analysis.misclassification.summary import model_facts, posterior_facts
from epimend.core.errors import require_choice
from epimend.facts.posterior import NotConverged
from epimend.models.comparison import Analyses, Compared
from epimend.models.summary import Summary
from epimend.models.tables import require_level
from epimend.report import cells
from epimend.report.document import Block, Section, grid, picture
from epimend.report.subject import Plots
from epimend.stats.misclassification.sampling import Plan
from epimend.stats.nuts import as_inference_data

if TYPE_CHECKING:
    from epimend.report.style import Plot

COEFFICIENT_PRIORS = ("intercept", "slope", "accuracy_intercept", "accuracy_slope")
MOST_PRINTED_PATTERNS = 12
SHORT_HEADINGS = {
    "sensitivity_low": "se_low",
    "sensitivity_high": "se_high",
    "specificity_low": "sp_low",
    "specificity_high": "sp_high",
}


class Misclassified(Compared):
    """``table()`` holds the outcome model's log odds ratios.

    ``estimate`` and ``se`` are the posterior mean and SD, intervals are equal-tailed, and
    ``p_value`` is twice the posterior probability of the less likely sign.
    """

    def __init__(self, problem: Problem, plan: Plan, seed: int) -> None:
        self.problem, self._plan, self.seed = problem, plan, seed
        self._mixture = solve(problem, plan, seed)
        self._terms = problem.outcome.design.names
        self._sds = [f"sd({groups.name})" for groups in problem.groups]

    @property
    def draws(self) -> pd.DataFrame:
        """Every non-latent parameter, by chain and draw."""
        return self._mixture.draws.copy()

    @property
    def converged(self) -> bool:
        """False only if ``draws`` fixed the chains' length, and that was too short."""
        return self._mixture.failure is None

    @property
    def divergences(self) -> int:
        return sum(int(one.diverged.sum()) for one in self._mixture.posteriors)

    def _table(self, level: float) -> pd.DataFrame:
        draws = self._mixture.draws[self._terms]
        rarer_sign = np.minimum((draws > 0).sum(), (draws < 0).sum())
        table = _described(draws, level).assign(
            p_value=np.minimum(2 * (rarer_sign + 1) / (len(draws) + 1), 1),
            mc_error=self.diagnostics()["mc_error"],
        )
        return table.rename_axis("term")

    def random_effects(self, level: float = 0.95) -> pd.DataFrame:
        """The SD of each random intercept, on the scale of log odds.

        Parameters
        ----------
        level
            Of the intervals.

        Examples
        --------
        >>> sds = result.random_effects()
        """
        return _described(self._mixture.draws[self._sds], level).rename_axis("parameter")

    def prevalence(self, level: float = 0.95) -> pd.DataFrame:
        """The share of rows recorded as cases, and the true prevalence.

        That is in a population with the main data's covariates, averaged over the distribution of
        the random intercepts.

        Parameters
        ----------
        level
            Of the intervals.

        Examples
        --------
        >>> result.prevalence().index.tolist()
        ['recorded', 'corrected']
        """
        table = _described(pd.DataFrame({"corrected": self._mixture.prevalence}), level)
        outcome = self.problem.outcome
        recorded = np.nanmean(outcome.response.y.evaluate(outcome.values()))
        table.loc["recorded", "estimate"] = recorded
        return table.loc[["recorded", "corrected"]].rename_axis("prevalence")

    def accuracy(self, level: float = 0.95) -> pd.DataFrame:
        """Sensitivity and specificity by covariate pattern, for up to 500 patterns.

        A continuous covariate is shown at the median of each of its thirds. ``at_most_chance``
        is the posterior probability that the two add up to 1 or less.

        Parameters
        ----------
        level
            Of the intervals.

        Examples
        --------
        >>> table = result.accuracy()
        """
        patterns = self._mixture.patterns
        table = pd.DataFrame({"rows": patterns.rows})
        for name, chances in patterns.chances.items():
            described = _described(pd.DataFrame(chances), level)
            table[[name, f"{name}_low", f"{name}_high"]] = described.drop(columns="se")
        table["at_most_chance"] = patterns.at_most_chance
        return table.set_axis(pd.Index(patterns.labels, name="pattern"))

    def covariate_mix(self) -> pd.DataFrame:
        """Covariate means in the main and validation data, and their difference in SDs.

        Examples
        --------
        >>> mix = result.covariate_mix()
        """
        return covariate_mix(self.problem, self._mixture.models)

    def diagnostics(self) -> pd.DataFrame:
        """Every non-latent parameter; with imputations, the worst value of any of them.

        Examples
        --------
        >>> rhat = result.diagnostics()["rhat"]
        """
        posteriors, draws = self._mixture.posteriors, self._mixture.draws
        checks = [one.diagnostics for one in posteriors]
        noise = np.mean([one.mc_error**2 for one in checks], axis=0)
        if len(posteriors) > 1:
            means = [one.draws.mean(axis=(0, 1)) for one in posteriors]
            noise = np.maximum(noise, np.var(means, axis=0, ddof=1))
        table = _described(draws, 0.95).assign(
            mc_error=np.sqrt(noise / len(posteriors)),
            rhat=np.max([one.rhat for one in checks], axis=0),
            ess_bulk=np.min([one.ess_bulk for one in checks], axis=0),
            ess_tail=np.min([one.ess_tail for one in checks], axis=0),
        )
        return table.rename_axis("parameter")

    def _analyses(self) -> Analyses:
        return self.analyses

    @cached_property
    def analyses(self) -> dict[str, "Misclassified"]:
        """Behind ``compare``: uncorrected, constant and, if fitted, covariate-dependent."""
        measures = self.problem.measures
        perfect = tuple(Measure(name, known=1.0) for name in MEASURES)
        if measures == perfect and self.problem.validation is None:
            return {"uncorrected": self}
        uncorrected = self._refit(measures=perfect, validation=None)
        constant = tuple(replace(measure, terms=()) for measure in measures)
        if constant == measures:
            return {"uncorrected": uncorrected, "constant": self}
        return {
            "uncorrected": uncorrected,
            "constant": self._refit(measures=constant),
            "covariate-dependent": self,
        }

    def prior_sensitivity(
        self, factors: Sequence[float] = (0.5, 4), priors: Sequence[str] = COEFFICIENT_PRIORS
    ) -> pd.DataFrame:
        """How far each posterior mean moves, in posterior SDs, under other prior scales.

        Parameters
        ----------
        factors
            By which to multiply the scales. Each samples the model again.
        priors
            The scales to multiply.

        Examples
        --------
        >>> shifts = result.prior_sensitivity([4])
        """
        scales, table = asdict(self.problem.priors), self.diagnostics()[["estimate", "se"]].copy()
        priors = [priors] if isinstance(priors, str) else priors
        for name in priors:
            require_choice("priors", name, scales)
        for factor in np.atleast_1d(factors):
            scaled = Priors.of(scales | {name: scales[name] * factor for name in priors})
            moved = self._refit(priors=scaled).draws.mean() - table["estimate"]
            table[f"shift_x{factor:g}"] = moved / table["se"]
        return table

    def to_arviz(self) -> Any:
        """The draws as an InferenceData (ArviZ 0.x) or a DataTree (ArviZ 1.x).

        Examples
        --------
        >>> posterior = result.to_arviz().posterior
        """
        draws, models = self._mixture.draws, self._mixture.models
        shape = draws.index.levshape
        blocks = {
            "coefficient": ("term", self._terms, self._terms),
            "sd": ("group", self._sds, [groups.name for groups in self.problem.groups]),
        }
        for measure, names, design in zip(MEASURES, models.names, models.designs, strict=True):
            blocks[f"{measure}_coefficient"] = f"{measure}_term", names, design.names
        posterior = {"prevalence": self._mixture.prevalence.reshape(shape).copy()}
        dims, coords = {}, {}
        for name, (dimension, columns, labels) in blocks.items():
            if columns:
                posterior[name] = draws[columns].to_numpy(copy=True).reshape(*shape, -1)
                dims[name], coords[dimension] = [dimension], labels
        statistics = {"diverging": self._mixture.diverged.reshape(shape).copy()}
        groups: dict[str, Any] = {"posterior": posterior, "sample_stats": statistics}
        return as_inference_data(groups, dims=dims, coords=coords)

    def _plots(self) -> Plots:
        return {"traces": self._trace_plot} | super()._plots()

    def _trace_plot(self) -> "Plot":
        from epimend.report.traces import trace_plot

        return trace_plot(self.draws, self.diagnostics(), self._mixture.diverged)

    def _pictures(self) -> list[Block]:
        return [picture(self._coefficient_plot)]

    def _sections(self) -> Iterator[Section]:
        yield self._comparison()
        rows = [
            [name, f"Half-normal, scale {x:g}" if name == "sd" else f"Normal, mean 0, SD {x:g}"]
            for name, x in asdict(self.problem.priors).items()
        ]
        priors = (
            "Priors, for the parameters that the model has; continuous covariates standardised."
        )
        checks = f"Divergent draws: {self.divergences:,}. Coefficients are log odds."
        blocks = [
            grid(cells.Cells(["Parameters", "Prior"], rows, frozenset({0, 1})), priors),
            grid(self.diagnostics().drop(columns=["ci_low", "ci_high"]), checks),
            picture(self._trace_plot, "One line for each chain."),
        ]
        yield Section("Priors and sampler", blocks)

    def summary(self) -> Summary:
        accuracy = self.accuracy().drop(columns="at_most_chance")
        caption = "Sensitivity and specificity"
        if len(accuracy) > MOST_PRINTED_PATTERNS:
            caption += f" of the {MOST_PRINTED_PATTERNS} commonest patterns"
            accuracy = accuracy.nlargest(MOST_PRINTED_PATTERNS, "rows")
        tables = {
            "Random intercepts": self.random_effects(),
            "Prevalence": self.prevalence(),
            caption: accuracy.rename(columns=SHORT_HEADINGS),
            "Covariate mix": self.covariate_mix(),
        }
        problem, failure = self.problem, self._mixture.failure
        about = Summary(
            "Logistic regression of a misclassified outcome",
            problem.outcome.response.ratio,
            (*([NotConverged(failure)] if failure else ()), *model_facts(problem)),
            {caption: table for caption, table in tables.items() if len(table)},
        )
        about = replace(
            problem.source.describe(about), basis=replace(problem.source.basis, seed=self.seed)
        )
        return about.adding(*posterior_facts(problem, self._mixture, self.seed))

    def _refit(self, **changes: Any) -> "Misclassified":
        return Misclassified(replace(self.problem, **changes), self._plan, self.seed)


def _described(draws: pd.DataFrame, level: float) -> pd.DataFrame:
    require_level(level)
    values = draws.to_numpy(float)
    low, high = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
    columns = {"estimate": values.mean(axis=0), "se": values.std(axis=0, ddof=1)}
    return pd.DataFrame({**columns, "ci_low": low, "ci_high": high}, index=draws.columns)
