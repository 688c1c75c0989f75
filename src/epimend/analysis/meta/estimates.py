"""Study estimates as users hand them over, checked and turned into arrays."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import DataError, FormulaError, OptionError, counted, listing
from epimend.data.design import Design
from epimend.data.design_matrix import DesignMatrix
from epimend.data.expression import Name
from epimend.data.factors import declared_categorical
from epimend.data.formula import parse_formula
from epimend.data.table import Table, as_frame
from epimend.stats.linalg import dependence

# A correlation matrix with an eigenvalue below this is singular to working precision.
SMALLEST_EIGENVALUE = 1e-12
ASYMMETRY = 1e-6


@dataclass(frozen=True)
class Estimates:
    index: pd.Index | None  # of the estimates, if they had one; other inputs are matched to it
    studies: tuple[str, ...]
    outcomes: tuple[str, ...]
    values: FloatArray  # (K, p) NaN where not reported
    covariances: FloatArray  # (K, p, p)

    @property
    def variances(self) -> FloatArray:
        return self.covariances.diagonal(axis1=1, axis2=2)


def read_estimates(
    estimates: Any, variances: Any, se: Any, correlation: float | None, studies: Any, data: Any
) -> Estimates:
    if (variances is None) == (se is None):
        raise OptionError("Give either the estimates' variances or their standard errors (se=).")
    kind, spread = ("variance", variances) if se is None else ("standard error", se)
    if data is not None:
        table = Table(data)
        estimates, spread, studies = (_columns(table, x) for x in (estimates, spread, studies))
    estimates, spread = _as_pandas(estimates), _as_pandas(spread)
    index = estimates.index if isinstance(estimates, pd.Series | pd.DataFrame) else None
    values = _numbers(estimates, "estimate")
    if values.ndim > 2 or values.size == 0:
        raise DataError("Give one estimate for each study, or one row of estimates for each.")
    values = values.reshape(len(values), -1)
    k, p = values.shape
    labels = _labels(matched(studies, index, "labels"), index, k)
    outcomes = tuple(f"y{j + 1}" for j in range(p))
    if isinstance(estimates, pd.DataFrame):
        outcomes = tuple(map(str, estimates.columns))
        if len(set(outcomes)) < p:
            raise DataError(f"Some outcomes share a name ({listing(outcomes)}). Rename them.")
        if isinstance(spread, pd.DataFrame) and set(spread.columns) == set(estimates.columns):
            spread = spread[estimates.columns]

    sizes = _numbers(matched(spread, index, f"{kind}s"), kind)
    if p > 1 and se is None and sizes.shape == (k, p * (p + 1) // 2):
        sizes = _from_upper_triangles(sizes, p)
    is_matrix = sizes.ndim == 3 and se is None
    if sizes.shape not in ([(k, p, p)] if is_matrix else [(k, p), (k,) if p == 1 else None]):
        raise DataError(
            f"The estimates are of {counted(k, 'study')} and {counted(p, 'outcome')}, but the "
            f"{kind}s have shape {sizes.shape}. Give one for each estimate"
            + (f", or {k} covariance matrices of {p} by {p}." if p > 1 else ".")
        )
    if correlation is not None and (is_matrix or p == 1):
        raise OptionError("correlation= is for several outcomes whose covariances are not given.")
    reported = ~np.isnan(values)
    own = sizes.diagonal(axis1=1, axis2=2) if is_matrix else sizes.reshape(k, p)
    _refuse(labels, ~reported.any(axis=1) | np.isinf(values).any(axis=1), "no finite estimate")
    invalid = reported & ~(np.isfinite(own) & (own > 0))
    _refuse(labels, invalid.any(axis=1), f"a {kind} that is missing, infinite, zero or negative")
    if not reported.any(axis=0).all():
        unreported = np.array(outcomes)[~reported.any(axis=0)]
        raise DataError(f"No study reports {listing(unreported)}. Leave that outcome out.")

    sd = np.where(reported, own, np.nan) ** (0.5 if se is None else 1)
    products = sd[:, :, None] * sd[:, None, :]
    correlations = sizes / products if is_matrix else _equal_correlations(correlation, p)
    correlations = np.where(np.isnan(products), np.eye(p), correlations)
    fault = "a covariance matrix that is incomplete, asymmetric or not positive definite"
    _refuse(labels, ~_valid(correlations), fault)
    covariances = products * (correlations + correlations.mT) / 2
    return Estimates(index, labels, outcomes, values, covariances)


def matched(values: Any, index: pd.Index | None, what: str) -> Any:
    """Labelled values in the order of ``index``; unlabelled ones are taken as they come."""
    if index is None or not isinstance(values, pd.Series | pd.DataFrame):
        return values
    if values.index.equals(index) or len(values) != len(index):
        return values
    if index.is_unique and index.isin(values.index).all():
        return values.loc[index]
    if any(own.equals(pd.RangeIndex(len(index))) for own in (index, values.index)):
        return values
    raise DataError(
        f"The {what} are labelled {listing(values.index, 4)}, but the estimates "
        f"{listing(index, 4)}. Give both the same index."
    )


def moderator_matrix(moderators: Any, data: Any, given: Estimates) -> DesignMatrix:
    """From a formula's right-hand side or names of columns in ``data``, or from the values."""
    formula = None
    if isinstance(moderators, str):
        if data is None:
            raise OptionError(f"moderators={moderators!r} names columns, so data= is needed too.")
        text = moderators if "~" in moderators else f"~ {moderators}"
        is_column = moderators in as_frame(data).columns
        formula = parse_formula(f"~ {Name(moderators)}" if is_column else text, one_sided=True)
        if formula.bars or formula.offsets:
            raise FormulaError("Moderators take no random effects or offsets. Remove them.")
        frame = as_frame(data)
    else:
        frame = _frame_of(moderators if data is None else _columns(Table(data), moderators))
    frame, k = matched(frame, given.index, "moderators"), len(given.studies)
    if len(frame) != k:
        raise DataError(f"There are {k} estimates but moderators for {len(frame)} studies.")
    categorical = declared_categorical(formula.factors) if formula else ()
    table = Table(frame.set_axis(list(given.studies)), categorical=categorical)
    if formula:
        design = Design(formula.terms, table, formula.intercept)
    else:
        design = Design([(Name(name),) for name in table.names], table)
    if not design.blocks:
        raise FormulaError("The moderators name no variable. Add one, or leave them out.")
    for name in design.variables:
        _refuse(given.studies, table[name].missing, f"no value for the moderator {name!r}")
        if table[name].kind == "constant":
            raise DataError(f"The moderator {name!r} is the same in every study. Remove it.")
    matrix = DesignMatrix(design, table.values(design.variables), k)
    _require_estimable(matrix)
    return matrix


