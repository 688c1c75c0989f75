from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from epimend.analysis.options import MetaCall
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers, Part
from epimend.cli.reading import Reading
from epimend.core.errors import OptionError, listing

if TYPE_CHECKING:
    import pandas as pd

OFFERS = Offers(
    tables=("estimates", "per-study", "leave-one-out"),
    plots=("forest",),
    report=True,
    estimates=True,
)
USUAL_NAMES = {
    "estimate": ("estimate", "yi"),
    "variance": ("variance", "vi"),
    "se": ("se", "sei"),
    "study": ("study",),
}


def command(
    *,
    file: o.File,
    estimate: Annotated[
        o.Texts,
        o.option("The estimates, with ratios as logarithms; y1,y2 for several outcomes.", "COLUMN"),
    ] = None,
    variance: Annotated[
        o.Texts,
        o.option("Their variances, or each covariance matrix's upper rows: v11,v12,v22.", "COLUMN"),
    ] = None,
    se: Annotated[
        o.Texts, o.option("Their standard errors, instead of variances.", "COLUMN")
    ] = None,
    study: Annotated[
        str | None, o.option("The column of labels for the studies.", "COLUMN")
    ] = None,
    options: Annotated[o.Keywords, MetaCall],
    per_study: o.PerStudy = False,
    leave_one_out: Annotated[
        bool, o.flag("--leave-one-out", "Print the result without each study in turn.")
    ] = False,
    reading: Reading,
) -> Findings:
    """Meta-analyse a file with a row for each study."""
    from epimend.analysis.meta.api import meta
    from epimend.report import cells

    data = reading.read(file).reset_index(drop=True)  # or the row numbers would be its labels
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
    labels = study or _usual("study", data)
    result = meta(estimates, variances, se=errors, studies=labels, data=data, **options)
    findings = Findings.of(result)
    findings.plots["forest"] = lambda: _forests(result)
    if leave_one_out:
        _add_omissions(findings, result)
    if per_study:
        shown = cells.studies(result.studies(), result.ratio)
        findings.add_table("per-study", "Each study", shown, result.studies)
    return findings


def _named(given: o.Texts, data: "pd.DataFrame") -> o.Texts:
    """Commas separate names, unless a column has that very name."""
    parts = ([text] if text in data else map(str.strip, text.split(",")) for text in given or ())
    return [name for names in parts for name in names] or None


def _usual(role: str, data: "pd.DataFrame") -> o.Texts:
    return [name for name in data.columns if name.lower() in USUAL_NAMES[role]][:1] or None


def _forests(result: Any) -> list[Any]:
    from epimend.analysis.meta.results import MetaRegression

    if isinstance(result, MetaRegression):
        raise OptionError("A meta-regression has no forest plot. Drop --forest or --moderators.")
    outcomes = result.given.outcomes
    return [result.forest()] if len(outcomes) == 1 else list(map(result.forest, outcomes))


def _add_omissions(findings: Findings, result: Any) -> None:
    """They are printed in place of the overall result."""
    from epimend.analysis.meta.results import MetaAnalysis
    from epimend.report import cells, terminal

    if not isinstance(result, MetaAnalysis):
        raise OptionError("--leave-one-out needs a single outcome and no moderators.")
    table = result.leave_one_out(exponentiate=result.ratio is not None)
    table = table[["estimate", "ci_low", "ci_high", "p_value", "tau2", "i2"]]
    text = terminal.table_text(cells.plain(table, {"estimate": result.ratio or "estimate"}))
    omissions = Part("leave-one-out", text, result.leave_one_out)
    findings.parts, findings.main = [replace(findings.parts[0], text=""), omissions], omissions.kind
