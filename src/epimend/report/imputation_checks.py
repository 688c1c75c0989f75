"""Plots that judge imputations. Each is smoothed or binned, and so marks no one's own value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.ndimage import gaussian_filter1d

from epimend.core.arrays import FloatArray
from epimend.core.errors import DataError
from epimend.report import bands, style
from epimend.report.cells import wrapped
from epimend.report.masking import is_withheld
from epimend.report.style import Plot

MOST_PANELS, MOST_TRACES, MOST_LEVELS = 12, 6, 10
MOST_IMPUTATIONS_SHOWN = 20
GRID = 120
_LOOKS: dict[str, tuple[str, Any]] = {
    "Observed": (style.BLUE, "-"),
    "Imputed": (style.VERMILION, "--"),
    "Corrected for error": (style.GREEN, ":"),
}


@dataclass(frozen=True)
class Distribution:
    name: str
    samples: dict[str, FloatArray]  # by a key of _LOOKS
    levels: dict[float, str] | None  # of categories
    storage: str


def convergence_plot(chains: Mapping[str, FloatArray], rhat: pd.Series) -> Plot:
    """The chains of the quantities with the largest R-hat."""
    traces = {name: trace for name, trace in chains.items() if trace.shape[1] > 1}
    if not traces:
        raise DataError("These imputations did not iterate, so there are no chains to plot.")
    rhat = rhat.reindex(list(traces))
    worst = rhat.sort_values(ascending=False, kind="stable").index[:MOST_TRACES]
    with style.styled():
        figure, every = _panels(len(worst), 1.9)
        for axes, name in zip(every, worst, strict=True):
            cycles = np.arange(1, traces[name].shape[1] + 1)
            axes.plot(cycles, traces[name][:MOST_IMPUTATIONS_SHOWN].T, linewidth=0.6, alpha=0.7)
            _title(axes, name, f"R-hat {rhat[name]:.2f}" if np.isfinite(rhat[name]) else "")
            axes.locator_params(nbins=4)
            axes.locator_params(axis="x", integer=True)
            axes.margins(x=0)
        some = f" (the {len(worst)} largest R-hats of {len(traces)})" * (len(worst) < len(traces))
        figure.supxlabel(f"Cycle{some}", fontsize=style.FONT_SIZE)
    return figure


def imputed_plot(columns: Sequence[Distribution]) -> Plot:
    """Observed values beside those imputed for gaps, and those that replaced noisy readings."""
    if not columns:
        raise DataError("Too few values were imputed to show their distribution.")
    shown = columns[:MOST_PANELS]
    with style.styled():
        figure, every = _panels(len(shown), 2.1)
        for axes, column in zip(every, shown, strict=True):
            (_densities if column.levels is None else _bars)(axes, column)
            _title(axes, column.name)
        kinds = [kind for kind in _LOOKS if any(kind in column.samples for column in shown)]
        lines = [Line2D([], [], color=_LOOKS[x][0], linestyle=_LOOKS[x][1]) for x in kinds]
        some = f"The {len(shown)} most imputed of {len(columns)} columns" * (
            len(shown) < len(columns)
        )
        figure.legend(lines, kinds, loc="outside lower center", ncols=3, title=some or None)
    return figure


def overimputation_plot(variables: pd.DataFrame, bins: pd.DataFrame, level: float) -> Plot:
    """Hidden values against their imputations, averaged in bins of the imputed value."""
    shown = variables.iloc[:MOST_PANELS]
    with style.styled():
        figure, every = _panels(len(shown), 2.4)
        for axes, (name, coverage) in zip(every, shown["coverage"].items(), strict=True):
            own = bins.loc[name]
            axes.errorbar(
                own["imputed"], own["observed"], 1.96 * own["se"], fmt="o", color=style.BLUE,
                markersize=3.5, linewidth=1,
            )  # fmt: skip
            axes.axline((own["imputed"].mean(),) * 2, slope=1, color=style.GREY, linewidth=0.8)
            both = (*axes.get_xlim(), *axes.get_ylim())
            axes.set(xlim=(min(both), max(both)), ylim=(min(both), max(both)))
            inside = f"{level:.0%} intervals hold {coverage:.0%}"
            _title(axes, name, inside if np.isfinite(coverage) else "proportions")
            axes.locator_params(nbins=4)
        some = f" (first {len(shown)} variables)" * (len(shown) < len(variables))
        figure.supxlabel(f"Mean imputed value{some}", fontsize=style.FONT_SIZE)
        figure.supylabel("Mean hidden value", fontsize=style.FONT_SIZE)
    return figure


def _panels(count: int, height: float) -> tuple[Plot, Sequence[Axes]]:
    figure, every = bands.panels(count)
    rows = -(-count // bands.COLUMNS)
    figure.set_size_inches((4.4, 6.6, 7.8)[min(count, bands.COLUMNS) - 1], 0.45 + height * rows)
    return figure, every


def _title(axes: Axes, name: object, detail: str = "") -> None:
    axes.set_title(f"{wrapped(name, 34)}\n{detail}".strip(), loc="left", fontsize=style.FONT_SIZE)


def _bars(axes: Axes, column: Distribution) -> None:
    samples, labels = column.samples, column.levels or {}
    levels, counts = np.unique(samples["Observed"], return_counts=True)
    commonest = levels[np.argsort(-counts, kind="stable")]
    public = [x for x in commonest if not is_withheld(f"{column.name}[{labels[x]}]")]
    shown = np.sort(public[:MOST_LEVELS])
    width = 0.8 / len(samples)
    for place, (kind, own) in enumerate(samples.items()):
        shares = [100 * np.mean(own == level) for level in shown]
        centres = np.arange(len(shown)) - 0.4 + width * (place + 0.5)
        axes.barh(centres, shares, width, color=_LOOKS[kind][0])
    axes.set_yticks(range(len(shown)), [wrapped(labels[level], 14) for level in shown])
    axes.invert_yaxis()
    axes.set_xlabel("%" if len(shown) == len(levels) else f"% (commonest {len(shown)} levels)")


def _densities(axes: Axes, column: Distribution) -> None:
    samples = column.samples
    low, middle, high = np.percentile(samples["Observed"], [2, 50, 98])
    positive = all(own.min() > 0 for own in samples.values()) and column.storage == "number"
    logged = positive and high - middle > 2.5 * (middle - low) and high > 4 * low
    samples = {kind: np.log(own) if logged else own for kind, own in samples.items()}
    ends = np.array([np.percentile(own, [1, 99]) for own in samples.values()])
    margin = 0.1 * np.ptp(ends) or 0.5
    edges = np.linspace(ends.min() - margin, ends.max() + margin, GRID + 1)
    centres, step = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    x = np.exp(centres) if logged else centres
    if column.storage == "date":
        x = np.datetime64(0, "s") + (86_400 * x).astype("timedelta64[s]")
        axes.tick_params(axis="x", labelrotation=45)
    # Silverman's rule; one width for all, so that smoothing makes no difference of its own.
    observed = samples["Observed"]
    width = max(1.06 * np.clip(observed, *edges[[0, -1]]).std() * observed.size**-0.2 / step, 2)
    for kind, own in samples.items():
        counts = np.histogram(own, edges)[0] / own.size
        colour, dashes = _LOOKS[kind]
        smooth = gaussian_filter1d(counts, width, mode="constant")
        axes.plot(x, smooth, color=colour, linestyle=dashes)
    axes.set(yticks=[], ylim=(0, None))
    axes.spines["left"].set_visible(False)
    if logged:
        axes.set_xscale("log")
        bands.plain_logarithms(axes.xaxis, most=4)
    elif column.storage != "date":
        axes.locator_params(axis="x", nbins=4)
