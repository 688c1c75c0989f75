"""Times Fine-Gray regression beside cmprsk::crr, and how the competing-risks calls scale.

crr's cost grows at least as the square of the rows, so it runs once. Give a number of rows for a
quicker comparison: python benchmarks/speed_competing.py 5000
"""

import sys

import numpy as np
from harness import report, run_r, seconds

import epimend as em

ROWS = int(sys.argv[1]) if len(sys.argv) > 1 else 30_000
FORMULA = "Surv(time, status == 1) ~ x + z"
PEER = """
took <- system.time(fit <- cmprsk::crr(data$time, data$status, data[c("x", "z")]))[["elapsed"]]
answer(seconds = took, coef = unname(fit$coef), se = sqrt(diag(fit$var)))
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


def main() -> None:
    few, many = (em.simulate.fine_gray(n, seed=1).complete for n in (ROWS, 10 * ROWS))
    times = {}
    for name, job in JOBS.items():
        times[name], longer = (
            seconds(lambda data=data, job=job: job(data)) for data in (few, many)
        )
        print(
            f"{name}: {times[name]:.4g} s for {ROWS:,} rows, and {longer / times[name]:.1f} times "
            "that for ten times as many (target at most 13)",
            flush=True,
        )
    peer, ours = run_r(PEER, data=few), JOBS["Fine-Gray"](few)
    report(f"Fine-Gray, {ROWS:,} rows", times["Fine-Gray"], "crr", peer["seconds"], 50)
    gap = np.abs([ours.coef - peer["coef"], ours.se - peer["se"]]) / ours.se
    print(f"Estimates and errors differ by at most {gap.max():.2g} standard errors (target 0.01)")


if __name__ == "__main__":
    main()
