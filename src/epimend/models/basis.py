"""The data behind a result, and the sections of a report that describe them."""

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray
from epimend.data.column import Column
from epimend.data.missingness import gaps_in, gaps_of, missing_by_column, missingness_map
from epimend.data.table import Groups, Table
from epimend.facts.fact import ErrorModel, Exclusion, Fact
from epimend.facts.references import Bibliography
from epimend.models.disclosure import private_labels
from epimend.report import cells
from epimend.report.document import Block, Paragraph, Section, grid, notes, picture

if TYPE_CHECKING:
    from epimend.models.model import Model
    from epimend.report.style import Plot

FEWEST_TO_DESCRIBE = 10  # rows; the summary of fewer comes close to their own values
MOST_LEVELS = 12


@dataclass(frozen=True, repr=False, eq=False)
class Basis:
    table: Table
    names: Sequence[str]  # the variables of the analysis, or else of the imputation
    model: "Model | None" = None
    study: str | None = None  # unless its groups may be people
    seed: int | None = None
    whole: bool = True  # the table still has the rows that were left out
    # Of any imputations:
    imputed: Sequence[str] = ()
    corrected: Sequence[str] = ()
    how_imputed: Sequence[Fact] = ()
    checks: Callable[[], Iterable[Section]] = tuple

    @cached_property
    def gaps(self) -> pd.DataFrame:
        return gaps_of(self.table, self.names)

    @property
    def studies(self) -> Groups | None:
        return None if self.study is None else self.table.groups(self.study)

    def private_labels(self) -> Iterator[str]:
        return private_labels(self.model, self.table, [*self.names, *self.imputed])

    def provenance(self) -> dict[str, str]:
        seed = {} if self.seed is None else {"Seed": str(self.seed)}
        which = "data" if self.whole else "rows analysed"
        return seed | {f"SHA-256 of the {which}": content_hash(self.table.frame)}

    def sections(self, facts: Sequence[Fact]) -> Iterator[Section]:
        exclusions = notes(fact for fact in facts if isinstance(fact, Exclusion))
        yield Section("Participants", [self._participants(), *exclusions])
        if self.whole and self.gaps.any(axis=None):
            yield Section("Missing values", list(self._missing()))
        errors = (fact.prose(Bibliography()) for fact in facts if isinstance(fact, ErrorModel))
        yield Section("Error model", list(map(Paragraph, errors)))
        yield from self.checks()

    def missingness_plot(self) -> "Plot":
        from epimend.report.missingness import missingness_plot

        return missingness_plot(missingness_map(self.gaps, self.studies), len(self.names))

    def _participants(self) -> Block:
        table, model = self.table, self.model
        counts = {"Rows in the data" if self.whole else "Rows after exclusions": len(table)}
        if self.whole:
            counts["Rows with a missing value"] = self.gaps.any(axis=1).sum()
        if self.studies is not None:
            counts["Studies"] = len(self.studies.labels)
        if model is not None:
            weighted = model.counted_rows()
            if model.clusters is not None:
                counts[f"Clusters of {model.clusters.name}"] = len(model.clusters.labels)
            if not weighted.all():
                counts["Rows with zero weight"] = (~weighted).sum()
            if not model.response.is_linear:
                known = ~np.any(
                    [table[x].missing for x in model.response.outcome_variables], axis=0
                )
                events = model.response.y.evaluate(model.values())[known & weighted].sum()
                counts["Events recorded" + ", in rows with weight" * (not weighted.all())] = events
        return grid(cells.Cells(["", "Number"], [[x, f"{n:,.0f}"] for x, n in counts.items()]))

    def _missing(self) -> Iterator[Block]:
        gaps, table = self.gaps, self.table
        yield grid(missing_by_column(gaps.loc[:, gaps.any()], self.studies))
        yield picture(self.missingness_plot, "Missingness map.")
        incomplete = gaps.any(axis=1).to_numpy()
        groups = {"Complete": ~incomplete, "Incomplete": incomplete}
        header = ["", *(f"{name} ({rows.sum():,})" for name, rows in groups.items())]
        rows = [row for name in gaps for row in _described(table[name], list(groups.values()))]
        caption = (
            "Complete against incomplete rows: median (quartiles) or number (share) of the "
            f"recorded values. A dash stands for fewer than {FEWEST_TO_DESCRIBE} of them, or for a "
            "count from which theirs could be worked out."
        )
        yield grid(cells.Cells(header, rows), caption)


def _described(column: Column, groups: list[BoolArray]) -> Iterator[list[str]]:
    parts = [column.values[rows & ~column.missing] for rows in groups]
    name = cells.printable(column.name)

    is_small = [len(part) < FEWEST_TO_DESCRIBE for part in parts]

    def row(label: str, texts: list[str], hidden: list[bool]) -> list[str]:
        return [label, *("–" if hide else text for text, hide in zip(texts, hidden, strict=True))]

    def quartiles(values: np.ndarray) -> str:
        found = np.percentile(values, [50, 25, 75]) if len(values) else np.zeros(3)
        words = map(column.label, np.floor(found)) if column.storage == "date" else _numbers(found)
        return "{} ({} to {})".format(*words)

    if column.storage != "labels" and not column.discrete:
        censored = (column.missing & ~gaps_in(column)).any()
        yield row(
            name + ", within its limits" * bool(censored), list(map(quartiles, parts)), is_small
        )
    elif len(column.support) <= MOST_LEVELS:  # more may be identifiers
        # A hidden count is the total less the other group's, so that one goes with it.
        if any(0 < len(part) < FEWEST_TO_DESCRIBE for part in parts):
            is_small = [True] * len(parts)
        for level in column.support[len(column.support) == 2 :]:
            counts = [(np.count_nonzero(part == level), max(len(part), 1)) for part in parts]
            label = f"{name} = {cells.printable(column.label(level))}"
            yield row(
                label, [f"{count:,} ({count / total:.0%})" for count, total in counts], is_small
            )


def _numbers(values: np.ndarray) -> list[str]:
    """Whole numbers, such as years, stay whole."""
    whole = not (values % 1).any()
    return [f"{x:.0f}" if whole and abs(x) < 1e4 else cells.number(float(x)) for x in values]


def content_hash(frame: pd.DataFrame) -> str:
    """SHA-256 of the names and values, in order; the index and the file's format play no part."""
    digest = hashlib.sha256()
    for name, values in frame.items():
        digest.update(repr(str(name)).encode())
        if values.dtype.kind in "biuf":
            numbers = values.to_numpy("<f8", na_value=float("nan"))
            digest.update(values.isna().to_numpy().tobytes() + numbers[~values.isna()].tobytes())
        else:
            texts = np.where(values.notna(), values.astype(str).to_numpy(object), np.array(None))
            digest.update(repr(texts.tolist()).encode())
    return digest.hexdigest()
