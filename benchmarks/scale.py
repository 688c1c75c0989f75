"""Time and memory on inputs of other shapes, each in a fresh process; and start-up times."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from datasets import COHORT_ERRORS, COHORT_FORMULA, cohort, mixed
from harness import peak_megabytes

import epimend as em


def on_cohort(n, **options):
    data = cohort(n).assign(sd=np.random.default_rng(1).uniform(0.1, 0.4, n))
    options = {"errors": COHORT_ERRORS, "m": 20} | options
    return lambda: em.analyze(data, COHORT_FORMULA, seed=1, workers=1, **options)


def on_mixed(n, columns, **options):
    data = mixed(n, columns)
    return lambda: em.impute(data, seed=1, **{"workers": 1} | options)


def on_studies(studies, extra="", **options):
    simulated = em.simulate.meta(studies, seed=1, **options)
    formula = simulated.formula + extra
    return lambda: em.analyze(simulated.data, formula, study="study", m=20, seed=1, workers=1)


CASES = {
    "cohort of 300": lambda: on_cohort(300),
    "cohort of 29,256": lambda: on_cohort(29_256),
    "cohort of 292,560": lambda: on_cohort(292_560),
    "emb, 29,256": lambda: on_cohort(29_256, method="emb"),
    "emb, 292,560": lambda: on_cohort(292_560, method="emb"),
    "emb, per-row SDs, 29,256": lambda: on_cohort(29_256, method="emb", errors={"log(cd4)": "sd"}),
    "emb, per-row SDs, 292,560": lambda: on_cohort(
        292_560, method="emb", errors={"log(cd4)": "sd"}
    ),
    "chained, 10,000 by 20, m=5": lambda: on_mixed(10_000, 20, m=5),
    "chained, 100,000 by 20, m=5": lambda: on_mixed(100_000, 20, m=5),
    "chained, 2,000 by 200, m=1, 10 cycles": lambda: on_mixed(2000, 200, m=1, cycles=10),
    "emb, 2,000 by 200, m=5": lambda: on_mixed(2000, 200, m=5, method="emb"),
    "emb, 1,000,000 by 20, m=20": lambda: on_mixed(1_000_000, 20, m=20, method="emb"),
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


def start_up() -> None:
    def wall(label, *arguments, repeats=5, env=os.environ):
        times = []
        for _ in range(repeats):
            started = time.perf_counter()
            subprocess.run(arguments, check=True, stdout=subprocess.DEVNULL, env=env)
            times.append(time.perf_counter() - started)
        print(f"{label}: {np.median(times):.2f} s", flush=True)

    command = str(Path(sys.executable).with_name("epimend"))
    wall("import epimend", sys.executable, "-c", "import epimend")
    wall("epimend --help", command, "--help")
    with tempfile.TemporaryDirectory() as folder:
        cold = os.environ | {"NUMBA_CACHE_DIR": folder}
        wall("epimend demo, first run", command, "demo", repeats=1, env=cold)
        wall("epimend demo", command, "demo", repeats=3)
        errors = [x for key, sd in COHORT_ERRORS.items() for x in ("--error", f"{key}={sd}")]
        for n in (300, 29_256):
            cohort(n).to_csv(file := f"{folder}/cohort.csv", index=False)
            arguments = ["analyze", file, COHORT_FORMULA, *errors, "--m", "20", "--seed", "1"]
            wall(f"epimend analyze, {n:,} rows, m=20", command, *arguments, repeats=3)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure(sys.argv[1])
    else:
        start_up()
        for name in CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
