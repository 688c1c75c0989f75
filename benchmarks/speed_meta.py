"""Meta-analysis beside metafor. Run: python benchmarks/speed_meta.py"""

import numpy as np
import pandas as pd
from harness import report, run_r, seconds

import epimend as em
from epimend.stats.meta import fit_meta

STUDIES = 30


def univariate(rng: np.random.Generator) -> None:
    v, dose = rng.uniform(0.005, 0.05, STUDIES), rng.normal(size=STUDIES)
    data = pd.DataFrame({"y": rng.normal(0.1 * dose, np.sqrt(v + 0.04)), "v": v, "dose": dose})
    theirs = run_r(
        """
        suppressMessages(library(metafor))
        fit <- function(...) rma(y, v, data = d, test = "adhoc", ...)
        answer(
          pooled = timed(predict(fit())), limits = timed(confint(fit())),
          omitted = timed(leave1out(fit())), regression = timed(fit(mods = ~dose)),
          estimate = unname(coef(fit()))
        )
        """,
        d=data,
    )
    y = data["y"].to_numpy()
    np.testing.assert_allclose(em.meta(y, v).table()["estimate"], theirs["estimate"], atol=1e-4)
    jobs = {
        "pooled": ("REML with a prediction interval", lambda: em.meta(y, v).table()),
        "limits": ("REML with Q-profile limits", lambda: em.meta(y, v).heterogeneity()),
        "omitted": ("Leave-one-out", lambda: em.meta(y, v).leave_one_out()),
        "regression": ("Meta-regression", lambda: em.meta(y, v, moderators=dose).table()),
    }
    for key, (name, job) in jobs.items():
        report(f"{name}, {STUDIES} studies", seconds(job), "metafor", theirs[key], 5)

    variances = np.tile(v, (15, 1))
    estimates = rng.normal(0, np.sqrt(variances + 0.04))
    ours = seconds(lambda: fit_meta(estimates, variances))
    print(f"A batch of 15 REML fits on arrays: {ours:.4g} s (budget 0.001 s)")


def multivariate(rng: np.random.Generator, p: int = 4) -> None:
    correlation = 0.5 + 0.5 * np.eye(p)
    within = rng.uniform(0.01, 0.1, (STUDIES, 1, 1)) * correlation
    y = np.array([rng.multivariate_normal(np.zeros(p), s + 0.1 * correlation) for s in within])
    study, outcome = np.divmod(np.arange(y.size), p)
    theirs = run_r(
        """
        suppressMessages(library(metafor))
        V <- bldiag(lapply(split(within, d$study), as.matrix))
        d$outcome <- factor(d$outcome)
        time <- timed(fit <- rma.mv(
          y, V, mods = ~ outcome - 1, random = ~ outcome | study, struct = "UN", data = d
        ))
        answer(time = time, estimate = unname(coef(fit)))
        """,
        d=pd.DataFrame({"y": y.ravel(), "study": study, "outcome": outcome}),
        within=pd.DataFrame(within.reshape(-1, p)),
    )
    ours = em.meta(y, within).table()
    np.testing.assert_allclose(ours["estimate"], theirs["estimate"], atol=1e-4)
    time = seconds(lambda: em.meta(y, within).table())
    report(f"Multivariate REML, {p} outcomes", time, "metafor", theirs["time"], 5)


if __name__ == "__main__":
    generator = np.random.default_rng(1)
    univariate(generator)
    multivariate(generator)
