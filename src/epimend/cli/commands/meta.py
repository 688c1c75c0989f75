"""epimend meta"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from epimend.cli import options
from epimend.cli.output import require_other_file, show, show_table
from epimend.core.errors import OptionError, listing

if TYPE_CHECKING:
    import pandas as pd

USUAL_NAMES = {
    "estimate": ("estimate", "yi"),
    "variance": ("variance", "vi"),
    "se": ("se", "sei"),
    "study": ("study",),
}


def _option(description: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(help=description, metavar=metavar, show_default=False)


Columns = list[str] | None


def command(
    file: options.File,
    estimate: Annotated[
        Columns, _option("The estimates, with ratios as logarithms; y1,y2 for several outcomes.")
    ] = None,
    variance: Annotated[
        Columns, _option("Their variances, or each covariance matrix's upper rows: v11,v12,v22.")
    ] = None,
    se: Annotated[Columns, _option("Their standard errors, instead of variances.")] = None,
    study: options.Study = None,
    method: Annotated[
        str, typer.Option(help="reml, ml, pm, dl or fixed.", metavar="NAME")
    ] = "reml",
    interval: options.Interval = "hk",
    moderators: Annotated[str | None, _option('Such as "latitude + design".', "TERMS")] = None,
    correlation: Annotated[
        float | None, _option("The within-study correlation to assume between outcomes.", "R")
    ] = None,
    between: Annotated[
        str,
        typer.Option(help="unstructured, or diagonal for uncorrelated outcomes.", metavar="NAME"),
    ] = "unstructured",
    ratio: Annotated[str | None, _option('Show ratios, named as in "Odds ratio".', "NAME")] = None,
    leave_one_out: Annotated[
        bool, typer.Option("--leave-one-out", help="Print the result without each study in turn.")
    ] = False,
    forest: Annotated[Path | None, _option("Draw a forest plot: SVG, PNG or PDF.", "FILE")] = None,
    output: options.Output = options.Format.text,
    exponentiate: options.Exponentiate = False,
    missing: options.Missing = None,
    sheet: options.Sheet = None,
    header_row: options.HeaderRow = None,
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    encoding: options.Encoding = None,
) -> None:
    """Meta-analyse a file with one row for each study."""
    require_other_file(forest, file)
    data = options.read_data(file, locals())
    from epimend.analysis.meta import meta
    from epimend.analysis.meta_results import MetaAnalysis

    estimates = _named(estimate, data) or _usual("estimate", data)
    variances, errors = _named(variance, data), _named(se, data)
    if not (variances or errors):
        variances = _usual("variance", data)
        errors = None if variances else _usual("se", data)
    if not estimates or bool(variances) == bool(errors):
        raise OptionError(
            "Name the columns with --estimate and one of --variance or --se. The file has "
            f"{listing(data.columns, 12)}."
        )
    result = meta(
        estimates,
        variances,
        method,
        interval,
        se=errors,
        studies=study or _usual("study", data),
        data=data,
        moderators=moderators,
        correlation=correlation,
        between=between,
        ratio=ratio,
    )
    if leave_one_out and not isinstance(result, MetaAnalysis):
        raise OptionError("--leave-one-out needs a single outcome and no moderators.")
    if forest:
        _draw(result, forest)
    if leave_one_out:
        _show_omissions(result, output, exponentiate)
    else:
        show(result, output, exponentiate)


def _named(given: Columns, data: "pd.DataFrame") -> Columns:
    """Commas separate names, unless a column has that very name."""
    parts = ([text] if text in data else map(str.strip, text.split(",")) for text in given or ())
    return [name for names in parts for name in names] or None


def _usual(role: str, data: "pd.DataFrame") -> Columns:
    return [name for name in data.columns if name.lower() in USUAL_NAMES[role]][:1] or None


def _draw(result: Any, path: Path) -> None:
    if not hasattr(result, "forest"):
        raise OptionError("A meta-regression has no forest plot. Drop --forest or --moderators.")
    outcomes = result.given.outcomes
    if len(outcomes) == 1:
        result.forest(path)
        return
    for number, outcome in enumerate(outcomes, start=1):
        result.forest(outcome, path.parent / f"{path.stem}-{number}{path.suffix}")


def _show_omissions(result: Any, output: options.Format, exponentiate: bool) -> None:
    from epimend.report import cells, terminal

    if output is not options.Format.text:
        show_table(result.leave_one_out(exponentiate), output)
        return
    table = result.leave_one_out(exponentiate=result.ratio is not None)
    table = table[["estimate", "ci_low", "ci_high", "p_value", "tau2", "i2"]]
    table = table.rename(columns={"estimate": result.ratio or "estimate"})
    typer.echo(terminal.table_text(cells.plain(table)))
