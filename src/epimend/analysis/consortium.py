"""The analyses to compare when some studies never measured a confounder."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from epimend.analysis.adjustment import model_of_studies, model_without, unmeasured_by_study
from epimend.analysis.fpama.estimation import Settings, fit_fpama
from epimend.analysis.plan import Plan
from epimend.core.errors import DataError, listing
from epimend.imputation.options import Options
from epimend.models.result import Result

SMALLEST_STUDY = 30  # rows; smaller groups of a mixed model are people or households


def consortium_alternatives(
    plan: Plan, exposures: frozenset[str] | None = None
) -> dict[str, Callable[[], Result]]:
    """None of them unless the plan has several studies, of which some lack a covariate."""
    model, study = plan.model, plan.study
    if study is None:
        return {}
    studies = model.table.groups(study)
    if not plan.is_two_stage and np.median(np.bincount(studies.codes)) < SMALLEST_STUDY:
        return {}
    lacking = unmeasured_by_study(model, studies)
    confounders = frozenset().union(*lacking) - set(model.response.outcome_variables)
    if exposures is None:  # the first term, unless it is all that studies lack
        first = model.design.blocks[0].variables if model.design.blocks else frozenset()
        exposures = first if confounders - first else frozenset()
    confounders -= exposures
    if not confounders:
        return {}
    plain = replace(plan, options=Options())

    def complete_studies() -> Result:
        rows = np.flatnonzero(np.array([not names for names in lacking])[studies.codes])
        if not len(rows):
            raise DataError(f"No study measured all of {listing(sorted(confounders))}.")
        return replace(plain, model=model_of_studies(model, rows, study)).result()

    def left_out() -> Result:
        return replace(plain, model=model_without(model, confounders)).result()

    def joint() -> Result:
        blocks = [b for b in model.design.blocks if b.variables.isdisjoint({*confounders, study})]
        terms = [label for block in blocks for label in block.labels]
        return fit_fpama(model, terms, Settings(study, "reml", 0, 20, plan.seed, plan.workers))

    return {"complete studies": complete_studies, "confounder left out": left_out, "FPAMA": joint}
