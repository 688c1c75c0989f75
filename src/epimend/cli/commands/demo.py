from typer import echo

from epimend.cli import options as o
from epimend.cli.output import show_comparison, showing_progress


def command(seed: o.Seed = 1) -> None:
    """Analyse a simulated HIV cohort three ways, beside the known truth."""
    from epimend.analysis.analyze import analyze
    from epimend.report.terminal import paragraphs
    from epimend.simulate import hiv

    cohort = hiv(n=20_000, seed=seed)
    data = cohort.data
    story = (
        f"A simulated HIV cohort of {len(data):,} people. CD4 count and viral load are measured "
        f"with error, and are missing for {data['cd4'].isna().mean():.0%}, mostly those who left "
        "or died early."
    )
    errors = " ".join(f'--error "{key}={sd}"' for key, sd in cohort.options["errors"].items())
    echo(paragraphs([story]))
    with showing_progress():
        result = analyze(data, cohort.formula, m=20, seed=seed, **cohort.options)
        table = result.compare()
    table["truth", "estimate"] = cohort.truth
    table["truth", "ci_low"] = table["truth", "ci_high"] = float("nan")
    show_comparison(table, result.summary().ratio, o.Format.text)
    echo("\nIgnoring the error pulls both ratios towards 1. To do the same with your own file:\n")
    echo(f'  epimend analyze cohort.csv "{cohort.formula}" \\\n      {errors} --compare')
