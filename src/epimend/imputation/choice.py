"""What "auto" means: the imputation method, and how studies share information."""

import numpy as np

from epimend.core.errors import DataError, OptionError, listing
from epimend.imputation.predictors import is_own_column
from epimend.imputation.problem import Problem
from epimend.imputation.sharing import (
    AsAnalysed,
    Borrowed,
    MetaAnalysed,
    Separate,
    Sharing,
    Stratified,
)
from epimend.imputation.variables import Continuous, Discrete, Variable

# Each is per parameter of the imputation model.
VALUES_FOR_EMB = 10
VALUES_TO_STAND_ALONE = EVENTS_TO_STAND_ALONE = 5
VALUES_FOR_A_CATEGORY = 20
MANY_STUDIES = 8
FEWEST_REPLICATES = 10
MOST_STUDIES_FOR_EM = 40


def choose_method(problem: Problem, sharing: Sharing) -> str:
    options = problem.options
    tailored = bool(options.models or options.predictors)
    if options.method == "emb":
        _require_jointly_normal(problem, tailored, sharing)
    if options.method == "compatible" and problem.model is None:
        raise OptionError("method='compatible' needs the formula of the analysis.")
    if options.method in ("emb", "chained") or problem.model is None:
        return "chained" if options.method == "auto" else options.method
    if has_mixed_outcome(problem, sharing) and problem.model.formula.bars:
        return "compatible"
    if sharing.by_study:
        plain = all(outcome_can_predict(problem, x) for x in problem.uncertain.values())
        return "chained" if plain and is_linear(problem) else "compatible"
    if options.method == "compatible":
        return "compatible"
    alone = isinstance(sharing, Separate)
    quick = alone or few_studies(problem)
    if quick and not (tailored or options.cycles) and _moments_suffice(problem):
        studies = problem.studies if alone else None
        groups = np.zeros(problem.n, dtype=np.intp) if studies is None else studies.codes
        if _fewest_observed(problem, groups).min() >= VALUES_FOR_EMB * parameters(problem):
            return "emb"
    return "compatible"


def has_mixed_outcome(problem: Problem, studies: Sharing) -> bool:
    """Whether the outcome's model has random effects for rows that belong together."""
    model, repeats = problem.model, problem.repeats
    if model is None or repeats is None or not repeats.recur:
        return False
    if model.response.is_survival:
        return bool(model.formula.bars) and model.response.takes_random_effects
    if model.response.strata:  # these absorb whatever their rows share
        return False
    # Where studies are analysed one by one, how their effects differ matters more.
    return bool(model.formula.bars) or not studies.by_study


def outcome_can_predict(problem: Problem, variable: Variable) -> bool:
    """Whether a multilevel model may simply hold the outcome, rather than be weighed by the
    analysis model. No regression on a survival or matched outcome is compatible with its model."""
    model = problem.model
    assert model is not None
    grouped = problem.repeats is not None and bool(model.formula.bars)
    unlike = model.response.is_survival or model.response.strata
    if unlike or grouped or problem.options.method == "compatible":
        return False
    straight = all(is_own_column(x, problem) for x in model.design.involving([variable.name]))
    return straight and not variable.latent


def few_studies(problem: Problem) -> bool:
    """Whether EM stays quick with a column for each study."""
    return problem.studies is None or len(problem.studies.labels) <= MOST_STUDIES_FOR_EM


def _moments_suffice(problem: Problem) -> bool:
    """With no gaps and the same error throughout, EM corrects the covariances whatever the data's
    shape, and a linear model with straight terms needs nothing else."""
    return is_jointly_normal(problem) and all(
        x.noise is not None
        and x.informed.all()
        and np.ptp(x.noise.variance()) == 0
        and x.noise.calibration is None
        for x in problem.uncertain.values()
    )


def is_jointly_normal(problem: Problem) -> bool:
    """Whether a joint normal model agrees exactly with the analysis."""
    linear = problem.model is not None and problem.model.response.is_linear
    return linear and is_linear(problem) and all(map(_is_normal, problem.uncertain.values()))


