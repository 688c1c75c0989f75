"""The data of the model, and their compact form with identical rows and groups merged.

Mutsvari, Declerck and Lesaffre (2013): the true outcome y follows a logistic model with
random intercepts, and is recorded as s with sensitivity expit(z'α) and specificity expit(z'δ).

A parameter vector holds β, α, δ, one SD per grouping factor, and then the intercepts of
every factor but the one that is integrated out.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from epimend.core.arrays import FloatArray, IntArray

# Larger groups pin down their intercepts, which are then cheaper to sample than to integrate.
LARGEST_INTEGRATED_GROUP = 32
RECORDED_0, RECORDED_1, TRULY_0, TRULY_1 = range(4)


@dataclass(frozen=True)
class Accuracy:
    """Sensitivity or specificity: a logistic model with its validation counts, or ``known``."""

    main: FloatArray  # (n, q) with the intercept first; q = 0 if known
    validation: FloatArray  # (v, q)
    correct: FloatArray  # (v,)
    total: FloatArray  # (v,)
    prior_sd: FloatArray  # (q,)
    known: float = np.nan

    @classmethod
    def fixed(cls, value: float, rows: int) -> "Accuracy":
        nothing = np.empty(0)
        return cls(np.empty((rows, 0)), np.empty((0, 0)), nothing, nothing, nothing, value)


@dataclass(frozen=True)
class Study:
    x: FloatArray  # (n, p)
    offset: FloatArray  # (n,)
    status: IntArray  # (n,) RECORDED_0 to TRULY_1
    groups: tuple[IntArray, ...]  # (n,) each, numbered from 0 without gaps
    sensitivity: Accuracy
    specificity: Accuracy
    prior_sd: FloatArray  # (p,)
    sd_scale: float  # of the half-normal prior of each SD
    to_units: FloatArray  # takes the non-latent parameters from these columns' scale to the user's

    @property
    def all_prior_sd(self) -> FloatArray:
        accuracy = self.sensitivity.prior_sd, self.specificity.prior_sd
        return np.concatenate([self.prior_sd, *accuracy, np.full(len(self.groups), self.sd_scale)])

    def standardised(self, draws: FloatArray) -> FloatArray:
        """Takes (draws, non-latent parameters) from the user's units to these columns' scale."""
        return np.linalg.solve(self.to_units, draws.T).T.astype(float)


class Patterns(NamedTuple):
    """An Accuracy by distinct covariate pattern, of the main and validation data together."""

    z: FloatArray  # (patterns, q)
    correct: FloatArray  # (patterns,)
    wrong: FloatArray  # (patterns,)
    of_cell: IntArray  # (cells,)
    known: float


class Model(NamedTuple):
    """What the compiled density reads. A cell is a set of identical rows; a block is a set
    of identical groups of the integrated factor, or one cell if there is no such factor."""

    x: FloatArray  # (patterns, p)
    offset: FloatArray  # (patterns,)
    x_of_cell: IntArray  # (cells,)
    status: IntArray  # (cells,)
    effects_of_cell: IntArray  # (cells, sampled factors) places in the parameter vector
    sensitivity: Patterns
    specificity: Patterns
    members: IntArray  # the cells of each block in turn, one entry per row
    block_starts: IntArray  # (blocks + 1,) into members
    block_counts: FloatArray  # (blocks,)
    largest_block: int
    integrated_sd: int  # its place in the parameter vector, or -1
    sampled_sds: IntArray  # (sampled factors,) places, the factor with fewest levels first
    effect_starts: IntArray  # (sampled factors + 1,) places; the last is the vector's length
    prior_sd: FloatArray  # (non-latent parameters,)


def standardiser(x: FloatArray, intercept: bool) -> FloatArray:
    """The matrix T for which ``x @ T`` has the columns that the priors are stated for.

    A two-valued column becomes 0 and 1, and any other gets mean 0 and SD 1; without an
    intercept, which comes first, they are only scaled. T also takes coefficients back to x's units.
    """
    low, high = x.min(axis=0), x.max(axis=0)
    two_valued = ((x == low) | (x == high)).all(axis=0)
    spread = np.where(two_valued, high - low, x.std(axis=0))
    spread[low == high] = 1.0
    to_units = np.diag(1 / spread)
    if intercept:
        to_units[0, 1:] = -(np.where(two_valued, low, x.mean(axis=0)) / spread)[1:]
    return to_units


def distinct_rows(matrix: FloatArray | IntArray) -> tuple[IntArray, IntArray]:
    """The first row of each distinct kind, and the kind of every row."""
    kinds = np.zeros(len(matrix), np.intp)
    for column in matrix.T:
        values, codes = np.unique(column, return_inverse=True)
        kinds = np.unique(kinds * len(values) + codes, return_inverse=True)[1]
    return np.unique(kinds, return_index=True)[1], kinds


def compact(study: Study, integrate: bool = True) -> Model:
    """Merge what is identical, and choose the factor to integrate out, if any."""
    by_levels = sorted(range(len(study.groups)), key=lambda k: study.groups[k].max())
    integrated = None
    if integrate and by_levels:
        largest = np.bincount(study.groups[by_levels[-1]]).max()
        integrated = by_levels.pop() if largest <= LARGEST_INTEGRATED_GROUP else None
    sampled = [study.groups[k] for k in by_levels]

    accuracies = study.sensitivity, study.specificity
    prior_sd = study.all_prior_sd
    first_sd = len(prior_sd) - len(study.groups)
    effect_starts = np.cumsum([len(prior_sd), *(codes.max() + 1 for codes in sampled)])

    x_rows, x_of_row = distinct_rows(np.column_stack([study.x, study.offset]))
    z_of_row = [distinct_rows(part.main)[1] for part in accuracies]
    rows, cell_of_row = distinct_rows(
        np.column_stack([*sampled, x_of_row, *z_of_row, study.status])
    )
    effects = np.empty((len(rows), len(sampled)), np.intp)
    for k, codes in enumerate(sampled):
        effects[:, k] = effect_starts[k] + codes[rows]
    group_of_row = np.arange(len(study.x)) if integrated is None else study.groups[integrated]
    members, block_starts, block_counts = _blocks(group_of_row, cell_of_row)
    return Model(
        x=np.ascontiguousarray(study.x[x_rows], float),
        offset=study.offset[x_rows].astype(float),
        x_of_cell=x_of_row[rows],
        status=study.status[rows].astype(np.intp),
        effects_of_cell=effects,
        sensitivity=_patterns(study.sensitivity, rows),
        specificity=_patterns(study.specificity, rows),
        members=members,
        block_starts=block_starts,
        block_counts=block_counts,
        largest_block=int(np.diff(block_starts).max()),
        integrated_sd=-1 if integrated is None else first_sd + integrated,
        sampled_sds=first_sd + np.array(by_levels, np.intp),
        effect_starts=effect_starts.astype(np.intp),
        prior_sd=prior_sd,
    )


def _blocks(group_of_row: IntArray, cell_of_row: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
    order = np.lexsort((cell_of_row, group_of_row))
    sizes = np.bincount(group_of_row)
    place = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    cells = np.full((len(sizes), sizes.max()), -1, np.intp)
    cells[group_of_row[order], place] = cell_of_row[order]
    first, block_of_group = distinct_rows(cells)
    blocks = cells[first]
    starts = np.append(0, np.cumsum(sizes[first]))
    return blocks[blocks >= 0], starts, np.bincount(block_of_group).astype(float)


def _patterns(accuracy: Accuracy, cell_rows: IntArray) -> Patterns:
    z = np.vstack([accuracy.main[cell_rows], accuracy.validation])
    first, pattern = distinct_rows(z)
    of_cell, validated = np.split(pattern, [len(cell_rows)])
    correct = np.bincount(validated, accuracy.correct, len(first)).astype(float)
    total = np.bincount(validated, accuracy.total, len(first))
    z = np.ascontiguousarray(z[first], float)
    return Patterns(z, correct, total - correct, of_cell, float(accuracy.known))
