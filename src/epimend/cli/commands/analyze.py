from typing import Annotated, Any

from epimend.analysis.options import AnalyzeCall
from epimend.cli import options as o
from epimend.cli.findings import IMPUTATION_PLOTS, Findings, Offers
from epimend.cli.further import Further
from epimend.cli.reading import Reading, holds_imputations
from epimend.core.errors import OptionError

_FURTHER = (
    "compare", "contrast", "curve", "kaplan-meier", "cumulative-incidence", "predict",
    "proportional-hazards",
)  # fmt: skip
OFFERS = Offers(
    tables=("estimates", "per-study", "test", *_FURTHER, "vary"),
    plots=("coefficients", "forest", *IMPUTATION_PLOTS, *_FURTHER, "vary"),
    report=True,
    estimates=True,
)


def command(
    *,
    file: o.File,
    formula: o.FormulaText,
    options: Annotated[o.Keywords, AnalyzeCall],
    validation: o.Validation = None,
    further: Further,
    reading: Reading,
) -> Findings:
    """Estimate a model despite gaps and errors.

    FILE may also hold imputations that 'epimend impute' saved as .epimend.
    """
    from epimend.analysis.analyze import analyze

    requests = further.requests(reading)
    data = reading.read_any(file)
    if further.per_study and options["study"] is None and not holds_imputations(file):
        raise OptionError("--per-study needs --study.")
    analysis = analyze(data, formula, **reading.with_validation(options, validation))
    findings = Findings.of(analysis, analysis.seed)
    findings.plots["forest"] = lambda: [analysis.forest(x) for x in _by_study(analysis, further)]
    if further.compare:
        findings.add_comparison(analysis)
    if further.per_study:
        _add_studies(findings, analysis, _by_study(analysis, further))
    for kind, title, work in requests:
        findings.add(kind, work(analysis), title)
    return findings


def _by_study(analysis: Any, further: Further) -> list[str]:
    from epimend.models.result import effects_of

    if not analysis.plan.is_two_stage:
        raise OptionError(
            "Per-study estimates and forest plots come from a two-stage analysis, which needs "
            "--study and a formula that does not name the study."
        )
    return further.term or effects_of(analysis)


def _add_studies(findings: Findings, analysis: Any, terms: list[str]) -> None:
    import pandas as pd

    from epimend.report import cells
    from epimend.report.ratios import exponentiated

    def table(exponentiate: bool = False, level: float = 0.95) -> pd.DataFrame:
        found = pd.concat({term: analysis.studies(term, level) for term in terms}, names=["term"])
        return exponentiated(found) if exponentiate else found

    shown = cells.studies(table(), analysis.summary().ratio)
    findings.add_table("per-study", "Each study", shown, table)
