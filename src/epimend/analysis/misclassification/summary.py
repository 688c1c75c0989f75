"""The facts of how a misclassified outcome was corrected, and what to beware of."""

from collections.abc import Iterator
from dataclasses import asdict, replace

import numpy as np

from epimend.analysis.misclassification.posterior import Mixture
from epimend.analysis.misclassification.problem import Problem
from epimend.facts.fact import Fact
from epimend.facts.posterior import (
    CountsJoined,
    Diverged,
    FewGroups,
    FewPosteriors,
    InterceptsIntegrated,
    NearChance,
    OutcomeMisread,
    PosteriorMeans,
    PosteriorSampled,
    PriorDriven,
    PriorScales,
    QuadratureFailed,
    StepsShortened,
    TrajectoriesFixed,
    Validated,
    ValidationUnused,
)
from epimend.stats.misclassification.sampling import ACCEPTANCES

PRIOR_DRIVEN = 0.4  # a posterior SD above this share of the prior's
FEW_GROUPS = 5
NOTABLE_CHANCE = 0.025
NOTABLE_VARIANCE_SHARE = 0.05


def model_facts(problem: Problem) -> Iterator[Fact]:
    outcome, validation, measures = problem.outcome, problem.validation, problem.measures
    groups = tuple((each.name, len(each.labels)) for each in problem.groups)
    stated = outcome.stated(len(outcome.table), kind="mixed" if groups else "regression")
    yield replace(stated, groups=groups)
    yield from outcome.response.coding
    regressed = any(x.known is None and x.counts is None for x in measures)
    yield OutcomeMisread(tuple(measure.describe() for measure in measures), regressed)
    if validation is not None:
        yield from validation.facts
        if validation.internal or _used(problem):
            positive = int(np.nansum(validation.truth))
            yield Validated(validation.internal, int(validation.rows.sum()), positive)
        else:
            yield ValidationUnused()
        if validation.internal and any(measure.counts for measure in measures):
            yield CountsJoined()
    yield PriorScales(tuple(asdict(problem.priors).items()))


def posterior_facts(problem: Problem, mixture: Mixture, seed: int) -> Iterator[Fact]:
    posteriors, (chains, length) = mixture.posteriors, mixture.draws.index.levshape
    yield PosteriorSampled(
        seed,
        chains // len(posteriors),
        length,
        len(posteriors),
        rhat=max(one.diagnostics.rhat.max() for one in posteriors),
        effective_size=min(one.diagnostics.ess.min() for one in posteriors),
        divergences=sum(int(one.diverged.sum()) for one in posteriors),
    )
    if posteriors[0].integrated is not None:
        yield InterceptsIntegrated(problem.groups[posteriors[0].integrated].name)
    yield from _sampler_facts(problem, mixture)
    yield PosteriorMeans(bool(problem.groups))
    if len(driven := mixture.draws.columns[mixture.prior_share > PRIOR_DRIVEN]):
        yield PriorDriven(tuple(driven))
    if (chances := mixture.patterns.at_most_chance).max() > NOTABLE_CHANCE:
        yield NearChance(chances.max(), mixture.patterns.labels[int(chances.argmax())])
    if few := tuple(groups.name for groups in problem.groups if len(groups.labels) < FEW_GROUPS):
        yield FewGroups(few)


def _used(problem: Problem) -> bool:
    return any(measure.uses(problem.validation) for measure in problem.measures)


def _sampler_facts(problem: Problem, mixture: Mixture) -> Iterator[Fact]:
    posteriors = mixture.posteriors
    if any(one.quadrature_failed for one in posteriors):
        yield QuadratureFailed()
    if any(one.settings.acceptance > ACCEPTANCES[0] for one in posteriors):
        yield StepsShortened()
    if not all(one.settings.stop_at_turns for one in posteriors):
        yield TrajectoriesFixed()
    if any(one.diverged.any() for one in posteriors):
        yield Diverged()
    if len(posteriors) > 1:
        terms = len(problem.outcome.design.names)
        between = np.var([one.draws.mean(axis=(0, 1)) for one in posteriors], axis=0, ddof=1)
        # Rubin's total is W + B + B/m; the mixture's variance is W + B - B/m.
        shortfall = (2 * between / len(posteriors) / mixture.draws.var().to_numpy())[:terms].max()
        if shortfall > NOTABLE_VARIANCE_SHARE:
            yield FewPosteriors(len(posteriors), shortfall / (1 + shortfall))
