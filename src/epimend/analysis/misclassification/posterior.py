"""Runs the sampler on each completed data set, and mixes the draws."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from epimend.analysis.misclassification.accuracy import AccuracyModels
from epimend.analysis.misclassification.patterns import PatternDraws, pattern_draws
from epimend.analysis.misclassification.problem import Problem
from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import ConvergenceError, DataError, listing
from epimend.core.parallel import parallel_map, single_threaded, stream
from epimend.stats.misclassification.model import Study
from epimend.stats.misclassification.sampling import (
    ESS_NEEDED,
    RHAT_LIMIT,
    Plan,
    Posterior,
    prevalence,
    sample_posterior,
)

# Patterns that are probably read no better than chance may hold this share of the rows.
UNINFORMATIVE_SHARE = 0.01


@dataclass(frozen=True)
class Mixture:
    """Equally many draws from each imputation's posterior; without imputations there is one."""

    models: AccuracyModels
    posteriors: list[Posterior]
    draws: pd.DataFrame  # by (chain, draw); chains are numbered on through the imputations
    diverged: BoolArray
    prevalence: FloatArray
    patterns: PatternDraws
    prior_share: FloatArray  # each coefficient's posterior SD over its prior SD
    failure: str | None  # why the chains cannot be trusted, if the user fixed their length


def solve(problem: Problem, plan: Plan, seed: int) -> Mixture:
    with single_threaded():
        models = AccuracyModels(problem.measures, problem.source, problem.validation)
        studies = [problem.study(models, k) for k in range(problem.source.m)]
    names = [
        *problem.outcome.design.names,
        *(name for measure in models.names for name in measure),
        *(f"sd({groups.name})" for groups in problem.groups),
    ]
    if len(studies) == 1:
        posteriors = [_sample(names, plan, seed, (0, studies[0]))]
    else:
        sample = partial(_sample, names, replace(plan, threads=1), seed)
        posteriors = parallel_map(sample, list(enumerate(studies)), plan.threads, "Sampling")
    failure = next((_failure(one, names) for one in posteriors if not one.converged), None)
    if failure:
        warnings.warn(f"{failure} Leave out draws= to sample until they converge.", stacklevel=6)

    length = min(one.draws.shape[1] for one in posteriors)
    kept = [np.arange(length) * one.draws.shape[1] // length for one in posteriors]
    each = [
        one.draws[:, k].reshape(-1, len(names)) for one, k in zip(posteriors, kept, strict=True)
    ]
    chains = range(plan.chains * len(posteriors))
    index = pd.MultiIndex.from_product([chains, range(length)], names=["chain", "draw"])
    draws = pd.DataFrame(np.vstack(each), index, names)
    with single_threaded():
        patterns = pattern_draws(models, draws)
        _require_better_than_chance(patterns, models.rows)
        return Mixture(
            models,
            posteriors,
            draws,
            np.concatenate(
                [p.diverged[:, k].ravel() for p, k in zip(posteriors, kept, strict=True)]
            ),
            np.concatenate(list(map(prevalence, studies, each))),
            patterns,
            studies[0].standardised(each[0]).std(axis=0) / studies[0].all_prior_sd,
            failure,
        )


def _sample(names: list[str], plan: Plan, seed: int, task: tuple[int, Study]) -> Posterior:
    posterior = sample_posterior(task[1], plan, stream(seed, task[0]))
    if plan.draws is None and not posterior.converged:
        raise ConvergenceError(
            f"{_failure(posterior, names)} The data may say too little about the model: simplify "
            "it, add validation data or narrow the priors (priors=). To sample for longer, raise "
            "max_draws=."
        )
    return posterior


def _failure(posterior: Posterior, names: list[str]) -> str:
    chains, length = posterior.diverged.shape
    start = f"The {chains} chains had not converged after {length:,} draws each:"
    if not posterior.unmixed.any():
        return f"{start} {posterior.diverged.mean():.1%} of the draws were divergent."
    checks = posterior.diagnostics
    return (
        f"{start} for {listing(np.array(names)[posterior.unmixed])}, R-hat is up to "
        f"{checks.rhat.max():.3f} (it must be under {RHAT_LIMIT}) and the effective size as low as "
        f"{checks.ess.min():.0f} (it must exceed {ESS_NEEDED})."
    )


def _require_better_than_chance(patterns: PatternDraws, rows: int) -> None:
    reversed_ = patterns.at_most_chance > 0.5
    if patterns.rows[reversed_].sum() > UNINFORMATIVE_SHARE * rows:
        raise DataError(
            "Sensitivity plus specificity is probably at most 1 where "
            f"{listing(np.array(patterns.labels)[reversed_], 3)}, so readings there are no better "
            "than chance. Check how those rows are coded, or supply better validation data."
        )
