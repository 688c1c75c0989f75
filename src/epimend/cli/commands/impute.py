from dataclasses import asdict
from typing import Annotated

from typer import Argument

from epimend.cli import options as o
from epimend.cli.findings import IMPUTATION_PLOTS, Findings, Offers, Part
from epimend.cli.reading import Reading, renumbered

OFFERS = Offers(
    tables=("models",),
    plots=IMPUTATION_PLOTS,
    report=True,
    data="The stacked imputations (.csv, .dta, .sav, .xlsx, .parquet), or everything, for "
    f"'epimend analyze' ({o.SAVED_IMPUTATIONS}).",
)


def command(
    *,
    file: o.File,
    formula: Annotated[
        str | None, Argument(metavar="[FORMULA]", help="The analysis that is to follow.")
    ] = None,
    m: o.Count = 20,
    modelling: o.Modelling,
    imputing: o.Imputing,
    running: o.Running,
    reading: Reading,
) -> Findings:
    """Write completed data sets, also for R or Stata."""
    from epimend.imputation.api import impute
    from epimend.report.terminal import paragraphs

    options = asdict(modelling) | imputing.keywords() | running.keywords()
    imputations = impute(reading.read(file), formula, m=m, **options)
    findings = Findings(
        [Part("models", "", lambda *_: imputations.models())],
        subject=imputations,
        data=renumbered(imputations, first=0),
        remark=paragraphs(repr(imputations).splitlines()),
        seed=imputations.seed,
    )
    findings.add_plots(imputations, IMPUTATION_PLOTS)
    return findings
