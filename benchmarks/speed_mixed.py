"""Mixed models beside lme4 and glmmTMB. Run: python benchmarks/speed_mixed.py [--glmer]

--glmer adds the comparison with one glmer fit, which takes minutes.
"""

import sys
from dataclasses import dataclass

import numpy as np
import pandas as pd
from harness import report, run_r, seconds
from scipy import special

from epimend.stats import glm
from epimend.stats.mixed import MixedFit, fit_mixed

PEERS = {
    "lmer": "library(lme4); job <- function() lmer(f, d); coefs <- fixef",
    "glmer": "library(lme4); job <- function() glmer(f, d, binomial); coefs <- fixef",
    "glmmTMB": "library(glmmTMB); job <- function() glmmTMB(f, d, binomial); "
    "coefs <- function(fit) fixef(fit)$cond",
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


if __name__ == "__main__":
    compare(simulate("gaussian", 6_000, 30, 3, 2), "lmer", target=5)
    compare(simulate("gaussian", 36_443, 23, 15, 2), "lmer", target=5)
    compare(simulate("binomial", 36_443, 23, 15, 2), "glmmTMB", target=10)
    if "--glmer" in sys.argv:
        compare(simulate("binomial", 36_443, 23, 15, 3), "glmer", target=200)
    for name in ("gaussian", "binomial"):
        refit(simulate(name, 1_600, 8, 5, 2))
