from typing import Annotated

from typer import Option

from epimend.cli import options as o
from epimend.cli.output import show, show_comparison, showing_progress
from epimend.core.cluster import connected


def command(
    file: o.File,
    formula: o.FormulaText,
    error: o.Errors = None,
    study: o.Study = None,
    auxiliary: o.Auxiliary = None,
    family: o.Family = None,
    weights: o.Weights = None,
    cluster: o.Cluster = None,
    ties: o.Ties = "efron",
    penalty: o.Penalty = None,
    reml: Annotated[bool, Option("--reml/--ml", help="For linear mixed models.")] = True,
    method: o.Method = "auto",
    across: o.Across = "auto",
    order: Annotated[str, Option(help="auto, rubin-first or meta-first.", metavar="NAME")] = "auto",
    meta_method: Annotated[str, Option(help="reml, ml, pm, dl or fixed.", metavar="NAME")] = "reml",
    interval: o.Interval = "hk",
    m: Annotated[str, Option("--m", "-m", help="Imputations, or auto.", metavar="N")] = "auto",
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
    compare: Annotated[
        bool, Option("--compare", help="Also run the analyses that correct less.")
    ] = False,
    output: o.Output = o.Format.text,
    exponentiate: o.Exponentiate = False,
    missing: o.Missing = None,
    sheet: o.Sheet = None,
    header_row: o.HeaderRow = None,
    separator: o.Separator = None,
    decimal: o.Decimal = None,
    dayfirst: o.DayFirst = None,
    encoding: o.Encoding = None,
) -> None:
    """Estimate a model from data with gaps, measurement error or several studies."""
    given = locals()
    from epimend.analysis.analyze import analyze

    same = ("family", "weights", "cluster", "ties", "penalty", "reml", "order", "meta_method")
    options = {name: given[name] for name in (*same, "interval", "seed", "workers")}
    options |= o.imputation_options(given)
    with connected(scheduler), showing_progress():
        data = o.read_data(file, given)
        result = analyze(data, formula, m=int(m) if m.isdecimal() else m, **options)
        as_text = output is o.Format.text
        comparison = result.compare(exponentiate and not as_text) if compare else None
    if as_text or comparison is None:
        show(result, output, exponentiate)
    if comparison is not None:
        show_comparison(comparison, result.summary().ratio, output)
