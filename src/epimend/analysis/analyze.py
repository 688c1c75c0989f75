"""The whole job in one call: impute, fit, pool, and compare with the uncorrected analyses."""

from dataclasses import replace

from epimend.analysis.options import AnalyzeCall, Pooling
from epimend.analysis.plan import Plan, require_poolable
from epimend.analysis.result import Analysis
from epimend.analysis.source import Source
from epimend.core.errors import OptionError
from epimend.core.options import takes
from epimend.core.parallel import resolve_seed
from epimend.data.quoting import takes_backticks
from epimend.data.weights import with_weights
from epimend.imputation.api import model_of
from epimend.imputation.imputations import Imputations
from epimend.imputation.options import Options
from epimend.imputation.stacked import unstacked
from epimend.models.model import Specification


@takes_backticks
@takes(AnalyzeCall)
def analyze(call: AnalyzeCall) -> Analysis:
    """Estimate a model from data with missing values, measurement error or several studies.

    With ``study``, the analysis has two stages unless the formula names the study. ``order``,
    ``meta_method`` and ``interval`` belong to such an analysis.

    Returns
    -------
    Analysis
        With all that a fit has, and ``compare``, ``sensitivity`` and ``imputations``.

    Examples
    --------
    >>> import epimend as em
    >>> cohort = em.simulate.hiv(300, seed=1)
    >>> formula = "Surv(time, died) ~ log(cd4) + log10(vl)"
    >>> result = em.analyze(cohort.data, formula, errors={"log(cd4)": 0.26}, m=5, seed=1)
    >>> hazard_ratios = result.table(exponentiate=True)
    """
    if call.m != "auto":
        require_poolable(call.m)
    specification, options = Specification.of(call.formula, call), call.part(Options)
    data, pooling = unstacked(call.data, call.kinds), call.part(Pooling)
    if isinstance(data, Imputations):
        _require_nothing_to_impute(data, options, call.m, call.seed)
        study = call.study or data.record.study
        model = Source.of(data, specification, call.kinds, study, complete_cases=False).model
        plan = Plan(
            model, study, Options(), pooling, data.m, data.seed, call.workers, supplied=True
        )
    else:
        data, weights = with_weights(data, call.weights)
        model, study = model_of(data, replace(specification, weights=weights), options, call.study)
        plan = Plan(model, study, options, pooling, call.m, resolve_seed(call.seed), call.workers)
    if pooling != Pooling() and not plan.is_two_stage:
        raise OptionError(
            "order=, meta_method= and interval= belong to a two-stage analysis, which needs "
            "study= and a formula that does not name the study."
        )
    return Analysis(plan, plan.fit(data), data) if plan.supplied else Analysis(plan, *plan.run())


def _require_nothing_to_impute(
    data: Imputations, options: Options, m: int | str, seed: int | None
) -> None:
    unasked = Options(kinds=options.kinds)
    if options != unasked or m not in ("auto", data.m) or seed not in (None, data.seed):
        raise OptionError(
            "These data are imputed already, so m, seed and the options of impute cannot apply. "
            "Leave them out, or analyse the original data."
        )
