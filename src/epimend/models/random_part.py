"""The bars of a formula: slopes for one grouping factor, or intercepts for several."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from epimend.core.arrays import FloatArray, IntArray, Rows
from epimend.core.errors import DataError, FormulaError, OptionError, counted, listing
from epimend.data.design import Design
from epimend.data.expression import Values
from epimend.models.model import Model
from epimend.stats.codes import compact


@dataclass(frozen=True)
class RandomPart:
    factors: dict[str, IntArray]  # each row's group, by the factor's name
    designs: tuple[Design, ...]  # one for each bar
    blocks: tuple[tuple[int, ...], ...]  # of correlated effects

    @classmethod
    def of(cls, model: Model, rows: Rows) -> "RandomPart":
        bars, table = model.formula.bars, model.table
        _require_offered(model)
        every = (table.groups(*names) for bar in bars for names in bar.groups)
        factors = {groups.name: compact(groups.codes[rows]) for groups in every}
        designs = tuple(Design(bar.terms, table, bar.intercept) for bar in bars)
        blocks: list[tuple[int, ...]] = []
        start = 0
        for bar, design in zip(bars, designs, strict=True):
            columns = tuple(range(start, start := start + len(design.names)))
            blocks += [(column,) for column in columns] if bar.independent else [columns]
        named = [
            (names, effect)
            for bar, design in zip(bars, designs, strict=True)
            for names in bar.groups
            for effect in design.names
        ]
        if len(set(named)) < len(named) or not all(blocks):
            raise FormulaError(
                "Each random effect must appear once. Leave the intercept out of further bars, "
                "as in (1 | study) + (0 + x | study)."
            )
        _require_groups(factors, model.response.is_linear)
        return cls(factors, designs, tuple(blocks))

    @property
    def effects(self) -> tuple[str, ...]:
        if len(self.factors) > 1:
            return tuple(f"Intercept | {name}" for name in self.factors)
        return tuple(name for design in self.designs for name in design.names)

    def matrix(self, values: Values, rows: Rows) -> FloatArray:
        part = {name: values[name][rows] for design in self.designs for name in design.variables}
        n = len(next(iter(self.factors.values())))
        return np.hstack([design.matrix(part, n) for design in self.designs])


def _require_offered(model: Model) -> None:
    bars, response, own = model.formula.bars, model.response, model.specification
    if not response.takes_random_effects:
        remedy = (
            "the strata already absorb whatever their rows share"
            if response.strata and not response.is_survival
            else "name the column in cluster=, or for a few large groups in study="
        )
        raise OptionError(
            f"Random effects are not offered in {response.adjective} models. Remove the bar; "
            f"{remedy}."
        )
    if own.weights or own.cluster:
        raise OptionError(
            "Random effects cannot be combined with weights= or cluster=. Remove the bar, and "
            "name the column in cluster=, or for a few large groups in study=."
        )
    names = list(dict.fromkeys(":".join(group) for bar in bars for group in bar.groups))
    if len(names) > 1 and (response.is_survival or any(bar.terms for bar in bars)):
        what = "A frailty model" if response.is_survival else "A model with random slopes"
        fixed = "strata(centre)" if response.is_survival else "C(centre)"
        raise FormulaError(
            f"{what} can have one grouping factor, not {listing(names)}. Give a factor with few, "
            f"large groups fixed effects instead, as in {fixed}."
        )


def _require_groups(factors: dict[str, IntArray], linear: bool) -> None:
    for name, codes in factors.items():
        if not 1 <= codes.max() < len(codes) - linear:
            raise DataError(
                f"Random effects need several groups with several rows, but {name!r} has "
                f"{counted(codes.max() + 1, 'group')} in {counted(len(codes), 'row')}. Fit the "
                "model without its random effects, as for a single study."
            )
    for (name, codes), (other, theirs) in combinations(factors.items(), 2):
        if codes.max() == theirs.max() == len(np.unique(codes * len(codes) + theirs)) - 1:
            raise DataError(
                f"{name!r} and {other!r} divide the rows into the same groups, so their variances "
                "cannot be told apart. Keep one."
            )
