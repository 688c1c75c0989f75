"""Trace plots of Markov chains."""

import numpy as np
import pandas as pd

from epimend.core.arrays import BoolArray
from epimend.report import style
from epimend.report.bands import COLUMNS
from epimend.report.cells import printable
from epimend.report.style import Plot

MOST_POINTS = 1000  # per chain
MOST_CHAINS = 12


def trace_plot(draws: pd.DataFrame, diagnostics: pd.DataFrame, diverged: BoolArray) -> Plot:
    """One panel for each column of ``draws``, which is indexed by chain and draw.

    Ticks along the bottom mark divergent draws.
    """
    chains, length = draws.index.levshape
    shown = np.arange(0, length, -(-length // MOST_POINTS))
    divergent = np.flatnonzero(diverged.reshape(chains, length)[:MOST_CHAINS].any(axis=0))
    columns = min(COLUMNS, draws.shape[1])
    rows = -(-draws.shape[1] // columns)
    with style.styled():
        figure = style.Plot(figsize=(3.2 * columns, 1.6 * rows + 0.3), layout="constrained")
        for place, name in enumerate(draws, start=1):
            axes = figure.add_subplot(rows, columns, place)
            values = draws[name].to_numpy().reshape(chains, length)[:MOST_CHAINS, shown]
            axes.plot(shown + 1, values.T, linewidth=0.4, alpha=0.7, rasterized=True)
            if len(divergent):
                along_bottom = axes.get_xaxis_transform()
                axes.vlines(divergent + 1, 0, 0.08, color=style.INK, transform=along_bottom)
            checks = diagnostics.loc[name]
            mixing = f"R-hat {checks.rhat:.3f}, effective size {checks.ess_bulk:,.0f}"
            axes.set_title(f"{printable(name)}\n{mixing}", fontsize=style.FONT_SIZE, loc="left")
            axes.margins(x=0)
        some = f" (first {MOST_CHAINS} of {chains} chains)" if chains > MOST_CHAINS else ""
        figure.supxlabel(f"Draw after warm-up{some}", fontsize=style.FONT_SIZE)
    return figure
