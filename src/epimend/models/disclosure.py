"""The categories that a report must not name, since they stand for one person or two."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from epimend.core.arrays import IntArray
from epimend.data.factors import Distinct, Nested
from epimend.data.formula import variables_of
from epimend.data.groupings import STUDY_LIKE, holds_people
from epimend.data.table import Table

if TYPE_CHECKING:
    from epimend.models.model import Model

FEWEST_PEOPLE = 3  # who share a label, before it is shown


def private_labels(
    model: "Model | None", table: Table | None, names: Sequence[str]
) -> Iterator[str]:
    """Each private level of a model and of some columns, in every way that results write one."""
    if table is None:
        return
    people = _people(model, table)
    factors = [f for block in model.design.blocks for f in block.factors] if model else []
    factors += model.response.strata if model else []
    for name in (name for name in names if table[name].storage == "labels"):
        column, known = table[name], ~table[name].missing
        codes = np.searchsorted(column.support, column.values[known])
        for level in map(column.label, column.support[_are_private(name, codes, people[known])]):
            yield from (
                f"{name}[{level}]",
                f"{name} = {level}",
                f"{name}={level}",
                f"{name} is {level}",
            )
    for factor in (factor for factor in factors if isinstance(factor, Distinct | Nested)):
        parts = (factor.inner, factor.outer) if isinstance(factor, Nested) else (factor,)
        own = variables_of(*(part.argument for part in parts))
        known = ~np.any([table[name].missing for name in own], axis=0)
        codes = factor.codes({name: table[name].values[known] for name in own})
        private = _are_private(own[0], codes, people[known], len(factor.levels))
        for level in np.array(factor.levels, dtype=object)[private]:
            yield from (f"{factor.name}[{level}]", f'ref="{level}"', f"ref='{level}'")


def _people(model: "Model | None", table: Table) -> IntArray:
    """Each row's person, where clusters or random effects tell."""
    names = [model.specification.cluster, *model.formula.groups] if model else []
    for groups in (table.groups(name) for name in names if name):
        if holds_people(groups.name, np.bincount(groups.codes)):
            return groups.codes
    return np.arange(len(table))


def _are_private(name: str, codes: IntArray, people: IntArray, levels: int = 0) -> np.ndarray:
    rows = np.bincount(codes, minlength=levels)
    if STUDY_LIKE.fullmatch(name) or not len(codes):
        return np.zeros(len(rows), dtype=bool)
    base = people.max() + 1
    sizes = np.bincount(np.unique(codes * base + people) // base, minlength=len(rows))
    return (sizes < FEWEST_PEOPLE) | holds_people(name, rows)
