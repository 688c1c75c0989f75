"""Studies with structure: repeated visits, skipped questions, and validation on other people."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import require_choice
from epimend.imputation.errors import Error
from epimend.simulate.scenarios import ERROR_SD, Rng, binary, hidden, simulated, survival
from epimend.simulate.simulated import Seed, Simulated, random_numbers, require_sizes

VISITS = 5
VALIDATED = 0.15  # the size of another study, as a share of this one's


def structured(name: str, n: int = 2000, *, seed: Seed = None) -> Simulated:
    """One of ``STRUCTURES``, with about ``n`` rows.

    Parameters
    ----------
    name, n
        Which one, and its rows.
    seed
        A number, or a NumPy generator.

    Examples
    --------
    >>> import epimend as em
    >>> made = em.simulate.structured(next(iter(em.simulate.STRUCTURES)), 200, seed=1)
    """
    require_choice("structure", name, STRUCTURES)
    require_sizes(n=n)
    return STRUCTURES[name](n, random_numbers(seed))


def _drop_out(course: str, mixed: bool, n: int, rng: Rng) -> Simulated:
    """A trial that people leave according to their arm and their last value."""
    people = -(-n // VISITS)
    arm, t = binary(np.zeros(people), rng)[:, None], np.arange(VISITS) * np.ones((people, 1))
    if course == "irregular":
        t[:, 1:] += rng.uniform(-0.45, 0.45, (people, VISITS - 1))
    own = rng.normal(size=t.shape)
    if course == "serial":
        for k in range(1, VISITS):
            own[:, k] = 0.8 * own[:, k - 1] + 0.6 * own[:, k]
        own = 2 * own + rng.normal(size=(people, 1))
    else:
        own += rng.normal(0, 2, (people, 1)) + rng.normal(0, 0.7, (people, 1)) * t
    y = own + (0.3 - 0.5 * arm) * t
    leaves = binary(((0.8 - 0.6 * arm) * y - 2).ravel(), rng).reshape(y.shape)
    seen = np.where(np.cumsum(leaves, axis=1) > leaves, np.nan, y)
    complete = {"id": np.repeat(np.arange(people), VISITS), "arm": np.repeat(arm, VISITS)}
    complete |= {"t": t.ravel(), "y": y.ravel()}
    formula = "y ~ arm * t + (1 + t | id)" if mixed else "y ~ arm * t"
    options = {} if mixed else {"cluster": "id"}
    return simulated(formula, {"t": 0.3, "arm:t": -0.5}, complete, {"y": seen.ravel()}, **options)


_MIXED = "y ~ x + baseline + z + (1 | id)"
_EFFECTS = {"x": 0.6, "baseline": 0.6, "z": -0.5}


def _grouped(family: str, size: int, n: int, rng: Rng) -> dict[str, FloatArray]:
    """``x`` varies within people and between them, and ``baseline`` only between."""
    people = -(-n // size)
    person = np.repeat(np.arange(people), size)
    level, baseline, effect = rng.normal(size=(3, people))[:, person]
    z, own = rng.normal(size=(2, len(person)))
    x = 0.6 * level + 0.3 * baseline + 0.3 * z + 0.7 * own
    eta = _EFFECTS["x"] * x + _EFFECTS["baseline"] * baseline + _EFFECTS["z"] * z + effect
    draws = {
        "gaussian": lambda: rng.normal(eta),
        "binomial": lambda: binary(eta - 0.5, rng),
        "poisson": lambda: rng.poisson(np.exp(eta - 0.5)).astype(float),
    }
    return {"id": person, "y": draws[family](), "x": x, "baseline": baseline, "z": z}


def _covariates(family: str, size: int, n: int, rng: Rng) -> Simulated:
    """The gaps depend on ``z`` or on nothing, so that complete cases are valid too."""
    complete = _grouped(family, size, n, rng)
    baseline = complete["baseline"][::size]
    recorded = {
        "x": hidden(complete["x"], 0.7 * complete["z"] - 0.9, rng),
        "baseline": np.repeat(hidden(baseline, 0 * baseline - 1.4, rng), size),
    }
    return simulated(_MIXED, _EFFECTS, complete, recorded, family=family)


def _frailty(size: int, slope: bool, n: int, rng: Rng) -> Simulated:
    """Centres differ in hazard and in exposure, which is noisy, and missing more for the dead."""
    centres = max(-(-n // size), 10)
    centre = np.arange(n) % centres
    level, frailty, tilt = rng.normal(size=(3, centres))[:, centre]
    z, own = rng.normal(size=(2, n))
    x = 0.5 * level + 0.3 * z + 0.8 * own
    outcome = survival((0.6 + 0.25 * tilt * slope) * x - 0.5 * z + 0.6 * frailty, rng)
    reading = hidden(rng.normal(x, ERROR_SD), outcome["died"] + 0.5 * z - 1.5, rng)
    formula = f"Surv(time, died) ~ x + z + (1{' + x' * slope} | centre)"
    complete, truth = {"centre": centre, **outcome, "x": x, "z": z}, {"x": 0.6, "z": -0.5}
    return simulated(formula, truth, complete, {"x": reading}, errors={"x": ERROR_SD})


def _two_factors(nested: bool, n: int, rng: Rng) -> Simulated:
    """People seen in a clinic of their own, or at any. Each covariate differs between clinics."""
    people = -(-n // VISITS)
    clinics, person = max(people // 10, 10), np.repeat(np.arange(people), VISITS)
    clinic = person % clinics if nested else rng.integers(clinics, size=len(person))
    level, baseline, effect = rng.normal(size=(3, people))[:, person]
    usual, care, local = rng.normal(size=(3, clinics))[:, clinic]
    z, own = rng.normal(size=(2, len(person)))
    baseline = 0.7 * (baseline + local) if nested else baseline
    x = 0.4 * level + 0.7 * usual + 0.3 * z + 0.6 * own
    y = binary(0.6 * x + 0.6 * baseline - 0.5 * z + 0.5 * effect + 1.2 * care - 0.5, rng)
    complete = {"id": person, "clinic": clinic, "y": y, "x": x, "baseline": baseline, "z": z}
    recorded = {
        "x": hidden(rng.normal(x, ERROR_SD), y + 0.5 * z - 1.5, rng),
        "baseline": hidden(baseline[::VISITS], np.full(people, -1.4), rng)[person],
    }
    formula = f"y ~ x + baseline + z + {'(1 | clinic/id)' if nested else '(1 | clinic) + (1 | id)'}"
    return simulated(formula, _EFFECTS, complete, recorded, errors={"x": ERROR_SD})


def _skipped(n: int, rng: Rng) -> Simulated:
    """Only smokers are asked how much, and either answer may be missing."""
    z = rng.normal(size=n)
    smoker = binary(z - 0.4, rng)
    cigs = np.where(smoker, rng.gamma(4, 4 * np.exp(0.2 * z)).round() + 1, np.nan)
    y = rng.normal(0.5 * smoker + 0.1 * np.nan_to_num(cigs) + 0.5 * z)
    recorded = {"smoker": hidden(smoker, np.tanh(y - 1) - 1.5, rng)}
    recorded["cigs"] = hidden(cigs, np.tanh(y - 2) - 1.5, rng) + 0 * recorded["smoker"]
    complete = {"y": y, "smoker": smoker, "cigs": cigs, "z": z}
    truth, applies = {"smoker": 0.5, "cigs": 0.1, "z": 0.5}, {"cigs": "smoker == 1"}
    return simulated("y ~ smoker + cigs + z", truth, complete, recorded, applies=applies)


def _readings(numbers: bool, shift: FloatArray, rng: Rng) -> dict[str, FloatArray]:
    """The reading errs alike for everyone, but the true values are shifted for some."""
    z = rng.normal(size=len(shift))
    if numbers:
        x = rng.normal(0.3 * z + shift)
        reading = rng.normal(1 + 0.7 * x, 0.4)
    else:
        x = binary(0.5 * z - 0.5 + shift, rng)
        reading = (rng.random(len(x)) < np.where(x, 0.85, 0.08)).astype(float)
    return {"z": z, "true_x": x, "x": reading}


def _external(numbers: bool, n: int, rng: Rng) -> Simulated:
    other = pd.DataFrame(_readings(numbers, np.ones(max(round(VALIDATED * n), 30)), rng))
    own = _readings(numbers, np.zeros(n), rng)
    y = binary(-0.5 + 0.8 * own["true_x"] - 0.5 * own["z"], rng)
    complete = {"y": y, "x": own["true_x"], "z": own["z"]}
    errors = {"x": Error(gold="true_x", validation=other)}
    return simulated("y ~ x + z", {"x": 0.8, "z": -0.5}, complete, {"x": own["x"]}, errors=errors)


def _one_site(n: int, rng: Rng) -> Simulated:
    site = binary(np.zeros(n), rng)
    own = _readings(True, site, rng)
    y = rng.normal(0.8 * own["true_x"] - 0.5 * own["z"] + 0.5 * site)
    complete = {"y": y, "x": own["true_x"], "z": own["z"], "site": site}
    recorded = {"x": own["x"], "true_x": hidden(own["true_x"], 99 * site + 1.5 - own["x"], rng)}
    truth, errors = {"x": 0.8, "site": 0.5}, {"x": Error(gold="true_x")}
    return simulated("y ~ x + z + site", truth, complete, recorded, errors=errors)


def _spoilt(
    formula: str, complete: dict[str, FloatArray], sign: FloatArray, rng: Rng, **options: str
) -> Simulated:
    """The exposure is noisy, and more often missing where ``sign`` is high."""
    reading = hidden(rng.normal(complete["x"], ERROR_SD), sign - 1.5, rng)
    truth = {"x": 0.7, "z": -0.5}
    return simulated(formula, truth, complete, {"x": reading}, errors={"x": ERROR_SD}, **options)


def _other_family(family: str, n: int, rng: Rng) -> Simulated:
    z = rng.normal(size=n)
    x = rng.normal(0.3 * z)
    eta = 0.7 * x - 0.5 * z
    if family == "ordinal":
        y = np.digitize(rng.logistic(eta), [-1, 0.5, 2]).astype(float)
    else:
        y = rng.poisson(rng.gamma(1.5, np.exp(eta + 0.5) / 1.5)).astype(float)
    return _spoilt("y ~ x + z", {"y": y, "x": x, "z": z}, (y > 1).astype(float), rng, family=family)


def _matched(cases: int, controls: int, n: int, rng: Rng) -> Simulated:
    """Each set is drawn from a neighbourhood of its own, with its own exposures and risk."""
    sets, y = -(-n // (cases + controls)), np.repeat([1.0, 0], [cases, controls])
    # Under a logistic model, normal covariates of cases are those of controls, shifted.
    shift = np.array([[1.09, 0.3], [0.3, 1]]) @ [0.7, -0.5]
    level, z, own = rng.normal(size=(sets, 1)), *rng.normal(size=(2, sets, len(y)))
    x, z = 0.5 * level + 0.3 * z + own + shift[0] * y, z + shift[1] * y
    complete = {"set": np.repeat(np.arange(sets), len(y)), "case": np.tile(y, sets)}
    complete |= {"x": x.ravel(), "z": z.ravel()}
    return _spoilt("case ~ x + z + strata(set)", complete, complete["case"], rng)


STRUCTURES: dict[str, Callable[[int, Rng], Simulated]] = {
    "drop-out": partial(_drop_out, "slopes", False),
    "drop-out-mixed": partial(_drop_out, "slopes", True),
    "drop-out-serial": partial(_drop_out, "serial", False),
    "drop-out-irregular": partial(_drop_out, "irregular", False),
    **{
        f"mixed-{name}-{size}": partial(_covariates, family, size)
        for name, family in (
            ("linear", "gaussian"),
            ("logistic", "binomial"),
            ("poisson", "poisson"),
        )
        for size in (3, 20)
    },
    "frailty": partial(_frailty, 50, False),
    "frailty-slope": partial(_frailty, 100, True),
    "mixed-nested": partial(_two_factors, True),
    "mixed-crossed": partial(_two_factors, False),
    "skipped": _skipped,
    "external": partial(_external, True),
    "external-categories": partial(_external, False),
    "one-site": _one_site,
    "ordinal": partial(_other_family, "ordinal"),
    "negbin": partial(_other_family, "negbin"),
    "matched": partial(_matched, 1, 2),
    "matched-several": partial(_matched, 2, 3),
}
