"""The facts of how the studies were combined, and which were left out."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from epimend.analysis.adjustment import unmeasured_by_study
from epimend.analysis.source import Source
from epimend.analysis.study_fits import (
    FIRTH,
    StudyFits,
)
from epimend.analysis.two_stage.result import ByStudy
from epimend.data.design import Design
from epimend.facts.fact import Fact, Names
from epimend.facts.studies import (
    FirthInStudies,
    FittedByStudy,
    MetaAnalysed,
    NeverMeasured,
    NoWeight,
    OneStudy,
    OrderOverruled,
    PoolingOrder,
    PredictionIntervals,
)
from epimend.models.summary import Summary


def describe(
    source: Source,
    study: str,
    fits: StudyFits,
    own: ByStudy,
    how: MetaAnalysed,
    order: str | None,
    valid: str | None,
) -> Summary:
    about = source.describe(source.model.describe(int(fits.sizes.sum()), fits.events))
    used = int((own.weights > 0).any(axis=1).sum())
    counts = (own.weights > 0).sum(axis=0)
    facts: list[Fact] = [FittedByStudy(used), how]
    facts += [PredictionIntervals()] * bool(how.method != "fixed" and counts.max() > 2)
    if order and valid:
        facts += [PoolingOrder(order), *[OrderOverruled(order, valid)] * (order != valid)]
    facts += [OneStudy()] * (used == 1)
    lacking = unmeasured_by_study(source.model, source.model.table.groups(study))
    for name in source.changing:
        where = [x for k, x in enumerate(own.labels) if name in lacking[k] and own.weights[k].any()]
        if where:
            facts.append(NeverMeasured(name, tuple(where)))
    facts += _study_facts(source.model.design, own)
    return replace(about, title=f"Two-stage meta-analysis: {about.title}").adding(*facts)


def _study_facts(design: Design, own: ByStudy) -> Iterator[Fact]:
    terms, reasons = np.array(design.names), own.reasons()
    for block in design.blocks:
        if block.term[0].calls("within"):  # a study is not expected to estimate another's centres
            reasons[:, block.columns] = ""
    grouped: dict[tuple[Names, str, bool], list[str]] = {}
    for label, each, status in zip(own.labels, reasons, own.status, strict=True):
        for reason in filter(None, dict.fromkeys(each)):
            chosen = each == reason
            which = () if chosen.all() else tuple(terms[chosen].tolist())
            grouped.setdefault((which, reason, status[chosen][0] == FIRTH), []).append(label)
    for (which, reason, firth), labels in grouped.items():
        yield (
            FirthInStudies(which, tuple(labels))
            if firth
            else NoWeight(which, tuple(labels), reason)
        )
