"""Samples the posterior: a pilot chain, then rounds of all chains until they have converged."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import special

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.cluster import active_client
from epimend.core.parallel import parallel_map, single_threaded
from epimend.core.progress import track
from epimend.core.threads import cores
from epimend.stats.misclassification.coordinates import (
    Bounds,
    Coordinates,
    log_posterior,
    place,
    position_of,
)
from epimend.stats.misclassification.density import log_density
from epimend.stats.misclassification.model import (
    RECORDED_1,
    TRULY_1,
    Model,
    Study,
    compact,
    distinct_rows,
)
from epimend.stats.misclassification.tuning import tuned_coordinates
from epimend.stats.nuts import Chain, Diagnostics, Run, Target, diagnose, sample_chains
from epimend.stats.quadrature import mean_probability

RHAT_LIMIT = 1.01
ESS_NEEDED = 400
FIRST_DRAWS = 1000
PILOT = Run(warmup=80, draws=80, depth=6)
WARMUP = 200
ACCEPTANCES = (0.8, 0.95, 0.99)
DIVERGENT_SHARE_RETRIED = 0.001
DIVERGENT_SHARE_LIMIT = 0.01
STICKY_SHARE = 0.05  # effective draws per draw
SHORTEST_FIXED_DEPTH = 6
# An error in the log density with this SD moves no posterior mean by more SDs than this.
QUADRATURE_LIMIT = 0.01
# Below this many rows of distinct groups, threads mostly wait for the interpreter's lock.
WORK_WORTH_THREADS = 2000


@dataclass(frozen=True)
class Plan:
    chains: int = 4
    draws: int | None = None  # per chain; None goes on until convergence
    max_draws: int = 16_000
    threads: int | None = None


@dataclass(frozen=True)
class Posterior:
    draws: FloatArray  # (chains, draws, non-latent parameters) in the user's units
    diverged: BoolArray  # (chains, draws)
    diagnostics: Diagnostics
    settings: Run  # of the last round
    integrated: int | None  # the grouping factor that was integrated out
    quadrature_failed: bool = False  # so that its intercepts were sampled after all

    @property
    def unmixed(self) -> BoolArray:
        checks = self.diagnostics
        return ~((checks.ess > ESS_NEEDED) & (checks.rhat < RHAT_LIMIT))

    @property
    def converged(self) -> bool:
        return not self.unmixed.any() and bool(self.diverged.mean() <= DIVERGENT_SHARE_LIMIT)


def sample_posterior(
    study: Study, plan: Plan, rng: np.random.Generator, integrate: bool = True
) -> Posterior:
    """Draw β, α, δ and the SDs. The caller decides what to do if they have not converged."""
    with single_threaded():
        model = compact(study, integrate)
        posterior, whole = _sample(study, model, plan, rng)
        if quadrature_error(model, whole[:: -(-len(whole) // 40)]) <= QUADRATURE_LIMIT:
            return posterior
    return replace(sample_posterior(study, plan, rng, integrate=False), quadrature_failed=True)


def prevalence(study: Study, draws: FloatArray) -> FloatArray:
    """For each draw, the mean risk over the main rows and the random intercepts' distribution."""
    first, pattern = distinct_rows(np.column_stack([study.x, study.offset]))
    x, offset, shares = study.x[first], study.offset[first], np.bincount(pattern) / len(pattern)
    coefs = study.standardised(draws)[:, : x.shape[1]]
    sds = np.linalg.norm(draws[:, draws.shape[1] - len(study.groups) :], axis=1)
    pairs = zip(coefs, sds, strict=True)
    return np.array([mean_probability(x @ coef + offset, shares, sd) for coef, sd in pairs])


def quadrature_error(model: Model, draws: FloatArray) -> float:
    """The SD, over draws, of the change in log density under a finer and wider rule."""
    if model.integrated_sd < 0:
        return 0.0
    changes = [log_density(one, model, 2.0)[0] - log_density(one, model, 1.0)[0] for one in draws]
    return float(np.std(changes))


def _one_chain(target: Target, settings: Run, origin: tuple[FloatArray, int]) -> Chain:
    (chain,) = sample_chains(target, origin[:1], origin[1:], settings, 1)
    return chain


