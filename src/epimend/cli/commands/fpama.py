from typing import Annotated, Any

from epimend.analysis.options import FpamaCall
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading

OFFERS = Offers(
    tables=("estimates", "compare", "per-study"),
    plots=("adjustment", "compare"),
    report=True,
    estimates=True,
)


def command(
    *,
    file: o.File,
    formula: o.FormulaText,
    options: Annotated[o.Keywords, FpamaCall],
    compare: o.Compare = False,
    per_study: o.PerStudy = False,
    reading: Reading,
) -> Findings:
    """Adjust for confounders that some studies lack.

    FORMULA is the fully adjusted model.
    """
    from epimend.analysis.fpama.api import fpama

    result = fpama(reading.read(file), formula, **options)
    findings = Findings.of(result, result.seed)
    if compare:
        findings.add_comparison(result)
    if per_study:
        _add_studies(findings, result)
    return findings


def _add_studies(findings: Findings, result: Any) -> None:
    import pandas as pd

    from epimend.report import cells
    from epimend.report.ratios import exponentiated

    table = pd.concat({term: result.studies(term) for term in result.terms}, names=["term"])
    title = "Each study" + ", on the log scale" * bool(result.about.ratio)
    findings.add_table(
        "per-study",
        title,
        cells.plain(table),
        lambda exponentiate, _: exponentiated(table) if exponentiate else table,
    )
