"""Turns the sentences that format 1 saved into facts, once, as such a file is loaded."""

import math
import re
from ast import literal_eval
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from epimend.data.formula import parse_formula
from epimend.data.table import Table
from epimend.facts.columns import Auxiliary, Skewed
from epimend.facts.fact import Fact
from epimend.facts.fallbacks import RidgeAdded
from epimend.facts.imputation import (
    CONDITIONAL_WORDS,
    AcrossStudies,
    Conditionals,
    CouldGain,
    Gained,
    GainedInStudies,
    HazardAsPredictor,
    Imputed,
    MadeElsewhere,
    MatchedByRank,
    NeighbouringVisits,
    SavedNote,
    SavedSentence,
    SmoothStandIns,
    WeighedByOutcome,
)
from epimend.facts.measurement import (
    AdditiveError,
    BeyondLimit,
    Calibrated,
    CellPriors,
    MisreadingLearnt,
    MisreadingStated,
    Shifted,
    TruthDrawn,
)
from epimend.imputation.record import STACKED, Record, gaps_filled

_COUNT = r"([\d,]+)"
_VALIDATED = rf"('.*'|\".*\") in {_COUNT} validated rows?\."
_STEPS = ("cut", "tertiles", "quantiles", "<", "<=", ">", ">=")
_WEIGHED = ", weighed by the analysis model"
_ACROSS = {
    "Each study was imputed on its own": "within",
    "Imputation gave each study an intercept and shared the other coefficients": "stratified",
    "Imputation borrowed across studies through mixed models (MLMI)": "mlmi",
    "Imputation borrowed across studies by meta-analysing each study's own models": "two-stage",
}


def record_of(saved: dict[str, Any], table: Table, imputed: Collection[str]) -> Record:
    own = {name: value for name, value in saved.items() if name not in ("methods", "notes")}
    record, (first, *sentences) = Record(**own), saved["methods"]
    m, notes = _number(first.partition(" ")[0]), list(map(_note, saved["notes"]))
    if record.method == STACKED:
        return replace(record, facts=(MadeElsewhere(m), *notes))
    stated = [_fact(sentence, table) for sentence in sentences]
    rhat = max((x for x in record.rhat.values() if not math.isnan(x)), default=None)
    facts = [
        *gaps_filled(table, imputed, any(isinstance(fact, Shifted) for fact in stated)),
        Imputed(m, record.method, record.seed, record.cycles, rhat, record.across == "within"),
        *_models(record, table, stated),
        # Only release 0.3 saved this field, and kept steps beside the splines that smooth them.
        *_weighing(record, table, imputed, keeps_steps="inexact" in saved),
        *stated,
        *[TruthDrawn(record.method)] * bool(record.corrected),
    ]
    return replace(record, facts=(*facts, *notes))


def _number(text: str) -> int:
    return int(text.replace(",", ""))


def _accuracy(text: str) -> Any:
    value = literal_eval(re.sub(r"np\.\w+", "", text))
    return tuple(value) if isinstance(value, list) else value


def _fact(sentence: str, table: Table) -> Fact:
    def reads(pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, sentence, re.DOTALL)

    size = rf"SD (\S+?)(?:, estimated from {_COUNT} repeat measurements?)?|SDs from (.+)"
    if x := reads(rf"Error in (.+): (?:{size}) \(reliability (\S+)\)\."):
        sd = literal_eval(x[4]) if x[4] else float(x[2])
        return AdditiveError(x[1], sd, float(x[5]), _number(x[3] or "0"))
    if x := reads(rf"Error in (.+): calibrated against {_VALIDATED}"):
        return Calibrated(x[1], literal_eval(x[2]), _number(x[3]))
    if x := reads(rf"Misclassification of (.+): learnt from {_VALIDATED}"):
        return MisreadingLearnt(x[1], literal_eval(x[2]), _number(x[3]))
    if x := reads(r"Misclassification of (.+) = (.+): sensitivity (.+), specificity (.+)\."):
        return MisreadingStated(x[1], x[2], _accuracy(x[3]), _accuracy(x[4]))
    if x := reads(rf"(.+): {_COUNT} values? imputed beyond the detection limit\."):
        return BeyondLimit(x[1], _number(x[2]))
    if x := reads(rf"(.+): priors on {_COUNT} cells?\."):
        return CellPriors(x[1], _number(x[2]))
    if x := reads(r"(.+) is skewed, so it was imputed as (.+)\."):
        return Skewed(x[1], x[2])
    if x := reads(r"Auxiliary variables: (.+)\."):
        return Auxiliary(tuple(x[1].split(", ")))
    if x := reads(r"Imputed gaps in (.+) were shifted by (\S+)\."):
        return Shifted(x[1], float(x[2]), x[1] in table and table[x[1]].discrete)
    if x := reads(rf"({'|'.join(map(re.escape, _ACROSS))})(?:, as (.+))?\."):
        return AcrossStudies(_ACROSS[x[1]], x[2] or "")
    if x := reads(r"In imputation, the model of (.+) gained: (.+)\."):
        return Gained(x[1], tuple(x[2].split(", ")))
    if x := reads(r"In imputation, the model of the outcome gained terms in (\d+) of (\d+) \w+\."):
        return GainedInStudies(int(x[1]), int(x[2]))
    return SavedSentence(sentence)  # it reads well as it stands


def _note(sentence: str) -> Fact:
    found = re.fullmatch(r"A ridge prior worth (\S+) rows was added: (.+)\.", sentence)
    return RidgeAdded(float(found[1]), found[2]) if found else SavedNote(sentence)


def _models(record: Record, table: Table, stated: list[Fact]) -> Iterator[Fact]:
    models = {name: x.removesuffix(_WEIGHED) for name, x, _ in record.models if name in table}
    if models and record.method != "emb":
        own = tuple(name for name, model in models.items() if model not in CONDITIONAL_WORDS)
        yield Conditionals(tuple(models.items()), own)
    gained = any(isinstance(fact, Gained | GainedInStudies) for fact in stated)
    if gained or "flexible" in models.values():
        yield CouldGain()
    if matched := tuple(name for name, _, said in record.models if "draws matched" in said):
        yield MatchedByRank(matched)
    others = [name.partition(" ") for name, *_ in record.models if name not in table]
    if visited := [name for word, _, name in others if word in ("previous", "next")]:
        yield NeighbouringVisits(tuple(dict.fromkeys(visited)))
    if any("cumulative hazard" in said for *_, said in record.models):
        yield HazardAsPredictor()


def _weighing(
    record: Record, table: Table, imputed: Collection[str], keeps_steps: bool
) -> Iterator[Fact]:
    weighed = tuple(x for x, model, _ in record.models if model.endswith(_WEIGHED) and x in table)
    if not (weighed and record.formula):
        return
    yield WeighedByOutcome(weighed, tuple(name for name in weighed if name in record.acceptance))
    numbers = {name for name in imputed if not table[name].discrete}
    factors, blurred = parse_formula(record.formula).factors, {*record.corrected, *table.limits}
    steps = [
        factor
        for factor in factors
        if any(x.calls(*_STEPS) and numbers.intersection(x.variables) for x in factor.walk())
    ]
    kept = [factor for factor in steps if keeps_steps and blurred.isdisjoint(factor.variables)]
    parts = kept, [x for x in steps if x not in kept], [x for x in factors if x.calls("pspline")]
    if any(parts):
        yield SmoothStandIns(*(tuple(map(str, part)) for part in parts))
