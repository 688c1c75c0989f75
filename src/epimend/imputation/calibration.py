"""Gold standards whose validated rows are unlike the rest, or belong to another study.

How true values follow a reading depends on how they are spread, which differs between sites. How
the reading follows the true value does not (Carroll et al. 2006), so that is what carries over.
"""

from dataclasses import replace

import numpy as np

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import DataError, OptionError
from epimend.data.table import Groups, Table
from epimend.facts.measurement import Calibrated, ErrorCarriedOver
from epimend.imputation.assembly import Assembly
from epimend.imputation.declare import require_validated, validation_values
from epimend.imputation.error_model import Calibration, Noise
from epimend.imputation.errors import Error
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.stats.linalg import dependence, gram

ROWS_PER_COVARIATE = 10


def carry_over(
    assembly: Assembly, errors: dict[str, Error], outcome: tuple[str, ...], studies: Groups | None
) -> None:
    """Turn each such column into a reading with an error that its validated rows reveal."""
    variables = assembly.variables
    exact = [x for x in variables.values() if x.name not in (*errors, *assembly.surrogates)]
    study = Variable(studies.name, studies.codes.astype(float), None) if studies else None
    for name, error in errors.items():
        if error.gold is None or not isinstance(true := variables.get(name), Continuous):
            continue
        others = [x for x in exact if x.name not in outcome]
        selecting = [x for x in exact if x.name in outcome]
        if error.validation is not None:
            _from_another_study(assembly, true, error, others)
        else:
            _from_some_rows(assembly, true, others, selecting, study)


def _columns(variable: Variable, recorded: FloatArray) -> FloatArray:
    """(k, n), with NaN in its gaps. Numbered categories get indicators, as they may be labels."""
    if isinstance(variable, Discrete):
        levels = np.arange(1, len(variable.support))[:, None]
        return np.where(np.isnan(recorded), np.nan, recorded == levels)
    return recorded[None]


def _rank(columns: FloatArray) -> int:
    columns = columns[:, ~np.isnan(columns).any(axis=0)]
    every = np.vstack([np.ones(columns.shape[1]), columns])
    return int(dependence(gram(every.T), 1e-9).kept.sum())


def _is_informed(variable: Variable, columns: FloatArray, every: FloatArray) -> bool:
    """Whether some rows' columns vary in each way that everyone's do."""
    if isinstance(variable, Discrete) and variable.numeric:
        return _rank(columns) > 1
    return _rank(columns) >= _rank(every)


def _from_some_rows(
    assembly: Assembly,
    true: Continuous,
    others: list[Variable],
    selecting: list[Variable],
    study: Variable | None,
) -> None:
    (key,) = (key for key, name in assembly.surrogates.items() if name == true.name)
    reading = assembly.variables[key]
    validated = true.informed & reading.informed

    def is_informed(variable: Variable) -> bool:
        columns = _columns(variable, variable.recorded)
        return _is_informed(variable, columns[:, validated], columns)

    unseen = [x for x in others if not is_informed(x)]
    # Several validated studies show how calibrations differ, and the rest then borrow from them.
    if study is not None and np.ptp(study.recorded[validated]) == 0 and np.ptp(study.recorded):
        unseen.append(study)
    if not unseen:
        return
    alike: BoolArray = ~np.isnan(reading.recorded)
    for variable in unseen:
        alike &= np.isin(variable.recorded, variable.recorded[validated]) | validated
    covariates = [x for x in others if is_informed(x)]
    own, nuisance = (
        _usable([_columns(x, x.recorded) for x in each], alike, validated)
        for each in (covariates, selecting)
    )
    # Rows may have been chosen for validation by their outcome, which then has to be allowed for.
    X = np.vstack([own, nuisance - nuisance[:, validated].mean(axis=1, keepdims=True)])
    calibration = Calibration.of(
        true.recorded[alike], reading.recorded[alike], X[:, alike], reading.recorded,
        np.vstack([own, 0 * nuisance]),
    )  # fmt: skip
    del assembly.variables[key], assembly.values[key], assembly.surrogates[key]
    _as_noisy(assembly, true, reading, calibration, true.recorded)
    for k, fact in enumerate(assembly.facts):
        if isinstance(fact, Calibrated) and fact.column == true.name:
            assembly.facts[k] = replace(fact, covariates=len(own), carried_over=True)
    assembly.facts.append(ErrorCarriedOver(true.name, tuple(x.name for x in unseen)))


def _usable(parts: list[FloatArray], rows: BoolArray, validated: BoolArray) -> FloatArray:
    """The complete columns, if the validated rows are enough for them."""
    columns = np.vstack([np.empty((0, len(rows))), *(x for x in parts if not np.isnan(x).any())])
    return columns[: len(columns) * (validated.sum() >= ROWS_PER_COVARIATE * (len(columns) + 1))]


def _from_another_study(
    assembly: Assembly, reading: Continuous, error: Error, others: list[Variable]
) -> None:
    table, name = assembly.table, reading.name
    true, read = (reading.encode(x) for x in validation_values(table, name, error))
    if np.isinf(true).any() or np.isinf(read).any():
        raise DataError(
            f"The validation table has values without a {reading.scale.expression}. Give them in "
            f"the same units as {name!r}."
        )
    validated, alike = ~np.isnan(true + read), ~np.isnan(read)
    rows = require_validated(name, str(error.gold), validated)
    theirs, parts = Table(error.validation), []
    for variable in (x for x in others if x.name in theirs and x.informed.all()):
        values = table.values_of(theirs.frame, [variable.name])[variable.name]
        known = not isinstance(variable, Discrete) or np.isin(values, variable.support).all()
        own, other = (_columns(variable, x) for x in (variable.recorded, variable.encode(values)))
        if known and np.isfinite(other).all() and _is_informed(variable, other[:, validated], own):
            parts.append(np.hstack([own, other]))
    both = _usable(parts, np.ones(len(table) + len(true), dtype=bool), validated)
    own, X = np.split(both, [len(table)], axis=1)
    calibration = Calibration.of(true[alike], read[alike], X[:, alike], reading.recorded, own)
    _as_noisy(assembly, reading, reading, calibration, np.full(len(table), np.nan))
    assembly.facts.append(Calibrated(name, str(error.gold), rows, True, len(own)))


def _as_noisy(
    assembly: Assembly,
    variable: Continuous,
    reading: Variable,
    calibration: Calibration,
    exact: FloatArray,
) -> None:
    if isinstance(reading, Continuous) and reading.censored.any():
        raise OptionError(
            f"Readings of {variable.name!r} beyond a detection limit cannot be calibrated on rows "
            "unlike these. Validate some of the study's own rows or, only if the readings are "
            "unbiased, state the error's SD instead."
        )
    corrected, variance = calibration.draw(None)
    known = ~np.isnan(exact)
    noise = Noise(np.where(known, 0, variance), calibration=calibration)
    recorded = np.where(known, exact, corrected)
    assembly.variables[variable.name] = replace(variable, recorded=recorded, noise=noise)
