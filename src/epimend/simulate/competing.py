"""A cohort in which another event competes with the one of interest."""

import numpy as np

from epimend.simulate.scenarios import ERROR_SD, _exposure, hidden, simulated
from epimend.simulate.simulated import Seed, Simulated, random_numbers, require_sizes

EFFECTS = {"x": 0.5, "z": -0.3}
LIFETIME_RISK = 0.4  # where both covariates are zero


def fine_gray(n: int = 2000, *, seed: Seed = None) -> Simulated:
    """A cohort with proportional subdistribution hazards, after Fine and Gray (1999).

    Neither cause's own hazards are then proportional, as imputation takes them to be. The exposure
    ``x`` is noisy, and missing more often in those with the event.

    Parameters
    ----------
    n
        People.
    seed
        Makes the result repeatable.

    Examples
    --------
    >>> import epimend as em
    >>> em.simulate.fine_gray(200, seed=1).formula
    'Surv(time, status == 1) ~ x + z'
    """
    require_sizes(n=n)
    rng = random_numbers(seed)
    x, z, reading = _exposure(n, rng)
    ratio = np.exp(EFFECTS["x"] * x + EFFECTS["z"] * z)
    # The risk by t is 1 - (1 - LIFETIME_RISK * (1 - exp(-t))) ^ ratio.
    share = (1 - rng.random(n) ** (1 / ratio)) / LIFETIME_RISK
    first = share < 1
    other = rng.exponential(np.exp(-0.3 * x - 0.3 * z))
    time = np.where(first, -np.log1p(-share * first), other)
    censoring = rng.uniform(0.2, 4, n)
    status = np.where(time < censoring, 2 - first, 0)
    complete = {"time": np.minimum(time, censoring), "status": status, "x": x, "z": z}
    recorded = {"x": hidden(reading, -1.3 + 0.8 * (status == 1) + 0.5 * z, rng)}
    options = {"family": "fine-gray", "errors": {"x": ERROR_SD}}
    return simulated("Surv(time, status == 1) ~ x + z", EFFECTS, complete, recorded, **options)
