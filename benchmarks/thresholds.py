"""When a study is too small to be imputed alone: the bias of each route, by study size."""

from functools import partial

import epimend as em

RUNS = 100


def routed(across, simulated, seed):
    data = simulated.data if across else simulated.complete
    return em.analyze(data, simulated.formula, study="study", across=across, m=5, seed=seed)


def generate(settings, rng):
    return em.simulate.meta(**settings, seed=rng)


if __name__ == "__main__":
    analyses = {
        x or "complete data": partial(routed, x) for x in (None, "within", "two-stage", "mlmi")
    }
    for label, settings in {
        "linear, 3 observed values per parameter": {"size": 18},
        "linear, 5 observed values per parameter": {"size": 30},
        "logistic, 2 observed events per parameter": {"family": "binomial", "intercept": -3.3},
        "logistic, 5 observed events per parameter": {"family": "binomial", "intercept": -2.3},
    }.items():
        print(em.simulate.study(partial(generate, settings), analyses, RUNS, seed=1, title=label))
