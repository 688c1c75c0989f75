from dataclasses import asdict
from typing import Annotated

from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading
from epimend.cli.values import by_name

OFFERS = Offers(tables=("estimates",), plots=("coefficients",), report=True, estimates=True)


def command(
    *,
    file: o.File,
    formula: o.FormulaText,
    complete_cases: o.CompleteCases = False,
    study: Annotated[
        str | None, o.option("Count the rows left out by this column; it is not a term.", "COLUMN")
    ] = None,
    modelling: o.Modelling,
    fitting: o.Fitting,
    kind: o.Kind = None,
    workers: o.Workers = None,
    reading: Reading,
) -> Findings:
    """Fit one regression, without imputing.

    FILE may also hold imputations that 'epimend impute' saved as .epimend.
    """
    from epimend.analysis.fitting import fit

    result = fit(
        reading.read_any(file), formula, kinds=by_name("--kind", kind), study=study,
        complete_cases=complete_cases, workers=workers, **asdict(modelling), **asdict(fitting),
    )  # fmt: skip
    findings = Findings.of(result)
    findings.plots["coefficients"] = lambda: [result.plot()]
    return findings
