"""Fully against partially adjusted estimates."""

from collections.abc import Sequence

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.report.cells import printable
from epimend.report.style import BLUE, GREY, ORANGE, VERMILION, Plot, styled


def adjustment_plot(
    estimates: FloatArray,
    variances: FloatArray,
    overall: FloatArray,
    terms: Sequence[str],
    partial: Sequence[str],
    ratio: str | None,
) -> Plot:
    """A panel for each term and each partial adjustment; areas follow precision.

    Arrays are (studies, terms, adjustments), with the full one first; ``overall`` pools studies.
    """
    measure = f"log {ratio.lower()}" if ratio else "estimate"
    with styled():
        size = (max(3.5 * len(terms), 5.5), 3.3 * len(partial) + 0.5)
        figure = Plot(figsize=size, layout="constrained")
        panels = figure.subplots(len(partial), len(terms), squeeze=False)
        for (row, j), axes in np.ndenumerate(panels):
            k = row + 1
            full, part = estimates[:, j, 0], estimates[:, j, k]
            precision = 1 / variances[:, j, k]
            areas = 8 + 70 * precision / np.nanmax(precision)
            both = ~np.isnan(full + part)
            axes.scatter(
                part[both],
                full[both],
                areas[both],
                BLUE,
                alpha=0.7,
                linewidths=0,
                label="Study with both",
            )
            only = part[np.isnan(full)]
            axes.plot(
                only, np.full(len(only), 0.03), "|", color=ORANGE, markersize=11,
                transform=axes.get_xaxis_transform(), label="Study without full adjustment",
            )  # fmt: skip
            pooled = overall[j]
            axes.plot(pooled[k], pooled[0], "D", color=VERMILION, label="Pooled")
            axes.axline(
                (pooled[k],) * 2, slope=1, color=GREY, linewidth=0.8, label="No confounding"
            )
            axes.locator_params(nbins=5)
            axes.set_title(printable(terms[j]))
            axes.set_xlabel(printable(f"{measure.capitalize()} {partial[row]}"), wrap=True)
            axes.set_ylabel(f"Fully adjusted {measure}")
        figure.legend(
            *panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2
        )
    return figure
