"""Each study's estimates under every adjustment it can make, with their joint covariance."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from epimend.analysis.adjustment import model_without
from epimend.analysis.study_fits import FIRTH, NO_ROWS, fit_study
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.parallel import stream
from epimend.models.model import Model
from epimend.models.sample import Sample
from epimend.stats.likelihood import Outcome

Values = dict[str, FloatArray]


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

    def fit(self, values: Values, rows: IntArray, lacks: frozenset[str], study: int) -> Adjusted:
        """All of a study's fits use the same rows, as their correlation requires."""
        shape = len(self.columns[0]), len(self.omitted)
        estimates, se, status = np.full(shape, np.nan), np.ones(shape), np.full(shape, NO_ROWS)
        possible = [k for k, names in enumerate(self.omitted) if lacks <= names]
        correlated, variations = len(possible) > 1, []
        for k in possible:
            sample = Sample.of(self.models[k], values, rows)
            fitter = partial(fit_study, sample, X=sample.matrix.X, clusters=sample.clusters)
            found = fitter(sample.likelihood, influence=correlated and not self.replicates)
            unscale = sample.matrix.unscale[self.columns[k]]
            status[:, k] = found.status[self.columns[k]]
            estimates[:, k] = np.where(status[:, k] <= FIRTH, unscale @ found.coef, np.nan)
            se[:, k] = np.sqrt(np.vecdot(unscale @ found.cov, unscale))
            if correlated and self.replicates and (status[:, k] <= FIRTH).any():
                again = [
                    fitter(each, start=found.start)
                    for each in self._resampled(sample, values, study)
                ]
                coefs = np.array([fit.coef for fit in again]) @ unscale.T
                variations.append((k, coefs - coefs.mean(axis=0)))
            elif found.influence is not None:
                variations.append((k, found.influence[:, : unscale.shape[1]] @ unscale.T))
        correlation = np.tile(np.eye(shape[1]), (shape[0], 1, 1))
        if len(variations) > 1:
            which, stacked = [k for k, _ in variations], np.array([v for _, v in variations])
            stacked /= np.maximum(np.linalg.norm(stacked, axis=1, keepdims=True), 1e-300)
            # Short of 1, which a confounder that is constant in this study would give.
            own = (1 - 1e-8) * np.einsum("aij,bij->jab", stacked, stacked)
            own[:, np.eye(len(which), dtype=bool)] = 1
            correlation[np.ix_(range(shape[0]), which, which)] = own
        return Adjusted(estimates, correlation * se[:, :, None] * se[:, None, :], status)

    def _resampled(self, sample: Sample, values: Values, study: int) -> Iterator[Outcome]:
        """Likelihoods of bootstrap samples, the same ones for each of a study's models.

        People are resampled within case status, or else whole clusters.
        """
        rng, response = stream(self.seed, study, 0, 0), sample.model.response
        part = {name: values[name][sample.rows] for name in response.variables}
        n = len(sample.matrix.X)
        units = np.arange(n) if sample.clusters is None else sample.clusters
        strata = np.zeros(units.max() + 1)
        if sample.model.family == "binomial" and sample.clusters is None:
            strata = response.y.evaluate(part)
        members = [np.flatnonzero(strata == level) for level in np.unique(strata)]
        for _ in range(self.replicates):
            drawn = np.concatenate([rng.choice(each, len(each)) for each in members])
            counts = np.bincount(drawn, minlength=len(strata))[units].astype(float)
            yield response.likelihood(part, sample.likelihood.weighted(counts))
