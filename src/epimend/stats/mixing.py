"""Whether short parallel chains have forgotten where they started."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from epimend.core.arrays import BoolArray, FloatArray

FORGOTTEN = 0.1  # a correlation
NEARLY_DETERMINED = 0.15  # the share of a variance that is left
FEWEST_CELLS = 10  # with fewer, chance alone would look like lingering


@dataclass(frozen=True)
class Mixing:
    rhat: FloatArray  # (p,) NaN for a quantity that is not resampled, or with one chain
    drifting: BoolArray  # (p,) the chains are still moving together
    memory: int = 1  # the cycles after which a chain has all but forgotten a state


def mixing(traces: FloatArray, negligible: FloatArray | float = 0.0) -> Mixing:
    """Judge the last two thirds of (chains, cycles, p) traces.

    R-hat is Gelman and Rubin's (1992). It cannot see chains that share their starting error and
    lose it in step, so the two halves of that stretch are compared as well. Chains may differ
    by a ``negligible`` variance.
    """
    chains, cycles, p = traces.shape
    window = traces[:, cycles // 3 :]
    n = window.shape[1]
    if chains < 2 or n < 4:
        return Mixing(np.full(p, np.nan), np.zeros(p, dtype=bool))
    within = window.var(axis=1, ddof=1).mean(axis=0)
    between = window.mean(axis=1).var(axis=0, ddof=1)
    moves = within > 1e-6 * between + 1e-18 * np.abs(window).max(axis=(0, 1)) ** 2
    rhat = np.sqrt((n - 1) / n + between / np.where(moves, within + negligible, np.nan))
    shifts = window[:, n // 2 :].mean(axis=1) - window[:, : n // 2].mean(axis=1)
    by_chance = special.stdtrit(chains - 1, 1 - 0.01 / p) * shifts.std(axis=0, ddof=1) / chains**0.5
    matters = 0.25 * np.sqrt(within + between + negligible)
    drifting = moves & (np.abs(shifts.mean(axis=0)) > np.maximum(by_chance, matters))
    jumps = (np.diff(window, axis=1) ** 2).mean(axis=(0, 1))[moves] / (within + between)[moves]
    correlation = np.clip(1 - jumps.min(initial=2) / 2, 0.2, 0.999)
    # A slow part can hide behind noise from one cycle to the next, but not in the time to mix.
    memory = np.clip(np.log(FORGOTTEN) / np.log(correlation), cycles / 8, cycles / 3)
    return Mixing(rhat, drifting, int(np.ceil(memory)))


def lingers(earlier: FloatArray, now: FloatArray) -> bool:
    """Whether (chains, cells) values are still far nearer their own past than each other.

    Chains that leave from one point and creep can agree on a mean by chance, but not in each cell.
    """
    before, after = (x.var(axis=0, ddof=1).mean() for x in (earlier, now))
    # Mixed chains give 1, and a random walk 0.2; or 2 and 1, if all were at one point before.
    least = 0.4 if np.ptp(earlier, axis=0).any() else 1.5
    moves = np.mean((now - earlier) ** 2)
    return now.shape[1] >= FEWEST_CELLS and bool(moves < least * (before + after))


def near_determinants(own: FloatArray, others: dict[str, FloatArray]) -> list[str]:
    """Of some named (k, n) columns, those by which the rest all but determine ``own``."""

    def left(names: list[str]) -> float:
        X = np.vstack([np.ones(own.shape[1]), *(others[name] for name in names)]).T
        residuals = own.T - X @ np.linalg.lstsq(X, own.T)[0]
        return float((residuals.var(axis=0) / (own.var(axis=1) + 1e-300)).min())

    needed = list(others)
    if (least := left(needed)) > NEARLY_DETERMINED:
        return []
    for name in list(needed):
        if left(rest := [x for x in needed if x != name]) < 1.25 * least + 1e-9:
            needed = rest
    return needed
