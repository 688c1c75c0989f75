"""Bias and coverage of the cohort analyses against a known truth.

python benchmarks/validity_cohort.py [--runs N] [--workers N] [curve categories updated ...]
"""

import argparse
import time
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

import epimend as em
from epimend.simulate.cohort import CD4_ERROR, SBP_ERROR, SBP_MEAN, SBP_SD, cohort
from epimend.simulate.simulated import Simulated
from epimend.simulate.study import study

M = 10
PRESSURES = [SBP_MEAN - 1.5 * SBP_SD, SBP_MEAN + 1.5 * SBP_SD]
CURVE = "Surv(time, died) ~ pspline(sbp, df=4) + age + male"
CATEGORIES = "Surv(time, died) ~ cut(cd4, [50, 100, 200]) + age + male"
UPDATED = "Surv(start, stop, died) ~ log(cd4) + suppressed + sbp + I(sbp^2) + age + male"
LINKAGE = "Surv(time, died) ~ age + male"
MATCHED = "Surv(time, case) ~ x + z + strata(set)"
SURVIVAL = "survival at 1000 days"


@cache
def population():
    """Where the model is not the simulator's own, the truth is its fit to a million people."""
    people = cohort(1_000_000, seed=0).complete
    curve = em.fit(people, CURVE.replace("pspline(sbp, df=4)", "ns(sbp, df=8)"))
    return {
        "curve": curve.curve("sbp", PRESSURES, SBP_MEAN).table()["estimate"].rename(str),
        "categories": em.fit(people, CATEGORIES).table()["estimate"].filter(like="cd4"),
        "linkage": linkage_estimates(people)["estimate"].drop("age"),
    }


def analysis(data, formula, seed, **options):
    return em.analyze(data, formula, m=M, seed=seed, workers=1, **options)


def curves(simulated, seed):
    data, errors = simulated.data, {"sbp": SBP_ERROR}
    fits = {
        "true values": em.fit(simulated.complete, CURVE),
        "uncorrected": em.fit(data, CURVE),
        "EM-bootstrap": analysis(data, CURVE, seed, errors=errors, method="emb"),
        "corrected": analysis(data, CURVE, seed, errors=errors),
    }
    return {x: fit.curve("sbp", PRESSURES, SBP_MEAN).table().rename(str) for x, fit in fits.items()}


def categories(simulated, seed):
    options = {"errors": {"log(cd4)": CD4_ERROR}}
    return analysis(simulated.data, CATEGORIES, seed, **options).analyses()


def updated(simulated, seed):
    errors = {x: simulated.options["errors"][x] for x in ("log(cd4)", "suppressed")}
    # With exact blood pressure, only the time-updated markers are at fault.
    exact = simulated.complete.groupby("id")["sbp"].first()
    data = simulated.data.assign(sbp=simulated.data["id"].map(exact))
    return analysis(data, UPDATED, seed, errors=errors, cluster="id").analyses()


def linkage_estimates(data, **options):
    survival = em.kaplan_meier(data, "Surv(time, died) ~ 1", times=1000, **options).table()
    return pd.concat([em.fit(data, LINKAGE, **options).table(), survival.set_axis([SURVIVAL])])


def linkage(simulated, seed):
    data = simulated.data
    untraced = data["traced"] == 0
    unknown = data.assign(time=data["time"].mask(untraced), died=data["died"].mask(untraced))
    imputations = em.impute(
        unknown, LINKAGE, last_contact="last_contact", m=M, seed=seed, workers=1
    )
    return {
        "untraced censored": linkage_estimates(data),
        "weighted": linkage_estimates(data, weights="linkage_weight"),
        "untraced imputed": linkage_estimates(imputations),
    }


def matched_sets(sets, seed):
    """Each set has a case and two controls from its own neighbourhood, which shifts x."""
    z = seed.normal(size=(sets, 300))
    x = seed.normal(seed.normal(0, 0.8, (sets, 1)) + 0.4 * z)
    case = 2 + (0.7 * x + 0.5 * z + seed.gumbel(size=x.shape))[:, 2:].argmax(axis=1)
    chosen = np.arange(sets).repeat(3), np.c_[case, 0 * case, 0 * case + 1].ravel()
    complete = pd.DataFrame(
        {"set": chosen[0], "case": chosen[1] > 1, "x": x[chosen], "z": z[chosen]}
    )
    complete["time"] = 1.0
    data = complete.assign(x=seed.normal(complete["x"], 0.5)).mask(
        (seed.random((3 * sets, 1)) < 0.3) & (complete.columns == "x")
    )
    return Simulated(data, MATCHED, pd.Series({"x": 0.7, "z": 0.5}), complete)


def matched(simulated, seed):
    return analysis(simulated.data, MATCHED, seed, errors={"x": 0.5}).analyses()


# Name: analyses, the simulator's options and the number of runs.
DESIGNS = {
    "curve": (curves, {"n": 5000}, 150),
    "categories": (categories, {"n": 5000}, 300),
    "updated": (updated, {"n": 4000, "visits": True}, 100),
    "linkage": (linkage, {"n": 5000, "loss": True}, 500),
    "matched": (matched, {"sets": 1000}, 200),
}


def run(name, runs, workers):
    analyses, options, usual = DESIGNS[name]
    truth = None if name in ("updated", "matched") else population()[name]

    def generator(rng):
        if name == "matched":
            return matched_sets(seed=rng, **options)
        simulated = cohort(seed=rng, **options)
        own = simulated.truth[["log(cd4)", "suppressed"]] if truth is None else truth
        return replace(simulated, truth=own)

    started = time.process_time()
    result = study(generator, {name: analyses}, runs or usual, seed=1, workers=workers, title=name)
    table = result.table()
    shown = table[["truth", "bias", "bias_mcse", "coverage", "failed"]].round(3)
    print(f"\n{result.title}, {time.process_time() - started:.0f} s\n{shown.to_string()}")
    for failure in result.failures["error"].unique()[:3]:
        print(failure)
    if name == "curve":
        totals = table.groupby("analysis", sort=False)[["bias", "truth"]].sum()
        print("Share of the depth lost:", (-totals["bias"] / totals["truth"]).round(3).to_dict())
    if name in ("categories", "updated"):
        corrected, imputed = (table["bias"][f"{name}, {x}"] for x in ("corrected", "imputed"))
        kept = np.abs(corrected / imputed).round(2).to_dict()
        print(f"Share of plain imputation's bias kept (target 0.5 at most): {kept}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(DESIGNS))
    parser.add_argument("--runs", type=int)
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()
    for design in arguments.designs:
        run(design, arguments.runs, arguments.workers)
