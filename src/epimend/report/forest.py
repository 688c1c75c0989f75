"""Forest plots."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path
from matplotlib.ticker import MaxNLocator

from epimend.core.arrays import FloatArray
from epimend.report.cells import printable
from epimend.report.style import BLUE, FONT_SIZE, GREY, INK, VERMILION, Plot, styled

# Lengths are in points.
MARGIN, GAP, PANEL, ROW, LINE, AXIS = 10, 14, 210, 15, 11, 38
PRINTED_PAGE, LONGEST_UNBROKEN = 880, 1150
LARGEST_SQUARE, SMALLEST_SQUARE = 10.5, 2.0
LABEL_CHARACTERS = 38
MANY_STUDIES, LABEL_CHARACTERS_OF_MANY = 25, 56  # a wider plot is then the lesser evil
POINTS_PER_FOOTNOTE_CHARACTER = 4.5
# An interval this many times longer than the median may be cut off with an arrow.
LONGEST_INTERVAL = 3
INTERVAL = ["estimate", "ci_low", "ci_high"]


@dataclass(frozen=True)
class _Row:
    label: str
    numbers: str
    weight: str = ""
    bold: bool = False

    @property
    def height(self) -> float:
        return ROW + LINE * self.label.count("\n")


def forest_plot(
    studies: pd.DataFrame,
    pooled: pd.Series,
    ratio: str | None = None,
    footnotes: Sequence[str] = (),
    title: str | None = None,
) -> Plot:
    """Draw studies above their pooled estimate, with 95% intervals.

    Parameters
    ----------
    studies
        Indexed by label, with ``estimate``, ``ci_low``, ``ci_high`` and ``weight`` (a share).
        A study whose estimate is NaN keeps its row, and says so.
    pooled
        A row of a result's table, named as it should be labelled. ``pi_low`` and ``pi_high``,
        if present, add the prediction interval.
    ratio
        What the numbers are the logarithm of, if they are; the plot then shows ratios.
    """
    each, overall = studies[INTERVAL].to_numpy(float), pooled[INTERVAL].to_numpy(float)
    weights = studies["weight"].to_numpy(float)
    prediction = pooled.reindex(["pi_low", "pi_high"]).to_numpy(float)
    prediction = prediction[np.isfinite(prediction)]
    rows = _rows(studies.index, each, weights, str(pooled.name), overall, prediction, ratio)
    with styled():
        figure, axes, heights = _page(rows, len(each), ratio or "Estimate", footnotes, title)
        effect_scale(axes, _limits(each, overall, prediction), ratio)
        _draw_studies(axes, heights[: len(each)], each, weights)
        _draw_pooled(axes, heights[len(each) :], overall, prediction)
    return figure


def _rows(
    labels: pd.Index,
    each: FloatArray,
    weights: FloatArray,
    name: str,
    overall: FloatArray,
    prediction: FloatArray,
    ratio: str | None,
) -> list[_Row]:
    def shown(values: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return np.exp(values) if ratio else values

    # Every row gets the decimals that the narrower intervals need.
    everything = shown(np.vstack([each, overall]))
    with np.errstate(invalid="ignore"):
        widths = everything[:, 2] - everything[:, 1]
    width = min(widths[-1], np.nanmedian(widths))
    decimals = max(1 - math.floor(math.log10(width)), 0) if 0 < width < np.inf else 2
    decimals = max(decimals, 2) if ratio or width < 10 else decimals

    def words(values: FloatArray) -> list[str]:
        texts = [
            f"{x:.{decimals}f}" if decimals <= 6 and abs(x) < 1e6 else f"{x:.3g}"
            for x in shown(values)
        ]
        if ratio:
            return [text if float(text) else f"<{10.0**-decimals:.{decimals}f}" for text in texts]
        return [text.replace("-", "−") for text in texts]

    def interval(values: FloatArray) -> str:
        return "No estimate" if np.isnan(values[0]) else "{} ({} to {})".format(*words(values))

    characters = LABEL_CHARACTERS_OF_MANY if len(labels) > MANY_STUDIES else LABEL_CHARACTERS
    rows = [
        _Row(_wrapped(label, characters), interval(values), _percent(weight))
        for label, values, weight in zip(labels, each, weights, strict=True)
    ]
    rows.append(_Row(_wrapped(name), interval(overall), "100.0%", bold=True))
    if len(prediction):
        rows.append(_Row("Prediction interval", "({} to {})".format(*words(prediction))))
    return rows


def _percent(weight: float) -> str:
    return f"{weight:.1%}" if weight >= 0.0005 else "<0.1%" if weight > 0 else ""


def _wrapped(label: object, width: int = LABEL_CHARACTERS) -> str:
    return textwrap.fill(printable(label), width)


def _width(texts: Sequence[tuple[str, bool]]) -> float:
    fonts = {False: FontProperties(), True: FontProperties(weight="bold")}
    return max(
        text_to_path.get_text_width_height_descent(line, fonts[bold], ismath=False)[0]
        for text, bold in texts
        for line in text.split("\n")
    )


def _page(
    rows: list[_Row], n_studies: int, measure: str, footnotes: Sequence[str], title: str | None
) -> tuple[Plot, Axes, FloatArray]:
    """Size the figure to its text and write that; return the empty panel and the rows' heights."""
    header = _Row("Study", f"{printable(measure)} (95% CI)", "Weight", bold=True)
    rows = [header, *rows]
    panel_left = MARGIN + _width([(row.label, row.bold) for row in rows]) + GAP
    numbers_right = panel_left + PANEL + GAP + _width([(row.numbers, row.bold) for row in rows])
    right = numbers_right + GAP + _width([(row.weight, row.bold) for row in rows])
    characters = int((right - MARGIN) / POINTS_PER_FOOTNOTE_CHARACTER)
    notes = "\n".join(_wrapped(note, characters) for note in footnotes)
    heading = _wrapped(title, int(0.65 * characters)) if title else ""

    # Heights run downwards from the top of the page.
    sizes = np.array([row.height for row in rows])
    spaces = np.zeros(len(rows))
    spaces[0] = MARGIN + (ROW * (heading.count("\n") + 1) + 6 if heading else 0)
    spaces[[1, n_studies + 1]] = 6
    heights = np.cumsum(sizes + spaces) - sizes / 2
    rule, bottom = heights[0] + ROW / 2 + 2, heights[-1] + sizes[-1] / 2 + 4
    page = right + MARGIN, bottom + AXIS + LINE * len(notes.splitlines()) + MARGIN

    figure = Plot(figsize=(page[0] / 72, page[1] / 72))
    if (pages := math.ceil(page[1] / PRINTED_PAGE)) > 1 and page[1] > LONGEST_UNBROKEN:
        tops = heights - sizes / 2
        figure.page_breaks = [tops[tops <= page[1] * k / pages][-1] / 72 for k in range(1, pages)]
    sheet = figure.add_axes((0, 0, 1, 1), xlim=(0, page[0]), ylim=(page[1], 0))
    sheet.set_axis_off()
    for row, y in zip(rows, heights, strict=True):
        font: dict[str, Any] = {"va": "center", "weight": "bold" if row.bold else "normal"}
        sheet.text(MARGIN, y, row.label, **font)
        sheet.text(numbers_right, y, row.numbers, ha="right", **font)
        sheet.text(right, y, row.weight, ha="right", **font)
    sheet.hlines(rule, MARGIN, right, color=INK, linewidth=0.8)
    sheet.text(MARGIN, MARGIN, heading, va="top", weight="bold", size=FONT_SIZE + 2)
    sheet.text(MARGIN, bottom + AXIS, notes, va="top", size=FONT_SIZE - 1, color=GREY)

    box = panel_left / page[0], 1 - bottom / page[1], PANEL / page[0], (bottom - rule) / page[1]
    axes = figure.add_axes(box, ylim=(bottom, rule), yticks=[], xlabel=printable(measure))
    axes.spines["left"].set_visible(False)
    axes.set_facecolor("none")
    return figure, axes, heights[1:]


