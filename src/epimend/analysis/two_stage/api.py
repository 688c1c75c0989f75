"""The public ``two_stage``."""

from epimend.analysis.options import Pooling, TwoStageCall
from epimend.analysis.source import Source, recorded_study
from epimend.analysis.two_stage.estimation import two_stage_of
from epimend.analysis.two_stage.result import TwoStage
from epimend.core.errors import (
    OptionError,
)
from epimend.core.options import takes
from epimend.data.quoting import takes_backticks
from epimend.models.model import Specification


@takes_backticks
@takes(TwoStageCall)
def two_stage(call: TwoStageCall) -> TwoStage:
    """Fit the model in each study, and meta-analyse the estimates term by term.

    Imputations know their own ``study``.

    Returns
    -------
    TwoStage
        With ``studies`` and ``forest``; its table adds τ², I² and prediction limits.

    Examples
    --------
    >>> import epimend as em
    >>> pooled = em.simulate.meta(5, 100, seed=1)
    >>> result = em.two_stage(pooled.complete, "y ~ x1 + x2", study="study")
    >>> result.table()["studies"].tolist()
    [5, 5, 5]
    """
    study = call.study or recorded_study(call.data)
    if study is None:
        raise OptionError("two_stage needs study=, the column that names each row's study.")
    specification = Specification.of(call.formula, call)
    source = Source.of(call.data, specification, call.kinds, study, call.complete_cases)
    return two_stage_of(source, study, call.part(Pooling, meta_method=call.method), call.workers)
