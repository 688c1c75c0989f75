"""Repeated visits in the Mayo Clinic's trial in primary biliary cirrhosis.

    python examples/pbcseq.py pbcseq.csv [folder]

R writes the file: write.csv(survival::pbcseq, "pbcseq.csv", row.names = FALSE). The error SD of
bilirubin is an assumption made for this example, which is why it is varied below.
"""

import sys
from pathlib import Path

import epimend as em

if len(sys.argv) < 2:
    sys.exit(__doc__)
visits = em.read(sys.argv[1])
folder = Path(sys.argv[2] if len(sys.argv) > 2 else "pbcseq-results")
folder.mkdir(parents=True, exist_ok=True)
entry = visits[visits["day"] == 0]
settings = {"errors": {"log(bili)": 0.2}, "m": 20, "seed": 1}

# Markers at entry.
outcome = "Surv(futime, status == 2)"
baseline = em.analyze(entry, f"{outcome} ~ log(bili) + log(chol) + albumin + age", **settings)
print(baseline, baseline.proportional_hazards(), sep="\n\n", end="\n\n")

survival = em.kaplan_meier(baseline.imputations, f"{outcome} ~ cut(bili, [1, 3])")
survival.plot(folder / "survival.png")
new = {"bili": [1, 5], "chol": 300, "albumin": 3.5, "age": 50}
print(survival, baseline.predict(new, times=[730, 1826]), sep="\n\n", end="\n\n")

by_error = baseline.sensitivity(errors={"log(bili)": [0.1, 0.2, 0.3, 0.4]})
by_error.plot(folder / "error.png")
by_shift = baseline.sensitivity(shifts={"log(chol)": [-2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2]})
by_shift.plot(folder / "shift.png")
print(by_error, by_shift, sep="\n\n", end="\n\n")

# Markers as last measured, for up to 400 days.
rows = em.time_updated(
    entry[["id", "futime", "status", "age"]],
    visits,
    id="id",
    time="day",
    stop="futime",
    event="status == 2",
    markers=["bili", "albumin"],
    gap=400,
)
formula = "Surv(start, stop, event) ~ pspline(log(bili), df=3) + albumin + age"
curve = em.analyze(rows, formula, cluster="id", **settings).curve("bili", ref=1, compare=True)
curve.plot(folder / "curve.png")
print(curve)
