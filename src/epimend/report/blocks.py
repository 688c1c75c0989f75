"""The pieces that a report's page is made of. Their text is plain; the template escapes it."""

from base64 import b64encode
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pandas as pd
from matplotlib.figure import Figure

from epimend.core.errors import EpimendError
from epimend.report import cells, style

DOTS_PER_INCH = 110  # of the few things that an SVG file holds as pixels
MOST_ROWS = 250


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Notes:
    lines: list[str]


@dataclass(frozen=True)
class Grid:
    content: cells.Cells
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    source: str  # a data URI, inside which nothing can run or clash with the page
    inches: float
    caption: str


Block = Paragraph | Notes | Grid | Picture


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block]


def grid(content: cells.Cells | pd.DataFrame, caption: str = "") -> Grid:
    if isinstance(content, pd.DataFrame):
        content = cells.plain(content, _HEADINGS)
    if len(content.rows) > MOST_ROWS:
        caption += f" (first {MOST_ROWS} of {len(content.rows):,} rows)"
    return Grid(cells.Cells(content.header, content.rows[:MOST_ROWS], content.words), caption)


def notes(lines: Iterable[str]) -> list[Block]:
    return [Notes(found)] if (found := list(lines)) else []


def picture(draw: Callable[[], Figure], caption: str) -> Block:
    """A plot that these data do not allow gives way to the reason."""
    try:
        figure = draw()
    except EpimendError as error:
        return Paragraph(f"No plot. {error}")
    encoded = b64encode(style.rendered(figure, "svg", DOTS_PER_INCH)).decode()
    return Picture(f"data:image/svg+xml;base64,{encoded}", figure.get_figwidth(), caption)


_HEADINGS = {
    "estimate": "Estimate",
    "se": "SE",
    "ci_low": "Lower 95%",
    "ci_high": "Upper 95%",
    "p_value": "p",
    "fmi": "Missing info",
    "mc_error": "Monte Carlo error",
    "rhat": "R-hat",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "missing": "Missing",
    "share_missing": "Share",
    "gaps": "Gaps",
    "studies_without": "Studies without it",
    "cells": "Cells",
    "model": "Model",
    "predictors": "Predictors",
    "hidden": "Hidden",
    "coverage": "Inside 90% intervals",
}
