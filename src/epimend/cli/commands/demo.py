from typing import Annotated

from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers, Part, comparison_text

OFFERS = Offers(report=True)


def command(seed: Annotated[int | None, o.option("Of the simulated data.", "N")] = 1) -> Findings:
    """Analyse a simulated cohort, beside the truth."""
    from epimend.analysis.analyze import analyze
    from epimend.core.parallel import resolve_seed
    from epimend.report.terminal import paragraphs
    from epimend.simulate import hiv

    cohort = hiv(n=20_000, seed=resolve_seed(seed))
    data = cohort.data
    story = (
        f"A simulated HIV cohort of {len(data):,} people. CD4 count and viral load are measured "
        f"with error, and are missing for {data['cd4'].isna().mean():.0%}, mostly those who left "
        "or died early."
    )
    result = analyze(data, cohort.formula, m=20, seed=seed, **cohort.options)
    table = result.compare()
    table["truth", "estimate"] = cohort.truth
    table["truth", "ci_low"] = table["truth", "ci_high"] = float("nan")
    text = f"{paragraphs([story])}\n\n{comparison_text(table, result.summary().ratio)}"
    errors = " ".join(f'--error "{key}={sd}"' for key, sd in cohort.options["errors"].items())
    advice = (
        "Ignoring the error pulls both ratios towards 1. To do the same with your own file:\n\n"
        f'  epimend analyze cohort.csv "{cohort.formula}" \\\n      {errors} --compare'
    )
    return Findings([Part("demo", text, result.table)], subject=result, remark=advice, seed=seed)
