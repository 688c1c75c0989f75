"""Draws docs/result.png: three analyses of a simulated HIV cohort, beside the truth."""

from pathlib import Path

import epimend as em
from epimend.report import style

cohort = em.simulate.hiv(n=20_000, seed=1)
analysis = em.analyze(cohort.data, cohort.formula, m=20, seed=1, **cohort.options)
figure = analysis.plot("comparison")
with style.styled():
    for axes, truth in zip(figure.axes, cohort.truth, strict=True):
        axes.axvline(truth, color=style.VERMILION, linestyle="--", linewidth=1, zorder=1)
        axes.annotate(
            "truth", (truth, 1), (-4, 0), xycoords=("data", "axes fraction"),
            textcoords="offset points", ha="right", va="top", color=style.VERMILION,
        )  # fmt: skip
    figure.suptitle("Death in a simulated HIV cohort of 20,000, with noisy and missing markers")
    figure.set_size_inches(7.5, 2.5)
(Path(__file__).parents[1] / "docs" / "result.png").write_bytes(style.rendered(figure, "png", 200))
