"""Times Fine-Gray regression beside cmprsk::crr, and how the competing-risks calls scale.

crr's variance would take it too long on 30,000 rows. There it is timed without one, which ours
always has; the whole fits are compared on 3,000.
"""

import subprocess
import sys
from functools import partial

import numpy as np
from harness import report, run_r, seconds

import epimend as em

ROWS, ROWS_WITH_VARIANCE = 30_000, 3000
FORMULA = "Surv(time, status == 1) ~ x + z"
PEER = """
crr <- function(d, ...) cmprsk::crr(d$time, d$status, d[c("x", "z")], ...)
whole <- system.time(fit <- crr(part))[["elapsed"]]
bare <- system.time(crr(data, variance = FALSE))[["elapsed"]]
answer(whole = whole, bare = bare, coef = unname(fit$coef), se = sqrt(diag(fit$var)))
"""
JOBS = {
    "Fine-Gray": lambda data: em.fit(data, FORMULA, family="fine-gray"),
    "Cumulative incidence": lambda data: em.cumulative_incidence(
        data, "Surv(time, status == 1) ~ I(x > 0)"
    ).table(),
    "Cox fit and absolute risks": lambda data: em.fit(data, FORMULA).predict(
        {"x": [-1, 0, 1], "z": 0}, times=[1, 2]
    ),
}


def cohort(rows):
    return em.simulate.fine_gray(rows, seed=1).complete


def afresh(name, rows):
    """In a process of its own, as the memory that one size frees would speed up the other."""
    command = [sys.executable, __file__, name, str(rows)]
    return float(subprocess.run(command, check=True, capture_output=True).stdout)


def main() -> None:
    few, times = cohort(ROWS), {}
    for name in JOBS:
        times[name], longer = afresh(name, ROWS), afresh(name, 10 * ROWS)
        print(
            f"{name}: {times[name]:.4g} s for {ROWS:,} rows, and {longer / times[name]:.1f} times "
            "that for ten times as many (target at most 13)",
            flush=True,
        )
    part, fit = few[:ROWS_WITH_VARIANCE], JOBS["Fine-Gray"]
    peer, ours = run_r(PEER, data=few, part=part), fit(part)
    report(f"{ROWS:,} rows", times["Fine-Gray"], "crr without its variance", peer["bare"], 50)
    report(f"{len(part):,} rows", seconds(lambda: fit(part)), "crr", peer["whole"], 50)
    gap = np.abs([ours.coef - peer["coef"], ours.se - peer["se"]]) / ours.se
    print(f"Estimates and errors differ by at most {gap.max():.2g} standard errors (target 0.01)")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(seconds(partial(JOBS[sys.argv[1]], cohort(int(sys.argv[2])))))
    else:
        main()
