from pathlib import Path
from typing import Annotated

from typer import Argument

from epimend.analysis.options import MisclassifiedCall
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading, holds_imputations, load_imputations

FACTORS = (0.5, 4)
OFFERS = Offers(
    tables=("estimates", "compare", "diagnostics", "prior-sensitivity"),
    plots=("traces", "compare"),
    report=True,
    estimates=True,
)


def command(
    *,
    file: o.File,
    formula: Annotated[
        str, Argument(metavar="FORMULA", help='Such as "caries ~ age + (1 | child/tooth)".')
    ],
    validation: Annotated[
        Path | None, o.option("A separate study with recorded and true outcomes.", "FILE")
    ] = None,
    options: Annotated[o.Keywords, MisclassifiedCall],
    imputations: Annotated[
        bool, o.flag("--imputations", "FILE holds saved imputations, though not named .epimend.")
    ] = False,
    compare: o.Compare = False,
    diagnostics: Annotated[
        bool, o.flag("--diagnostics", "Also show R-hat and effective sizes.")
    ] = False,
    prior_sensitivity: Annotated[
        bool, o.flag("--prior-sensitivity", "Also refit with narrower and wider priors.")
    ] = False,
    validation_sheet: o.Sheet = None,
    reading: Reading,
) -> Findings:
    """Correct a misread binary outcome."""
    from epimend.analysis.misclassification.api import misclassified
    from epimend.facts.posterior import PriorsVaried
    from epimend.models.result import Tabulated
    from epimend.models.summary import Summary
    from epimend.report import cells

    saved = imputations or holds_imputations(file)
    sources = [(file, reading.sheet)] * (not saved)
    sources += [] if validation is None else [(validation, validation_sheet)]
    tables = [load_imputations(file)] if saved else []
    data, *external = tables + reading.read_all(*sources)
    result = misclassified(data, formula, validation=external[0] if external else None, **options)
    findings = Findings.of(result, result.seed)
    if compare:
        findings.add_comparison(result)
    if diagnostics:
        table = result.diagnostics().drop(columns=["ci_low", "ci_high"])
        findings.add_table("diagnostics", "Diagnostics", cells.plain(table), lambda *_: table)
    if prior_sensitivity:
        about = Summary("Prior sensitivity, in posterior SDs", None, (PriorsVaried(FACTORS),))
        findings.add("prior-sensitivity", Tabulated(result.prior_sensitivity(FACTORS), about))
    return findings
