from typing import Annotated

from epimend.analysis.options import FitCall
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading

OFFERS = Offers(tables=("estimates",), plots=("coefficients",), report=True, estimates=True)


def command(
    *,
    file: o.File,
    formula: o.FormulaText,
    options: Annotated[o.Keywords, FitCall],
    reading: Reading,
) -> Findings:
    """Fit one regression, without imputing.

    FILE may also hold imputations that 'epimend impute' saved as .epimend.
    """
    from epimend.analysis.fitting import fit

    return Findings.of(fit(reading.read_any(file), formula, **options))