def is_linear(problem: Problem) -> bool:
    """Whether each variable with unknown cells enters the analysis just as it is imputed."""
    model = problem.model
    assert model is not None
    if not all(
        is_own_column(block, problem) for block in model.design.involving(problem.uncertain)
    ):
        return False
    for name in problem.uncertain.keys() & model.response.variables:
        variable, response = problem.uncertain[name], model.formula.response
        if isinstance(variable, Continuous) and not (
            response and variable.scale.is_linear_in(response)
        ):
            return False
    return True


def _is_normal(variable: Variable) -> bool:
    return (
        isinstance(variable, Continuous)
        and variable.censoring is None
        and variable.units is None
        and not variable.count
    )


def _require_jointly_normal(problem: Problem, tailored: bool, sharing: Sharing) -> None:
    remedy = "Leave method= at 'auto', or use 'compatible' or 'chained'."
    if tailored or sharing.by_study or isinstance(sharing, AsAnalysed):
        given = "models= or predictors=" if tailored else f"across={sharing.across!r}"
        raise OptionError(f"method='emb' is one joint model, so it cannot take {given}. {remedy}")
    if problem.options.last_contact:
        raise OptionError(f"method='emb' cannot take last_contact=. {remedy}")
    outcomes = problem.model.response.variables if problem.model else ()
    repeats, gaps = problem.repeats, [x for x in outcomes if x in problem.uncertain]
    if gaps and repeats and repeats.time and not problem.variables[gaps[0]].informed.all():
        raise OptionError(
            f"method='emb' has no covariance between the visits of each {repeats.name}, so it "
            f"cannot impute {gaps[0]!r} after drop-out. {remedy}"
        )
    for name, variable in problem.uncertain.items():
        if isinstance(variable, Discrete) and any(x.scale.name == name for x in problem.shifts):
            raise OptionError(f"method='emb' cannot shift the odds of {name!r}. {remedy}")
        if variable.noise and variable.noise.calibration:
            raise OptionError(f"method='emb' cannot calibrate {name!r} on other people. {remedy}")
        if variable.misreading is not None:
            raise OptionError(f"method='emb' cannot correct misclassified {name!r}. {remedy}")
        if isinstance(variable, Continuous) and variable.censored.any():
            raise OptionError(f"method='emb' cannot impute {name!r} beyond a limit. {remedy}")


def parameters(problem: Problem) -> int:
    """About how many an imputation model has."""
    if problem.model is None:
        return len(problem.variables) + 1
    return len(problem.model.design.names) + len(problem.auxiliary) + len(problem.surrogates)


def _fewest_observed(problem: Problem, groups: np.ndarray) -> np.ndarray:
    """For each group, the observed values of its least observed variable."""
    counted = True if problem.weights is None else problem.weights > 0
    counts = [np.bincount(groups, each.informed & counted) for each in problem.uncertain.values()]
    return np.min([np.bincount(groups), *counts], axis=0)


def unmeasured(problem: Problem) -> dict[str, list[str]]:
    """For each variable that some studies never measured, those studies."""
    studies = problem.studies
    assert studies is not None
    found = {}
    for name, variable in problem.uncertain.items():
        evidence = variable.informed
        if variable.misreading and not variable.misreading.is_stated:
            evidence = ~variable.unknown
        if len(absent := np.flatnonzero(np.bincount(studies.codes, evidence) == 0)):
            found[name] = [studies.labels[k] for k in absent]
    return found


def choose_sharing(problem: Problem) -> tuple[Sharing, str]:
    """How imputation treats the studies, and for a choice of ours, why."""
    across, reason = _choose_across(problem)
    if problem.studies is None:
        return Sharing(), reason
    ways = Separate(), AsAnalysed(), Stratified(problem.studies.codes)
    offered = (*ways, Borrowed.of(problem), MetaAnalysed.of(problem))
    return next(each for each in offered if each.across == across), reason


