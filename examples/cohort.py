"""A whole cohort paper, on 29,256 simulated people: python examples/cohort.py [folder] [n]"""

import sys
from pathlib import Path

import numpy as np

import epimend as em
from epimend.simulate.cohort import cohort

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "cohort-results")
folder.mkdir(parents=True, exist_ok=True)
simulated = cohort(
    int(sys.argv[2]) if len(sys.argv) > 2 else 29_256, visits=True, loss=True, seed=1
)
people, visits = simulated.people, simulated.visits
settings = {"m": 10, "seed": 1}

# The traced stand in for everyone who was lost to follow-up.
people["weight"] = em.linkage_weights(people, "traced ~ age + male + year + site", lost="lost")

# Markers at entry: CD4 in categories, and blood pressure as a curve. Both are noisy.
errors = {"log(cd4)": 0.26, "sbp": 8}
baseline = em.analyze(
    people,
    "Surv(time, died) ~ cut(cd4, [50, 100, 200]) + pspline(sbp, df=4) + age + male",
    errors=errors,
    weights="weight",
    **settings,
)
print(baseline.compare(exponentiate=True).filter(like="cd4", axis=0).round(2), end="\n\n")
curve = baseline.curve("sbp", at=[90, 110, 140, 160], ref=125, compare=True)
curve.plot(folder / "curve.png")
print(
    curve, f"True ratios: {np.exp(simulated.sbp_effect(curve.at)).round(2)}", sep="\n", end="\n\n"
)

survival = em.kaplan_meier(
    baseline.imputations, "Surv(time, died) ~ cut(cd4, [50, 100, 200])", weights="weight"
)
survival.plot(folder / "survival.png")
print(survival, end="\n\n")

proportional = baseline.proportional_hazards()
proportional.plot(folder / "proportional-hazards.png")
print(proportional, end="\n\n")

new = {"cd4": [40, 250], "sbp": 125, "age": 35, "male": 1}
risks = baseline.predict(new, times=[182, 365, 730, 1095])
risks.plot(folder / "risks.png")
print(risks, end="\n\n")

# A parametric model, and how far it rests on what was assumed about CD4.
formula = "Surv(time, died) ~ log(cd4) + age + male"
weibull = em.analyze(
    people, formula, family="weibull", errors={"log(cd4)": 0.26}, weights="weight", **settings
)
print(weibull, end="\n\n")
sensitivity = weibull.sensitivity(errors={"log(cd4)": [0.15, 0.26, 0.35]})
sensitivity.plot(folder / "sensitivity.png")
print(sensitivity, end="\n\n")

# Instead of weighting, impute the outcomes of the untraced.
untraced = people["traced"] == 0
unknown = people.assign(time=people["time"].mask(untraced), died=people["died"].mask(untraced))
print(em.analyze(unknown, formula, last_contact="last_contact", **settings), end="\n\n")

# Time-updated markers, which count as missing six months after they were last measured.
rows = em.time_updated(
    people.drop(columns="cd4"), visits, id="id", time="day", stop="time", event="died", gap=182
)
updated = em.analyze(
    rows,
    "Surv(start, stop, died) ~ log(cd4) + suppressed + ns(sbp, df=3) + age + male",
    errors={"log(cd4)": 0.26, "suppressed": em.Error(sensitivity=0.985, specificity=0.985)},
    weights="weight",
    cluster="id",
    **settings,
)
print(updated, f"True ratios:\n{np.exp(simulated.truth).round(2).to_string()}", sep="\n")
