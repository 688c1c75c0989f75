"""The arguments and options that several commands have, and Python does not."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

SAVED_IMPUTATIONS = ".epimend"
Keywords = dict[str, Any]
Texts = list[str] | None


def option(description: str, metavar: str = "NAME", *names: str) -> Any:
    return Option(*names, help=description, metavar=metavar)


def flag(names: str, description: str) -> Any:
    return Option(names, help=description, show_default=False)


File = Annotated[
    Path,
    Argument(
        metavar="FILE",
        help="CSV, TSV, Excel, Parquet, Stata, SPSS, SAS or R data; - is standard input.",
    ),
]
FormulaText = Annotated[
    str, Argument(metavar="FORMULA", help='Such as "Surv(time, died) ~ log(cd4) + age".')
]
Sheet = Annotated[
    str | None, option("The sheet of a workbook, or the data frame of an .RData file.")
]
Compare = Annotated[bool, flag("--compare", "Also run the analyses that correct less.")]
PerStudy = Annotated[bool, flag("--per-study", "Also show each study's estimates.")]


Validation = Annotated[
    Path | None, option("Another study, which holds the gold standard of an --error.", "FILE")
]
