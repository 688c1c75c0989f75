from typing import Annotated

from typer import Argument

from epimend.cli import options as o
from epimend.cli.findings import IMPUTATION_PLOTS, Findings, Offers, Part
from epimend.cli.reading import Reading, renumbered
from epimend.imputation.options import ImputeCall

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
    options: Annotated[o.Keywords, ImputeCall],
    validation: o.Validation = None,
    reading: Reading,
) -> Findings:
    """Write completed data sets, also for R or Stata."""
    from epimend.imputation.api import impute

    imputations = impute(
        reading.read(file), formula, **reading.with_validation(options, validation)
    )
    return Findings(
        [Part("models", "", lambda *_: imputations.models())],
        subject=imputations,
        data=renumbered(imputations, first=0),
        remark=repr(imputations),
        seed=imputations.seed,
    )
