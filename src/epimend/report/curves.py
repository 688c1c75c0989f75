"""Plots of effects along a column, over time and across assumptions, and of predictions."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from epimend.core.errors import OptionError
from epimend.core.files import PathLike
from epimend.report import bands, style
from epimend.report.cells import p_value, printable, row_name

if TYPE_CHECKING:
    from epimend.analysis.sensitivity import Sensitivity
    from epimend.models.curve import Curve
    from epimend.models.prediction import Prediction
    from epimend.models.proportionality import ProportionalHazards

LEGEND_WIDTH = 1.5
MOST_LINES, MOST_ROWS, MOST_PANELS = 12, 100, 36


def curve_plot(curve: "Curve", path: PathLike | None = None) -> Figure:
    """Ticks along the bottom mark the observed percentiles, or in a small study the deciles."""
    ratio, several = curve.about.ratio, "" not in curve.fits
    detailed = curve.detailed()
    table = detailed.table(exponentiate=ratio is not None)
    with style.styled():
        figure, (axes,) = bands.panels(1, LEGEND_WIDTH * several)
        for place, label in enumerate(curve.fits):
            own = table.loc[label] if several else table
            marker = "o" if detailed is curve else ""
            bands.band(axes, own.index, own, place, label[:1].upper() + label[1:], marker=marker)
        observed = curve.model.table[curve.column].observed
        # A tick stands for at least ten rows, and so for no one in particular.
        step = 1 if len(observed) >= 1000 else 10 if len(observed) >= 100 else 100
        ticks = np.percentile(observed, np.arange(step, 100, step))
        ticks = ticks[(ticks >= detailed.at.min()) & (ticks <= detailed.at.max())]
        along_bottom = axes.get_xaxis_transform()
        axes.vlines(ticks, 0, 0.025, color=style.GREY, linewidth=0.5, transform=along_bottom)
        if curve.logarithmic:
            axes.set_xscale("log")
            bands.plain_logarithms(axes.xaxis)
        bands.effect_axis(axes, ratio)
        axes.set_ylabel(f"{axes.get_ylabel()} against {curve.ref:g}, with 95% interval")
        axes.set_xlabel(printable(curve.column))
        bands.legend(figure, axes)
    return style.saved(figure, path)


def prediction_plot(prediction: "Prediction", path: PathLike | None = None) -> Figure:
    table, times = prediction.table(), prediction.times
    names = [row_name(row) for row in prediction.rows]
    over_time = times is not None and len(times) > 1
    _require_few(len(names), MOST_LINES if over_time else MOST_ROWS, "rows")
    quantity = prediction.quantity
    with style.styled():
        figure, (axes,) = bands.panels(1, LEGEND_WIDTH * over_time)
        if times is not None and over_time:
            for place, name in enumerate(names):
                own = table.iloc[place * len(times) + np.argsort(times)]
                bands.band(axes, np.sort(times), own, place, name, marker=".")
            axes.set(xlabel="Time", ylabel=f"{quantity}, with 95% interval", ylim=(0, None))
            bands.legend(figure, axes, printable(prediction.rows.name))
        else:
            places = np.arange(len(names))
            figure.set_figheight(1 + 0.25 * len(names))
            axes.hlines(places, table["ci_low"], table["ci_high"], color=style.BLUE)
            axes.plot(table["estimate"], places, "o", color=style.BLUE)
            by = "" if times is None else f" by time {times[0]:g}"
            axes.set(xlabel=f"{quantity}{by}, with 95% interval", ylim=(len(names) - 0.5, -0.5))
            axes.set_yticks(places, names)
    return style.saved(figure, path)


def proportionality_plot(result: "ProportionalHazards", path: PathLike | None = None) -> Figure:
    """Each term's hazard ratio by period, against the fitted one. Splines' columns are left out."""
    from epimend.data.factors import Spline

    fit, periods = result.fit, result.periods
    blocks = fit.model.design.blocks if fit.model else []
    shown = [b for b in blocks if not any(isinstance(f, Spline) for f in b.factors)] or blocks
    terms = {label: block.name for block in shown for label in block.labels}
    _require_few(len(terms), MOST_PANELS, "terms")
    with style.styled():
        figure, every = bands.panels(len(terms))
        for axes, (term, block) in zip(every, terms.items(), strict=True):
            own = periods.loc[term]
            edges = np.append(own["since"].iloc[0], own.index)
            ratios = np.exp(own[["estimate", "ci_low", "ci_high"]].iloc[[*range(len(own)), -1]])
            bands.band(axes, edges, ratios, 0, drawstyle="steps-post")
            fitted = np.exp(fit.coef[fit.terms.index(term)])
            axes.axhline(fitted, color=style.VERMILION, linestyle="--", linewidth=1)
            bands.effect_axis(axes, "Hazard ratio")
            axes.set_title(
                f"{printable(term)} (p {p_value(result.tests[block].p_value)})", loc="left"
            )
            axes.set_xlabel("Time")
        caption = "Approximate ratios by period, with 95% intervals; dashed, the fitted ratio"
        figure.supxlabel(caption, fontsize=style.FONT_SIZE, color=style.GREY)
    return style.saved(figure, path)


def sensitivity_plot(result: "Sensitivity", path: PathLike | None = None) -> Figure:
    """A line for each value of the later assumptions; a diamond marks each tipping point."""
    ratio, (first, *others) = result.about.ratio, result.assumptions
    table, tipping = result.table(exponentiate=ratio is not None), result.tipping_points()
    terms = table.index.unique("term")
    _require_few(len(terms), MOST_PANELS, "terms")
    null = np.exp(result.null) if ratio else result.null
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
            bands.effect_axis(axes, ratio, result.null)
            axes.set_title(printable(term), loc="left")
            axes.set_xlabel(printable(first[:1].upper() + first[1:]))
        bands.legend(figure, every[0], ",\n".join(map(printable, others)))
    return style.saved(figure, path)


def _require_few(count: int, most: int, what: str) -> None:
    if count > most:
        raise OptionError(f"This plot can show {most} {what}, not {count:,}. Use table() instead.")
