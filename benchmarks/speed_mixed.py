"""Mixed models beside R's. Run: python benchmarks/speed_mixed.py [--glmer] [job ...]

--glmer adds the comparison with one glmer fit, which takes minutes. Naming jobs of WHOLE_CALLS,
such as frailty or crossed, runs those alone.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import report, run_r, seconds
from scipy import special

import epimend as em
from epimend.stats import glm
from epimend.stats.mixed import MixedFit, fit_mixed

PEERS = {
    "lmer": "library(lme4); job <- function() lmer(f, d); coefs <- fixef",
    "glmer": "library(lme4); job <- function() glmer(f, d, binomial); coefs <- fixef",
    "glmmTMB": "library(glmmTMB); job <- function() glmmTMB(f, d, binomial); "
    "coefs <- function(fit) fixef(fit)$cond",
}

COXME = "coxme", "library(coxme); job <- function() coxme(f, d)", 10
GLMER = "glmer", "library(lme4); job <- function() glmer(f, d, binomial)", 5
GLMER_25 = "glmer, nAGQ=25", "library(lme4); job <- function() glmer(f, d, binomial, nAGQ = 25)", 5
LMER = "lmer", "library(lme4); job <- function() lmer(f, d)", 5
WHOLE_CALLS = {
    "quadrature": ("ill ~ x + z + (1 | person)", *GLMER_25),
    "frailty": ("Surv(time, died) ~ x + z + (1 | study)", *COXME),
    "frailty-slope": ("Surv(time, died) ~ x + z + (1 + x | study)", *COXME),
    "frailty-many": ("Surv(time, died) ~ x + z + (1 | clinic)", *COXME),
    "nested": ("ill ~ x + z + (1 | clinic/person)", *GLMER),
    "crossed": ("ill ~ x + z + (1 | clinic) + (1 | rater)", *GLMER),
    "crossed-linear": ("score ~ x + z + (1 | clinic) + (1 | rater)", *LMER),
}


@dataclass(frozen=True)
class Problem:
    """The first ``q`` columns of X have correlated random effects."""

    X: np.ndarray
    y: np.ndarray
    groups: np.ndarray
    family: str
    q: int

    def fit(self, start: MixedFit | None = None) -> MixedFit:
        family = getattr(glm, self.family.title())
        return fit_mixed(self.X, self.X[:, : self.q], self.y, self.groups, family, start=start)

    def __str__(self) -> str:
        n, p = self.X.shape
        size = f"{n:,} rows, {self.groups.max() + 1} groups"
        return f"{self.family}, {size}, {p} fixed and {self.q} random effects"


def simulate(family: str, n: int, k: int, p: int, q: int) -> Problem:
    rng = np.random.default_rng(1)
    groups = rng.choice(k, n, p=rng.dirichlet(np.full(k, 3)))
    X = np.column_stack([np.ones(n), rng.random((n, p - 2)) < 0.35, rng.normal(size=n)])
    effects = rng.normal(0, 0.4, (k, q))[groups]
    eta = X @ np.r_[-1, rng.normal(0, 0.3, p - 1)] + (X[:, :q] * effects).sum(axis=1)
    y = rng.normal(eta) if family == "gaussian" else rng.binomial(1, special.expit(eta))
    return Problem(X, y.astype(float), groups, family, q)


def compare(problem: Problem, peer: str, target: float) -> None:
    names = [f"x{j}" for j in range(1, problem.X.shape[1])]
    data = pd.DataFrame(problem.X[:, 1:], columns=names).assign(y=problem.y, g=problem.groups)
    formula = f"y ~ {' + '.join(names)} + ({' + '.join(['1', *names[: problem.q - 1]])} | g)"
    theirs = run_r(
        f"""
        f <- {formula}; suppressMessages({{ {PEERS[peer]} }})
        time <- timed(fit <- job())
        answer(time = time, coef = unname(coefs(fit)))
        """,
        d=data,
    )
    report(str(problem), seconds(problem.fit), peer, theirs["time"], target)
    fit = problem.fit()
    gap = np.abs(fit.coef - theirs["coef"]) / np.sqrt(fit.cov.diagonal())
    print(f"  largest difference: {gap.max():.2g} standard errors (target 0.02)")


def refit(problem: Problem) -> None:
    """As between two cycles of imputation: a tenth of one column changes."""
    rng, start = np.random.default_rng(2), problem.fit()
    changed = rng.random(len(problem.y)) < 0.1
    problem.X[changed, -1] = rng.normal(size=changed.sum())
    print(f"Warm refit, {problem}: {seconds(lambda: problem.fit(start)):.4g} s")


def cohort(n: int) -> pd.DataFrame:
    """Five rows to a person, ten people to a clinic, 30 studies and 100 raters."""
    rng, person = np.random.default_rng(1), np.arange(n) // 5
    groups = {"person": person, "clinic": person // 10, "study": person // 10 % 30}
    groups["rater"] = rng.integers(100, size=n)
    x, z = rng.normal(size=(2, n))
    eta = rng.normal(0.5, 0.2, 30)[groups["study"]] * x - 0.3 * z
    eta += sum(rng.normal(0, 0.5, codes.max() + 1)[codes] for codes in groups.values())
    death, censoring = rng.exponential(np.exp(-eta)), rng.exponential(1, n)
    return pd.DataFrame(groups).assign(
        x=x, z=z, score=rng.normal(eta), ill=rng.binomial(1, special.expit(eta - 1)),
        time=np.minimum(death, censoring), died=1 * (death < censoring),
    )  # fmt: skip


def whole_call(formula: str, peer: str, script: str, target: float) -> None:
    data, larger = cohort(30_000), cohort(300_000)
    theirs = run_r(
        f"""
        f <- {formula}; suppressMessages({{ {script} }})
        time <- timed(fit <- job())
        answer(time = time, coef = unname(fixef(fit)))
        """,
        d=data,
    )
    ours, fit = seconds(lambda: em.fit(data, formula)), em.fit(data, formula)
    report(f"30,000 rows, {formula}", ours, peer, theirs["time"], target)
    gap = np.abs(fit.coef - theirs["coef"]) / fit.se
    print(f"  largest difference: {gap.max():.2g} standard errors (target 0.05)")
    growth = seconds(lambda: em.fit(larger, formula)) / ours
    print(f"  ten times the rows: {growth:.1f} times as long (target 13)")


def on_arrays() -> None:
    compare(simulate("gaussian", 6_000, 30, 3, 2), "lmer", target=5)
    compare(simulate("gaussian", 36_443, 23, 15, 2), "lmer", target=5)
    compare(simulate("binomial", 36_443, 23, 15, 2), "glmmTMB", target=10)
    if "--glmer" in sys.argv:
        compare(simulate("binomial", 36_443, 23, 15, 3), "glmer", target=200)
    for name in ("gaussian", "binomial"):
        refit(simulate(name, 1_600, 8, 5, 2))


if __name__ == "__main__":
    named = [name for name in sys.argv[1:] if name != "--glmer"]
    if not named:
        on_arrays()
    for name in named or WHOLE_CALLS:
        whole_call(*WHOLE_CALLS[name])
