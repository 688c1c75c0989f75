"""The simulation studies behind docs/validation.md. They resume where they stopped.

python benchmarks/validity.py FOLDER [--runs 1000] [--m 20] [--only default] [NAME ...]
"""

import argparse
from pathlib import Path

import epimend as em

DEFAULT, PAIRED = ["default"], ["complete data", "default"]
PUBLISHED = ["complete cases", "within", "stratified"]
METHODS = ["complete studies", "left out", "fpama", "stratified", "published mlmi", "mlmi"]

# By name: the design, its analyses (all if empty) and its settings.
STUDIES = {
    "hiv": ("hiv", ["complete cases", "imputation", "overimputation", "default"], {}),
    "hiv-published": (
        "hiv",
        ["complete cases", "published imputation", "published overimputation"],
        {},
    ),
    "hiv-complete": ("hiv", ["complete cases", "published overimputation"], {"missing": 0}),
    **{name: (name, [], {}) for name in (*em.simulate.SCENARIOS, *em.simulate.STRUCTURES)},
    **{name: (name, [], {}) for name in ("fine-gray", "survey")},
    **{f"meta-{k}": ("meta", PAIRED, {"studies": k}) for k in (30, 10, 5)},
    **{f"orders-{k}": ("meta", PUBLISHED, {"scenario": k}) for k in (2, 5)},
    **{
        f"meta-{family}": ("meta", PAIRED, {"studies": 10, "size": 400, "family": family})
        for family in ("binomial", "cox")
    },
    "sparse": ("meta", PAIRED, {"family": "binomial", "intercept": -3.3}),
    "consortium-8": ("consortium", DEFAULT, {"studies": 8, "n": 8000, "nuisance": False}),
    **{
        f"consortium-{k}-{confounder}": (
            "consortium",
            [*METHODS, "two-stage"],
            {"studies": k, "n": 1000 * k, "confounder": confounder, "nuisance": False},
        )
        for k in (23, 8)
        for confounder in ("binary", "continuous")
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the checkpoints go")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--m", type=int, help="by default, what each analysis chooses")
    parser.add_argument("--only", help="one analysis, such as default")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_intermixed_args()
    arguments.folder.mkdir(exist_ok=True)
    for name in arguments.names or STUDIES:
        design, analyses, settings = STUDIES[name]
        analyses = [arguments.only] if arguments.only else analyses
        study = em.simulate.run(
            design, arguments.runs, analyses=analyses, m=arguments.m, seed=2027,
            workers=arguments.workers,
            checkpoint=arguments.folder / f"{name}.jsonl", **settings,
        )  # fmt: skip
        print(f"{name}\n{study!r}\n", flush=True)


if __name__ == "__main__":
    main()
