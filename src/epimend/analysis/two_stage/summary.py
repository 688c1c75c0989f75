"""The sentences that say how the studies were combined, and which were left out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from epimend.analysis.adjustment import unmeasured_by_study
from epimend.analysis.source import Source
from epimend.analysis.study_fits import (
    FIRTH,
    REASONS,
    StudyFits,
)
from epimend.analysis.two_stage.result import ByStudy
from epimend.core.errors import (
    counted,
    listing,
)
from epimend.data.design import Design
from epimend.models.result import Summary


def describe(
    source: Source,
    study: str,
    fits: StudyFits,
    own: ByStudy,
    how: str,
    order: str | None,
    valid: str | None,
) -> Summary:
    about = source.describe(source.model.describe(int(fits.sizes.sum()), fits.events, None))
    used = int((own.weights > 0).any(axis=1).sum())
    methods = [f"Fitted in each of {counted(used, 'study')}. {how}"]
    notes = []
    if order:
        first = "Rubin's rules in each study, then meta-analysis"
        last = "Meta-analysis of each imputation, then Rubin's rules"
        methods.append(f"{first if order == 'rubin-first' else last} ({order}).")
    if order != valid:
        notes.append(f"order={order!r} was asked for; these imputations call for {valid!r}.")
    if used == 1:
        notes.append("With one study, heterogeneity is not estimable.")
    lacking = unmeasured_by_study(source.model, source.model.table.groups(study))
    for name in source.changing:
        where = [x for k, x in enumerate(own.labels) if name in lacking[k] and own.weights[k].any()]
        if where:
            notes.append(f"Estimates for {name!r} in {listing(where, 12)} rest on imputed values.")
    notes += _study_notes(source.model.design, own)
    return replace(about, title=f"Two-stage meta-analysis: {about.title}").adding(methods, notes)


def _study_notes(design: Design, own: ByStudy) -> Iterator[str]:
    terms, reasons = np.array(design.names), own.reasons()
    for block in design.blocks:
        if block.term[0].calls("within"):  # a study is not expected to estimate another's centres
            reasons[:, block.columns] = ""
    grouped: dict[tuple[str, str], list[str]] = {}
    for label, each in zip(own.labels, reasons, strict=True):
        for reason in filter(None, dict.fromkeys(each)):
            which = "any term" if (each == reason).all() else listing(terms[each == reason])
            grouped.setdefault((which, reason), []).append(label)
    for (which, reason), labels in grouped.items():
        verdict = "For" if reason == REASONS[FIRTH] else "No weight for"
        noun = "study" if len(labels) == 1 else "studies"
        yield f"{verdict} {which} in {noun} {listing(labels, 12)}: {reason}."
