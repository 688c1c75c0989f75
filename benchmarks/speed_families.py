"""Ordinal, negative binomial and conditional logistic regression beside R, on 30,000 rows."""

from functools import partial

import numpy as np
import pandas as pd
from harness import report, run_r, seconds

import epimend as em

RIGHT = " + ".join(f"x{k}" for k in range(8))
JOBS = {
    "ordinal": (f"grade ~ {RIGHT}", f"MASS::polr(factor(grade) ~ {RIGHT}, d, Hess = TRUE)"),
    "negbin": (f"count ~ {RIGHT}", f"MASS::glm.nb(count ~ {RIGHT}, d)"),
    "clogit": (f"case ~ {RIGHT} + strata(set)", f"clogit(case ~ {RIGHT} + strata(set), d)"),
}


def simulated(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    data = pd.DataFrame(rng.normal(size=(n, 8))).add_prefix("x")
    eta = 0.5 * data["x0"] - 0.3 * data["x1"]
    utility = rng.gumbel(eta).reshape(-1, 4)
    return data.assign(
        grade=np.digitize(rng.logistic(eta), [-1.5, -0.5, 0.5, 2]),
        count=rng.poisson(rng.gamma(1.5, np.exp(eta))),
        set=np.arange(n) // 4,
        case=1 * (utility == utility.max(axis=1, keepdims=True)).ravel(),
    )


def main() -> None:
    data, larger = simulated(30_000), simulated(300_000)
    for family, (formula, call) in JOBS.items():
        fit = partial(em.fit, formula=formula, family=family)
        ours, more = (seconds(partial(fit, table)) for table in (data, larger))
        script = f"library(survival); took <- timed(fit <- {call})"
        theirs = run_r(f"{script}; answer(took = took, coef = coef(fit))", d=data)
        report(family, ours, call.split("(")[0], theirs["took"], 5)
        found = fit(data)
        distance = np.abs((found.coef - theirs["coef"]) / found.se).max()
        print(f"  {distance:.1g} SE apart; ten times the rows cost {more / ours:.1f} times as much")


if __name__ == "__main__":
    main()