def _choose_across(problem: Problem) -> tuple[str | None, str]:
    asked, studies, model = problem.options.across, problem.studies, problem.model
    if studies is None:
        if asked != "auto":
            raise OptionError(f"across={asked!r} needs study=, the column that names the studies.")
        return None, ""
    absent = unmeasured(problem)
    if asked == "within" and absent:
        name = next(iter(absent))
        raise DataError(
            f"Cannot impute {name!r} within each study: it has no observed values in "
            f"{listing(absent[name])}. Impute across studies (across='mlmi' or 'two-stage'), or "
            "use fpama, which needs no imputation of it."
        )
    if asked == "within":
        _require_a_spread(problem)
    if asked == "mlmi" and problem.weights is not None:
        raise OptionError("across='mlmi' cannot take weights. Use across='two-stage', which can.")
    mixed = model is not None and studies.name in model.formula.groups
    if asked == "mixed" and not mixed:
        raise OptionError(
            f"across='mixed' needs a formula with random effects, such as (1 | {studies.name})."
        )
    if asked != "auto":
        return asked, ""
    if len(studies.labels) == 1 or not problem.uncertain:
        return "within", ""
    # A value for the whole study is one gap, which its random effects can weigh like any other.
    if mixed and all(problem.variables[name].describes(studies.codes) for name in absent):
        absent = {}
    if mixed and not absent and problem.options.method != "emb":
        return "mixed", ""
    if mixed and not absent:
        reason = "the analysis has random effects for them"
    elif absent:
        reason = f"some never measured {listing(absent)}"
    elif model and model.formula.models(studies.name):
        return "stratified", "the analysis is stratified by study"
    elif len(sparse := np.flatnonzero(is_sparse(problem))):
        names = listing((studies.labels[k] for k in sparse), 4)
        reason = f"there are too few events or observed values to impute {names} alone"
    else:
        return "within", ""
    if problem.options.method == "emb":
        return "stratified", f"{reason}, and method='emb' has no multilevel form"
    return "mlmi" if mixed else _borrowing(problem), reason


def _require_a_spread(problem: Problem) -> None:
    studies = problem.studies
    assert studies is not None
    for name, variable in problem.uncertain.items():
        few = np.bincount(studies.codes, variable.informed) < 3
        few &= np.bincount(studies.codes, variable.unknown) > 0
        if few.any() and isinstance(variable, Continuous):
            raise DataError(
                f"Cannot impute {name!r} within each study: it has under three observed values in "
                f"{listing(np.array(studies.labels)[few])}. Leave across= at 'auto' to borrow from "
                "the other studies."
            )


def is_sparse(problem: Problem) -> np.ndarray:
    """Which studies with unknown cells cannot support an imputation model of their own."""
    studies, model = problem.studies, problem.model
    assert studies is not None
    codes, p = studies.codes, parameters(problem)
    sparse = _fewest_observed(problem, codes) < VALUES_TO_STAND_ALONE * p
    kinds = (
        model.response.needed_outcomes(model.response.y.evaluate(problem.values)) if model else []
    )
    slopes = p - (model.design.intercept if model else 0)
    needy = np.zeros(len(sparse), dtype=bool)
    for variable in problem.uncertain.values():
        needy[codes[variable.rows]] = True
        for kind in kinds:
            events = np.bincount(codes, variable.informed & kind)
            sparse |= events < EVENTS_TO_STAND_ALONE * slopes
        noise, misreading = variable.noise, variable.misreading
        if noise is not None and noise.readings is not None:
            sparse |= np.bincount(codes, np.maximum(noise.readings - 1, 0)) < FEWEST_REPLICATES
        borrowed = (misreading and misreading.estimated) or (noise and noise.calibration)
        if variable.describes(codes) or borrowed:
            sparse[:] = True  # each has one value, or all lean on one uncertain accuracy
    return sparse & needy


def _borrowing(problem: Problem) -> str:
    """Given many studies, a model each allows for their differences best, unless one is starved."""
    assert problem.studies is not None
    for variable in problem.uncertain.values() if problem.weights is None else ():
        counts = np.bincount(problem.studies.codes, variable.informed)
        per_parameter = 1 if isinstance(variable, Continuous) else VALUES_FOR_A_CATEGORY
        if np.count_nonzero(counts > per_parameter * parameters(problem)) < MANY_STUDIES:
            return "mlmi"
    return "two-stage"
