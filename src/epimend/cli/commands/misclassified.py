from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading, holds_imputations, load_imputations
from epimend.cli.values import accuracy, by_name
from epimend.core.errors import OptionError

OFFERS = Offers(
    tables=("estimates", "compare", "diagnostics", "prior-sensitivity"),
    plots=("traces", "compare"),
    report=True,
    estimates=True,
)
Measure = Annotated[
    str | None,
    o.option('A formula such as "~ molar", a number, or published counts such as 45/50.', "MODEL"),
]


def command(
    *,
    file: o.File,
    formula: Annotated[
        str, Argument(metavar="FORMULA", help='Such as "caries ~ age + (1 | child/tooth)".')
    ],
    validation: Annotated[
        Path | None, o.option("A separate study with recorded and true outcomes.", "FILE")
    ] = None,
    truth: Annotated[
        str | None, o.option("True outcomes; in FILE if there is no --validation.", "COLUMN")
    ] = None,
    sensitivity: Measure = None,
    specificity: Measure = None,
    prior: Annotated[
        o.Texts,
        o.option("intercept, slope, accuracy_intercept, accuracy_slope or sd.", "NAME=SCALE"),
    ] = None,
    kind: o.Kind = None,
    complete_cases: o.CompleteCases = False,
    imputations: Annotated[
        bool, o.flag("--imputations", "FILE holds saved imputations, though not named .epimend.")
    ] = False,
    chains: Annotated[int, o.option("Markov chains.", "N")] = 4,
    draws: Annotated[int | None, o.option("Per chain; by default, until convergence.", "N")] = None,
    max_draws: Annotated[int, o.option("Per chain, before giving up.", "N")] = 16_000,
    compare: o.Compare = False,
    diagnostics: Annotated[
        bool, o.flag("--diagnostics", "Also show R-hat and effective sizes.")
    ] = False,
    prior_sensitivity: Annotated[
        bool, o.flag("--prior-sensitivity", "Also refit with narrower and wider priors.")
    ] = False,
    running: o.Running,
    validation_sheet: o.Sheet = None,
    reading: Reading,
) -> Findings:
    """Correct a misread binary outcome."""
    from epimend.analysis.misclassification.api import misclassified
    from epimend.models.result import Summary, Tabulated
    from epimend.report import cells

    saved = imputations or holds_imputations(file)
    sources = [(file, reading.sheet)] * (not saved)
    sources += [] if validation is None else [(validation, validation_sheet)]
    tables = [load_imputations(file)] if saved else []
    data, *external = tables + reading.read_all(*sources)
    result = misclassified(
        data, formula, validation=external[0] if external else None, truth=truth,
        sensitivity=_measure("sensitivity", sensitivity),
        specificity=_measure("specificity", specificity),
        priors=by_name("--prior", prior, float), kinds=by_name("--kind", kind),
        complete_cases=complete_cases, chains=chains, draws=draws, max_draws=max_draws,
        **running.keywords(),
    )  # fmt: skip
    findings = Findings.of(result, result.seed)
    findings.plots["traces"] = lambda: [result.plot()]
    if compare:
        findings.add_comparison(result)
    if diagnostics:
        table = result.diagnostics().drop(columns=["ci_low", "ci_high"])
        findings.add_table("diagnostics", "Diagnostics", cells.plain(table), lambda *_: table)
    if prior_sensitivity:
        how = "The model was refitted with the coefficients' prior SDs halved and quadrupled."
        about = Summary("Prior sensitivity, in posterior SDs", methods=(how,))
        findings.add("prior-sensitivity", Tabulated(result.prior_sensitivity(), about))
    return findings


def _measure(name: str, text: str | None) -> Any:
    if text is None or "~" in text:
        return text
    try:
        return accuracy(text)
    except ValueError:
        raise OptionError(
            f'Cannot read --{name} {text!r}. Give a formula such as "~ molar", a number such as '
            "0.9, or counts such as 45/50."
        ) from None
