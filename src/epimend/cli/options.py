"""Options that several commands share, and the text forms of their values."""

from collections.abc import Callable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from epimend.core.errors import OptionError


class Format(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"


def _text(description: str, metavar: str = "NAME") -> Any:
    return Option(help=description, metavar=metavar, show_default=False)


File = Annotated[
    Path, Argument(metavar="FILE", help="CSV, TSV, Excel, Parquet, Stata, SPSS or SAS data.")
]
FormulaText = Annotated[
    str, Argument(metavar="FORMULA", help='Such as "Surv(time, died) ~ log(cd4) + age".')
]

Missing = Annotated[
    list[str] | None, _text("A code for a missing value, in all columns or one.", "[COLUMN=]CODE")
]
Sheet = Annotated[str | None, _text("The sheet of a workbook.")]
HeaderRow = Annotated[int | None, _text("The row of the column names, counted from 1.", "N")]
Separator = Annotated[str | None, _text("The character between cells, or 'tab'.", "CHAR")]
Decimal = Annotated[str | None, _text("The decimal mark: . or ,", "CHAR")]
DayFirst = Annotated[
    bool | None,
    Option("--dayfirst/--monthfirst", help="How to read 01/02/2024.", show_default=False),
]
Encoding = Annotated[str | None, _text("The file's encoding, such as cp1251.")]

Family = Annotated[str | None, _text("gaussian, binomial, poisson or cox; by default inferred.")]
Weights = Annotated[str | None, _text("The column of sampling weights.", "COLUMN")]
Cluster = Annotated[str | None, _text("The column that ties rows together.", "COLUMN")]
Ties = Annotated[str, Option(help="efron or breslow.", metavar="NAME")]
Penalty = Annotated[str | None, _text("firth, where a term separates the outcome.")]
Study = Annotated[str | None, _text("The column that names each row's study.", "COLUMN")]
Kind = Annotated[list[str] | None, _text("continuous, count, ordinal or nominal.", "COLUMN=KIND")]
Interval = Annotated[str, Option(help="hk (Hartung-Knapp) or normal.", metavar="NAME")]

Errors = Annotated[
    list[str] | None,
    _text(
        "Measurement error: log(x)=0.3, x=SD_COLUMN, x=reliability:0.7, x=replicates:x2,x3, "
        "x=gold:true_x, or x=sensitivity:0.9,specificity:95/100.",
        "EXPRESSION=ERROR",
    ),
]
Auxiliary = Annotated[list[str] | None, _text("A further column that helps to impute.", "COLUMN")]
Method = Annotated[str, Option(help="auto, emb, chained or compatible.", metavar="NAME")]
Across = Annotated[str, Option(help="auto, within, stratified, mlmi or two-stage.", metavar="NAME")]
Cycles = Annotated[int | None, _text("A fixed length for the chains.", "N")]
Scale = Annotated[list[str] | None, _text("Impute on a log, sqrt or logit scale.", "COLUMN=SCALE")]
Bounds = Annotated[
    list[str] | None, _text("Possible values, as x=0:100 or x=0:", "COLUMN=LOW:HIGH")
]
Limit = Annotated[list[str] | None, _text("Detection limits, as x=50 or x=:1e6", "COLUMN=LOW:HIGH")]
Prior = Annotated[
    list[str] | None, _text("A prior on one cell; rows count from 1.", "COLUMN=ROW:MEAN:SD")
]
Model = Annotated[
    list[str] | None, _text("linear, pmm, logistic, multinomial, ordinal or count.", "COLUMN=MODEL")
]
Predictors = Annotated[list[str] | None, _text("What predicts a column.", "COLUMN=A,B")]
Ridge = Annotated[float | None, _text("For emb: a ridge prior worth this many rows.", "ROWS")]
SurvivalTime = Annotated[str | None, _text("For emb and chained: hazard or log.")]

Seed = Annotated[int | None, _text("Makes the result repeatable.", "N")]
Workers = Annotated[int | None, _text("Processes to use; by default as the job needs.", "N")]
Scheduler = Annotated[str | None, _text("Send the work to a Dask cluster.", "ADDRESS")]
Output = Annotated[Format, Option("--format", help="csv and json print only the table.")]
Exponentiate = Annotated[
    bool, Option("--exponentiate", help="Ratios in csv and json, instead of their logarithms.")
]


def read_data(file: Path, given: dict[str, Any]) -> Any:
    """Read ``file`` with those of a command's arguments that are options of ``read``."""
    from epimend.cli.output import tell
    from epimend.data.read import read

    names = ("sheet", "header_row", "separator", "decimal", "dayfirst", "encoding")
    options = {name: given.get(name) for name in names}
    codes = given.get("missing") or []
    missing: Any = [code for code in codes if "=" not in code]
    if len(missing) < len(codes):
        by_column = {name: list(missing) for name in read(file, missing, **options).columns}
        for name, code in (code.rsplit("=", 1) for code in codes if "=" in code):
            by_column.setdefault(name, []).append(code)
        missing = by_column
    frame = read(file, missing, **options)
    for note in frame.attrs.pop("notes", ()):
        tell(f"Note: {note}")
    return frame


def imputation_options(given: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as the keywords of ``impute``."""
    same = ("study", "auxiliary", "method", "across", "cycles", "ridge", "survival_time")
    priors = pairs("--prior", given["prior"], lambda text: [float(x) for x in text.split(":")])
    if any(len(prior) != 3 for _, prior in priors):
        raise OptionError("--prior takes COLUMN=ROW:MEAN:SD, as in cd4=12:250:40.")
    return {name: given[name] for name in same} | {
        "errors": by_name("--error", given["error"], _error),
        "kinds": by_name("--kind", given["kind"]),
        "scales": by_name("--scale", given["scale"]),
        "bounds": by_name("--bounds", given["bounds"], _range),
        "limits": by_name("--limit", given["limit"], _range),
        "models": by_name("--model", given["model"]),
        "predictors": by_name("--predictors", given["predictors"], lambda text: text.split(",")),
        "priors": {(int(row) - 1, name): (mean, sd) for name, (row, mean, sd) in priors},
    }


def pairs(
    option: str, texts: list[str] | None, parse: Callable[[str], Any] = str
) -> list[tuple[str, Any]]:
    found = []
    for text in texts or ():
        name, _, value = (part.strip() for part in text.rpartition("="))
        try:
            if not (name and value):
                raise ValueError
            found.append((name, parse(value)))
        except OptionError:
            raise
        except (ValueError, TypeError):
            raise OptionError(f"Cannot read {option} {text!r}; --help shows its form.") from None
    return found


def by_name(
    option: str, texts: list[str] | None, parse: Callable[[str], Any] = str
) -> dict[str, Any]:
    found = pairs(option, texts, parse)
    if len(dict(found)) < len(found):
        raise OptionError(f"{option} names the same column twice. Give it once.")
    return dict(found)


def accuracy(text: str) -> float | tuple[int, int]:
    """A proportion, or counts written as 95/100."""
    correct, slash, total = text.partition("/")
    return (int(correct), int(total)) if slash else float(text)


def _range(text: str) -> tuple[float | None, float | None]:
    low, _, high = text.partition(":")
    return float(low) if low else None, float(high) if high else None


def _error(text: str) -> Any:
    from epimend.imputation.error_model import Error

    form, colon, value = text.partition(":")
    if not colon:
        try:
            return float(text)
        except ValueError:
            return text
    if form in ("sensitivity", "specificity"):
        parts = dict(part.strip().split(":") for part in text.split(","))
        return Error(**{name: accuracy(part) for name, part in parts.items()})  # type: ignore[arg-type]
    parsers: dict[str, Any] = {"reliability": float, "replicates": lambda x: x.split(",")}
    return Error(**{form: parsers.get(form, str)(value)})
