"""Each study's estimates under every adjustment it can make, with their joint covariance."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from epimend.analysis.adjustment import model_without
from epimend.analysis.study_fits import (
    FIRTH,
    NO_CORRELATION,
    NO_ROWS,
    ORDINARY,
    fit_study,
    relations_among,
)
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.parallel import stream
from epimend.data.expression import Values
from epimend.models.model import Model
from epimend.models.sample import Sample
from epimend.stats.codes import compact
from epimend.stats.likelihood import Outcome

# A correlation that errs towards 1 passes off a chance difference between adjustments as exact.
FEWEST_DF_TO_CORRELATE = 10


@dataclass(frozen=True)
class Adjusted:
    """For one study. Adjustments that it cannot make are NaN."""

    estimates: FloatArray  # (terms, adjustments)
    covariances: FloatArray  # (terms, adjustments, adjustments)
    status: IntArray  # (terms, adjustments)


class Adjustments:
    """``omitted`` lists the sets of variables to leave out, the empty set first."""

    def __init__(
        self,
        model: Model,
        omitted: list[frozenset[str]],
        terms: list[str],
        replicates: int,
        seed: int,
    ) -> None:
        self.omitted, self.replicates, self.seed = omitted, replicates, seed
        self.models = [model_without(model, names) for names in omitted]
        self.columns = [[each.design.names.index(term) for term in terms] for each in self.models]

    def require_estimable(
        self, values: Values, rows: Sequence[IntArray], lacking: Sequence[frozenset[str]]
    ) -> None:
        """Refuse terms that are constant or collinear in all the studies that measured them."""
        for model, names in zip(self.models, self.omitted, strict=True):
            able = [own for own, lacks in zip(rows, lacking, strict=True) if lacks <= names]
            if not able:
                continue
            sample = Sample.of(model, values, np.concatenate(able))
            relations = relations_among(sample)
            involved = sample.involved(relations)
            faulty = [b for b in model.design.blocks if involved[b.columns].any() or not b.labels]
            variables = frozenset().union(*(block.variables for block in faulty))
            if faulty and all(lacks <= names or lacks & variables for lacks in lacking):
                sample.require_estimable(relations)

    def fit(self, values: Values, rows: IntArray, lacks: frozenset[str], study: int) -> Adjusted:
        """All of a study's fits use the same rows, as their correlation requires."""
        shape = len(self.columns[0]), len(self.omitted)
        estimates, se, status = np.full(shape, np.nan), np.ones(shape), np.full(shape, NO_ROWS)
        possible = [k for k, names in enumerate(self.omitted) if lacks <= names]
        correlated, variations = len(possible) > 1, {}
        for k in possible:
            sample = Sample.of(self.models[k], values, rows)
            units = sample.units and sample.units.alone(slice(None))
            fitter = partial(fit_study, sample, X=sample.matrix.X, units=units)
            found = fitter(sample.likelihood, influence=correlated and not self.replicates)
            columns = self.columns[k]
            unscale = sample.matrix.unscale[columns]
            status[:, k] = found.status[columns]
            estimates[:, k] = np.where(status[:, k] <= FIRTH, unscale @ found.coef, np.nan)
            se[:, k] = np.sqrt(np.vecdot(unscale @ found.cov, unscale))
            if found.df < FEWEST_DF_TO_CORRELATE or (status[:, k] != ORDINARY).all():
                continue
            if correlated and self.replicates:
                again = [
                    fitter(each, start=found.start)
                    for each in self._resampled(sample, values, study)
                ]
                failed = np.array([fit.status[columns] != ORDINARY for fit in again])
                coefs = np.array([fit.coef for fit in again]) @ unscale.T
                variations[k] = np.where(failed, np.nan, coefs)
            elif found.influence is not None:
                variations[k] = found.influence[:, : unscale.shape[1]] @ unscale.T
        correlation = np.tile(np.eye(shape[1]), (shape[0], 1, 1))
        for j in range(shape[0]):
            present = np.flatnonzero(status[j] <= FIRTH).tolist()
            own = None
            if all(k in variations and status[j, k] == ORDINARY for k in present):
                own = self._correlation([variations[k][:, j] for k in present])
            if own is None:
                estimates[j, present[1:]], status[j, present[1:]] = np.nan, NO_CORRELATION
            else:
                correlation[j][np.ix_(present, present)] = own
        return Adjusted(estimates, correlation * se[:, :, None] * se[:, None, :], status)

    def _correlation(self, variations: list[FloatArray]) -> FloatArray | None:
        """From influences, or from bootstrap estimates unless most of those failed."""
        if len(variations) < 2:
            return None
        stacked = np.array(variations)
        if self.replicates:
            stacked = stacked[:, ~np.isnan(stacked).any(axis=0)]
            if stacked.shape[1] < self.replicates / 2:
                return None
            stacked -= stacked.mean(axis=1, keepdims=True)
        stacked /= np.maximum(np.linalg.norm(stacked, axis=1, keepdims=True), 1e-300)
        # Short of 1, which a confounder that is constant in this study would give.
        correlation = (1 - 1e-8) * stacked @ stacked.T
        np.fill_diagonal(correlation, 1)
        return correlation

    def _resampled(self, sample: Sample, values: Values, study: int) -> Iterator[Outcome]:
        """Likelihoods of bootstrap samples, the same ones for each of a study's models.

        People are resampled within case status, or else whole clusters.
        """
        rng, response = stream(self.seed, study, 0, 0), sample.model.response
        part = {name: values[name][sample.rows] for name in response.variables}
        n = len(sample.matrix.X)
        units = np.arange(n) if sample.clusters is None else compact(sample.clusters)
        strata = np.zeros(units.max() + 1)
        if response.is_binary and sample.clusters is None:
            strata = response.y.evaluate(part)
        members = [np.flatnonzero(strata == level) for level in np.unique(strata)]
        for _ in range(self.replicates):
            drawn = np.concatenate([rng.choice(each, len(each)) for each in members])
            counts = np.bincount(drawn, minlength=len(strata))[units].astype(float)
            yield response.likelihood(part, sample.likelihood.weighted(counts))
