"""One table, and every public way from it to some numbers.

A route takes a `Given` and returns numbers that are free of units, such as t statistics.
"""

import io
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy import special

import epimend as em
from epimend.cli.app import main

N, STUDIES = 420, 6
TERMS = "{x} + log({dose}) + {z} + {group}"
SURVIVAL = "Surv({time}, {died})"
QUICK = {"m": 2, "seed": 1, "workers": 1}


def benign():
    """`x` has sporadic gaps, and the last two studies never measured `w`."""
    rng = np.random.default_rng(0)
    study, group = np.arange(N) % STUDIES, rng.integers(3, size=N)
    z, w, dose = rng.integers(-20, 21, N), rng.normal(size=N), rng.lognormal(size=N)
    x = 0.03 * z + 0.4 * w + rng.normal(size=N)
    eta = 0.5 * x + 0.02 * z + 0.3 * w + 0.2 * np.log(dose) + 0.2 * group
    eta += rng.normal(0, 0.4, STUDIES)[study]
    ill = rng.random(N) < special.expit(eta)
    columns = {
        "y": rng.normal(eta),
        "ill": ill * 1,
        "count": rng.poisson(np.exp(eta / 2)),
        "time": np.ceil(rng.exponential(20 * np.exp(-eta))),
        "died": (rng.random(N) < 0.7) * 1,
        "read": (ill ^ (rng.random(N) < 0.1)) * 1,
        "truth": np.where(rng.random(N) < 0.6, ill, np.nan),
        "lost": (rng.random(N) < 0.6) * 1,
        "x": np.where(rng.random(N) < 0.15, np.nan, x),
        "w": np.where(study < STUDIES - 2, w, np.nan),
    }
    rest = {"z": z * 1.0, "dose": dose, "group": np.array(list("abc"))[group], "study": study + 1}
    return pd.DataFrame(columns | rest | {"weight": rng.uniform(1, 3, N)})


BENIGN = benign()


@dataclass(frozen=True)
class Given:
    data: pd.DataFrame
    names: dict = field(default_factory=dict)  # of the columns that were renamed
    unit: float = 1.0  # of x

    def __getitem__(self, name):
        return self.names.get(name, name)

    def formula(self, text):
        return text.format_map({x: f"`{self[x]}`" if x in self.names else x for x in BENIGN})

    def model(self, outcome, more=""):
        return self.formula(f"{outcome} ~ {TERMS}{more}")

    @property
    def errors(self):
        return {self["x"]: 0.3 * self.unit}

    @property
    def complete(self):
        """The rows that had x to begin with."""
        return self.data[BENIGN["x"].notna().to_numpy()]

    @property
    def new(self):
        return self.complete.iloc[:3]


def t_values(table):
    table = table[table.index.get_level_values(0) != "Intercept"]
    return (table["estimate"] / table["se"]).to_numpy()


def fitted(given, outcome, more="", **options):
    return em.fit(given.data, given.model(outcome, more), complete_cases=True, **options)


def analysed(given, outcome, more="", **options):
    return em.analyze(given.data, given.model(outcome, more), cycles=2, **QUICK, **options)


def imputed(given, outcome=SURVIVAL, **options):
    return em.impute(given.data, given.model(outcome), cycles=2, **QUICK, **options)


def by_fit(outcome, more="", **options):
    return lambda g: t_values(fitted(g, outcome, more, **options).table())


def by_analyze(outcome, more="", **options):
    return lambda g: t_values(analysed(g, outcome, more, errors=g.errors, **options).table())


def across_studies(outcome, more="", **options):
    return lambda g: t_values(analysed(g, outcome, more, study=g["study"], **options).table())


def by_two_stage(outcome):
    def route(g):
        result = em.two_stage(g.data, g.model(outcome), study=g["study"], complete_cases=True)
        return t_values(result.table())

    return route


def by_fpama(outcome, **options):
    def route(g):
        formula = g.model(outcome, " + {w}")
        return t_values(em.fpama(g.data, formula, study=g["study"], **QUICK, **options).table())

    return route


def weighted(g):
    return t_values(fitted(g, SURVIVAL, weights=g["weight"], cluster=g["study"]).table())


def pooled(g):
    fits = [em.fit(each, g.model(SURVIVAL)) for each in imputed(g)]
    return t_values(em.pool(fits).table())


def compared(g):
    table = analysed(g, "{y}", " + {w}", study=g["study"]).compare()
    return t_values(table.stack("analysis", future_stack=True))


def further(g):
    """What a fitted model goes on to offer."""
    analysis, x = analysed(g, SURVIVAL), g["x"]
    times = np.quantile(analysis.plan.model.table[g["time"]].values, 0.5, method="lower")
    return np.concatenate(
        [
            analysis.curve(x, at=[-g.unit, g.unit], ref=0).table()["estimate"],
            analysis.predict(g.new, times=times).table()["estimate"],
            analysis.proportional_hazards().table()["p_value"],
            analysis.tests(g["group"]).table()["p_value"],
        ]
    )


