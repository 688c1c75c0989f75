"""The columns that a formula makes, frozen once for use on any values."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError, FormulaError
from epimend.data.expression import Values
from epimend.data.factor_building import build_factor
from epimend.data.factors import Categorical, Factor, PenalisedSpline
from epimend.data.formula import Term, variables_of
from epimend.data.table import Table

MOST_COLUMNS = 5_000
MOST_CELLS = 1_000_000_000


@dataclass(frozen=True)
class Block:
    """The columns of one term."""

    term: Term
    factors: tuple[Factor, ...]
    columns: slice
    conditional: tuple[str, ...] = ()  # where one of these is empty, the term adds nothing

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset(variables_of(*self.term))

    @property
    def width(self) -> int:
        return self.columns.stop - self.columns.start

    @property
    def name(self) -> str:
        return ":".join(factor.name for factor in self.factors)

    @property
    def labels(self) -> list[str]:
        # The first factor varies fastest, as in R.
        combinations = product(*(factor.labels for factor in reversed(self.factors)))
        return [":".join(reversed(labels)) for labels in combinations]

    def basis(self, values: Values) -> FloatArray:
        result = self.factors[0].basis(values)
        for factor in self.factors[1:]:
            result = (factor.basis(values)[:, None] * result).reshape(-1, result.shape[1])
        for name in self.conditional:
            result = np.where(np.isnan(values[name]), 0, result)
        return result

    def times(self, values: Values, coef: FloatArray) -> FloatArray:
        """Its share of the linear predictor, given the coefficients of the whole design."""
        if len(self.factors) == 1 and not self.conditional:
            return self.factors[0].times(values, coef[self.columns])
        return coef[self.columns] @ self.basis(values)


class Design:
    """Terms with their levels and knots fixed from ``table``, for use on any values.

    ``absorbed`` says that the model has no intercept column but acts as if it had, as Cox's does.
    ``penalised`` promises that the fit will apply the penalties of ``smooths``. Without that
    promise, as in imputation, a natural spline of the same df stands in for each pspline().
    """

    def __init__(
        self,
        terms: Sequence[Term],
        table: Table,
        intercept: bool = True,
        absorbed: bool = False,
        penalised: bool = False,
    ) -> None:
        self.intercept = intercept and not absorbed
        self.centred = intercept or absorbed
        built = {f: build_factor(f, table) for f in dict.fromkeys(f for t in terms for f in t)}
        earlier: set[frozenset] = {frozenset()} if self.centred else set()
        self.blocks: list[Block] = []
        width = int(self.intercept)
        for term in terms:
            factors = []
            for expression in term:
                factor, margin = built[expression], frozenset(term) - {expression}
                # Without its margin in the model, a factor needs a column for every level.
                if isinstance(factor, Categorical) and margin not in earlier:
                    factor = replace(factor, references=())
                    earlier.add(margin)
                if isinstance(factor, PenalisedSpline) and not penalised:
                    factor = factor.unpenalised()
                elif isinstance(factor, PenalisedSpline) and len(term) > 1:
                    raise FormulaError(
                        f"{expression} cannot be part of an interaction; use ns() there."
                    )
                factors.append(factor)
            earlier.add(frozenset(term))
            end = width + prod(len(factor.labels) for factor in factors)
            conditional = tuple(x for x in variables_of(*term) if table[x].exempt is not None)
            self.blocks.append(Block(term, tuple(factors), slice(width, end), conditional))
            width = end
        if width > MOST_COLUMNS or width * len(table) > MOST_CELLS:
            raise DataError(
                f"The formula makes {width:,} columns for {len(table):,} rows, which is more than "
                "can be fitted. Drop interactions or merge categories."
            )
        self.names = ["Intercept"] * self.intercept + [x for b in self.blocks for x in b.labels]
        self.variables = variables_of(*built)

    @property
    def smooths(self) -> list[tuple[slice, PenalisedSpline]]:
        """The penalised splines, each with its columns."""
        firsts = [(block.columns, block.factors[0]) for block in self.blocks]
        return [(columns, f) for columns, f in firsts if isinstance(f, PenalisedSpline)]

    def involving(self, names: Collection[str]) -> list[Block]:
        return [block for block in self.blocks if not block.variables.isdisjoint(names)]

    def matrix(self, values: Values, n: int, blocks: Sequence[Block] | None = None) -> FloatArray:
        """The column-major matrix of all the terms, or of some. The values must be complete."""
        blocks = self.blocks if blocks is None else blocks
        at = int(self.intercept)
        transposed = np.empty((at + sum(block.width for block in blocks), n))
        transposed[:at] = 1
        for block in blocks:
            transposed[at : (at := at + block.width)] = block.basis(values)
        return transposed.T
