"""The public ``misclassified``."""

from numbers import Integral

from epimend.analysis.misclassification.accuracy import read_measure
from epimend.analysis.misclassification.problem import Priors, Problem, random_intercepts
from epimend.analysis.misclassification.result import Misclassified
from epimend.analysis.misclassification.validation import read_validation
from epimend.analysis.options import MisclassifiedCall
from epimend.analysis.source import Source
from epimend.core.errors import FormulaError, OptionError, listing
from epimend.core.options import takes
from epimend.core.parallel import resolve_seed
from epimend.data.formula import parse_formula
from epimend.data.frames import as_frame
from epimend.data.quoting import takes_backticks
from epimend.data.table import Table
from epimend.imputation.imputations import Imputations
from epimend.imputation.stacked import unstacked
from epimend.models.model import Specification
from epimend.stats.misclassification.sampling import Plan

FEWEST_DRAWS = 10


@takes_backticks
@takes(MisclassifiedCall)
def misclassified(call: MisclassifiedCall) -> Misclassified:
    """Correct a binary outcome for misclassification, in one Bayesian multilevel model.

    Mutsvari, Declerck and Lesaffre (2013). The chance of each reading, given the true outcome
    and the covariates in ``sensitivity`` and ``specificity``, must be the same in the main and
    the validation data. ``formula`` has the recorded outcome and the model of the true one, with
    any nested or crossed random intercepts: ``"caries ~ age + (1 | child/tooth)"``. The
    posteriors of imputations are mixed.

    Returns
    -------
    Misclassified
        With ``prevalence``, ``accuracy``, ``diagnostics``, ``compare`` and ``draws``.

    Examples
    --------
    >>> import epimend as em
    >>> data = em.simulate.hiv(300, seed=1).complete
    >>> result = em.misclassified(data, "died ~ 1", sensitivity=(90, 100), specificity=1, seed=1)
    >>> result.converged
    True
    """
    chains, draws, max_draws, workers = call.chains, call.draws, call.max_draws, call.workers
    kinds, validation = call.kinds, call.validation
    counts = {"chains": (chains, 2), "max_draws": (max_draws, FEWEST_DRAWS)}
    optional = {"draws": (draws, FEWEST_DRAWS), "workers": (workers, 1)}
    counts |= {name: (n, fewest) for name, (n, fewest) in optional.items() if n is not None}
    for name, (count, fewest) in counts.items():
        if not isinstance(count, Integral) or count < fewest:
            raise OptionError(f"{name}={count!r} must be a whole number, {fewest} or more.")
    parsed = parse_formula(call.formula)
    if parsed.survival:
        raise FormulaError("The misclassified outcome must have two values; it cannot be Surv().")
    data = unstacked(call.data, kinds)
    # Copies, as comparisons are fitted later, when the user's frames may have changed.
    data = data if isinstance(data, Imputations) else as_frame(data).copy()
    source = Source.of(
        data, Specification(parsed, family="binomial"), kinds, None, call.complete_cases
    )
    outcome = source.model
    if isinstance(data, Imputations) and (
        twice := set(data.record.corrected) & set(outcome.response.outcome_variables)
    ):
        raise OptionError(
            f"The imputations already correct {listing(twice)} for error. Analyse them with "
            "epimend.fit, or impute without that entry in errors=."
        )
    external = None
    if validation is not None:
        frame = as_frame(validation).copy()
        shared = {name: kind for name, kind in kinds.items() if name in frame}
        external = Table(frame, shared, categorical=outcome.table.categorical)
    checked = read_validation(outcome, external, call.truth)
    measures = (
        read_measure("sensitivity", call.sensitivity, outcome, checked),
        read_measure("specificity", call.specificity, outcome, checked),
    )
    groups = random_intercepts(outcome)
    problem = Problem(source, groups, checked, measures, Priors.of(call.priors))
    return Misclassified(problem, Plan(chains, draws, max_draws, workers), resolve_seed(call.seed))
