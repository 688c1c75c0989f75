"""What imputations hand to plots and reports, so that a reader can judge them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from epimend.core.arrays import FloatArray
from epimend.core.errors import EpimendError
from epimend.facts.fact import Failed
from epimend.imputation.record import STACKED
from epimend.report.document import Block, Paragraph, Section, grid, picture
from epimend.report.subject import Plots

if TYPE_CHECKING:
    from epimend.imputation.imputations import Imputations
    from epimend.report.style import Plot

CHECKS = ("imputed", "convergence", "overimputation")
MOST_RHATS = 12
MOST_IMPUTATIONS_SHOWN = 20
FEWEST_VALUES = 5


def plots_of(imputations: "Imputations") -> Plots:
    from epimend.report import imputation_checks as draw

    def overimputation() -> "Plot":
        check = imputations._overimputation
        return draw.overimputation_plot(check.variables, check.bins, check.level)

    return {
        "imputed": lambda: draw.imputed_plot(_distributions(imputations)),
        "missingness": imputations._basis.missingness_plot,
        "convergence": lambda: draw.convergence_plot(imputations.chains, imputations.rhat),
        "overimputation": overimputation,
    }


def sections_of(imputations: "Imputations") -> Iterator[Section]:
    if imputations.cells:
        yield Section("Imputation models", list(_models(imputations)))
        yield Section("Convergence", list(_convergence(imputations)))
        yield Section("Observed and imputed values", list(_values(imputations)))


def _models(imputations: "Imputations") -> Iterator[Block]:
    yield grid(imputations.models(), "Cells are the values replaced in each imputation.")
    if imputations.across == "within":
        yield Paragraph("Each study had its own models; these are the first study's to need each.")


def _convergence(imputations: "Imputations") -> Iterator[Block]:
    record = imputations.record
    if record.method == STACKED:
        yield Paragraph("The imputations were made elsewhere, so their chains cannot be judged.")
    elif record.method == "emb":
        yield Paragraph("EM converged for every imputation. They are independent, with no chains.")
    elif record.cycles <= 1:
        yield Paragraph("Each imputation took a single cycle, so there are no chains to judge.")
    else:
        caption = "One line for each chain. They should overlap, and end without a trend."
        yield picture(plots_of(imputations)["convergence"], caption)
        rhat = imputations.rhat.dropna()
        if len(rhat):
            some = f"The {MOST_RHATS} largest of {len(rhat)}. " * (len(rhat) > MOST_RHATS)
            yield grid(rhat.nlargest(MOST_RHATS).to_frame(), f"{some}R-hat near 1 means mixing.")
    if record.acceptance:
        rates = pd.Series(record.acceptance)
        low, high = f"{rates.min():.0%}", f"{rates.max():.0%}"
        span = low if low == high else f"{low} to {high}"
        yield Paragraph(f"The Metropolis steps accepted {span} of their proposals.")


def _values(imputations: "Imputations") -> Iterator[Block]:
    caption = (
        "Distributions of observed and imputed values. They may rightly differ, where those with "
        "gaps differ in other variables; look for implausible values."
    )
    yield picture(plots_of(imputations)["imputed"], caption)
    if imputations.method == STACKED:  # a check would judge our models, not theirs
        return
    try:
        check = imputations._overimputation
    except EpimendError as error:
        yield Paragraph(Failed.of("overimputation check", error).public())
        return
    caption = (
        f"Overimputation check. {check.description} Points are means in bins of the imputed "
        "value. Under a sound model, most of their bars (1.96 SEs) cross the diagonal."
    )
    yield picture(plots_of(imputations)["overimputation"], caption)
    yield grid(check.variables, "Hidden values, and how many lay inside their imputed interval.")


def _distributions(imputations: "Imputations") -> list[Any]:
    """The most imputed columns first."""
    from epimend.report.imputation_checks import Distribution

    found = []
    for name in sorted(imputations.cells, key=lambda name: -len(imputations.cells[name].rows)):
        column, samples = imputations.table[name], _samples(imputations, name)
        if "Observed" in samples and len(samples) > 1:
            # A score with error no longer keeps to its levels.
            kept = column.discrete and all(
                np.isin(x, column.support).all() for x in samples.values()
            )
            levels = {x: column.label(x) for x in column.support} if kept else None
            found.append(Distribution(name, samples, levels, column.storage))
    return found


def _samples(imputations: "Imputations", name: str) -> dict[str, FloatArray]:
    column, cells = imputations.table[name], imputations.cells[name]
    values, empty = cells.values[:MOST_IMPUTATIONS_SHOWN], column.missing[cells.rows]
    samples = {"Observed": column.observed[None], "Imputed": values[:, empty]}
    if name in imputations.record.corrected:
        # Validated and exact rows keep their values, and belong to the corrected distribution.
        every = [imputations.values(k, [name])[name] for k in range(len(values))]
        samples["Corrected for error"] = np.array(every)[:, ~column.missing]
    # A cell stays empty in the imputations in which its column does not apply.
    present = {kind: ~np.isnan(own) for kind, own in samples.items()}
    return {
        x: samples[x][own] for x, own in present.items() if own.any(axis=0).sum() >= FEWEST_VALUES
    }
