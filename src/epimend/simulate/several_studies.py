"""Individual data from several studies."""

import numpy as np
import pandas as pd
from scipy.special import expit

from epimend.core.errors import OptionError, require_choice
from epimend.simulate.scenarios import binary, hidden, survival
from epimend.simulate.simulated import Seed, Simulated, random_numbers, require_sizes


def meta(
    studies: int = 30,
    size: int = 200,
    *,
    scenario: int = 5,
    unequal: bool = False,
    family: str = "gaussian",
    intercept: float = 0.0,
    seed: Seed = None,
) -> Simulated:
    """After Burgess, White, Resche-Rigon and Wood (2013): half of ``x2`` is missing, given ``x1``.

    Parameters
    ----------
    scenario
        How much differs between studies: 1 the intercept; 2 also the residual SD; 3 the
        correlation of the covariates; 4 the effect of ``x2``; 5 the effect of ``x1``.
    unequal
        Spread the sizes from 5/8 to 11/8 of ``size``.
    family : "gaussian", "binomial" or "cox"
    intercept
        Its mean; -3.3 leaves a logistic study of 200 with about ten events.
    studies, size
        How many studies, and the rows of each.
    seed
        A number, or a NumPy generator.

    Examples
    --------
    >>> import epimend as em
    >>> em.simulate.meta(5, 100, seed=1).formula
    'y ~ x1 + x2'
    """
    require_choice("family", family, ("gaussian", "binomial", "cox"))
    if scenario not in range(1, 6):
        raise OptionError(f"scenario={scenario!r} must be a whole number from 1 to 5.")
    require_sizes(studies=studies, size=size)
    rng = random_numbers(seed)
    sizes = np.rint(size * np.linspace(1 - 0.375 * unequal, 1 + 0.375 * unequal, studies))
    study = np.repeat(np.arange(studies), sizes.astype(int))

    def by_study(mean: float, sd: float, first_scenario: int) -> np.ndarray:
        return mean + sd * (scenario >= first_scenario) * rng.normal(size=studies)[study]

    level = by_study(intercept, 1 if family == "gaussian" else 0.4, 1)
    noise, rho = np.maximum(by_study(1, 0.2, 2), 0.2), np.clip(by_study(0.2, 0.2, 3), -0.9, 0.9)
    x1 = rng.normal(size=len(study))
    x2 = rho * x1 + np.sqrt(1 - rho**2) * rng.normal(size=len(study))
    eta = level + by_study(-0.6, 0.2, 4) * x2 + by_study(0.3, 0.2, 5) * x1
    if family == "cox":
        left, outcome = "Surv(time, died)", survival(eta, rng)
    else:
        y = binary(eta, rng) if family == "binomial" else rng.normal(eta, noise)
        left, outcome = "y", {"y": y}
    complete = pd.DataFrame({"study": study + 1, **outcome, "x1": x1, "x2": x2})
    data, truth = complete.assign(x2=hidden(x2, x1, rng)), pd.Series({"x1": 0.3, "x2": -0.6})
    return Simulated(data, f"{left} ~ x1 + x2", truth, complete, {"study": "study"})


def consortium(
    studies: int = 23,
    n: int = 36_443,
    *,
    unmeasured: int | None = None,
    confounder: str = "binary",
    nuisance: bool = True,
    seed: Seed = None,
) -> Simulated:
    """Shaped like the Stomach cancer Pooling (StoP) project: education and gastric cancer.

    Leaving out the confounder ``hpylori`` moves the log odds ratio of high education from -0.5
    to about -0.7. Effects and prevalences differ between studies.

    Parameters
    ----------
    unmeasured
        How many studies lack the confounder; by default half, rounded down.
    confounder : "binary" or "continuous"
    nuisance
        Whether to add age band, sex, smoking, and fruit and vegetable intake.
    studies, n
        How many studies, and the rows in all.
    seed
        A number, or a NumPy generator.

    Examples
    --------
    >>> import epimend as em
    >>> len(em.simulate.consortium(8, 4000, seed=1).data)
    4000
    """
    require_choice("confounder", confounder, ("binary", "continuous"))
    require_sizes(studies=studies)
    require_sizes(n=n)
    if unmeasured is not None and unmeasured not in range(studies + 1):
        raise OptionError(f"unmeasured={unmeasured!r} must be a whole number from 0 to {studies}.")
    rng = random_numbers(seed)
    shares = rng.uniform(0.4, 1.6, studies)
    study = np.sort(rng.choice(studies, n, p=shares / shares.sum()))

    def by_study(mean: float, sd: float) -> np.ndarray:
        return rng.normal(mean, sd, studies)[study]

    level = np.searchsorted([-0.3, 0.7], by_study(0, 0.3) + rng.normal(size=n))
    propensity = by_study(0.7, 0.4) + by_study(-0.55, 0.08) * level
    if confounder == "binary":
        marker, effect = (rng.random(n) < expit(propensity)).astype(float), by_study(0.85, 0.1)
    else:
        marker, effect = 0.5 * propensity + rng.normal(size=n), by_study(0.4, 0.05)
    eta = by_study(-1.15, 0.3) + effect * marker
    eta += by_study(-0.25, 0.1) * (level == 1) + by_study(-0.5, 0.12) * (level == 2)
    labels = ["low", "intermediate", "high"]
    columns = {"education": pd.Categorical.from_codes(level, labels), "hpylori": marker}
    if nuisance:
        counts = {"age": 5, "sex": 2, "smoking": 5, "diet": 3}
        for (name, count), slope in zip(counts.items(), (0.2, 0.3, 0.08, -0.15), strict=True):
            codes = rng.integers(count, size=n)
            eta += slope * (codes - (count - 1) / 2)
            columns[name] = pd.Categorical.from_codes(codes, [str(k + 1) for k in range(count)])
    complete = pd.DataFrame({"study": study + 1, "case": binary(eta, rng), **columns})
    measuring = studies - (studies // 2 if unmeasured is None else unmeasured)
    data = complete.assign(hpylori=np.where(study < measuring, marker, np.nan))
    truth = pd.Series({"education[intermediate]": -0.25, "education[high]": -0.5})
    return Simulated(data, f"case ~ {' + '.join(columns)}", truth, complete, {"study": "study"})
