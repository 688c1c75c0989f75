"""The HIV cohort of Schomaker, Hogger, Johnson and others (2015)."""

import numpy as np
import pandas as pd
from scipy import special

from epimend.core.arrays import FloatArray
from epimend.core.errors import OptionError, require_choice
from epimend.simulate.simulated import Seed, Simulated, random_numbers, require_sizes

MECHANISMS = ("early", "late")


def hiv(
    n: int = 5000,
    *,
    effects: tuple[float, float] = (-0.3, 0.3),
    error_sds: tuple[float, float] = (0.26, 0.255),
    assumed_sds: tuple[float, float] | None = None,
    missing: str | float = "early",
    null_covariates: bool = False,
    seed: Seed = None,
) -> Simulated:
    """Survival given log CD4 count and log10 viral load, both mismeasured and missing together.

    Parameters
    ----------
    effects, error_sds
        Log hazard ratios and error SDs of the two markers.
    assumed_sds
        The error SDs that the analyst believes in, if not the true ones.
    missing
        "early" for about 9%, among short follow-up times; "late" among long ones; or a
        proportion missing completely at random.
    null_covariates
        Add four covariates that depend on the markers but have no effect.
    n
        People.
    seed
        A number, or a NumPy generator.

    Examples
    --------
    >>> import epimend as em
    >>> em.simulate.hiv(300, seed=1).formula
    'Surv(time, died) ~ log(cd4) + log10(vl)'
    """
    require_sizes(n=n)
    rng = random_numbers(seed)
    ranks = _clayton(rng, 6 if null_covariates else 2, n)
    markers = np.array([[4.286], [10.76 / np.log(10)]])
    markers = markers + np.array([[1.086], [1.8086 / np.log(10)]]) * special.ndtri(ranks[:2])
    death = rng.standard_exponential(n) / (0.1 * np.exp(np.array(effects) @ markers))
    censoring = rng.standard_exponential(n) / 0.2
    time = np.minimum(death, censoring)
    common = {"time": time, "died": (death < censoring).astype(int)}
    if null_covariates:
        common["z1"] = (ranks[2] > 0.35).astype(int)
        common["z2"] = 1.9 * (-np.log1p(-ranks[3])) ** (1 / 1.75)
        common["z3"] = -np.log1p(-ranks[4])
        common["z4"] = 2 * special.gammaincinv(0.25, ranks[5])
    recorded = markers + np.array(error_sds)[:, None] * rng.standard_normal((2, n))
    recorded[:, rng.random(n) < _chance_missing(missing, time)] = np.nan

    def frame(values: FloatArray) -> pd.DataFrame:
        return pd.DataFrame(common | {"cd4": np.exp(values[0]), "vl": 10 ** values[1]})

    terms = ("log(cd4)", "log10(vl)")
    truth = dict(zip(terms, effects, strict=True)) | dict.fromkeys(list(common)[2:], 0.0)
    formula = f"Surv(time, died) ~ {' + '.join(truth)}"
    errors = dict(zip(terms, assumed_sds or error_sds, strict=True))
    return Simulated(frame(recorded), formula, pd.Series(truth), frame(markers), {"errors": errors})


def _clayton(rng: np.random.Generator, columns: int, n: int) -> FloatArray:
    """Uniform ranks joined by a Clayton copula with parameter 1."""
    return 1 / (1 + rng.standard_exponential((columns, n)) / rng.standard_exponential(n))


def _chance_missing(missing: str | float, time: FloatArray) -> FloatArray | float:
    if isinstance(missing, str):
        require_choice("missing", missing, MECHANISMS)
        return special.expit(1 - 4 * time) if missing == "early" else 1 - 1 / (1 + 0.02 * time**2)
    if not 0 <= missing < 1:
        raise OptionError(f"missing={missing!r} must be a proportion below 1.")
    return missing
