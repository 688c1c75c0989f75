"""The parts shared by plots of a line with its interval."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis

from epimend.report import style
from epimend.report.style import Plot

COLUMNS = 3
DASHES = ("-", "--", ":", "-.")


def look(place: int) -> dict[str, Any]:
    """The colour and dashes of the line at this place in a legend."""
    turn, colour = divmod(place, len(style.PALETTE))
    return {"color": style.PALETTE[colour], "linestyle": DASHES[turn % len(DASHES)]}


def band(axes: Axes, x: Any, table: pd.DataFrame, place: int, label: str = "", **line: Any) -> None:
    """The table's estimates as a line, inside their interval."""
    step = "post" if line.get("drawstyle") == "steps-post" else None
    axes.fill_between(
        x, table["ci_low"], table["ci_high"], color=look(place)["color"], alpha=0.15,
        linewidth=0, step=step,  # type: ignore[arg-type]
    )  # fmt: skip
    axes.plot(x, table["estimate"], linewidth=1.5, label=label, **look(place), **line)


def legend(figure: Plot, axes: Axes, title: str | None = None) -> None:
    if len(axes.get_legend_handles_labels()[0]) > 1:
        figure.legend(*axes.get_legend_handles_labels(), loc="outside right upper", title=title)


def panels(count: int, margin: float = 0.0) -> tuple[Plot, Sequence[Axes]]:
    """``margin`` is the width, in inches, to leave for a legend."""
    columns = min(COLUMNS, count)
    rows = -(-count // columns)
    width, height = (5.5, 3.8) if count == 1 else (3.3 * columns, 2.7 * rows)
    figure = style.Plot(figsize=(width + margin, height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def effect_axis(axes: Axes, ratio: str | None, null: float = 0.0) -> None:
    """Call it after drawing. Ratios go on a logarithmic axis."""
    axes.axhline(np.exp(null) if ratio else null, color=style.GREY, linewidth=0.8, zorder=0)
    axes.set_ylabel(ratio or "Difference")
    if ratio:
        axes.set_yscale("log")
        plain_logarithms(axes.yaxis)


def plain_logarithms(axis: Axis, most: int | None = None) -> None:
    """Label a logarithmic axis with ordinary numbers, at ``most`` so many."""
    low, high = axis.get_view_interval()
    decades = np.log10(high / low)
    multiples = (1,) if decades > 3 else (1, 2, 5) if decades > 1.2 else (1, 1.5, 2, 3, 5, 7)
    narrow = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    axis.set_major_locator(narrow if decades < 0.6 else ticker.LogLocator(subs=multiples))
    if most is not None:
        inside = [tick for tick in axis.get_majorticklocs() if low <= tick <= high]
        axis.set_major_locator(ticker.FixedLocator(inside[:: -(-len(inside) // most) or 1]))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,.8g}"))
    axis.set_minor_locator(ticker.NullLocator())
