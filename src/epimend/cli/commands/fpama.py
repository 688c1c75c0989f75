from dataclasses import asdict
from typing import Annotated, Any

from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading
from epimend.cli.values import by_name

OFFERS = Offers(
    tables=("estimates", "compare", "per-study"),
    plots=("adjustment", "compare"),
    report=True,
    estimates=True,
)


def command(
    *,
    file: o.File,
    formula: o.FormulaText,
    study: Annotated[str, o.option("The column that names each row's study.", "COLUMN")],
    exposure: Annotated[o.Texts, o.option("By default, the first term.", "TERM")] = None,
    correlation: Annotated[str, o.option("Within studies: sandwich or bootstrap.")] = "sandwich",
    replicates: Annotated[int, o.option("For the bootstrap.", "N")] = 200,
    method: Annotated[str, o.option("reml or ml.")] = "reml",
    m: o.Count = 20,
    modelling: o.Modelling,
    ties: o.Ties = "efron",
    kind: o.Kind = None,
    compare: o.Compare = False,
    per_study: o.PerStudy = False,
    running: o.Running,
    reading: Reading,
) -> Findings:
    """Adjust for confounders that some studies lack.

    FORMULA is the fully adjusted model.
    """
    from epimend.analysis.fpama.api import fpama
    from epimend.core.parallel import resolve_seed

    data, kinds, seed = reading.read(file), by_name("--kind", kind), resolve_seed(running.seed)
    result = fpama(
        data, formula, study=study, exposure=exposure, correlation=correlation, method=method,
        replicates=replicates, ties=ties, kinds=kinds, m=m, seed=seed, workers=running.workers,
        **asdict(modelling),
    )  # fmt: skip
    findings = Findings.of(result, seed)
    findings.plots["adjustment"] = lambda: [result.plot()]
    if compare:
        findings.add_comparison(result)
    if per_study:
        _add_studies(findings, result)
    return findings


def _add_studies(findings: Findings, result: Any) -> None:
    import pandas as pd

    from epimend.models.result import exponentiated
    from epimend.report import cells

    table = pd.concat({term: result.studies(term) for term in result.terms}, names=["term"])
    title = "Each study" + ", on the log scale" * bool(result.about.ratio)
    findings.add_table(
        "per-study",
        title,
        cells.plain(table),
        lambda exponentiate, _: exponentiated(table) if exponentiate else table,
    )