def _require_estimable(matrix: DesignMatrix) -> None:
    (k, p), names = matrix.X.shape, np.array(matrix.design.names)
    if k <= p:
        raise DataError(
            f"The meta-regression has {counted(p, 'coefficient')} but only {counted(k, 'study')}. "
            "Use fewer moderators."
        )
    relations = dependence(matrix.X.T @ matrix.X).relations
    if relations.size:
        involved = names[(np.abs(relations) > 1e-6).any(axis=1)]
        raise DataError(f"The moderators {listing(involved)} are collinear. Remove one.")


def _frame_of(moderators: Any) -> pd.DataFrame:
    moderators = _as_pandas(moderators)
    if isinstance(moderators, pd.Series):
        return moderators.to_frame(moderators.name or "x1")
    if isinstance(moderators, pd.DataFrame | dict):
        return pd.DataFrame(moderators)
    frame = pd.DataFrame(moderators)
    return frame.set_axis([f"x{j + 1}" for j in range(frame.shape[1])], axis=1)


def _columns(table: Table, names: Any) -> Any:
    """Look up a name or a list of names; anything else is the values themselves."""
    if isinstance(names, str):
        return table.series(names)
    if isinstance(names, list | tuple) and names and all(isinstance(x, str) for x in names):
        is_labels = len(names) == len(table) and not any(name in table for name in names)
        return names if is_labels else pd.concat(map(table.series, names), axis=1)
    return names


def _as_pandas(values: Any) -> Any:
    is_frame = hasattr(values, "columns") and not isinstance(values, pd.DataFrame)
    return as_frame(values) if is_frame else values


def _numbers(values: Any, kind: str) -> FloatArray:
    try:
        if isinstance(values, pd.Series | pd.DataFrame):
            values = values.astype(object).where(values.notna(), np.nan)
        return np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError) as error:
        hint = " To name a column, pass data= too." if isinstance(values, str) else ""
        raise DataError(
            f"Every {kind} must be a number, with as many for each study ({error}).{hint}"
        ) from None


def _labels(studies: Any, index: pd.Index | None, k: int) -> tuple[str, ...]:
    if isinstance(studies, str):
        raise OptionError(f"studies={studies!r} names a column, so data= is needed too.")
    if isinstance(studies, pd.DataFrame):
        studies = studies.itertuples(index=False, name=None)
    if studies is None:
        studies = [f"Study {s + 1}" for s in range(k)]
        if index is not None and not index.equals(pd.RangeIndex(k)):
            studies = index
    labels = tuple(" ".join(map(str, s)) if isinstance(s, tuple) else str(s) for s in studies)
    if len(labels) != k:
        raise DataError(f"There are {k} estimates but {counted(len(labels), 'study label')}.")
    return labels


def _from_upper_triangles(triangles: FloatArray, p: int) -> FloatArray:
    matrices, (i, j) = np.empty((len(triangles), p, p)), np.triu_indices(p)
    matrices[:, i, j] = matrices[:, j, i] = triangles
    return matrices


def _equal_correlations(correlation: float | None, p: int) -> FloatArray:
    if correlation is None and p > 1:
        raise OptionError(
            "Several outcomes need their within-study covariances. Give a covariance matrix for "
            "each study, or assume one correlation with correlation= (--correlation)."
        )
    if correlation is not None and not -1 / (p - 1) < correlation < 1:
        raise OptionError(f"correlation={correlation!r} must lie between {-1 / (p - 1):.3g} and 1.")
    return np.where(np.eye(p, dtype=bool), 1.0, correlation or 0.0)


def _valid(correlations: FloatArray) -> BoolArray:
    finite = np.isfinite(correlations).all(axis=(1, 2))
    matrices = np.where(np.expand_dims(finite, (1, 2)), correlations, 0.0)
    symmetric = np.abs(matrices - matrices.mT).max(axis=(1, 2)) < ASYMMETRY
    return symmetric & (np.linalg.eigvalsh(matrices + matrices.mT)[:, 0] > 2 * SMALLEST_EIGENVALUE)


def _refuse(labels: tuple[str, ...], faulty: BoolArray | np.bool_, fault: str) -> None:
    if faulty.any():
        names = listing(labels[s] for s in np.flatnonzero(faulty))
        verb, them = ("has", "that study") if faulty.sum() == 1 else ("have", "those studies")
        raise DataError(f"{names} {verb} {fault}. Correct or exclude {them}.")
