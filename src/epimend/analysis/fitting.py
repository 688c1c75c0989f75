"""One regression model, fitted to a data frame or pooled over imputations."""

from dataclasses import replace
from typing import Any

from epimend.analysis.options import FitCall
from epimend.analysis.source import Source, recorded_study
from epimend.core.options import takes
from epimend.core.parallel import parallel_map, single_threaded
from epimend.data.quoting import takes_backticks
from epimend.models.fit import Fit, PooledFit
from epimend.models.model import Specification
from epimend.models.sample import Sample, Samples


@takes_backticks
@takes(FitCall)
def fit(call: FitCall) -> Fit:
    """Fit a regression to a data frame, or to each of some imputations and pool the results.

    Returns
    -------
    Fit
        With ``table``, ``test``, ``contrast``, ``curve``, ``predict``, ``plot`` and ``report``.

    Examples
    --------
    >>> import epimend as em
    >>> cohort = em.simulate.hiv(300, seed=1)
    >>> result = em.fit(cohort.complete, "Surv(time, died) ~ log(cd4) + log10(vl)")
    >>> result.terms
    ('log(cd4)', 'log10(vl)')
    """
    study, specification = (
        call.study or recorded_study(call.data),
        Specification.of(call.formula, call),
    )
    source = Source.of(call.data, specification, call.kinds, study, call.complete_cases)
    return fit_source(source.without_silent_groups(study), call.workers)


def fit_source(source: Source, workers: int | None, done: Fit | None = None) -> Fit:
    """``done`` is a pooled fit to the first of the same imputations."""
    build: Any = Sample.smoothed
    if source.model.formula.bars:
        from epimend.models.mixed import MixedSample

        build = MixedSample.of
    with single_threaded():
        first = build(source.model, source.values(0), source.rows)
        result, start = first.fit()
    samples = Samples(first, source.values, source.changing)
    if source.imputations is not None:

        def fit_imputation(k: int) -> Fit:
            # The model would otherwise travel back from a worker with every fit.
            return replace(samples.at(k).fit(start)[0], model=None)

        fits = list(done.fits) if isinstance(done, PooledFit) else [result]
        rest, size = range(len(fits), source.m), (len(source.rows), len(result.terms))
        arrays = (0, 0) if source.model.formula.bars else size
        fits += parallel_map(fit_imputation, rest, workers, "Fitting", arrays=arrays)
        result = PooledFit.of(fits)
        if isinstance(first, Sample):
            first.require_overlap(result)
    return replace(result, about=source.describe(result.about), samples=samples)
