"""Times the cohort features beside R's survival, and the time-updated analysis beside Amelia."""

import json
import resource
import subprocess
import sys
import time

from datasets import COHORT_FORMULA, complete_cohort
from datasets import cohort as baseline_cohort
from harness import report, run_r, seconds

import epimend as em
from epimend.simulate.cohort import VISIT_DAYS, cohort

PEOPLE, VISITS = 30_000, 150_000
TIMES = [182, 365, 730, 1095]
SPLINE = "Surv(time, died) ~ pspline(log(cd4), df=4) + log10(vl) + age + sex + cohort + year"
GROUPS = "Surv(time, died) ~ cut(cd4, c(0, 25, 50, 100, 200, Inf))"
UPDATED = "Surv(start, stop, died) ~ log(cd4) + suppressed + age + male + site + year"

PEERS = f"""
suppressMessages({{library(survival); library(Amelia)}})
fit <- coxph({COHORT_FORMULA}, data, model = TRUE, x = TRUE)
times <- c({", ".join(map(str, TIMES))})
merged <- function() {{
  fixed <- people[!names(people) %in% c("time", "died")]
  rows <- tmerge(fixed, people, id, died = event(time, died))
  tmerge(rows, visits, id, cd4 = tdc(day, cd4), suppressed = tdc(day, suppressed))
}}
logged <- transform(gappy, cd4 = log(cd4), vl = log10(vl))
cells <- function(name, sd) {{
  rows <- which(!is.na(logged[[name]]))
  cbind(rows, match(name, names(logged)), logged[rows, name], sd)
}}
priors <- rbind(cells("cd4", 0.26), cells("vl", 0.255))
answer(
  spline = timed(coxph({SPLINE}, data)),
  weibull = timed(survreg({COHORT_FORMULA}, data)),
  curves = timed(summary(survfit({GROUPS}, data), times)),
  risks = timed(summary(survfit(fit, data[1:100, ]), times)),
  proportional = timed(cox.zph(fit)),
  rows = timed(merged()),
  amelia = timed(amelia(logged, m = 10, p2s = 0, priors = priors, overimp = priors[, 1:2]))
)
"""


def people_and_visits():
    """The simulator gives fewer than five visits a person, so keep more of those who have many."""
    simulated = cohort(45_000, visits=True, seed=1)
    counts = simulated.visits["id"].value_counts().reindex(simulated.people["id"], fill_value=0)
    ordered = counts.sort_values(kind="stable")
    first = (ordered.rolling(PEOPLE).sum().to_numpy() >= VISITS).argmax() - PEOPLE + 1
    ids = ordered.index[first : first + PEOPLE]
    people = simulated.people[simulated.people["id"].isin(ids)].drop(columns="cd4")
    return people, simulated.visits[simulated.visits["id"].isin(ids)], simulated.options["errors"]


def rows_of(people, visits, gap=None):
    return em.time_updated(people, visits, id="id", time="day", stop="time", event="died", gap=gap)


def time_updated_analysis():
    """Run in a process of its own, so that the peak memory is this job's."""
    people, visits, errors = people_and_visits()
    errors = {name: errors[name] for name in ("log(cd4)", "suppressed")}

    def analyse(people, visits):
        rows = rows_of(people, visits, VISIT_DAYS)
        return em.analyze(rows, UPDATED, errors=errors, cluster="id", m=10, seed=1, workers=1)

    few = people.iloc[::20]
    analyse(few, visits[visits["id"].isin(few["id"])])  # loads and compiles
    started, processor = time.perf_counter(), time.process_time()
    result = analyse(people, visits)
    cycles = result.imputations.cycles
    measured = {
        "seconds": time.perf_counter() - started,
        "processor": time.process_time() - processor,
        "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
        "size": f"{len(people):,} people, {len(visits):,} visits, {cycles} cycles",
    }
    print(json.dumps(measured))


def main():
    own = subprocess.run([sys.executable, __file__, "updated"], check=True, capture_output=True)
    gappy = baseline_cohort()
    data = complete_cohort()
    people, visits, _ = people_and_visits()
    theirs = run_r(PEERS, data=data, gappy=gappy, people=people, visits=visits)
    fit = em.fit(data, COHORT_FORMULA)
    jobs = {
        "spline": ("P-spline Cox fit", "coxph", lambda: em.fit(data, SPLINE).curve("cd4").table()),
        "weibull": (
            "Weibull fit",
            "survreg",
            lambda: em.fit(data, COHORT_FORMULA, family="weibull"),
        ),
        "curves": (
            "Kaplan-Meier",
            "survfit",
            lambda: em.kaplan_meier(data, GROUPS, times=TIMES).table(),
        ),
        "risks": ("Risks of 100 people", "survfit", lambda: fit.predict(data[:100], TIMES).table()),
        "proportional": (
            "Proportional hazards",
            "cox.zph",
            lambda: fit.proportional_hazards().table(),
        ),
        "rows": ("Time-updated rows", "tmerge", lambda: rows_of(people, visits)),
    }
    for key, (name, peer, job) in jobs.items():
        report(name, seconds(job), peer, theirs[key], 3)
    updated = json.loads(own.stdout)
    job = f"Time-updated analysis, m=10 ({updated['size']})"
    report(job, updated["seconds"], "Amelia overimputing the baseline rows", theirs["amelia"], 4)
    print(f"  {updated['processor']:.1f} processor seconds")
    print(f"  Peak memory {updated['megabytes']:,.0f} MB (target 1,000)")


if __name__ == "__main__":
    time_updated_analysis() if sys.argv[1:] == ["updated"] else main()
