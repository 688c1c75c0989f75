"""Study estimates as users hand them over, checked and turned into arrays."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray, FloatArray
from epimend.core.errors import DataError, OptionError, counted, listing
from epimend.data.column import MISSING_WORDS, Column
from epimend.data.frames import as_frame
from epimend.data.suspects import refuse_sentinels
from epimend.data.table import Table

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
    columns: tuple[str, ...]  # the names under which the estimates and their spread were read

    @property
    def variances(self) -> FloatArray:
        return self.covariances.diagonal(axis1=1, axis2=2)


def read_estimates(
    estimates: Any,
    variances: Any,
    se: Any,
    correlation: float | None,
    studies: Any,
    data: Any,
    kinds: Mapping[str, str],
) -> Estimates:
    if (variances is None) == (se is None):
        raise OptionError("Give either the estimates' variances or their standard errors (se=).")
    kind, spread = ("variance", variances) if se is None else ("standard error", se)
    if data is not None:
        table = Table(data)
        estimates, spread, studies = (columns_of(table, x) for x in (estimates, spread, studies))
    estimates, spread = as_pandas(estimates), as_pandas(spread)
    index = estimates.index if isinstance(estimates, pd.Series | pd.DataFrame) else None
    cells = _cells(estimates, "estimate")
    if cells.ndim > 2 or cells.size == 0:
        raise DataError("Give one estimate for each study, or one row of estimates for each.")
    labels = _labels(matched(studies, index, "labels"), index, len(cells))
    values = _numbers(cells, "estimate", labels).reshape(len(cells), -1)
    k, p = values.shape
    outcomes = tuple(f"y{j + 1}" for j in range(p))
    if isinstance(estimates, pd.DataFrame):
        outcomes = tuple(map(str, estimates.columns))
        if len(set(outcomes)) < p:
            raise DataError(f"Some outcomes share a name ({listing(outcomes)}). Rename them.")
        if isinstance(spread, pd.DataFrame) and set(spread.columns) == set(estimates.columns):
            spread = spread[estimates.columns]

    sizes = _numbers(_cells(matched(spread, index, f"{kind}s"), kind), kind, labels)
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
    _require_valid(labels, outcomes, values, own, kind)
    names = [*_names(estimates, "estimate", p), *_names(spread, kind, p)]
    own = np.where(reported, own, np.nan)
    for name, column in zip(names, [*values.T, *own.T], strict=True):
        if name not in kinds:
            refuse_sentinels(Column(name, "continuous", column))

    sd = own ** (0.5 if se is None else 1)
    products = sd[:, :, None] * sd[:, None, :]
    correlations = sizes / products if is_matrix else _equal_correlations(correlation, p)
    correlations = np.where(np.isnan(products), np.eye(p), correlations)
    fault = "a covariance matrix that is incomplete, asymmetric or not positive definite"
    refuse(labels, ~_valid(correlations), fault)
    covariances = products * (correlations + correlations.mT) / 2
    return Estimates(index, labels, outcomes, values, covariances, tuple(names))


def _require_valid(
    labels: tuple[str, ...],
    outcomes: tuple[str, ...],
    values: FloatArray,
    own: FloatArray,
    kind: str,
) -> None:
    """``own`` holds each estimate's variance or standard error, which ``kind`` names."""
    reported = ~np.isnan(values)
    if (infinite := np.isinf(values).any(axis=1)).any():
        raise DataError(
            f"{labels[infinite.argmax()]!r} has an infinite estimate. If a count of zero is the "
            "cause, add 0.5 to each cell of that study's table: to exclude it would drop the most "
            "extreme result."
        )
    refuse(labels, ~reported.any(axis=1), "no finite estimate")
    invalid = reported & ~(np.isfinite(own) & (own > 0))
    refuse(labels, invalid.any(axis=1), f"a {kind} that is missing, infinite, zero or negative")
    if not reported.any(axis=0).all():
        unreported = np.array(outcomes)[~reported.any(axis=0)]
        raise DataError(f"No study reports {listing(unreported)}. Leave that outcome out.")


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


def columns_of(table: Table, names: Any) -> Any:
    """Look up a name or a list of names; anything else is the values themselves."""
    if isinstance(names, str):
        return table.series(names)
    if isinstance(names, list | tuple) and names and all(isinstance(x, str) for x in names):
        is_labels = len(names) == len(table) and not any(name in table for name in names)
        return names if is_labels else pd.concat(map(table.series, names), axis=1)
    return names


def as_pandas(values: Any) -> Any:
    is_frame = hasattr(values, "columns") and not isinstance(values, pd.DataFrame)
    return as_frame(values) if is_frame else values


def _cells(values: Any, kind: str) -> np.ndarray:
    if isinstance(values, str):
        raise DataError(f"Every {kind} must be a number. To name a column, pass data= too.")
    is_array = isinstance(values, pd.Series | pd.DataFrame | np.ndarray)
    return np.atleast_1d(np.asarray(values, dtype=None if is_array else object))


def _numbers(cells: np.ndarray, kind: str, labels: tuple[str, ...]) -> FloatArray:
    if cells.dtype.kind in "fiu":
        return cells.astype(float)
    numbers = np.full(cells.shape, np.nan)
    for place, cell in np.ndenumerate(cells.astype(object)):
        if pd.isna(cell) is True or str(cell).strip() in MISSING_WORDS:
            continue
        try:
            numbers[place] = float(cell)
        except (TypeError, ValueError):
            whose = f"{labels[place[0]]!r} has" if len(cells) == len(labels) else "one is"
            raise DataError(
                f"Every {kind} must be a number, with as many for each study, but {whose} "
                f"{cell!r}. Correct or exclude that study; leave an unreported outcome empty."
            ) from None
    return numbers


def _names(given: Any, kind: str, p: int) -> list[str]:
    """What to call each outcome's column of estimates, or of their spread."""
    if isinstance(given, pd.Series) and given.name is not None:
        return [str(given.name)]
    if not isinstance(given, pd.DataFrame):
        return [kind] * p
    i, j = np.triu_indices(p)
    return list(map(str, given.columns if given.shape[1] == p else given.columns[i == j]))


def _labels(studies: Any, index: pd.Index | None, k: int) -> tuple[str, ...]:
    if isinstance(studies, str):
        raise OptionError(f"studies={studies!r} names a column, so data= is needed too.")
    if isinstance(studies, pd.DataFrame):
        studies = studies.itertuples(index=False, name=None)
    if studies is None and (index is None or index.equals(pd.RangeIndex(k))):
        return tuple(f"Study {s + 1}" for s in range(k))
    studies = index if studies is None else studies
    parts = [s if isinstance(s, tuple) else (s,) for s in studies]
    words = [" ".join(str(x) for x in each if pd.isna(x) is not True) for each in parts]
    labels = tuple(word or f"Study {s + 1}" for s, word in enumerate(words))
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


def refuse(labels: tuple[str, ...], faulty: BoolArray | np.bool_, fault: str) -> None:
    if faulty.any():
        names = listing(labels[s] for s in np.flatnonzero(faulty))
        verb, them = ("has", "that study") if faulty.sum() == 1 else ("have", "those studies")
        raise DataError(f"{names} {verb} {fault}. Correct or exclude {them}.")
