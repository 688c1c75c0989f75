"""Curves of survival or of cumulative incidence, above their numbers at risk."""

import numpy as np
import pandas as pd

from epimend.report import bands, style
from epimend.report.cells import printable
from epimend.report.style import Plot

ROW_HEIGHT = 0.2  # inches
MOST_COUNTS = 11  # in a row


def survival_plot(
    steps: pd.DataFrame,
    counts: pd.Series,
    time_name: str,
    quantity: str,
    dated: bool,
    intervals: int | None = None,
) -> Plot:
    """``steps`` and the ``counts`` at risk are by group and time, in days if ``dated``.

    With ``intervals``, lines join evenly spaced times, instead of a step at each event.
    """
    groups, times = list(counts.index.unique("group")), counts.index.unique("time").to_numpy()
    times = times[:: -(-len(times) // MOST_COUNTS)]
    below = ROW_HEIGHT * (len(groups) + 0.5)
    drawn = "steps-post" if intervals is None else "default"
    with style.styled():
        figure = style.Plot(figsize=(7.5, 4.3 + below), layout="constrained")
        axes, table = figure.subplots(2, sharex=True, height_ratios=[3.6, below])
        for place, group in enumerate(groups):
            if group in steps.index:
                own = steps.loc[group]
                if intervals is not None:
                    grid = np.linspace(own.index[0], own.index[-1], intervals + 1)
                    own = own.reindex(np.unique(grid), method="ffill")
                bands.band(axes, own.index, own, place, printable(group), drawstyle=drawn)
            for time in times:
                count = f"{counts[group, time]:,.0f}"
                table.text(time, place, count, ha="center", va="center")
        axes.set(xlabel=printable(time_name), ylabel=f"{quantity}, with 95% interval")
        axes.set_xticks(times)
        if dated:
            axes.set_xticklabels(np.floor(times).astype("datetime64[D]").astype(str), size=7)
        axes.tick_params(labelbottom=True)
        axes.set_ylim(max(axes.get_ylim()[0], 0), min(axes.get_ylim()[1], 1.005))
        if len(groups) > 1:
            axes.legend(loc="best")
        table.set_ylim(len(groups) - 0.5, -0.5)
        table.set_yticks(range(len(groups)), map(printable, groups))
        for place, label in enumerate(table.get_yticklabels()):
            label.set_color(bands.look(place)["color"])
        table.tick_params(length=0, labelbottom=False, pad=10)
        table.spines[:].set_visible(False)
        table.set_title("Number at risk", loc="left", fontsize=style.FONT_SIZE)
    return figure
