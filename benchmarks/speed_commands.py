"""Whole commands, from a new process to printed results, beside Rscript doing the same.

A cold run also compiles the numerical loops, as the first after installing does.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from datasets import COHORT_ERRORS, COHORT_FORMULA, cohort, complete_cohort, mixed
from harness import report, seconds
from speed_imputation import AMELIA

import epimend as em
from epimend.simulate.cohort import TRACING

COMMAND = str(Path(sys.executable).with_name("epimend"))
ERRORS = [x for key, sd in COHORT_ERRORS.items() for x in ("--error", f"{key}={sd}")]
FIXED = ["--m", "20", "--seed", "1"]


def run(*arguments, **environment):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    subprocess.run(arguments, check=True, env=os.environ | environment, **quiet)


def measure(name, *arguments, peer=None):
    """``peer`` is R code, which finds the command's first file as ``d``."""
    with tempfile.TemporaryDirectory() as empty:
        started = time.perf_counter()
        run(COMMAND, *arguments, NUMBA_CACHE_DIR=empty)
        cold = time.perf_counter() - started
    warm = seconds(lambda: run(COMMAND, *arguments))
    print(f"{name}: {warm:.2f} s, cold {cold:.2f} s", flush=True)
    if peer:
        Path("peer.R").write_text(f'd <- read.csv("{arguments[1]}", na.strings = "")\n{peer}')
        theirs = seconds(lambda: run("Rscript", "peer.R", OPENBLAS_NUM_THREADS="1"))
        report(f"  {name}", warm, "Rscript", theirs, 3)


def saved(frame, name="data.csv"):
    frame.to_csv(name, index=False)
    return name


def one_study(n):
    size, peers = f"{n:,} rows", n == 300
    measure(f"check, {size}", "check", saved(cohort(n)))
    analyze = ["analyze", "data.csv", COHORT_FORMULA, *ERRORS, *FIXED]
    amelia = AMELIA + "overimputed(d, sds, 20)" if peers else None
    measure(f"analyze, {size}", *analyze, peer=amelia)
    measure(f"analyze by emb, {size}", *analyze, "--method", "emb", peer=amelia)
    measure(f"analyze with a report, {size}", *analyze, "--report", "report.html")
    coxph = f"library(survival); summary(coxph({COHORT_FORMULA}, d))"
    measure(f"fit, {size}", "fit", saved(complete_cohort(n)), COHORT_FORMULA, peer=coxph)


def other_commands():
    mice = """d[] <- lapply(d, function(x) if (is.character(x)) factor(x) else x)
    write.csv(mice::complete(mice::mice(d, m = 20, maxit = 10), "long"), "out.csv")"""
    impute = ["impute", saved(mixed(300, 10)), *FIXED, "-o", "out.csv"]
    measure("impute, 300 rows by 10", *impute, peer=mice)
    for k in (30, 500):
        simulated = em.simulate.meta(k, seed=1)
        analyze = ["analyze", saved(simulated.data), simulated.formula, "--study", "study", *FIXED]
        measure(f"analyze, {k} studies", *analyze)
    estimates = simulated.complete.groupby("study")["y"].agg(estimate="mean", se="sem")
    metafor = "suppressMessages(library(metafor)); predict(rma(estimate, sei = se, data = d))"
    columns = ["--estimate", "estimate", "--se", "se"]
    measure("meta, 500 studies", "meta", saved(estimates), *columns, peer=metafor)
    measure("pool, m = 500", "pool", "data.csv")
    simulated = em.simulate.consortium(seed=1)
    fpama = ["fpama", saved(simulated.data), simulated.formula, "--study", "study"]
    measure("fpama, 36,443 rows", *fpama)
    simulated = em.simulate.cohort(30_000, visits=True, seed=1)
    files = saved(simulated.people.drop(columns="cd4")), saved(simulated.visits, "visits.csv")
    columns = ["--id", "id", "--time", "day", "--stop", "time", "--event", "died"]
    measure("time-updated, 30,000 people", "time-updated", *files, *columns, "-o", "out.csv")


def longer_commands():
    people = saved(
        em.simulate.cohort(30_000, loss=True, seed=1).data.drop(columns="linkage_weight")
    )
    measure("linkage, 30,000 people", "linkage", people, TRACING, "--lost", "lost", "-o", "out.csv")
    runs = ["--runs", "20", "--seed", "1"]
    measure("simulate, 20 runs", "simulate", "interaction", *runs)
    measure("rehearse, 300 rows, 20 runs", "rehearse", saved(cohort(300)), COHORT_FORMULA, *runs)
    study = em.simulate.dental(children=100, validation_children=60, seed=1)
    validation = ["--validation", saved(study.validation, "checked.csv"), "--truth", "benchmark"]
    misclassified = ["misclassified", saved(study.main), study.formula, *validation, "--seed", "1"]
    measure("misclassified, 100 children", *misclassified)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        print(f"import: {seconds(lambda: run(sys.executable, '-c', 'import epimend')):.2f} s")
        measure("--help", "--help")
        measure("demo", "demo")
        one_study(300)
        one_study(29_256)
        other_commands()
        longer_commands()
