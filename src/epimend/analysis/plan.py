"""Everything that decides an analysis, so that it can be run again with one thing changed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from epimend.analysis.fitting import fit_source
from epimend.analysis.options import Pooling
from epimend.analysis.source import Source
from epimend.analysis.two_stage.estimation import two_stage_of
from epimend.analysis.two_stage.result import TwoStage
from epimend.facts.fact import Fact
from epimend.imputation.grouping import visits_absent
from epimend.imputation.imputations import Imputations
from epimend.imputation.imputer import Imputer
from epimend.imputation.options import MOST_IMPUTATIONS, Options, Structure, require_count
from epimend.models.fit import Fit, require_several
from epimend.models.model import Model
from epimend.models.result import Result
from epimend.models.sample import refuse_smooths
from epimend.stats.rubin import imputations_needed

PILOT_M, MOST_AUTOMATIC_M = 20, 200


@dataclass(frozen=True)
class Plan:
    model: Model
    study: str | None
    options: Options
    pooling: Pooling
    m: int | str
    seed: int
    workers: int | None
    supplied: bool = False  # the imputations were made elsewhere, with options unknown here

    @property
    def is_two_stage(self) -> bool:
        study, formula = self.study, self.model.formula
        return study is not None and not formula.bars and not formula.models(study)

    def fit(self, imputations: Imputations | None, done: Result | None = None) -> Fit | TwoStage:
        """The analysis of imputations, or without them of the complete cases."""
        study = self.study
        source = Source.prepared(self.model, imputations, study, complete_cases=imputations is None)
        if study is not None and self.is_two_stage:
            return two_stage_of(source, study, self.pooling, self.workers)
        source = source.without_silent_groups(study)
        return fit_source(source, self.workers, done if isinstance(done, Fit) else None)

    @property
    def structure(self) -> Structure:
        own = self.model.specification
        return Structure(self.study, own.weights, own.cluster)

    @cached_property
    def cautions(self) -> list[Fact]:
        return visits_absent(self.model, self.options, self.structure)

    def imputer(self) -> Imputer:
        return Imputer(self.model.table, self.model, self.options, self.structure, self.seed)

    def run(self) -> tuple[Fit | TwoStage, Imputations | None]:
        model, options = self.model, self.options
        if self.is_two_stage or model.formula.bars:
            refuse_smooths(model)  # before imputing, rather than after
        complete = model.complete_rows()[model.counted_rows()].all()
        if complete and not (options.errors or options.priors or options.shifts):
            return self.fit(None), None
        imputer = self.imputer()
        imputations = imputer.draw(PILOT_M if isinstance(self.m, str) else self.m, self.workers)
        result = self.fit(imputations)
        if self.m == "auto":
            fmi = result.table()["fmi"]
            fmi = fmi.drop("Intercept") if model.design.intercept and len(fmi) > 1 else fmi
            needed = imputations_needed(fmi.max(), PILOT_M)
            if needed > PILOT_M:
                imputations = imputer.draw(min(needed, MOST_AUTOMATIC_M), self.workers)
                result = self.fit(imputations, result)
        return result, imputations

    def result(self) -> Fit | TwoStage:
        return self.run()[0]


def require_poolable(m: Any) -> None:
    require_count("m", m, MOST_IMPUTATIONS)
    require_several(int(m))
