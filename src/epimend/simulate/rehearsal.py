"""A simulation study built from the user's own data."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special

from epimend.analysis.analyze import analyze
from epimend.analysis.options import Pooling, RehearseCall
from epimend.core.arrays import FloatArray, IntArray
from epimend.core.errors import DataError, OptionError, counted
from epimend.core.options import takes
from epimend.data.formula import parse_formula
from epimend.data.quoting import takes_backticks
from epimend.data.scales import Scale, as_scale
from epimend.data.table import Table
from epimend.data.weights import with_weights
from epimend.imputation.declare import as_expression
from epimend.imputation.options import Options
from epimend.models.model import Model, Specification
from epimend.models.options import Fitting
from epimend.simulate.simulated import Simulated
from epimend.simulate.study import SimulationStudy, study


@takes_backticks
@takes(RehearseCall)
def rehearse(call: RehearseCall) -> SimulationStudy:
    """Spoil the complete rows in a known way, and see how well an analysis undoes it.

    Their estimates stand for the truth. Each run resamples them (whole clusters, within studies),
    adds error with the SDs in ``errors``, hides values, and runs :func:`epimend.analyze`.

    Returns
    -------
    SimulationStudy
        Its ``shift`` says how far each analysis lands from that of the same rows unspoiled.

    Examples
    --------
    >>> import epimend as em
    >>> cohort = em.simulate.hiv(300, seed=1)
    >>> result = em.simulate.rehearse(cohort.data, cohort.formula, runs=2, m=2, seed=1)
    """
    if call.survey_strata:
        raise OptionError(
            "A rehearsal resamples the rows, which would not keep to survey_strata=. For a survey "
            "with a known truth, use simulate.run('survey')."
        )
    if call.priors:
        raise OptionError("A rehearsal resamples the rows, so it cannot take priors= on cells.")
    formula, hide, m, runs, workers = call.formula, call.hide, call.m, call.runs, call.workers
    data, weights = with_weights(call.data, call.weights)
    options = call.keywords(Options) | call.keywords(Fitting) | call.keywords(Pooling)
    options |= {"study": call.study, "weights": weights, "errors": {}}
    specification = Specification(parse_formula(formula), family=call.family, counts=call.counts)
    every_row = specification.table(data, call.kinds, call.limit_ranges, call.study)
    whole = Model(specification, every_row)
    names, complete = whole.formula.measured, whole.complete_rows()
    if not complete.any():
        raise DataError("No row has every variable of the formula, so there is nothing to spoil.")
    if hide is None:
        covariates = [name for name in names if name not in whole.response.outcome_variables]
        hide = {name: whole.table[name].missing.mean() for name in covariates}
    hide, errors = {name: share for name, share in hide.items() if share}, dict(call.errors)
    if not (hide or errors):
        raise OptionError(
            "Nothing is missing. Say what to spoil, as in hide={'x': 0.3} or errors=."
        )
    table = whole.table.subset(complete)
    outcome = whole.response.y.evaluate(whole.values())[complete]
    cluster, groups = call.cluster, whole.formula.groups
    if cluster is None and groups and call.study not in groups:
        cluster = groups[0]
    spoiler = _Spoiler(
        table.frame,
        formula,
        analyze(table.frame, formula, **options).table()["estimate"],
        {name: _chances(table, name, share, outcome) for name, share in hide.items()},
        [(_scale(table, key, sd), sd) for key, sd in errors.items()],
        _units(table, call.study, cluster),
        cluster,
    )
    analyses = {"complete cases": partial(_complete_cases, options, names)}
    if errors and hide:
        analyses["imputed"] = partial(_analysed, options | {"m": m})
    final = "corrected" if errors else "imputed"
    analyses[final] = partial(_analysed, options | {"m": m, "errors": errors})
    spoilt = [f"{share:.0%} of {name} hidden" for name, share in hide.items()]
    spoilt += [f"error SD {sd:g} in {key}" for key, sd in errors.items()]
    title = f"Rehearsal of {formula} on {counted(len(table), 'row')} ({', '.join(spoilt)})"
    done = study(
        spoiler,
        analyses,
        runs,
        seed=call.seed,
        workers=workers,
        checkpoint=call.checkpoint,
        title=title,
    )
    whole_rows = {"unspoiled": partial(_unspoiled, options)}
    unspoiled = study(spoiler, whole_rows, runs, seed=done.seed, workers=workers)
    return replace(done, unspoiled=unspoiled.estimates)


@dataclass(frozen=True)
class _Spoiler:
    frame: pd.DataFrame
    formula: str
    truth: pd.Series
    chances: dict[str, FloatArray]
    errors: list[tuple[Scale, Any]]
    units: list[list[IntArray]]  # by study: the rows of each unit that is resampled
    cluster: str | None

    def __call__(self, rng: np.random.Generator) -> Simulated:
        drawn = [own[k] for own in self.units for k in rng.integers(len(own), size=len(own))]
        rows = np.concatenate(drawn)
        complete = self.frame.iloc[rows].reset_index(drop=True)
        if self.cluster is not None:  # a cluster drawn twice is two clusters
            complete[self.cluster] = np.repeat(np.arange(len(drawn)), list(map(len, drawn)))
        data = complete.copy()
        for scale, sd in self.errors:
            true = scale.forward(data[scale.name].to_numpy(float))
            data[scale.name] = scale.backward(rng.normal(true, sd))
        for name, chances in self.chances.items():
            data[name] = data[name].mask(rng.random(len(rows)) < chances[rows])
        return Simulated(data, self.formula, self.truth, complete)


def _chances(table: Table, name: str, share: float, outcome: FloatArray) -> FloatArray:
    """The odds of being hidden double with each SD of the outcome."""
    table.series(name)
    if not (isinstance(share, Real) and 0 < share < 1):
        raise OptionError(f"The share of {name!r} to hide must lie between 0 and 1, not {share!r}.")
    tilt = np.log(2) * np.clip((outcome - outcome.mean()) / (outcome.std() or 1), -3, 3)
    level = optimize.brentq(lambda x: special.expit(x + tilt).mean() - share, -50, 50)
    return special.expit(level + tilt)


def _scale(table: Table, key: str, sd: Any) -> Scale:
    scale = as_scale(as_expression(key, table))
    if scale is None or not isinstance(sd, Real) or not float(sd) > 0:
        raise OptionError(
            f"A rehearsal adds error as a positive SD on a scale such as log(x), unlike {key!r}."
        )
    table.evaluate(scale.expression)
    return scale


def _units(table: Table, study_column: str | None, cluster: str | None) -> list[list[IntArray]]:
    studies = (
        np.zeros(len(table), int) if study_column is None else table.groups(study_column).codes
    )
    units = list(np.arange(len(table))[:, None])
    if cluster is not None:
        units = table.groups(*dict.fromkeys(filter(None, (study_column, cluster)))).rows()
    by_study: dict[int, list[IntArray]] = {}
    for rows in units:
        by_study.setdefault(studies[rows[0]], []).append(rows)
    return list(by_study.values())


def _analysed(options: dict[str, Any], simulated: Simulated, seed: int) -> Any:
    return analyze(simulated.data, simulated.formula, seed=seed, **options)


def _unspoiled(options: dict[str, Any], simulated: Simulated, seed: int) -> Any:
    return analyze(simulated.complete, simulated.formula, **options)


def _complete_cases(
    options: dict[str, Any], names: tuple[str, ...], simulated: Simulated, seed: int
) -> Any:
    return analyze(simulated.data.dropna(subset=list(names)), simulated.formula, **options)
