"""The public ``fpama``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from epimend.analysis.adjustment import unmeasured_by_study
from epimend.analysis.consortium import consortium_alternatives
from epimend.analysis.fpama.estimation import Settings, fit_fpama
from epimend.analysis.fpama.result import Fpama
from epimend.analysis.options import FpamaCall, Pooling
from epimend.analysis.plan import Plan, require_poolable
from epimend.core.errors import (
    DataError,
    FormulaError,
    OptionError,
    suggestion,
)
from epimend.core.options import as_names, takes
from epimend.core.parallel import resolve_seed
from epimend.data.quoting import takes_backticks
from epimend.data.weights import with_weights
from epimend.imputation.api import model_of
from epimend.imputation.options import Options, require_count
from epimend.models.comparison import Analyses, attempted
from epimend.models.model import Model, Specification


@takes_backticks
@takes(FpamaCall)
def fpama(call: FpamaCall) -> Fpama:
    """The fully adjusted effect of an exposure, when some studies never measured a confounder.

    Every study fits ``formula`` without the confounders that it lacks, and also without those
    that other studies lack. A multivariate meta-analysis of these estimates then carries the
    effect of adjustment over to the studies that could not adjust.

    Returns
    -------
    Fpama
        With ``studies``, ``contributions`` and ``compare``.

    Examples
    --------
    >>> import epimend as em
    >>> pooled = em.simulate.consortium(8, 4000, nuisance=False, seed=1)
    >>> result = em.fpama(pooled.data, pooled.formula, study="study", m=2, seed=1)
    >>> result.adjustments
    ('fully adjusted', 'without hpylori')
    """
    study, m, replicates = call.study, call.m, call.replicates
    require_poolable(m)
    require_count("replicates", replicates, 100_000)
    if replicates < 20:
        raise OptionError(f"replicates={replicates} is too few for a correlation; use 200, say.")
    options = Options(kinds=call.kinds)
    data, weights = with_weights(call.data, call.weights)
    model, _ = model_of(data, Specification.of(call.formula, call, weights=weights), options, study)
    if model.formula.bars or model.formula.models(study):
        raise FormulaError(
            f"fpama fits each study alone, so remove {study!r} and random effects from the formula."
        )
    resamples = replicates if call.correlation == "bootstrap" else 0
    settings = Settings(study, call.method, resamples, m, resolve_seed(call.seed), call.workers)
    confounders = frozenset().union(*unmeasured_by_study(model, model.table.groups(study)))
    terms = _exposure_terms(model, call.exposure, confounders)
    result = fit_fpama(model, terms, settings)
    if len(result.adjustments) == 1:
        raise DataError(
            "Every study with the outcome and exposure measured all the confounders, so there is "
            "nothing to carry over. Use analyze(study=) instead."
        )
    plan = Plan(model, study, options, Pooling(), m, settings.seed, call.workers)

    @cache
    def others() -> Analyses:
        exposures = [block.variables for block in model.design.blocks if block.labels[0] in terms]
        runs = consortium_alternatives(plan, frozenset().union(*exposures))
        runs |= {"imputed": plan.result} if runs else {}
        return attempted(runs | {"FPAMA": lambda: result})

    return replace(result, others=others)


def _exposure_terms(
    model: Model, exposure: str | Sequence[str] | None, confounders: frozenset[str]
) -> list[str]:
    blocks = model.design.blocks
    if not blocks:
        raise FormulaError("The formula has no exposure. Add one.")
    terms: list[str] = []
    for name in as_names(exposure or blocks[0].name):
        own = [b for b in blocks if name in (b.name, *b.labels) or b.variables == {name}]
        if not own:
            known = [block.name for block in blocks]
            raise OptionError(
                f"The exposure {name!r} is not in the formula. {suggestion(name, known)}"
            )
        variables = frozenset().union(*(block.variables for block in own))
        for block in model.design.involving(variables):
            if (block.variables - variables) & confounders:
                raise FormulaError(
                    f"With {block.name}, the effect of {name!r} means something else in studies "
                    "that lack that confounder. Remove the interaction, or impute with analyze()."
                )
        terms += [label for block in own for label in block.labels]
    return list(dict.fromkeys(terms))
