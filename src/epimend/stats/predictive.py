"""Distributions of unknown cells, one for each row, and Metropolis steps that tilt them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.flexible.shrinkage import Misfit

Bounds = tuple[FloatArray, FloatArray]
LogDensity = Callable[[FloatArray], FloatArray]

# Local steps keep this much of the current value; they move rows that the outcome pins down.
PERSISTENCE = 0.9
DONORS = 5
MOST_TRIES = 50
GRID = np.linspace(-7, 7, 41)  # in prior SDs


@dataclass(frozen=True)
class Normal:
    mean: FloatArray
    sd: FloatArray | float
    bounds: Bounds | None = None

    @property
    def around(self) -> "Normal":
        return self

    def holding(self, current: FloatArray, rng: np.random.Generator) -> "Normal":
        return self

    def within(self, bounds: Bounds | None) -> "Normal":
        return replace(self, bounds=bounds)

    def held(self, constants: FloatArray) -> "Normal":
        """Fixed in the rows where these are not NaN."""
        if (free := np.isnan(constants)).all():
            return self
        return Normal(np.where(free, self.mean, constants), np.where(free, self.sd, 1e-15))

    def blurred(self, noise: FloatArray) -> "Normal":
        """The distribution of a measurement with this error variance."""
        return Normal(self.mean, np.sqrt(self.sd**2 + noise))

    def given(self, recorded: FloatArray, precision: FloatArray) -> "Normal":
        """After seeing a measurement; ``precision`` is zero where there is none."""
        kept = 1 / (1 + precision * self.sd**2)
        mean = recorded + kept * (self.mean - recorded)
        return replace(self, mean=mean, sd=self.sd * np.sqrt(kept))

    def take(self, rows: IntArray) -> "Normal":
        sd = self.sd[rows] if isinstance(self.sd, np.ndarray) else self.sd
        bounds = self.bounds and (self.bounds[0][rows], self.bounds[1][rows])
        return Normal(self.mean[rows], sd, bounds)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        return self.confine(self.mean + self.sd * rng.standard_normal(len(self.mean)), rng)

    def confine(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Replace draws outside the bounds with draws from the truncated distribution."""
        if self.bounds is None:
            return draws
        outside = np.flatnonzero((draws <= self.bounds[0]) | (draws >= self.bounds[1]))
        mean, low, high = (x[outside] for x in (self.mean, *self.bounds))
        sd = np.maximum(np.broadcast_to(self.sd, draws.shape)[outside], 1e-6)
        sign, ends = _log_below((low - mean) / sd, (high - mean) / sd)
        share = rng.random(len(outside))
        quantile = ends[1] + np.log1p(share * np.expm1(ends[0] - ends[1]))
        margin = np.minimum(1e-9, (high - low) / 4)
        redrawn = mean + sign * sd * special.ndtri_exp(quantile)
        draws[outside] = np.clip(redrawn, low + margin, high - margin)
        return draws

    def near(self, current: FloatArray, rng: np.random.Generator) -> FloatArray:
        """A local step that leaves this distribution unchanged (Neal 1999)."""
        noise = np.sqrt(1 - PERSISTENCE**2) * self.sd * rng.standard_normal(len(current))
        step = self.mean + PERSISTENCE * (current - self.mean) + noise
        if self.bounds is None:
            return step
        return np.where((step > self.bounds[0]) & (step < self.bounds[1]), step, current)


