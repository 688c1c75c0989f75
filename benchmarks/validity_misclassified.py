"""Coverage and bias of `misclassified` over repeated simulations, and a check on real data.

    python benchmarks/validity_misclassified.py [--replicates 300] [--compared 50] [--nwtco FILE]

Molars are a third of the main study's teeth and five sixths of the validation study's. The
examiner SD is large enough for so small a study to estimate it.
"""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

import epimend as em
from epimend.core.parallel import parallel_map
from epimend.simulate.dental import OUTCOME, DentalStudy, dental

DESIGN = {
    "children": 100,
    "teeth": 6,
    "surfaces": 4,
    "examiners": 12,
    "validation_children": 100,
    "validation_molar_share": 5 / 6,
    "sds": (1.2, 1.0, 0.7),
}


def true_prevalence(study: DentalStudy) -> float:
    log_odds = (study.main.assign(Intercept=1)[list(OUTCOME)] @ pd.Series(OUTCOME)).to_numpy()
    sd = np.linalg.norm(DESIGN["sds"])
    return integrate.quad(
        lambda u: special.expit(log_odds + sd * u).mean() * stats.norm.pdf(u), -9, 9
    )[0]


def replicate(compared: int, seed: int) -> pd.DataFrame:
    study = dental(**DESIGN, seed=seed)
    result = em.misclassified(
        study.main,
        study.formula,
        validation=study.validation,
        truth="benchmark",
        sensitivity=study.accuracy_formula,
        specificity=study.accuracy_formula,
        seed=10**6 + seed,
        workers=1,
    )
    truth = pd.concat([study.truth, pd.Series({"prevalence": true_prevalence(study)})])
    tables = []
    analyses = result.analyses if seed < compared else {"covariate-dependent": result}
    for name, fit in analyses.items():
        prevalence = fit.prevalence().loc[["corrected"]].set_axis(["prevalence"])
        table = pd.concat([fit.diagnostics(), prevalence]).assign(truth=truth)
        table = table.assign(analysis=name, seed=seed, divergences=fit.divergences)
        tables.append(table.rename_axis("parameter").reset_index())
    return pd.concat(tables)


def performance(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows.assign(
        error=rows.estimate - rows.truth, covered=rows.truth.between(rows.ci_low, rows.ci_high)
    )
    return rows.groupby(["parameter", "analysis"], sort=False).agg(
        truth=("truth", "mean"),
        bias=("error", "mean"),
        bias_se=("error", "sem"),
        empirical_sd=("error", "std"),
        posterior_sd=("se", "mean"),
        coverage=("covered", "mean"),
    )


def simulate(replicates: int, compared: int, workers: int) -> None:
    started = time.perf_counter()
    rows = pd.concat(parallel_map(partial(replicate, compared), range(replicates), workers))
    full = rows[rows.analysis == "covariate-dependent"]
    table = performance(full).droplevel("analysis")
    print(f"Covariate-dependent correction, {replicates} replicates\n{table.round(3).to_string()}")
    print(
        f"Coverage {table.coverage.min():.1%} to {table.coverage.max():.1%}, mean "
        f"{table.coverage.mean():.1%} (target 92% to 98%; Monte Carlo SE "
        f"{np.sqrt(0.95 * 0.05 / replicates):.1%}). "
        f"Fits with divergences: {full[full.divergences > 0].seed.nunique()}."
    )
    shown = ["prevalence", "Intercept", "molar", "occlusal"]
    table = performance(rows[(rows.seed < compared) & rows.parameter.isin(shown)])
    if len(table):
        print(f"\nThe first {compared} replicates\n{table.loc[shown].round(4).to_string()}")
    print(f"{time.perf_counter() - started:.0f} s")


def wilms(path: str) -> None:
    """The local reading in each trial, corrected by the other, against the central reading.

    As a control that needs no agreement between trials, every third child of the trial itself
    is also taken as internal validation.
    """
    data, terms = em.read(path), "rel + I(stage > 2) + I(age / 12)"
    for trial, main in data.groupby("study"):
        local = partial(em.misclassified, formula=f"instit == 2 ~ {terms}", truth="histol", seed=1)
        analyses = local(main.drop(columns="histol"), validation=data.drop(main.index)).analyses
        analyses["internal third"] = local(main.assign(histol=main.histol[::3]))
        analyses["central reading"] = em.misclassified(
            main, f"histol == 2 ~ {terms}", sensitivity=1, specificity=1, seed=1
        )
        columns = {}
        for name, fit in analyses.items():
            table = pd.concat([fit.table(), fit.prevalence().loc[["corrected"]]])
            table = table.rename(index={"corrected": "prevalence"})
            columns[name] = table.apply("{0.estimate:.3f} ({0.se:.3f})".format, axis=1)
        specificity, sensitivity = (main.instit == main.histol).groupby(main.histol).mean()
        print(f"\nTrial {trial}: sensitivity {sensitivity:.3f}, specificity {specificity:.3f}")
        print(f"Log odds ratios (posterior SD)\n{pd.DataFrame(columns).to_string()}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=300)
    parser.add_argument("--compared", type=int, default=50, help="replicates with all analyses")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--nwtco", help="the nwtco data of R's survival package, as a CSV file")
    options = parser.parse_args()
    if options.nwtco:
        wilms(options.nwtco)
    if options.replicates:
        simulate(options.replicates, options.compared, options.workers)