def _limits(each: FloatArray, overall: FloatArray, prediction: FloatArray) -> tuple[float, float]:
    """Wide enough for every interval and for no effect, but not squeezed by vague studies."""
    known = each[np.isfinite(each[:, 0])]
    lengths = known[:, 2] - known[:, 1]
    longest = LONGEST_INTERVAL * np.median(lengths)
    prediction = np.clip(prediction, overall[0] - longest / 2, overall[0] + longest / 2)
    ends = np.concatenate([known[lengths <= longest].ravel(), overall, prediction, [0.0]])
    padding = 0.04 * np.ptp(ends)
    return ends.min() - padding, ends.max() + padding


def effect_scale(axes: Axes, limits: tuple[float, float], ratio: str | None, bins: int = 5) -> None:
    """A horizontal axis of estimates, labelled as ratios if they are logarithms of those."""
    axes.set_xlim(limits)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    if ratio:
        ticks = _ratio_ticks(max(limits[0], -300), min(limits[1], 300), bins)
        axes.set_xticks(np.log(ticks), [f"{tick:g}" for tick in ticks])
    else:
        ticks = np.asarray(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(*limits))
        ticks = ticks[(ticks >= limits[0]) & (ticks <= limits[1])]
        axes.set_xticks(ticks, [f"{tick:g}".replace("-", "−") for tick in ticks])


