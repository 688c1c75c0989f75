import re
import shlex
from typing import TYPE_CHECKING, Annotated, Any

from epimend.analysis.options import CheckCall
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers, Part
from epimend.cli.reading import Reading

if TYPE_CHECKING:
    from epimend.analysis.check import Check

OFFERS = Offers(tables=("columns", "study"), plots=("missingness",))


def command(
    *,
    file: o.File,
    options: Annotated[o.Keywords, CheckCall],
    reading: Reading,
) -> Findings:
    """Show how a file is read, and its gaps."""
    from epimend.analysis.check import check

    found = check(reading.read(file), **options)
    parts = [
        Part("columns", repr(found), found.table, found.summary().notes),
        Part("study", "", lambda *_: found.by_study()),
    ]
    advice = _next_step(found, str(file), _as_arguments(reading.options | _as_typed(options)))
    return Findings(parts, subject=found, remark=advice)


def _as_typed(options: o.Keywords) -> dict[str, Any]:
    def span(ends: tuple[float | None, float | None]) -> str:
        return ":".join("" if x is None else f"{x:.15g}" for x in ends).removesuffix(":")

    return {
        "study": options["study"],
        "kind": [f"{name}={kind}" for name, kind in (options["kinds"] or {}).items()],
        "limit": [f"{name}={span(ends)}" for name, ends in (options["limits"] or {}).items()],
    }


def _as_arguments(given: dict[str, Any]) -> list[str]:
    """The options that the next command needs too."""
    dayfirst = given.pop("dayfirst")
    arguments = [] if dayfirst is None else ["--dayfirst" if dayfirst else "--monthfirst"]
    for name, value in given.items():
        for each in value if isinstance(value, list) else [] if value is None else [value]:
            arguments += [f"--{name.replace('_', '-')}", str(each)]
    return arguments


def _next_step(found: "Check", file: str, arguments: list[str]) -> str:
    from epimend.report.cells import printable

    codes = [
        word
        for name, own in found.codes.items()
        for code in own
        for word in ("--missing", f"{name}={code}")
    ]
    if codes:
        lead, words = (
            "If those codes mean missing, check again",
            ["check", file, *arguments, *codes],
        )
    else:
        lead = "Next, name your outcome and covariates"
        lead += " (an unclear column first needs its remedy)" * bool(found.problems)
        words = ["analyze", file, found.example_formula(), *arguments, "--report", "report.html"]
    return f"{lead}:\n\n  epimend {printable(' '.join(map(_quoted, words)))}"


def _quoted(word: str) -> str:
    """In double quotes where they are safe, since Windows knows no others."""
    quoted = shlex.quote(word)
    return quoted if quoted == word or re.search(r'["$`\\!]', word) else f'"{word}"'
