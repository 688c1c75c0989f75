"""What a sampler did, and the facts that tell it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from epimend.core.arrays import FloatArray
from epimend.data.table import Table
from epimend.facts.fact import Fact, Names
from epimend.facts.fallbacks import InStudy
from epimend.facts.imputation import (
    Conditionals,
    CouldGain,
    Gained,
    GainedInStudies,
    HazardAsPredictor,
    MatchedByRank,
    OutcomeMixed,
    RowsTogether,
    WeighedByOutcome,
)
from epimend.imputation.predictors import HAZARD
from epimend.imputation.problem import Problem
from epimend.imputation.steps import Step


@dataclass(frozen=True)
class ColumnModel:
    name: str
    model: str
    predictors: Names
    gains: Names = ()
    flexible: bool = False  # it could gain terms
    matched: bool = False
    random: bool = False
    weighed: bool = False

    @classmethod
    def of(cls, step: Step, memory: dict[str, Any]) -> "ColumnModel":
        return cls(
            step.variable.name,
            step.model_name,
            tuple(predictor.name for predictor in step.predictors),
            gains=tuple(step.form.described(memory)) if step.form else (),
            flexible=step.form is not None,
            matched=step.matching is not None,
            random=any(sharing.has_state for sharing in step.sharing),
            weighed=step.accepts,
        )

    def row(self) -> tuple[str, str, str]:
        """As ``Imputations.models`` shows it."""
        model = self.model + ", with random effects" * self.random
        model += ", weighed by the analysis model" * self.weighed
        matched = ["draws matched to observed values"] * self.matched
        return self.name, model, ", ".join([*self.predictors, *self.gains, *matched])


@dataclass
class Account:
    models: list[ColumnModel] = field(default_factory=list)  # of every study imputed on its own
    weighing: list[Fact] = field(default_factory=list)  # of the likelihood that weighed the draws
    facts: list[Fact] = field(default_factory=list)
    fallbacks: set[Fact] = field(default_factory=set)  # taken while drawing
    cycles: int = 0
    traces: dict[str, FloatArray] = field(default_factory=dict)  # by quantity: (chains, cycles)
    rhat: dict[str, float] = field(default_factory=dict)
    acceptance: dict[str, float] = field(default_factory=dict)
    by_metropolis: set[str] = field(default_factory=set)

    @classmethod
    def merged(cls, labels: Sequence[str], accounts: Sequence["Account"]) -> "Account":
        merged = cls(cycles=max(account.cycles for account in accounts))
        for label, account in zip(labels, accounts, strict=True):
            merged.models += account.models
            merged.weighing += account.weighing
            merged.facts += [InStudy(label, fact) for fact in account.facts if fact.is_note]
            merged.fallbacks |= account.fallbacks
            merged.by_metropolis |= account.by_metropolis
            for name in ("traces", "rhat", "acceptance"):
                own = getattr(account, name)
                getattr(merged, name).update({f"{key} in study {label}": own[key] for key in own})
        if count := sum(any(isinstance(x, Gained) for x in each.facts) for each in accounts):
            merged.facts.insert(0, GainedInStudies(count, len(accounts)))
        return merged

    def rows(self) -> list[tuple[str, str, str]]:
        """Each column's model in the first study to need one."""
        first: dict[str, ColumnModel] = {}
        for model in self.models:
            first.setdefault(model.name, model)
        return [model.row() for model in first.values()]

    def told(self, problem: Problem, table: Table, chained: bool) -> Iterator[Fact]:
        models = [model for model in self.models if model.name in table]

        def those(chosen: Callable[[ColumnModel], bool]) -> Names:
            return tuple(dict.fromkeys(model.name for model in models if chosen(model)))

        if chained and models:
            own = those(lambda x: callable(problem.options.models.get(x.name)))
            yield Conditionals(tuple(dict.fromkeys((x.name, x.model) for x in models)), own)
        mixed = any(isinstance(fact, OutcomeMixed) for fact in self.weighing)
        if (mixed or any(x.random for x in self.models)) and (repeats := problem.repeats):
            yield RowsTogether(repeats.name, repeats.time, repeats.visits)
            yield from (RowsTogether(each.name, None, 0) for each in repeats.others)
        if any(HAZARD in model.predictors for model in self.models):
            yield HazardAsPredictor()
        if matched := those(lambda x: x.matched):
            yield MatchedByRank(matched)
        if weighed := those(lambda x: x.weighed):
            yield WeighedByOutcome(weighed, tuple(x for x in weighed if x in self.by_metropolis))
            yield from self.weighing
        if weighed or those(lambda x: x.flexible):
            yield CouldGain()
        yield from self.facts
        yield from sorted(self.fallbacks, key=repr)
