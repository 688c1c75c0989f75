from pathlib import Path
from typing import Annotated

from typer import Argument, Option, echo

from epimend.cli import options as o
from epimend.cli.output import require_other_file, showing_progress, tell
from epimend.core.cluster import connected


def command(
    file: o.File,
    formula: Annotated[
        str | None, Argument(metavar="[FORMULA]", help="The analysis that is to follow.")
    ] = None,
    output: Annotated[
        Path | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Where to put the stacked imputations (.csv, .dta, .sav, .xlsx, .parquet), or "
            "everything for Imputations.load (.epimend). By default, CSV on standard output.",
        ),
    ] = None,
    error: o.Errors = None,
    study: o.Study = None,
    auxiliary: o.Auxiliary = None,
    column: Annotated[
        list[str] | None, Option(help="A column to impute.", metavar="COLUMN")
    ] = None,
    ignore: Annotated[
        list[str] | None, Option(help="A column to pass through untouched.", metavar="COLUMN")
    ] = None,
    family: o.Family = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    method: o.Method = "auto",
    across: o.Across = "auto",
    m: Annotated[int, Option("--m", "-m", help="How many imputations.", metavar="N")] = 20,
    cycles: o.Cycles = None,
    kind: o.Kind = None,
    scale: o.Scale = None,
    bounds: o.Bounds = None,
    limit: o.Limit = None,
    prior: o.Prior = None,
    model: o.Model = None,
    predictors: o.Predictors = None,
    ridge: o.Ridge = None,
    survival_time: o.SurvivalTime = None,
    seed: o.Seed = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    missing: o.Missing = None,
    sheet: o.Sheet = None,
    header_row: o.HeaderRow = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    dayfirst: o.DayFirst = None,
    encoding: o.Encoding = None,
) -> None:
    """Write completed data sets, for analysis here or in R, Stata or SPSS."""
    given = locals()
    from epimend.data.write import csv_text, require_writable, write
    from epimend.imputation.api import impute
    from epimend.report.terminal import paragraphs

    require_other_file(output, file)
    saving = output is not None and output.suffix.lower() == ".epimend"
    if output is not None and not saving:
        require_writable(output)
    options = {
        name: given[name] for name in ("family", "weights", "cluster", "m", "seed", "workers")
    }
    options |= o.imputation_options(given) | {"columns": column, "ignore": ignore}
    with connected(scheduler), showing_progress():
        imputations = impute(o.read_data(file, given), formula, **options)
    if output is None:
        echo(csv_text(imputations.long()), nl=False)
    elif saving:
        imputations.save(output)
    else:
        write(imputations.long(), output)
    tell(paragraphs(repr(imputations).splitlines()))
