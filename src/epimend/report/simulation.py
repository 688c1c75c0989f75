"""The plot of a simulation study."""

import numpy as np
import pandas as pd

from epimend.report.cells import printable
from epimend.report.style import BLUE, GREY, Plot, styled


def performance_plot(table: pd.DataFrame, title: str) -> Plot:
    """A row of panels for each term: bias on the left, coverage on the right."""
    table = table.dropna(subset="bias")
    terms = table.index.unique("term")
    with styled():
        height = 0.7 + len(terms) * 0.75 + 0.2 * len(table)
        figure = Plot(figsize=(8, height), layout="constrained")
        panels = figure.subplots(len(terms), 2, sharey="row", squeeze=False)
        for term, (left, right) in zip(terms, panels, strict=True):
            own = table.xs(term, level="term")
            rows = np.arange(len(own))
            for axes, name, unit, ideal in ((left, "bias", 1, 0), (right, "coverage", 100, 95)):
                margin = 1.96 * unit * own[f"{name}_mcse"]
                axes.axvline(ideal, color=GREY, linewidth=0.8)
                axes.errorbar(
                    unit * own[name], rows, xerr=margin, fmt="o", color=BLUE, markersize=4
                )
                axes.locator_params(axis="x", nbins=5)
            left.set_yticks(rows, list(map(printable, own.index)))
            left.set(ylim=(len(own) - 0.5, -0.5), title=printable(term), xlabel="Bias")
            right.set(title=printable(term), xlabel="Coverage of 95% intervals (%)")
        figure.suptitle(printable(title), wrap=True)
    return figure