def survival(g):
    curves = em.kaplan_meier(imputed(g), g.formula(SURVIVAL + " ~ tertiles({x})"))
    return curves.steps()[["estimate", "ci_low"]].to_numpy().ravel()


def sensitivity(g):
    grid = {g["x"]: [0, 0.3 * g.unit]}
    return t_values(analysed(g, "{y}").sensitivity(errors=grid, shifts={g["x"]: g.unit}).table())


def misread(g):
    result = em.misclassified(
        g.data, g.model("{read}"), truth=g["truth"], sensitivity="~ 1", specificity="~ 1",
        complete_cases=True, chains=2, draws=500, seed=1, workers=1,
    )  # fmt: skip
    return t_values(result.table())


def linkage(g):
    return em.linkage_weights(g.complete, g.model("{ill}"), lost=g["lost"]).to_numpy()


def meta_regression(g):
    options = {"se": g["weight"], "data": g.complete, "moderators": g.formula(TERMS)}
    return t_values(em.meta(g["y"], **options).table())


def rehearsal(g):
    study = em.simulate.rehearse(g.data, g.model("{y}"), errors=g.errors, runs=2, **QUICK)
    table = study.table()
    table = table[table.index.get_level_values("term") != "Intercept"]
    return (table["bias"] / table["model_se"]).to_numpy()


def command(data, name, *arguments):
    """What the command prints for a CSV file of the data; its error is raised."""
    output, error = io.TextIOWrapper(io.BytesIO()), io.StringIO()
    with TemporaryDirectory() as folder, redirect_stdout(output), redirect_stderr(error):
        data.to_csv(file := Path(folder, "data.csv"), index=False)
        try:
            main([name, str(file), *map(str, arguments)])
        except SystemExit as stop:
            if stop.code:
                raise em.EpimendError(error.getvalue()) from None
    return pd.read_csv(io.BytesIO(output.buffer.getvalue()), index_col=0)


def by_command(name, outcome, more="", options=lambda g: ()):
    def route(g):
        formula = g.model(outcome, more)
        return t_values(command(g.data, name, formula, *options(g), "--format", "csv"))

    return route


def in_studies(g):
    return "--study", g["study"], "-m", 2, "--seed", 1, "--workers", 1


def with_error(g):
    return "--error", f"{g['x']}={0.3 * g.unit}", "--cycles", 2, *in_studies(g)


def linkage_command(g):
    rows = command(g.complete, "linkage", g.model("{ill}"), "--lost", g["lost"])
    return rows["linkage_weight"].to_numpy()


def meta_command(g):
    options = "--estimate", g["y"], "--se", g["weight"], "--moderators", g.formula(TERMS)
    return t_values(command(g.complete, "meta", *options, "--format", "csv"))


RANDOM_SLOPE, RANDOM_INTERCEPT = " + (1 + {x} | {study})", " + (1 | {study})"
OF_SURVIVAL = {
    "fit cox": by_fit(SURVIVAL),
    "fit weibull": by_fit(SURVIVAL, family="weibull"),
    "fit weighted": weighted,
    "pool": pooled,
    "analyze compatible": by_analyze(SURVIVAL, method="compatible"),
    "analyze within": across_studies(SURVIVAL, across="within"),
    "two_stage cox": by_two_stage(SURVIVAL),
    "fpama cox": by_fpama(SURVIVAL),
    "curve, predict and tests": further,
    "kaplan_meier": survival,
    "fit command": by_command("fit", SURVIVAL, options=lambda g: ["--complete-cases"]),
    "analyze command": by_command("analyze", SURVIVAL, options=with_error),
}
ROUTES = OF_SURVIVAL | {
    "fit linear": by_fit("{y}"),
    "fit poisson": by_fit("{count}", family="poisson"),
    "fit firth": by_fit("{ill}", penalty="firth"),
    "fit mixed": by_fit("{y}", RANDOM_SLOPE),
    "fit mixed logistic": by_fit("{ill}", RANDOM_INTERCEPT),
    "analyze emb": by_analyze("{y}", method="emb"),
    "analyze chained": by_analyze("{ill}", method="chained"),
    "analyze stratified": across_studies("{ill}", " + C({study})"),
    "analyze mixed": across_studies("{y}", " + {w}" + RANDOM_INTERCEPT),
    "analyze two-stage": across_studies("{y}", " + {w}", across="two-stage"),
    "compare": compared,
    "two_stage linear": by_two_stage("{y}"),
    "fpama bootstrap": by_fpama("{y}", correlation="bootstrap", replicates=20),
    "sensitivity": sensitivity,
    "misclassified": misread,
    "linkage_weights": linkage,
    "meta": meta_regression,
    "rehearse": rehearsal,
    "fpama command": by_command("fpama", "{ill}", " + {w}", in_studies),
    "linkage command": linkage_command,
    "meta command": meta_command,
}
