"""Plots of a result's coefficients, alone and beside those of other analyses."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from epimend.core.errors import DataError
from epimend.report import bands, cells, style
from epimend.report.cells import wrapped
from epimend.report.forest import INTERVAL, effect_scale
from epimend.report.style import Plot

MOST_TERMS, MOST_PANELS = 60, 18
ROW_HEIGHT, LINE_HEIGHT = 0.14, 0.14  # inches


def coefficient_plot(table: pd.DataFrame, ratio: str | None) -> Plot:
    terms = _to_draw(table)
    table = table.iloc[:MOST_TERMS]
    labels = [wrapped(term, 34) for term in table.index]
    texts = [row[1] for row in cells.comparison(pd.concat({"": table}, axis=1), ratio).rows]
    row = ROW_HEIGHT + LINE_HEIGHT * max(label.count("\n") + 1 for label in labels)
    with style.styled():
        figure = style.Plot(figsize=(7, 0.65 + row * len(table)), layout="constrained")
        axes = figure.add_subplot()
        _draw(axes, table, labels, [style.BLUE] * len(table), ratio, with_null=True)
        numbers = axes.secondary_yaxis("right")
        numbers.set_yticks(range(len(texts)), texts)
        numbers.tick_params(length=0)
        numbers.spines["right"].set_visible(False)
        axes.set_xlabel(_axis_title(ratio, len(table), len(terms)))
    return figure


def comparison_plot(table: pd.DataFrame, ratio: str | None, own_name: str) -> Plot:
    """A panel for each term, on its own scale; the analysis ``own_name`` is in blue."""
    terms = _to_draw(table)
    shown, analyses = terms[:MOST_PANELS], list(table.columns.unique(0))
    labels = [name[:1].upper() + name[1:] for name in analyses]
    colours = [style.BLUE if name == own_name else style.GREY for name in analyses]
    columns = 2 if len(shown) == 4 else min(bands.COLUMNS, len(shown))
    rows = -(-len(shown) // columns)
    titles = [wrapped(term, 72 // columns) for term in shown]
    lines = max(title.count("\n") + 1 for title in titles)
    height = 0.3 + rows * (0.5 + LINE_HEIGHT * lines + 0.24 * len(labels))
    with style.styled():
        figure = style.Plot(figsize=(5.5 if columns == 1 else 7.5, height), layout="constrained")
        figure.set_layout_engine("constrained", wspace=0.07, hspace=0.08)
        for place, (term, title) in enumerate(zip(shown, titles, strict=True)):
            axes = figure.add_subplot(rows, columns, place + 1)
            own = table.loc[term].unstack().loc[analyses]
            _draw(axes, own, labels, colours, ratio, with_null=False)
            axes.tick_params(labelleft=not place % columns)
            axes.set_title(title, loc="left", fontsize=style.FONT_SIZE, weight="bold")
        figure.supxlabel(_axis_title(ratio, len(shown), len(terms)), fontsize=style.FONT_SIZE)
    return figure


def _to_draw(table: pd.DataFrame) -> list[str]:
    if table.empty:
        raise DataError("Every term stands for a person.")
    return list(table.index)


def _axis_title(ratio: str | None, shown: int, total: int) -> str:
    some = f" (first {shown} of {total} terms)" if shown < total else ""
    return f"{cells.printable(ratio or 'Estimate')}, with 95% interval{some}"


def _draw(
    axes: Axes,
    table: pd.DataFrame,
    labels: list[str],
    colours: list[str],
    ratio: str | None,
    with_null: bool,
) -> None:
    values, places = table[INTERVAL].to_numpy(float), np.arange(len(table))
    ends = np.append(values[np.isfinite(values)], [0.0] * with_null)
    padding = 0.06 * np.ptp(ends) or 1.0
    effect_scale(axes, (ends.min() - padding, ends.max() + padding), ratio, 5 if with_null else 4)
    axes.hlines(places, values[:, 1], values[:, 2], colours, linewidth=1.5)
    axes.scatter(values[:, 0], places, 24, colours, zorder=3)
    axes.set_yticks(places, labels)
    axes.set_ylim(len(table) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
