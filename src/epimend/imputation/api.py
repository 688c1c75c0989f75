"""The public ``impute``."""

from typing import Any

import numpy as np

from epimend.core.options import takes
from epimend.data.conditions import restrict
from epimend.data.counts import as_people
from epimend.data.frames import as_frame
from epimend.data.groupings import holds_people
from epimend.data.quoting import takes_backticks
from epimend.data.table import Table
from epimend.data.weights import with_weights
from epimend.imputation.imputations import Imputations
from epimend.imputation.imputer import Imputer
from epimend.imputation.options import ImputeCall, Options, Structure
from epimend.imputation.relations import declared_conditions, with_derived
from epimend.models.model import Model, Specification
from epimend.models.options import Sampling
from epimend.models.sampling import require_as_declared


@takes_backticks
@takes(ImputeCall)
def impute(call: ImputeCall) -> Imputations:
    """Make ``m`` completed versions of the data, with gaps filled and mismeasured values redrawn.

    With the ``formula`` of the analysis, its variables are imputed in a way that agrees with it.
    Without one, every column is, except IDs, free text and values that exist only for some people.

    Returns
    -------
    Imputations
        A sequence of data frames, which :func:`epimend.fit` and :func:`epimend.analyze` pool.

    Examples
    --------
    >>> import epimend as em
    >>> cohort = em.simulate.hiv(300, seed=1)
    >>> result = em.impute(cohort.data, cohort.formula, m=5, seed=1)
    >>> len(result), result[0]["cd4"].hasnans
    (5, False)
    """
    options, (data, weights) = call.part(Options), with_weights(call.data, call.weights)
    study, sampling = call.study, call.part(Sampling, weights=weights)
    if call.formula is None:
        kinds = {**call.kinds, **({call.study: "nominal"} if call.study else {})}
        frame = as_people(with_derived(as_frame(data).copy(), options), call.counts, None)
        strata = filter(None, [call.survey_strata])
        model, table = None, Table(frame, kinds, call.limit_ranges, strata)
        require_as_declared(table, sampling, ())
    else:
        model, study = model_of(
            data, Specification.of(call.formula, call, weights=weights), options, call.study
        )
        table = model.table
    imputer = Imputer(table, model, options, Structure.of(study, sampling), call.seed)
    return imputer.draw(call.m, call.workers)


def model_of(
    data: Any, specification: Specification, options: Options, study: str | None
) -> tuple[Model, str | None]:
    """The model on a private copy of the data, and the study, which random effects may name."""
    groups = specification.formula.groups
    frame = with_derived(as_frame(data).copy(), options)
    if study is None and len(groups) == 1:
        sizes = np.bincount(Table(frame).groups(*groups).codes)
        if options.across != "auto" or not holds_people(groups[0], sizes):
            study = groups[0]
    table = specification.table(frame, options.kinds, options.limit_ranges, study)
    require_as_declared(table, specification, specification.formula.variables)
    restrict(table, declared_conditions(table, options))
    return Model(specification, table), study
