"""Time and memory on inputs of other shapes, each in a fresh process."""

import subprocess
import sys
import time

import numpy as np
from datasets import COHORT_ERRORS, COHORT_FORMULA, cohort, mixed
from harness import peak_megabytes

import epimend as em


def on_cohort(n, **options):
    data = cohort(n).assign(sd=np.random.default_rng(1).uniform(0.1, 0.4, n))
    options = {"errors": COHORT_ERRORS, "m": 20, "workers": 1} | options
    return lambda: em.analyze(data, COHORT_FORMULA, seed=1, **options)


def on_mixed(n, columns, **options):
    data = mixed(n, columns)
    return lambda: em.impute(data, seed=1, **{"m": 20, "workers": 1} | options)


def on_studies(studies, extra="", **options):
    simulated = em.simulate.meta(studies, seed=1, **options)
    formula = simulated.formula + extra
    return lambda: em.analyze(simulated.data, formula, study="study", m=20, seed=1, workers=1)


CASES = {
    "cohort of 300": lambda: on_cohort(300),
    "cohort of 29,256": lambda: on_cohort(29_256),
    "cohort of 292,560": lambda: on_cohort(292_560),
    "cohort of 29,256, 10 cycles": lambda: on_cohort(29_256, cycles=10),
    "cohort of 292,560, 10 cycles": lambda: on_cohort(292_560, cycles=10),
    "cohort of 29,256, all cores": lambda: on_cohort(29_256, workers=None),
    "cohort of 292,560, all cores": lambda: on_cohort(292_560, workers=None),
    "emb, 29,256": lambda: on_cohort(29_256, method="emb"),
    "emb, 292,560": lambda: on_cohort(292_560, method="emb"),
    "emb, per-row SDs, 29,256": lambda: on_cohort(29_256, method="emb", errors={"log(cd4)": "sd"}),
    "emb, per-row SDs, 292,560": lambda: on_cohort(
        292_560, method="emb", errors={"log(cd4)": "sd"}
    ),
    "chained, 10,000 by 20, m=2, 10 cycles": lambda: on_mixed(10_000, 20, m=2, cycles=10),
    "chained, 100,000 by 20, m=2, 10 cycles": lambda: on_mixed(100_000, 20, m=2, cycles=10),
    "chained, 2,000 by 200, m=1, 10 cycles": lambda: on_mixed(2000, 200, m=1, cycles=10),
    "emb, 2,000 by 200, m=5": lambda: on_mixed(2000, 200, m=5, method="emb"),
    "emb, 1,000,000 by 20, m=20, all cores": lambda: on_mixed(
        10**6, 20, method="emb", workers=None
    ),
    "chained, 1,000,000 by 20, m=20, all cores": lambda: on_mixed(10**6, 20, workers=None),
    "500 studies, two stages": lambda: on_studies(500),
    "500 studies, stratified": lambda: on_studies(500, " + C(study)"),
    "500 studies, mixed": lambda: on_studies(500, " + (1 + x2 | study)"),
    "500 sparse logistic studies": lambda: on_studies(500, family="binomial", intercept=-3.3),
}


def measure(name: str) -> None:
    on_cohort(300, m=2)()  # loads the libraries and the compiled kernels
    idle, job = peak_megabytes(), CASES[name]()
    started = time.perf_counter()
    job()
    elapsed, peak = time.perf_counter() - started, peak_megabytes()
    print(f"{name}: {elapsed:.3g} s, {peak:,.0f} MB ({peak - idle:,.0f} above idle)", flush=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1])
    else:
        for name in CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
