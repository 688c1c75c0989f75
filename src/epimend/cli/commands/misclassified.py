from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from epimend.cli import options as o
from epimend.cli.output import require_other_file, show, show_comparison, showing_progress, tell
from epimend.core.errors import OptionError

Measure = Annotated[
    str | None,
    Option(
        help='A formula such as "~ molar", a number, or published counts such as 45/50.',
        metavar="MODEL",
        show_default=False,
    ),
]


def command(
    file: o.File,
    formula: Annotated[
        str, Argument(metavar="FORMULA", help='Such as "caries ~ age + (1 | child/tooth)".')
    ],
    validation: Annotated[
        Path | None,
        Option(help="A separate study with recorded and true outcomes.", metavar="FILE"),
    ] = None,
    truth: Annotated[
        str | None,
        Option(
            help="The column of true outcomes; in FILE if there is no --validation.",
            metavar="COLUMN",
        ),
    ] = None,
    sensitivity: Measure = None,
    specificity: Measure = None,
    prior: Annotated[
        list[str] | None,
        Option(
            help="intercept, slope, accuracy_intercept, accuracy_slope or sd.", metavar="NAME=SCALE"
        ),
    ] = None,
    kind: o.Kind = None,
    complete_cases: Annotated[
        bool, Option("--complete-cases", help="Leave out rows with missing values.")
    ] = False,
    imputations: Annotated[
        bool, Option("--imputations", help="FILE holds saved imputations; mix their posteriors.")
    ] = False,
    chains: Annotated[int, Option(help="Markov chains.", metavar="N")] = 4,
    draws: Annotated[
        int | None, Option(help="Per chain; by default, until convergence.", metavar="N")
    ] = None,
    max_draws: Annotated[int, Option(help="Per chain, before giving up.", metavar="N")] = 16_000,
    seed: o.Seed = None,
    workers: o.Workers = None,
    compare: Annotated[
        bool, Option("--compare", help="Also run the analyses that correct less.")
    ] = False,
    diagnostics: Annotated[
        bool, Option("--diagnostics", help="Also show R-hat and effective sizes.")
    ] = False,
    prior_sensitivity: Annotated[
        bool, Option("--prior-sensitivity", help="Also refit with narrower and wider priors.")
    ] = False,
    plot: Annotated[
        Path | None, Option(help="Save trace plots as SVG, PNG or PDF.", metavar="FILE")
    ] = None,
    output: o.Output = o.Format.text,
    exponentiate: o.Exponentiate = False,
    missing: o.Missing = None,
    sheet: o.Sheet = None,
    validation_sheet: o.Sheet = None,
    header_row: o.HeaderRow = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    dayfirst: o.DayFirst = None,
    encoding: o.Encoding = None,
) -> None:
    """Correct a misread binary outcome, using validation data."""
    given = locals()
    from epimend.analysis.misclassified import misclassified
    from epimend.imputation.imputations import Imputations

    require_other_file(plot, file, validation)
    same = ("truth", "complete_cases", "chains", "draws", "max_draws", "seed", "workers")
    options = {name: given[name] for name in same}
    options |= {name: _measure(name, given[name]) for name in ("sensitivity", "specificity")}
    options |= {"priors": o.by_name("--prior", prior, float), "kinds": o.by_name("--kind", kind)}
    as_text = output is o.Format.text
    with showing_progress():
        data = Imputations.load(file) if imputations else o.read_data(file, given)
        if validation is not None:
            options["validation"] = o.read_data(validation, given | {"sheet": validation_sheet})
        result = misclassified(data, formula, **options)
        comparison = result.compare(exponentiate and not as_text) if compare else None
        tables = {"Diagnostics": result.diagnostics()} if diagnostics else {}
        if prior_sensitivity:
            tables["Prior sensitivity, in posterior SDs"] = result.prior_sensitivity()
    if as_text or comparison is None:
        show(result, output, exponentiate)
    if comparison is not None:
        show_comparison(comparison, result.summary().ratio, output)
    for caption, table in tables.items():
        _show_beside(caption, table, echo if as_text else tell)
    if plot is not None:
        result.plot(plot)


def _measure(name: str, text: str | None) -> Any:
    if text is None or "~" in text:
        return text
    try:
        return o.accuracy(text)
    except ValueError:
        raise OptionError(
            f'Cannot read --{name} {text!r}. Give a formula such as "~ molar", a number such as '
            "0.9, or counts such as 45/50."
        ) from None


def _show_beside(caption: str, table: Any, write: Any) -> None:
    from epimend.report import cells, terminal

    # Three significant digits would hide whether R-hat is under 1.01.
    table = table.assign(rhat=table["rhat"].map("{:.3f}".format)) if "rhat" in table else table
    write(f"\n{caption}\n\n{terminal.table_text(cells.plain(table))}")
