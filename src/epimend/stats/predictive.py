"""Distributions of unknown cells, one for each row, and Metropolis steps that tilt them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray, IntArray
from epimend.stats.residual_shape import Shape, draw_shape

Bounds = tuple[FloatArray, FloatArray]
LogDensity = Callable[[FloatArray], FloatArray]

# Local steps keep this much of the current value; they move rows that the outcome pins down.
PERSISTENCE = 0.9
DONORS = 5
GRID = np.linspace(-7, 7, 41)  # in prior SDs


@dataclass(frozen=True)
class Tilt:
    """The log ratio of a density of another shape to the normal one with its mean and SD."""

    shape: Shape  # of residuals over their SD
    mean: FloatArray
    sd: FloatArray

    def __call__(self, values: FloatArray) -> FloatArray:
        z = (values - self.mean) / self.sd
        return self.shape.log_density(z, self.mean) + z * z / 2


@dataclass(frozen=True)
class Normal:
    """Only Metropolis steps heed a ``tilt``."""

    mean: FloatArray
    sd: FloatArray | float
    bounds: Bounds | None = None
    tilt: Tilt | None = None

    def shaped_like(
        self, scores: FloatArray, fitted: FloatArray, rng: np.random.Generator
    ) -> "Normal":
        """With the shape of some standardised residuals at their ``fitted`` values."""
        sd = np.broadcast_to(np.maximum(self.sd, 1e-9), self.mean.shape)
        return replace(self, tilt=Tilt(draw_shape(scores, fitted, rng), self.mean, sd))

    def given(self, recorded: FloatArray, precision: FloatArray) -> "Normal":
        """After seeing a measurement; ``precision`` is zero where there is none."""
        kept = 1 / (1 + precision * self.sd**2)
        mean = recorded + kept * (self.mean - recorded)
        return replace(self, mean=mean, sd=self.sd * np.sqrt(kept))

    def take(self, rows: IntArray) -> "Normal":
        sd = self.sd[rows] if isinstance(self.sd, np.ndarray) else self.sd
        bounds = self.bounds and (self.bounds[0][rows], self.bounds[1][rows])
        tilt = self.tilt and Tilt(self.tilt.shape, self.tilt.mean[rows], self.tilt.sd[rows])
        return Normal(self.mean[rows], sd, bounds, tilt)

    def sample(self, rng: np.random.Generator) -> FloatArray:
        return self.confine(self.mean + self.sd * rng.standard_normal(len(self.mean)), rng)

    def confine(self, draws: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Replace draws outside the bounds with draws from the truncated distribution."""
        if self.bounds is None:
            return draws
        outside = np.flatnonzero((draws <= self.bounds[0]) | (draws >= self.bounds[1]))
        mean, low, high = (x[outside] for x in (self.mean, *self.bounds))
        sd = np.maximum(np.broadcast_to(self.sd, draws.shape)[outside], 1e-6)
        # Work in the lower tail, where the normal distribution function keeps its precision.
        sign = np.where(low - mean > mean - high, -1.0, 1.0)
        ends = special.log_ndtr(np.sort(sign * (np.array([low, high]) - mean) / sd, axis=0))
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


@dataclass(frozen=True)
class Sampled:
    """A distribution known only through its draws."""

    sample: Callable[[np.random.Generator], FloatArray]

    def near(self, current: FloatArray, rng: np.random.Generator) -> FloatArray:
        return self.sample(rng)


@dataclass(frozen=True)
class Categorical:
    log_probabilities: FloatArray  # (levels, n), each row up to a constant

    def sample(self, rng: np.random.Generator) -> FloatArray:
        """Level codes, as floats like every working value."""
        cumulative = np.exp(self.log_probabilities - self.log_probabilities.max(axis=0))
        for level in range(1, len(cumulative)):
            cumulative[level] += cumulative[level - 1]
        passed = cumulative[:-1] <= cumulative[-1] * rng.random(cumulative.shape[1])
        return passed.sum(axis=0, dtype=np.float64)


Predictive = Normal | Sampled | Categorical


def metropolis(
    prior: Normal | Sampled,
    log_likelihood: LogDensity,
    current: FloatArray,
    current_density: FloatArray,
    steps: int,
    rng: np.random.Generator,
) -> tuple[FloatArray, float]:
    """Move every row towards prior times likelihood; also give the first step's acceptance."""
    acceptance = 0.0
    if isinstance(prior, Normal) and prior.tilt:
        current_density = current_density + prior.tilt(current)
        log_likelihood = _tilted(prior, log_likelihood)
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


def _tilted(prior: Normal, log_likelihood: LogDensity) -> LogDensity:
    tilt = prior.tilt
    return log_likelihood if tilt is None else lambda values: log_likelihood(values) + tilt(values)


def in_the_tails(prior: Normal, log_likelihood: LogDensity) -> IntArray:
    """The rows whose outcome pulls them where draws from the prior seldom go."""
    log_likelihood = _tilted(prior, log_likelihood)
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
    log_likelihood = _tilted(prior, log_likelihood)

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
