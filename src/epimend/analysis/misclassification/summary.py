"""The sentences that say how a misclassified outcome was corrected, and what to beware of."""

from collections.abc import Iterator
from dataclasses import asdict

import numpy as np

from epimend.analysis.misclassification.posterior import Mixture
from epimend.analysis.misclassification.problem import Problem
from epimend.core.errors import counted, listing
from epimend.stats.misclassification.sampling import ACCEPTANCES

PRIOR_DRIVEN = 0.4  # a posterior SD above this share of the prior's
FEW_GROUPS = 5
NOTABLE_CHANCE = 0.025
NOTABLE_VARIANCE_SHARE = 0.05


def methods(problem: Problem, mixture: Mixture, seed: int) -> Iterator[str]:
    outcome, validation = problem.outcome, problem.validation
    sizes = [counted(len(outcome.table), "row")]
    sizes += [f"{len(groups.labels):,} of {groups.name}" for groups in problem.groups]
    yield f"Model: {outcome.formula.text} ({', '.join(sizes)})."
    yield f"Misclassification: {'; '.join(measure.describe() for measure in problem.measures)}."
    if validation and (validation.internal or _used(problem)):
        yield (
            f"{'Internal' if validation.internal else 'External'} validation: "
            f"{counted(int(validation.rows.sum()), 'row')}, "
            f"{np.nansum(validation.truth):,.0f} truly positive."
        )
    scales = ", ".join(f"{name} {scale:g}" for name, scale in asdict(problem.priors).items())
    yield f"Prior scales, with continuous covariates standardised: {scales}."
    posteriors = mixture.posteriors
    chains, length = mixture.draws.index.levshape
    imputed = f" for each of {len(posteriors)} imputations" if len(posteriors) > 1 else ""
    rhat = max(one.diagnostics.rhat.max() for one in posteriors)
    size = min(one.diagnostics.ess.min() for one in posteriors)
    yield (
        f"No-U-Turn sampler, seed {seed}: {counted(chains // len(posteriors), 'chain')} of "
        f"{length:,} draws{imputed}; largest R-hat {rhat:.3f}, smallest effective size "
        f"{size:,.0f}, {counted(sum(int(one.diverged.sum()) for one in posteriors), 'divergence')}."
    )
    if posteriors[0].integrated is not None:
        name = problem.groups[posteriors[0].integrated].name
        yield f"The intercepts of {name} were integrated out by quadrature."
    conditional = " Odds ratios are conditional on the random intercepts." if problem.groups else ""
    yield f"Estimates are posterior means, with equal-tailed credible intervals.{conditional}"


def notes(problem: Problem, mixture: Mixture) -> Iterator[str]:
    if mixture.failure:
        yield f"DO NOT REPORT THESE NUMBERS. {mixture.failure}"
    yield from problem.outcome.response.notes
    if problem.validation:
        yield from problem.validation.notes
        if not problem.validation.internal and not _used(problem):
            yield "The validation data were not used, as both measures were given."
        if problem.validation.internal and any(measure.counts for measure in problem.measures):
            yield "The validated rows were added to the published counts."
    yield from _sampler_notes(problem, mixture)
    driven = mixture.draws.columns[mixture.prior_share > PRIOR_DRIVEN]
    if len(driven):
        yield (
            f"The data say little about {listing(driven)}, or bound it on one side only, so the "
            "prior matters: see prior_sensitivity()."
        )
    chances = mixture.patterns.at_most_chance
    if chances.max() > NOTABLE_CHANCE:
        yield (
            f"Sensitivity plus specificity is at most 1 with probability {chances.max():.0%} where "
            f"{mixture.patterns.labels[int(chances.argmax())]}."
        )
    if few := [groups.name for groups in problem.groups if len(groups.labels) < FEW_GROUPS]:
        yield (
            f"With so few groups of {listing(few)}, the prior of its SD pulls the prevalence "
            "towards one half. Consider a fixed effect instead."
        )


def _used(problem: Problem) -> bool:
    return any(measure.uses(problem.validation) for measure in problem.measures)


def _sampler_notes(problem: Problem, mixture: Mixture) -> Iterator[str]:
    posteriors = mixture.posteriors
    if any(one.quadrature_failed for one in posteriors):
        yield "Quadrature was not accurate enough for these data, so every intercept was sampled."
    if any(one.settings.acceptance > ACCEPTANCES[0] for one in posteriors):
        yield "The chains were run again with shorter steps, because of divergences."
    if not all(one.settings.stop_at_turns for one in posteriors):
        yield "The chains mixed slowly, and were run again with long trajectories of fixed length."
    if any(one.diverged.any() for one in posteriors):
        yield "Some draws were divergent, so the far tails of the posterior may be under-explored."
    if len(posteriors) > 1:
        terms = len(problem.outcome.design.names)
        between = np.var([one.draws.mean(axis=(0, 1)) for one in posteriors], axis=0, ddof=1)
        # Rubin's total is W + B + B/m; the mixture's variance is W + B - B/m.
        shortfall = (2 * between / len(posteriors) / mixture.draws.var().to_numpy())[:terms].max()
        if shortfall > NOTABLE_VARIANCE_SHARE:
            yield (
                f"Mixing only {len(posteriors)} imputations understates a posterior variance by "
                f"about {shortfall / (1 + shortfall):.0%}. Use more imputations."
            )
