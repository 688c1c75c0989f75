"""Fully against partially adjusted estimates."""

from typing import TYPE_CHECKING

import numpy as np

from epimend.core.files import PathLike
from epimend.report.cells import printable
from epimend.report.style import BLUE, GREY, ORANGE, VERMILION, Plot, saved, styled

if TYPE_CHECKING:
    from epimend.analysis.fpama.result import Fpama


def adjustment_plot(result: "Fpama", path: PathLike | None) -> Plot:
    """A panel for each term and each partial adjustment; areas follow precision."""
    terms, partial = result.terms, result.adjustments[1:]
    measure = f"log {result.about.ratio.lower()}" if result.about.ratio else "estimate"
    with styled():
        size = (max(3.5 * len(terms), 5.5), 3.3 * len(partial) + 0.5)
        figure = Plot(figsize=size, layout="constrained")
        panels = figure.subplots(len(partial), len(terms), squeeze=False)
        for (row, j), axes in np.ndenumerate(panels):
            k = row + 1
            full, part = result.by_study.estimates[:, j, 0], result.by_study.estimates[:, j, k]
            precision = 1 / result.by_study.covariances[:, j, k, k]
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
            pooled = result.coef[j]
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
    return saved(figure, path)
