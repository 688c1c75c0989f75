"""A stratified, clustered survey whose weights matter, with a noisy and incomplete exposure."""

from functools import cache

import numpy as np
import pandas as pd

from epimend.analysis.fitting import fit
from epimend.core.arrays import FloatArray
from epimend.simulate.scenarios import Rng, binary, hidden, simulated
from epimend.simulate.simulated import Seed, Simulated, random_numbers, require_sizes

STRATA, UNITS = 15, 3
ERROR_SD = 0.5
FORMULA = "y ~ x + z"


def survey(n: int = 3000, *, seed: Seed = None) -> Simulated:
    """About ``n`` people in 15 strata of 3 sampling units, which are numbered within them.

    A minority, in whom ``x`` is higher and matters more, is oversampled; only the weights tell of
    it. The truth is the logistic model's coefficients in the whole population.

    Parameters
    ----------
    n
        About how many people are sampled.
    seed
        Makes the result repeatable.

    Examples
    --------
    >>> import epimend as em
    >>> em.simulate.survey(500, seed=1).options["survey_strata"]
    'stratum'
    """
    require_sizes(n=n)
    rng = random_numbers(seed)
    people = _population(UNITS, -(-8 * n // (3 * STRATA * UNITS)), rng)
    chance = np.where(people.pop("minority"), 0.75, 0.25) * (0.8 + 0.2 * (people["stratum"] % 3))
    drawn = rng.random(len(chance)) < chance
    complete = {name: values[drawn] for name, values in (people | {"weight": 1 / chance}).items()}
    x = hidden(rng.normal(complete["x"], ERROR_SD), complete["y"] - 1.5, rng)
    design = {"weights": "weight", "cluster": "unit", "survey_strata": "stratum"}
    return simulated(FORMULA, _truth(), complete, {"x": x}, errors={"x": ERROR_SD}, **design)


def _population(units: int, size: int, rng: Rng) -> dict[str, FloatArray]:
    unit = np.repeat(np.arange(STRATA * units), size)
    stratum = unit // units
    level = np.linspace(-0.5, 0.5, STRATA)[stratum]
    of_x, of_y = rng.normal(0, 0.25, (2, STRATA * units))[:, unit]
    minority, z = (rng.random(len(unit)) < 0.25) * 1.0, rng.normal(size=len(unit))
    x = rng.normal(level + of_x + 0.5 * minority + 0.3 * z, 0.85)
    y = binary(-1 + level + of_y + (0.4 + 0.4 * minority) * x + 0.4 * minority - 0.5 * z, rng)
    return {
        "stratum": stratum + 1, "unit": unit % units + 1, "minority": minority, "y": y, "x": x,
        "z": z,
    }  # fmt: skip


@cache
def _truth() -> pd.Series:
    everyone = pd.DataFrame(_population(100_000, 1, np.random.default_rng(0)))
    return fit(everyone, FORMULA).table()["estimate"].drop("Intercept")
