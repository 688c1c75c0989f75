"""What a report is made of, whatever its format. All text is plain; a renderer escapes it."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from epimend.core.errors import EpimendError, counted
from epimend.facts.fact import Fact, Failed
from epimend.report import cells
from epimend.report.masking import is_withheld

if TYPE_CHECKING:
    from epimend.report.style import Plot

MOST_ROWS = 250


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Notes:
    lines: list[str]


@dataclass(frozen=True)
class References:
    lines: list[str]


@dataclass(frozen=True)
class Grid:
    content: cells.Cells
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    figure: "Plot"
    caption: str


Block = Paragraph | Notes | References | Grid | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


@dataclass(frozen=True)
class Document:
    title: str
    subtitle: str
    sections: list[Section]
    methods: list[tuple[str, Sequence[Fact]]]  # a paragraph each, after its heading if it has one
    provenance: dict[str, str]


def grid(content: cells.Cells | pd.DataFrame, caption: str = "") -> Grid:
    if isinstance(content, pd.DataFrame):
        content = cells.plain(content, cells.HEADINGS)
    shown = [row for row in content.rows if not is_withheld(row[0])]
    if withheld := len(content.rows) - len(shown):
        caption += f" {counted(withheld, 'row')} left out, as a label could identify a person."
        content = replace(content, rows=shown)
    if len(content.rows) > MOST_ROWS:
        caption += f" (first {MOST_ROWS} of {len(content.rows):,} rows)"
    return Grid(replace(content, rows=content.rows[:MOST_ROWS]), caption)


def without_rows(section: Section, names: Collection[str]) -> Section:
    blocks: list[Block] = []
    for block in section.blocks:
        if not isinstance(block, Grid):
            blocks.append(block)
        elif rows := [row for row in block.content.rows if row[0] not in names]:
            blocks.append(replace(block, content=replace(block.content, rows=rows)))
    return Section(section.title, blocks)


def notes(facts: Iterable[Fact]) -> list[Block]:
    lines = [text for fact in facts if fact.is_note and (text := fact.public())]
    return [Notes(lines)] if lines else []


def picture(draw: Callable[[], "Plot"], caption: str = "") -> Block:
    """A plot that these data do not allow gives way to the reason."""
    try:
        return Picture(draw(), caption)
    except EpimendError as error:
        return Paragraph(Failed.of("plot", error).public())