def _ratio_ticks(low: float, high: float, bins: int) -> FloatArray:
    """Round ratios whose logarithms lie between the limits."""
    decades = (high - low) / math.log(10)
    powers = np.arange(math.floor(low / math.log(10)), math.ceil(high / math.log(10)) + 1)
    if decades < 0.8:
        ticks = np.asarray(MaxNLocator(bins, steps=[1, 2, 5, 10]).tick_values(*np.exp([low, high])))
    elif decades < 2.4:
        ticks = np.outer(10.0**powers, [1, 2, 5] if decades < 0.5 * bins else [1, 3]).ravel()
    else:
        ticks = 10.0 ** powers[powers % math.ceil(decades / bins) == 0]
    return ticks[(ticks >= math.exp(low)) & (ticks <= math.exp(high))]


def _draw_intervals(
    axes: Axes, heights: FloatArray, low: FloatArray, high: FloatArray, colour: str, width: float
) -> None:
    left, right = axes.get_xlim()
    starts, ends = np.clip([low, high], left, right)
    axes.hlines(heights, starts, ends, colour, linewidth=width)
    for beyond, edge, arrow in ((low < left, left, "<"), (high > right, right, ">")):
        tips = np.full(beyond.sum(), edge)
        axes.plot(tips, heights[beyond], arrow, color=colour, markersize=4, clip_on=False)


def _draw_studies(axes: Axes, heights: FloatArray, each: FloatArray, weights: FloatArray) -> None:
    known = np.isfinite(each[:, 0])
    heights, (estimate, low, high), weights = heights[known], each[known].T, weights[known]
    areas = np.maximum(LARGEST_SQUARE**2 * weights / weights.max(), SMALLEST_SQUARE**2)
    axes.scatter(estimate, heights, areas, BLUE, marker="s", linewidths=0, zorder=1.5)
    _draw_intervals(axes, heights, low, high, INK, 0.9)


def _draw_pooled(
    axes: Axes, heights: FloatArray, overall: FloatArray, prediction: FloatArray
) -> None:
    (estimate, low, high), y = overall, heights[0]
    axes.vlines(estimate, axes.get_ylim()[1], y, VERMILION, "dotted", linewidth=0.8, zorder=1)
    axes.fill([low, estimate, high, estimate], [y, y - 5, y, y + 5], color=VERMILION, linewidth=0)
    if len(prediction):
        _draw_intervals(axes, heights[1:], prediction[:1], prediction[1:], VERMILION, 2.0)
