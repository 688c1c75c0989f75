"""The missingness map: by study if there are studies, and otherwise by pattern."""

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from epimend.core.files import PathLike
from epimend.data.missingness import commonest_patterns, missing_by_study
from epimend.data.table import Groups
from epimend.report import style
from epimend.report.cells import wrapped
from epimend.report.forest import MANY_STUDIES

FEWEST_ROWS = 5  # in a pattern of its own; a rarer one could point to a person
MOST_PATTERNS, MOST_STUDIES, MOST_COLUMNS = 12, 100, 24
MOST_COLUMNS_WITH_NUMBERS = 14
_SHADES = LinearSegmentedColormap.from_list("missing", ["#EEF3F7", style.ORANGE, style.VERMILION])


def missingness_plot(
    gaps: pd.DataFrame, studies: Groups | None, path: PathLike | None = None
) -> Figure:
    commonest = gaps.sum().sort_values(ascending=False, kind="stable").index[:MOST_COLUMNS]
    shown = gaps.loc[:, gaps.columns.isin(commonest)]
    shares, labels, title = _rows(shown, studies)
    if shown.shape[1] < gaps.shape[1]:
        title += f"\n(the {shown.shape[1]} of {gaps.shape[1]} columns with most gaps)"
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
    return style.saved(figure, path)


def _rows(gaps: pd.DataFrame, studies: Groups | None) -> tuple[np.ndarray, list[str], str]:
    if studies is not None and 1 < len(studies.labels) <= MOST_STUDIES:
        sizes = zip(studies.labels, np.bincount(studies.codes), strict=True)
        width = 44 if len(studies.labels) <= MANY_STUDIES else 110  # to fit on a page
        labels = [wrapped(f"{label} ({size:,})", width) for label, size in sizes]
        title = "Share missing in each study (with its number of rows)"
        return missing_by_study(gaps, studies).to_numpy(), labels, title
    patterns = commonest_patterns(gaps, MOST_PATTERNS, FEWEST_ROWS)
    labels = [
        f"{'Rarer patterns: ' * pooled}{rows:,} ({_percent(rows / len(gaps))})"
        for rows, pooled in patterns.index
    ]
    return patterns.to_numpy(), labels, "Share missing in each pattern (with its number of rows)"


def _percent(share: float) -> str:
    """Rounding never makes some look like none or all."""
    return "<1%" if share < 0.005 else ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
