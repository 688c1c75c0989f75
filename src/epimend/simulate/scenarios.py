"""Single studies, each built to defeat one shortcut in imputation."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from epimend.analysis.fitting import fit
from epimend.core.arrays import FloatArray
from epimend.core.errors import require_choice
from epimend.imputation.errors import Error
from epimend.simulate.simulated import Seed, Simulated, random_numbers, require_sizes

ERROR_SD = 0.5  # a reliability of 0.8
Rng = np.random.Generator


def scenario(name: str, n: int = 2000, *, seed: Seed = None) -> Simulated:
    """One of ``SCENARIOS``. The exposure ``x`` is standard normal, if not binary or skewed.

    Parameters
    ----------
    name, n
        Which one, and its rows.
    seed
        A number, or a NumPy generator.

    Examples
    --------
    >>> import epimend as em
    >>> len(em.simulate.scenario("gold", 200, seed=1).data)
    200
    """
    require_choice("scenario", name, SCENARIOS)
    require_sizes(n=n)
    return SCENARIOS[name](n, random_numbers(seed))


def survival(eta: FloatArray, rng: Rng) -> dict[str, FloatArray]:
    """Exponential times, of which about half are censored."""
    death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(1, len(eta))
    return {"time": np.minimum(death, censoring), "died": (death < censoring).astype(float)}


def binary(eta: FloatArray, rng: Rng) -> FloatArray:
    return (rng.random(len(eta)) < expit(eta)).astype(float)


def hidden(values: FloatArray, log_odds: FloatArray, rng: Rng) -> FloatArray:
    return np.where(binary(log_odds, rng), np.nan, values)


def _exposure(n: int, rng: Rng) -> tuple[FloatArray, FloatArray, FloatArray]:
    """The exposure, a covariate correlated 0.3 with it, and a noisy reading."""
    z = rng.normal(size=n)
    x = 0.3 * z + np.sqrt(1 - 0.3**2) * rng.normal(size=n)
    return x, z, x + ERROR_SD * rng.normal(size=n)


def simulated(
    formula: str, truth: Any, complete: dict, recorded: dict, **options: Any
) -> Simulated:
    data = pd.DataFrame(complete | recorded)
    return Simulated(data, formula, pd.Series(truth), pd.DataFrame(complete), options)


def _curve(n: int, rng: Rng) -> Simulated:
    x, _, reading = _exposure(n, rng)
    g = binary(np.zeros(n), rng)
    y = 0.5 * x + 0.5 * x**2 - 0.6 * x * g + rng.normal(size=n)
    truth = {"x": 0.5, "I(x^2)": 0.5, "x:g": -0.6}
    recorded = {"x": hidden(reading, -1.3 + 0.4 * y, rng)}
    complete = {"y": y, "x": x, "g": g}
    return simulated("y ~ x * g + I(x^2)", truth, complete, recorded, errors={"x": ERROR_SD})


def _interaction(n: int, rng: Rng) -> Simulated:
    x, z, reading = _exposure(n, rng)
    g = binary(z, rng)
    y = binary(-0.5 + 0.8 * x + 0.5 * g - 0.7 * x * g, rng)
    truth = {"x": 0.8, "g": 0.5, "x:g": -0.7}
    recorded = {"x": hidden(reading, -1.5 + y, rng)}
    return simulated("y ~ x * g", truth, {"y": y, "x": x, "g": g}, recorded, errors={"x": ERROR_SD})


def _cox_quadratic(n: int, rng: Rng) -> Simulated:
    x, z, reading = _exposure(n, rng)
    complete = survival(-0.3 + 0.3 * x + 0.3 * x**2 + 0.3 * z, rng) | {"x": x, "z": z}
    truth = {"x": 0.3, "I(x^2)": 0.3, "z": 0.3}
    recorded = {"x": hidden(reading, -1.5 + complete["died"], rng)}
    formula = "Surv(time, died) ~ x + I(x^2) + z"
    return simulated(formula, truth, complete, recorded, errors={"x": ERROR_SD})


def _logistic(n: int, rng: Rng) -> tuple[dict, FloatArray]:
    x, z, reading = _exposure(n, rng)
    return {"y": binary(-0.5 + 0.8 * x - 0.5 * z, rng), "x": x, "z": z}, reading


_LOGISTIC = ("y ~ x + z", {"x": 0.8, "z": -0.5})


def _replicates(n: int, rng: Rng) -> Simulated:
    complete, reading = _logistic(n, rng)
    again = np.where(rng.random(n) < 0.1, complete["x"] + ERROR_SD * rng.normal(size=n), np.nan)
    errors = {"x": Error(replicates="x2")}
    return simulated(*_LOGISTIC, complete, {"x": reading, "x2": again}, errors=errors)


def _gold(n: int, rng: Rng) -> Simulated:
    complete, reading = _logistic(n, rng)
    biased = 1 + 0.7 * reading
    recorded = {"x": biased, "true_x": hidden(complete["x"], 2 - 0.7 * biased, rng)}
    return simulated(*_LOGISTIC, complete, recorded, errors={"x": Error(gold="true_x")})


def _detection_limit(n: int, rng: Rng) -> Simulated:
    complete, _ = _logistic(n, rng)
    return simulated(
        *_LOGISTIC, complete, {"x": np.maximum(complete["x"], -0.5)}, limits={"x": -0.5}
    )


def _misread(n: int, rng: Rng) -> tuple[dict, FloatArray]:
    z = rng.normal(size=n)
    x = binary(-0.5 + 0.5 * z, rng)
    reading = (rng.random(n) < np.where(x, 0.85, 0.08)).astype(float)
    return {"y": binary(-0.7 + 0.8 * x - 0.5 * z, rng), "x": x, "z": z}, reading


def _misclassified(n: int, rng: Rng) -> Simulated:
    complete, reading = _misread(n, rng)
    errors = {"x": Error(sensitivity=0.85, specificity=0.92)}
    return simulated(*_LOGISTIC, complete, {"x": reading}, errors=errors)


def _validated(n: int, rng: Rng) -> Simulated:
    complete, reading = _misread(n, rng)
    recorded = {"x": reading, "true_x": hidden(complete["x"], 1.2 - reading, rng)}
    return simulated(*_LOGISTIC, complete, recorded, errors={"x": Error(gold="true_x")})


def _auxiliary(n: int, rng: Rng) -> Simulated:
    """The auxiliary variable follows both exposure and outcome, and drives the missingness."""
    complete, _ = _logistic(n, rng)
    marker = complete["x"] + complete["y"] + rng.normal(size=n)
    recorded = {"x": hidden(complete["x"], marker - 0.8, rng), "marker": marker}
    return simulated(*_LOGISTIC, complete, recorded, auxiliary=["marker"])


_CATEGORIES = "Surv(time, died) ~ cut(x, [-0.7, 0, 0.7]) + z"


def _smooth_hazard(n: int, rng: Rng) -> tuple[dict, FloatArray]:
    x, z, reading = _exposure(n, rng)
    return survival(-0.5 * x + 0.3 * z, rng) | {"x": x, "z": z}, reading


@cache
def _category_truth() -> pd.Series:
    """What categories of the error-free marker give, in a cohort too large for chance to matter."""
    everyone = pd.DataFrame(_smooth_hazard(2_000_000, np.random.default_rng(0))[0])
    return fit(everyone, _CATEGORIES).table()["estimate"].drop("z")


def _categories(n: int, rng: Rng) -> Simulated:
    complete, reading = _smooth_hazard(n, rng)
    recorded = {"x": hidden(reading, -2 + complete["died"], rng)}
    return simulated(_CATEGORIES, _category_truth(), complete, recorded, errors={"x": ERROR_SD})


def _skewed(n: int, rng: Rng) -> Simulated:
    """The exposure has a long left tail, which no log or root removes."""
    normal, z, _ = _exposure(n, rng)
    x = 1.5 * (1.2 - np.exp(0.6 * normal))
    y = binary(-0.5 + 0.8 * x - 0.5 * z, rng)
    return simulated(
        *_LOGISTIC, {"y": y, "x": x, "z": z}, {"x": hidden(x, -1 + y * (1.5 + z), rng)}
    )


def _skewed_outcome(n: int, rng: Rng) -> Simulated:
    x, z, _ = _exposure(n, rng)
    y = 0.5 * x + 0.2 * x**2 + rng.exponential(1.5, n)
    recorded = {"x": hidden(x, -1.5 + 0.4 * y, rng)}
    return simulated(
        "y ~ x + I(x^2)", {"x": 0.5, "I(x^2)": 0.2}, {"y": y, "x": x, "z": z}, recorded
    )


def _change(n: int, rng: Rng) -> Simulated:
    x, z, _ = _exposure(n, rng)
    y = 0.6 * x + 0.5 * z + rng.normal(size=n)
    recorded = {"x": hidden(x, -0.7 + y, rng)}
    return simulated("I(y - x) ~ x + z", {"x": -0.4, "z": 0.5}, {"y": y, "x": x, "z": z}, recorded)


def _risk_ratio(n: int, rng: Rng) -> Simulated:
    """Poisson regression of a common binary outcome, with sandwich standard errors."""
    x, z, _ = _exposure(n, rng)
    y = (rng.random(n) < 0.25 * np.exp(0.3 * x - 0.2 * z)).astype(float)
    complete = {"y": y, "x": x, "z": z, "id": np.arange(n)}
    recorded = {"x": hidden(x, -1 + y * (1.5 + z), rng)}
    truth = {"x": 0.3, "z": -0.2}
    return simulated("y ~ x + z", truth, complete, recorded, family="poisson", cluster="id")


def _competing(n: int, rng: Rng) -> Simulated:
    """The exposure also hastens a competing event, and more often goes missing in survivors."""
    x, z, _ = _exposure(n, rng)
    times = rng.exponential(np.exp([0 * x, -0.5 * x - 0.3 * z, -x]))
    complete = {"time": times.min(axis=0), "status": times.argmin(axis=0), "x": x, "z": z}
    recorded = {"x": hidden(x, -1.3 + 2 * complete["time"], rng)}
    return simulated("Surv(time, status == 1) ~ x + z", {"x": 0.5, "z": 0.3}, complete, recorded)


SCENARIOS: dict[str, Callable[[int, Rng], Simulated]] = {
    "curve": _curve,
    "interaction": _interaction,
    "cox-quadratic": _cox_quadratic,
    "replicates": _replicates,
    "gold": _gold,
    "detection-limit": _detection_limit,
    "misclassified": _misclassified,
    "validated": _validated,
    "auxiliary": _auxiliary,
    "categories": _categories,
    "skewed": _skewed,
    "skewed-outcome": _skewed_outcome,
    "change": _change,
    "risk-ratio": _risk_ratio,
    "competing": _competing,
}
