"""The public ``impute``."""

from dataclasses import replace
from typing import Any

import numpy as np

from epimend.data.conditions import restrict
from epimend.data.formula import parse_formula
from epimend.data.frames import as_frame
from epimend.data.groupings import holds_people
from epimend.data.quoting import takes_backticks
from epimend.data.table import Table
from epimend.data.weights import Weights, with_weights
from epimend.imputation.imputations import Imputations
from epimend.imputation.imputer import Imputer
from epimend.imputation.options import Options
from epimend.imputation.relations import declared_conditions, with_derived
from epimend.models.model import Model, Specification


@takes_backticks
def impute(
    data: Any,
    formula: str | None = None,
    *,
    family: str | None = None,
    weights: Weights = None,
    cluster: str | None = None,
    m: int = 20,
    seed: int | None = None,
    workers: int | None = None,
    **options: Any,
) -> Imputations:
    """Make ``m`` completed versions of the data, with gaps filled and mismeasured values redrawn.

    With the ``formula`` of the analysis, its variables are imputed in a way that agrees with it.
    Without one, every column is, except IDs, free text and values that exist only for some people.

    Parameters
    ----------
    family, weights, cluster
        As in :func:`epimend.fit`.
    errors : dict
        By the expression on whose scale the error is additive: an SD, the name of a column of
        SDs, or an :class:`epimend.Error`.
    study : str
        The column that names each row's study.
    auxiliary : list
        Further columns, or expressions such as ``"log(x)"``, that help to predict.
    method : "auto", "emb", "chained" or "compatible"
    across : "auto", "within", "stratified", "mixed", "mlmi" or "two-stage"
    cycles : int
        A fixed length for the chains, which otherwise run until they have mixed.
    columns, ignore : list
        Columns to impute, and columns to pass through untouched.
    kinds : dict
        By column: "continuous", "count", "ordinal" or "nominal".
    scales : dict
        By column: "identity", "log", "log10", "sqrt" or "logit".
    bounds : dict
        By column: ``(low, high)``, with None for an open end.
    limits : dict
        By column: a lower limit of detection, or ``(low, high)``.
    priors : dict
        By ``(row label, column)``: ``(mean, sd)`` in the column's own units.
    models : dict
        By column: "flexible" (the default for numbers), "linear" (plain and normal), "pmm",
        "logistic", "multinomial", "ordinal", "count", or a function
        ``(y, X, X_new, rng)`` that returns a draw for each row of ``X_new``.
    predictors : dict
        By column: the columns that predict it. The outcome always does.
    ridge : float
        For ``"emb"``: a prior of no correlation that is worth this many rows.
    survival_time : "hazard" or "log"
        For ``"emb"`` and ``"chained"``: how survival time predicts other columns.
    time : str
        With ``cluster``, the column that orders each person's rows, or terms of it such as
        ``"day + I(day^2)"``. Imputation then uses the trend, and the visits before and after.
        For ``Surv(start, stop, event)`` it defaults to ``start``.
    last_contact : str
        For people lost to follow-up, when they were last seen; empty for the others. Missing
        outcomes are then imputed from those who were lost and traced.
    shifts : dict
        By expression: an amount added to its imputed gaps (log odds for a two-valued column),
        to suppose that they are missing not at random. ``"y | arm == 1"`` shifts only those rows.
    applies : dict
        By column: the condition under which it exists, such as ``"smoker == 1"``. Elsewhere it
        stays empty and adds nothing to a term. ``True`` says that it exists for everyone.
    derived : dict
        By column: the expression that gives it, such as ``"weight / (height / 100)^2"``. It is
        then worked out from those columns, and never imputed on its own.
    mlmi_draw : "corrected" or "published"
    """
    settings = Options.of(**options)
    data, weights = with_weights(data, weights)
    if formula is None:
        kinds = {**settings.kinds, **({settings.study: "nominal"} if settings.study else {})}
        table = Table(with_derived(as_frame(data).copy(), settings), kinds, settings.limit_ranges)
        return Imputer(table, None, settings, weights, cluster, seed).draw(m, workers)
    specification = Specification(parse_formula(formula), family, weights, cluster)
    model, settings = model_and_options(data, specification, settings)
    return Imputer(model.table, model, settings, weights, cluster, seed).draw(m, workers)


def model_and_options(
    data: Any, specification: Specification, options: Options
) -> tuple[Model, Options]:
    """The model on a private copy of the data; its random effects may name the studies."""
    groups = specification.formula.groups
    frame = with_derived(as_frame(data).copy(), options)
    if options.study is None and len(groups) == 1:
        sizes = np.bincount(Table(frame).groups(*groups).codes)
        if options.across != "auto" or not holds_people(groups[0], sizes):
            options = replace(options, study=groups[0])
    table = specification.table(frame, options.kinds, options.limit_ranges, options.study)
    restrict(table, declared_conditions(table, options))
    return Model(specification, table), options
