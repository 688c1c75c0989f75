"""Plots of effects along a column, over time and across assumptions, and of predictions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import OptionError
from epimend.report import bands, style
from epimend.report.cells import p_value, printable, row_name
from epimend.report.style import Plot

LEGEND_WIDTH = 1.5
MOST_LINES, MOST_ROWS, MOST_PANELS = 12, 100, 36


def curve_plot(
    curves: Mapping[str, pd.DataFrame],
    ref: float,
    ratio: str | None,
    ticks: FloatArray,
    logarithmic: bool,
    marked: bool,
) -> Plot:
    """A line for each analysis, from tables indexed by the column. ``ticks`` line the bottom."""
    with style.styled():
        figure, (axes,) = bands.panels(1, LEGEND_WIDTH * ("" not in curves))
        for place, (label, own) in enumerate(curves.items()):
            bands.band(
                axes, own.index, own, place, label[:1].upper() + label[1:], marker="o" * marked
            )
        along_bottom = axes.get_xaxis_transform()
        axes.vlines(ticks, 0, 0.025, color=style.GREY, linewidth=0.5, transform=along_bottom)
        if logarithmic:
            axes.set_xscale("log")
            bands.plain_logarithms(axes.xaxis)
        bands.effect_axis(axes, ratio)
        axes.set_ylabel(f"{axes.get_ylabel()} against {ref:g}, with 95% interval")
        axes.set_xlabel(printable(own.index.name))
        bands.legend(figure, axes)
    return figure


def prediction_plot(
    table: pd.DataFrame, rows: pd.Index, times: FloatArray | None, quantity: str
) -> Plot:
    names = [row_name(row) for row in rows]
    over_time = times is not None and len(times) > 1
    _require_few(len(names), MOST_LINES if over_time else MOST_ROWS, "rows")
    with style.styled():
        figure, (axes,) = bands.panels(1, LEGEND_WIDTH * over_time)
        if times is not None and over_time:
            for place, name in enumerate(names):
                own = table.iloc[place * len(times) + np.argsort(times)]
                bands.band(axes, np.sort(times), own, place, name, marker=".")
            axes.set(xlabel="Time", ylabel=f"{quantity}, with 95% interval", ylim=(0, None))
            bands.legend(figure, axes, printable(rows.name))
        else:
            places = np.arange(len(names))
            figure.set_figheight(1 + 0.25 * len(names))
            axes.hlines(places, table["ci_low"], table["ci_high"], color=style.BLUE)
            axes.plot(table["estimate"], places, "o", color=style.BLUE)
            by = "" if times is None else f" by time {times[0]:g}"
            axes.set(xlabel=f"{quantity}{by}, with 95% interval", ylim=(len(names) - 0.5, -0.5))
            axes.set_yticks(places, names)
    return figure


def proportionality_plot(periods: pd.DataFrame, terms: Mapping[str, tuple[float, float]]) -> Plot:
    """Hazard ratios by period. ``terms`` gives each fitted log ratio, and its test's p-value."""
    _require_few(len(terms), MOST_PANELS, "terms")
    with style.styled():
        figure, every = bands.panels(len(terms))
        for axes, (term, (fitted, p)) in zip(every, terms.items(), strict=True):
            own = periods.loc[term]
            edges = np.append(own["since"].iloc[0], own.index)
            ratios = np.exp(own[["estimate", "ci_low", "ci_high"]].iloc[[*range(len(own)), -1]])
            bands.band(axes, edges, ratios, 0, drawstyle="steps-post")
            axes.axhline(np.exp(fitted), color=style.VERMILION, linestyle="--", linewidth=1)
            bands.effect_axis(axes, "Hazard ratio")
            axes.set_title(f"{printable(term)} (p {p_value(p)})", loc="left")
            axes.set_xlabel("Time")
        caption = "Approximate ratios by period, with 95% intervals; dashed, the fitted ratio"
        figure.supxlabel(caption, fontsize=style.FONT_SIZE, color=style.GREY)
    return figure


def sensitivity_plot(
    table: pd.DataFrame, tipping: pd.DataFrame, ratio: str | None, no_effect: float
) -> Plot:
    """A line for each value of the later assumptions; a diamond marks each tipping point."""
    _, first, *others = table.index.names
    terms = table.index.unique("term")
    _require_few(len(terms), MOST_PANELS, "terms")
    null = np.exp(no_effect) if ratio else no_effect
    with style.styled():
        figure, every = bands.panels(len(terms), LEGEND_WIDTH * bool(others))
        for axes, term in zip(every, terms, strict=True):
            own = table.xs(term).reset_index()
            lines = own.groupby(others, sort=False) if others else [((), own)]
            for place, (key, line) in enumerate(lines):
                bands.band(axes, line[first], line, place, row_name(key), marker=".")
                point = tipping["interval"].loc[(term, *key) if key else term]
                if np.isfinite(point):
                    axes.plot(point, null, "D", color=bands.look(place)["color"])
                if np.isfinite(point) and not others:
                    axes.annotate(
                        f"tipping point {point:.3g}", (point, null), (0, 7),
                        textcoords="offset points", ha="center",
                    )  # fmt: skip
            bands.effect_axis(axes, ratio, no_effect)
            axes.set_title(printable(term), loc="left")
            axes.set_xlabel(printable(first[:1].upper() + first[1:]))
        bands.legend(figure, every[0], ",\n".join(map(printable, others)))
    return figure


def _require_few(count: int, most: int, what: str) -> None:
    if count > most:
        raise OptionError(f"This plot can show {most} {what}, not {count:,}. Use table() instead.")