def _sample(
    study: Study, model: Model, plan: Plan, rng: np.random.Generator
) -> tuple[Posterior, FloatArray]:
    size = model.effect_starts[-1]
    bounds = parameter_bounds(study)
    threads = plan.threads or _default_threads(model)
    first_sd = len(model.prior_sd) - len(study.groups)
    integrated = model.integrated_sd - first_sd if model.integrated_sd >= 0 else None

    def run(coordinates: Coordinates, starts: list[FloatArray], settings: Run) -> list[Chain]:
        target = Target(
            lambda position: log_posterior(position, model, coordinates),
            lambda position: place(position, model, coordinates)[0],
            len(model.prior_sd),
        )
        seeds = rng.integers(2**62, size=len(starts)).tolist()
        label = "Tuning" if settings is PILOT else "Sampling"
        if plan.threads is None and active_client() is not None:
            pairs = list(zip(starts, seeds, strict=True))
            return parallel_map(partial(_one_chain, target, settings), pairs, None, label)
        chains = sample_chains(target, starts, seeds, settings, threads)
        return list(track(chains, len(starts), label))

    coordinates = tuned_coordinates(model, bounds, _first_guess(study, size)[None])
    (pilot,) = run(coordinates, [rng.uniform(-0.5, 0.5, size)], PILOT)
    coordinates = tuned_coordinates(model, bounds, pilot.whole)
    # Wider than the posterior, as R-hat assumes.
    starts = list(rng.uniform(-2, 2, (plan.chains, size)))
    settings = Run(WARMUP, plan.draws or min(FIRST_DRAWS, plan.max_draws), ACCEPTANCES[0])
    rounds: list[list[Chain]] = []
    while True:
        rounds.append(run(coordinates, starts, settings))
        posterior = _joined(rounds, study.to_units, settings, integrated)
        whole = np.vstack([chain.whole for chain in rounds[-1]])
        ends = [chain.whole[-1] for chain in rounds[-1]]
        done = posterior.draws.shape[1]
        may_extend = plan.draws is None and bool(posterior.unmixed.any())
        if better := _remedy(posterior, rounds[-1], may_extend):
            settings, rounds = better, []
        elif may_extend and done < plan.max_draws:
            settings = replace(settings, draws=min(done, plan.max_draws - done))
        else:
            return posterior, whole
        # Each chain goes on from where it stopped, so that separate modes stay in view.
        coordinates = tuned_coordinates(model, bounds, whole)
        starts = [position_of(end, model, coordinates) for end in ends]


def _remedy(posterior: Posterior, chains: list[Chain], may_extend: bool) -> Run | None:
    """Other settings to start again with, if these show a fault that more draws will not mend."""
    settings = posterior.settings
    stricter = [rate for rate in ACCEPTANCES if rate > settings.acceptance]
    if stricter and posterior.diverged.mean() > DIVERGENT_SHARE_RETRIED:
        return replace(settings, acceptance=stricter[0])
    sticky = posterior.diagnostics.ess.min() < STICKY_SHARE * posterior.diverged.size
    if may_extend and sticky and settings.stop_at_turns:
        # Along a bent ridge, as from an empty validation cell, trajectories turn far too soon.
        steps = np.mean([chain.gradients / len(chain.draws) for chain in chains])
        depth = int(np.clip(np.log2(4 * steps).round(), SHORTEST_FIXED_DEPTH, settings.depth))
        return replace(settings, depth=depth, stop_at_turns=False)
    return None


def _joined(
    rounds: list[list[Chain]], to_units: FloatArray, settings: Run, integrated: int | None
) -> Posterior:
    draws = np.concatenate([[chain.draws for chain in chains] for chains in rounds], axis=1)
    diverged = np.concatenate([[chain.diverged for chain in chains] for chains in rounds], axis=1)
    draws = draws @ to_units.T
    return Posterior(draws, diverged, diagnose(draws), settings, integrated)


def _default_threads(model: Model) -> int:
    return cores() if len(model.members) >= WORK_WORTH_THREADS else 1


def parameter_bounds(study: Study) -> Bounds:
    """Each SD is positive, and so is logit Se + logit Sp averaged over the main rows.

    The mirror image (β to -β, Se to 1 - Sp, Sp to 1 - Se) changes the sign of that average,
    so the bound excludes it while leaving single covariate patterns to the data.
    """
    accuracies = study.sensitivity, study.specificity
    p, factors = study.x.shape[1], len(study.groups)
    mean_z = [part.main.mean(axis=0) for part in accuracies]
    margin = np.concatenate([np.zeros(p), *mean_z, np.zeros(factors)])
    pivots = np.arange(len(margin) - factors, len(margin))
    rows, offsets = np.eye(len(margin))[pivots], np.zeros(factors)
    known = sum(special.logit(part.known) for part in accuracies if not part.main.shape[1])
    if len(margin) == p + factors or np.isinf(known):
        return Bounds(rows, offsets, pivots)
    return Bounds(np.vstack([rows, margin]), np.append(offsets, known), np.append(pivots, p))


def _first_guess(study: Study, size: int) -> FloatArray:
    """The recorded prevalence, the validation data's accuracy, and SDs of 1."""
    positive = np.isin(study.status, [RECORDED_1, TRULY_1])
    level = special.logit((positive.sum() + 1) / (len(positive) + 2))
    some = slice(None, None, -(-len(positive) // 10_000))
    parts = [np.linalg.lstsq(study.x[some], level - study.offset[some])[0]]
    for accuracy in study.sensitivity, study.specificity:
        coefs = np.zeros(accuracy.main.shape[1])
        # Three correct readings and one wrong keep the guess off the mirror image's side.
        share = (accuracy.correct.sum() + 3) / (accuracy.total.sum() + 4)
        coefs[:1] = special.logit(share)
        parts.append(coefs)
    guess = np.concatenate([*parts, np.ones(len(study.groups))])
    return np.append(guess, np.zeros(size - len(guess)))
