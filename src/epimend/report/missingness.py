"""The missingness map: by study if there are studies, and otherwise by pattern."""

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap

from epimend.report import style
from epimend.report.cells import wrapped
from epimend.report.forest import MANY_STUDIES
from epimend.report.style import Plot

MOST_COLUMNS_WITH_NUMBERS = 14
_SHADES = LinearSegmentedColormap.from_list("missing", ["#EEF3F7", style.ORANGE, style.VERMILION])


def missingness_plot(shown: pd.DataFrame, columns: int) -> Plot:
    """The shares missing in some of so many ``columns``, by study or by pattern."""
    shares, (labels, title) = shown.to_numpy(), _rows(shown.index)
    if shown.shape[1] < columns:
        title += f"\n(the {shown.shape[1]} of {columns} columns with most gaps)"
    names = [wrapped(name, 24) for name in shown]
    longest = max((len(line) for name in names for line in name.split("\n")), default=1)
    cell = np.clip(5.2 / max(len(names), 1), 0.3, 0.8)  # inches
    upright = 0.08 * longest > cell
    row = 0.05 + 0.13 * max(label.count("\n") + 1 for label in labels)
    left = 0.07 * max(len(line) for label in labels for line in label.split("\n"))
    size = max(left + 0.4 + cell * len(names), 4.5), 0.7 + row * len(labels)
    with style.styled():
        figure = style.Plot((size[0], size[1] + 0.07 * longest * upright), layout="constrained")
        axes = figure.add_subplot()
        axes.pcolormesh(shares, cmap=_SHADES, vmin=0, vmax=1, edgecolors="white", linewidth=0.6)
        if len(names) <= MOST_COLUMNS_WITH_NUMBERS:
            for y, x in np.argwhere(shares > 0):
                text = _percent(shares[y, x])
                axes.text(x + 0.5, y + 0.5, text, ha="center", va="center_baseline", size=7.5)
        axes.set_xticks(np.arange(len(names)) + 0.5, names, rotation=90 * upright)
        axes.set_yticks(np.arange(len(labels)) + 0.5, labels)
        axes.set_ylim(len(labels), 0)
        axes.tick_params(length=0, labeltop=True, labelbottom=False)
        axes.spines[:].set_visible(False)
        figure.supxlabel(title, fontsize=style.FONT_SIZE, color=style.GREY)
    return figure


def _rows(index: pd.MultiIndex) -> tuple[list[str], str]:
    if "study" in index.names:
        width = 44 if len(index) <= MANY_STUDIES else 110  # to fit on a page
        labels = [wrapped(f"{label} ({size:,})", width) for size, label in index]
        return labels, "Share missing in each study (with its number of rows)"
    total = sum(rows for rows, _ in index)
    labels = [
        f"{'Rarer patterns: ' * pooled}{rows:,} ({_percent(rows / total)})"
        for rows, pooled in index
    ]
    return labels, "Share missing in each pattern (with its number of rows)"


def _percent(share: float) -> str:
    """Rounding never makes some look like none or all."""
    return "<1%" if share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