def _log_below(low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The log normal distribution function at both ends of an interval. It keeps its precision
    only in the lower tail, so the interval is mirrored there where the sign is negative."""
    mirrored = low > -high
    ends = np.where(mirrored, [-high, -low], [low, high])
    return np.where(mirrored, -1.0, 1.0), special.log_ndtr(ends)


@dataclass(frozen=True)
class Mixture:
    """Given its component a value is normal, so readings and bounds need no approximation."""

    log_shares: FloatArray  # (K, n) or (K, 1), up to a constant and before any bounds
    parts: Normal  # (K, n)
    around: Normal  # of about the same mean and SD

    def within(self, bounds: Bounds | None) -> "Mixture":
        return replace(self, around=self.around.within(bounds))

    def blurred(self, noise: FloatArray) -> "Mixture":
        return Mixture(self.log_shares, self.parts.blurred(noise), self.around.blurred(noise))

    def given(self, recorded: FloatArray, precision: FloatArray) -> "Mixture":
        parts = self.parts
        ratio = 1 + precision * parts.sd**2
        shares = (
            self.log_shares - (np.log(ratio) + precision * (recorded - parts.mean) ** 2 / ratio) / 2
        )
        return Mixture(shares, *(x.given(recorded, precision) for x in (parts, self.around)))

    @cached_property
    def _components(self) -> "Categorical":
        parts, shares = self.parts, self.log_shares
        if (bounds := self.around.bounds) is not None:
            _, ends = _log_below(*((end - parts.mean) / parts.sd for end in bounds))
            shares = shares + ends[1] + np.log(-np.expm1(np.minimum(ends[0] - ends[1], -1e-12)))
        return Categorical(np.broadcast_to(shares, parts.mean.shape))

    def _drawn(self, components: "Categorical", rng: np.random.Generator) -> Normal:
        at = components.sample(rng).astype(np.intp), np.arange(len(self.around.mean))
        return Normal(self.parts.mean[at], np.asarray(self.parts.sd)[at], self.around.bounds)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        return self._drawn(self._components, rng).sample(rng)

    def holding(self, current: FloatArray, rng: np.random.Generator) -> Normal:
        """A draw of the component that each current value came from."""
        z = (current - self.parts.mean) / self.parts.sd
        return self._drawn(Categorical(self.log_shares - np.log(self.parts.sd) - z * z / 2), rng)

    def near(self, current: FloatArray, rng: np.random.Generator) -> FloatArray:
        return self.holding(current, rng).near(current, rng)


@dataclass(frozen=True)
class Sampled:
    """A distribution known only through its draws, and perhaps how its model fits its own rows."""

    sample: Callable[[np.random.Generator], FloatArray]
    misfit: Callable[[], Misfit] | None = None

    def near(self, current: FloatArray, rng: np.random.Generator) -> FloatArray:
        return self.sample(rng)


@dataclass(frozen=True)
class Categorical:
    log_probabilities: FloatArray  # (levels, n), each row up to a constant

    @cached_property
    def _cumulative(self) -> FloatArray:
        cumulative = np.exp(self.log_probabilities - self.log_probabilities.max(axis=0))
        for level in range(1, len(cumulative)):
            cumulative[level] += cumulative[level - 1]
        return cumulative

    def sample(self, rng: np.random.Generator) -> FloatArray:
        """Level codes, as floats like every working value."""
        cumulative = self._cumulative
        passed = cumulative[:-1] <= cumulative[-1] * rng.random(cumulative.shape[1])
        return passed.sum(axis=0, dtype=np.float64)

    def misfit(self, codes: FloatArray) -> Misfit:
        """Each level against the rest."""
        fitted = np.diff(self._cumulative, axis=0, prepend=0) / self._cumulative[-1]
        scores = (codes == np.arange(len(fitted))[:, None]) - fitted
        first = int(len(fitted) == 2)
        return Misfit(scores[first:], (fitted * (1 - fitted))[first:])


Predictive = Normal | Mixture | Sampled | Categorical


def tilted(
    predictive: Predictive, chance: Callable[[FloatArray], FloatArray]
) -> Categorical | Sampled:
    """Times a chance of each row's value. A row in which that is about zero throughout is left."""
    if isinstance(predictive, Categorical):
        known = predictive.log_probabilities
        chances = np.array([chance(np.full(known.shape[1], k)) for k in range(len(known))])
        return Categorical(known + np.log(chances + ~chances.any(axis=0)))

    def sample(rng: np.random.Generator) -> FloatArray:
        draws = predictive.sample(rng)
        kept = np.zeros(len(draws), dtype=bool)
        for _ in range(MOST_TRIES):
            kept |= rng.random(len(draws)) < chance(draws)
            if kept.all():
                break
            draws = np.where(kept, draws, predictive.sample(rng))
        return draws

    return Sampled(sample)


def metropolis(
    prior: Normal | Mixture | Sampled,
    log_likelihood: LogDensity,
    current: FloatArray,
    current_density: FloatArray,
    steps: int,
    rng: np.random.Generator,
) -> tuple[FloatArray, float]:
    """Move every row towards prior times likelihood; also give the first step's acceptance."""
    acceptance = 0.0
    for step in range(steps):
        proposal = prior.near(current, rng) if step % 3 == 2 else prior.sample(rng)
        density = log_likelihood(proposal)
        accepted = density + rng.standard_exponential(len(current)) > current_density
        current = np.where(accepted, proposal, current)
        if step + 1 < steps:
            current_density = np.where(accepted, density, current_density)
        if step == 0:
            acceptance = np.count_nonzero(accepted) / len(accepted)
    return current, acceptance


def in_the_tails(prior: Normal, log_likelihood: LogDensity) -> IntArray:
    """The rows whose outcome pulls them where draws from the prior seldom go."""
    far = np.fmax(*(log_likelihood(prior.mean + side * prior.sd) for side in (-2, 2)))
    return np.flatnonzero(far > log_likelihood(prior.mean) + 3)


def grid_step(
    prior: Normal,
    log_likelihood: LogDensity,
    current: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:
    """A Metropolis step that proposes from a histogram of each row's own posterior.

    It crosses between the two arms of a curve. ``log_likelihood`` takes (copies, rows) values.
    """

    def log_target(z: FloatArray) -> FloatArray:
        values = prior.mean + prior.sd * z
        density = np.fmax(log_likelihood(values), -1e300) - z * z / 2
        if prior.bounds is None:
            return density
        return np.where((values > prior.bounds[0]) & (values < prior.bounds[1]), density, -1e300)

    n, width = len(current), GRID[1] - GRID[0]
    heights = log_target(GRID[:, None])
    heights = np.maximum(heights - heights.max(axis=0), -12)
    cells = Categorical(heights).sample(rng).astype(np.intp)
    old, new = (current - prior.mean) / prior.sd, GRID[cells] + width * (rng.random(n) - 0.5)
    old_cells = np.rint(np.clip((old - GRID[0]) / width, 0, len(GRID) - 1)).astype(np.intp)
    before, after = log_target(np.array([old, new])) - heights[[old_cells, cells], np.arange(n)]
    accepted = (after + rng.standard_exponential(n) > before) & (np.abs(old) < GRID[-1] + width / 2)
    return np.where(accepted & (after > -1e299), prior.mean + prior.sd * new, current)


def nearest(support: FloatArray, values: FloatArray) -> FloatArray:
    """For each value, the closest of an ascending ``support``."""
    return support[np.searchsorted((support[1:] + support[:-1]) / 2, values)]


def matched_donors(
    donor_means: FloatArray,
    recipient_means: FloatArray,
    weights: FloatArray | None,
    rng: np.random.Generator,
    donors: int = DONORS,
) -> Callable[[np.random.Generator], IntArray]:
    """Predictive mean matching: draws of one of each recipient's nearest donors.

    Donors tied with those count too, under Bayesian-bootstrap weights. Otherwise, with only
    categorical predictors, the same five would serve everyone and vary too little.
    """
    order = np.argsort(donor_means)
    if weights is not None:
        order = order[weights[order] > 0]
    means, k = donor_means[order], min(donors, len(order))
    low = np.searchsorted(means[:-k] + means[k:], 2 * recipient_means)
    high = low + k
    tied = np.diff(means) <= 1e-12
    if weights is None and donors <= DONORS and not tied.any():
        return lambda rng: order[low + rng.integers(k, size=len(low))]
    run = np.concatenate([[0], np.cumsum(~tied)])
    edges = np.concatenate([[0], np.flatnonzero(~tied) + 1, [len(means)]])
    low, high = edges[run[low]], edges[run[high - 1] + 1]
    mass = rng.standard_exponential(len(order)) * (1 if weights is None else weights[order])
    total = np.concatenate([[0], np.cumsum(mass)])

    def choose(rng: np.random.Generator) -> IntArray:
        point = total[low] + rng.random(len(low)) * (total[high] - total[low])
        return order[np.clip(np.searchsorted(total, point) - 1, low, high - 1)]

    return choose
