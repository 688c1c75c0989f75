"""Spoils real repeated and clustered data, as validity_real.py does single rows.

python benchmarks/validity_repeated.py FOLDER [--spoilings 10]

FOLDER holds pbcseq.csv from R's survival, and chem97.csv from micemd.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from validity_real import shift

import epimend as em


def scores(values):
    return (values.rank(pct=True) - 0.5) * 3.46


def drop_out(table, columns, cause, rng):
    """After any visit, more often where the cause was high."""
    leaves = pd.Series(rng.random(len(table)) < expit(1.2 * scores(table[cause]) - 2.2))
    gone = leaves.groupby(table["id"]).cumsum() > leaves
    return table.assign(**{name: table[name].mask(gone) for name in columns})


def gaps(table, columns, cause, rng):
    chance = expit(scores(table[cause]) - 0.8)
    return table.assign(**{x: table[x].mask(rng.random(len(table)) < chance) for x in columns})


def whole_people(table, columns, cause, rng):
    people = table.groupby("id")[cause].mean()
    gone = people.index[rng.random(len(people)) < expit(scores(people) - 0.8)]
    return table.assign(**{name: table[name].mask(table["id"].isin(gone)) for name in columns})


# The file, the formula, its cluster, how to spoil it, which columns, and what that depends on.
CASES = [
    ("pbcseq", "albumin ~ day + age", "id", drop_out, "albumin", "albumin"),
    ("pbcseq", "log(bili) ~ day + age", "id", drop_out, "bili", "bili"),
    ("pbcseq", "stage ~ day + age", "id", drop_out, "stage", "stage"),
    ("pbcseq", "albumin ~ log(bili) + day + (1 | id)", None, gaps, "bili", "albumin"),
    ("pbcseq", "log(bili) ~ albumin + age + (1 | id)", None, whole_people, "age", "bili"),
    ("chem97", "Score ~ GSCE + Sex + (1 + GSCE | School)", None, gaps, "GSCE Sex", "Score"),
]


def estimates(formula, cluster, imputed, table, seed):
    if imputed:
        table = em.impute(table, formula, cluster=cluster, m=5, seed=seed, workers=1)
    return em.fit(table, formula, cluster=cluster, complete_cases=True).table()["estimate"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--spoilings", type=int, default=10)
    arguments = parser.parse_args()
    for file, formula, cluster, spoil, columns, cause in CASES:
        table = pd.read_csv(arguments.folder / f"{file}.csv")
        table = table.dropna(subset=[x for x in table if x in formula]).reset_index(drop=True)
        whole = em.fit(table, formula, cluster=cluster).table().drop("Intercept")
        streams = map(np.random.default_rng, range(arguments.spoilings))
        spoiled = [(spoil(table, columns.split(), cause, rng), {}) for rng in streams]
        default, cases = (
            shift(whole, spoiled, partial(estimates, formula, cluster, imputed))
            for imputed in (True, False)
        )
        print(
            f"{file}: {formula} [{spoil.__name__}: {columns}] {default:.1f}, {cases:.1f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
