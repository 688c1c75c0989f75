"""Data of the sizes that the benchmarks time."""

import numpy as np
import pandas as pd

COHORT_FORMULA = "Surv(time, died) ~ log(cd4) + log10(vl) + age + sex + cohort + year"
COHORT_ERRORS = {"log(cd4)": 0.26, "log10(vl)": 0.255}


def cohort(n=29_256, seed=1):
    """Eight columns; 10% of CD4 counts and 60% of viral loads are missing, and both are noisy."""
    rng = np.random.default_rng(seed)
    age, sex = rng.normal(35, 9, n), rng.binomial(1, 0.35, n)
    site, year = rng.integers(1, 5, n), rng.integers(2003, 2011, n)
    cd4 = 4.3 + 0.03 * (year - 2006) - 0.2 * sex + 1.05 * rng.normal(size=n)
    vl = 4.7 - 0.3 * (cd4 - 4.3) + 0.7 * rng.normal(size=n)
    eta = -0.3 * (cd4 - 4.3) + 0.3 * (vl - 4.7) + 0.02 * (age - 35) + 0.2 * sex + 0.1 * site
    death, censoring = rng.exponential(9000 / np.exp(eta)), rng.exponential(800, n)
    data = pd.DataFrame(
        {
            "time": np.ceil(np.minimum(death, censoring)),
            "died": (death < censoring).astype(int),
            "cd4": np.exp(cd4 + 0.26 * rng.normal(size=n)),
            "vl": 10 ** (vl + 0.255 * rng.normal(size=n)),
            "age": age,
            "sex": sex,
            "cohort": site,
            "year": year,
        }
    )
    data.loc[rng.random(n) < 0.1, "cd4"] = np.nan
    data.loc[rng.random(n) < 0.6, "vl"] = np.nan
    return data


def complete_cohort(n=29_256):
    """The cohort with its gaps filled from other rows."""
    gappy = cohort(n)
    return gappy.fillna(gappy.dropna().sample(n, replace=True, random_state=1, ignore_index=True))


def wide(n=10_000, columns=200, seed=1):
    """Complete covariates x0, x1 and so on, and a survival outcome."""
    rng = np.random.default_rng(seed)
    X = 0.6 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, columns))
    death, censoring = rng.exponential(np.exp(X @ rng.normal(0, 0.05, columns))), rng.random(n)
    outcome = {"time": np.minimum(death, censoring), "died": (death < censoring).astype(int)}
    return pd.DataFrame(X).add_prefix("x").assign(**outcome)


def mixed(n=10_000, columns=20, missing=0.15, seed=1):
    """Of every ten columns, six are continuous, two binary, one nominal and one ordinal."""
    rng = np.random.default_rng(seed)
    latent = 0.6 * rng.normal(size=n) + 0.8 * rng.normal(size=(columns, n))
    data = {}
    for k, values in enumerate(latent):
        if k % 10 >= 6:
            cuts = [0.3] if k % 10 < 8 else [-0.7, 0, 0.7]
            values = pd.Categorical(np.array(list("abcd"))[np.searchsorted(cuts, values)])
            values = values.as_ordered() if k % 10 == 9 else values
        data[f"v{k}"] = values
    return pd.DataFrame(data).mask(rng.random((n, columns)) < missing)
