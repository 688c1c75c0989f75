"""What an imputed covariate must explain: the outcome, and whatever follows from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.data.design import Design
from epimend.data.expression import Call, Expression, Literal, Name, Values
from epimend.data.formula import Term, is_levels_of, variables_in, variables_of
from epimend.facts.fact import Fact
from epimend.facts.imputation import SmoothStandIns
from epimend.imputation.predictors import is_own_column
from epimend.imputation.problem import Problem
from epimend.imputation.repeats import RandomTerms
from epimend.imputation.variables import Continuous, Discrete, Variable
from epimend.stats.flexible.form import Form
from epimend.stats.glm import Binomial, Gaussian
from epimend.stats.likelihood import Outcome
from epimend.stats.risk_sets import SAME_TIME, risk_sets

_STEPS = ("cut", "tertiles", "quantiles", "<", "<=", ">", ">=")
FEWEST_EXITS, FEWEST_COMPETING = 30, 10

Slopes = dict[str, tuple[int, float]]  # by variable: its column, and its rise per working unit


@dataclass(frozen=True)
class Witness:
    name: str
    design: Design  # its plain terms
    slopes: Slopes
    form: Form
    likelihood: Callable[[Values], Outcome]
    reads: tuple[str, ...]  # the variables of its likelihood
    is_survival: bool
    among: FloatArray | None = None  # one in the rows that it speaks of, if not all
    random: RandomTerms | None = None
    averaged: tuple[str, ...] = ()  # variables whose means in each group it has too
    cause: str = ""  # the competing event that it models

    @property
    def variables(self) -> set[str]:
        return {*self.design.variables, *self.form.variables}


def witnesses_of(problem: Problem, by_study: bool, mixed: bool) -> list[Witness]:
    """The analysis model first. It holds the auxiliary variables that are not downstream."""
    model, studies = problem.model, problem.studies
    assert model is not None
    response, codes = model.response, None if studies is None else studies.codes
    if mixed and studies and studies.name in model.formula.groups:
        codes = None  # a baseline hazard for each would leave their frailties nothing to say
    terms = [*_analysis_terms(problem)]
    terms += _own_terms(problem, *(x for x in problem.auxiliary if x not in problem.downstream))
    if problem.trend is not None and not response.is_survival:
        terms += [block.term for block in problem.trend.blocks]
    intercepts = [(Call("C", (Name(studies.name),)),)] if studies else []
    own = terms + intercepts * (by_study and not response.is_survival)
    likelihood = partial(response.likelihood, weights=problem.weights, groups=codes)
    if problem.uncertain.keys().isdisjoint(response.variables):
        likelihood = partial(_fixed, likelihood(problem.values))
    names = [*variables_in([*terms, model.formula.strata])]
    design = _design(problem, own, absorbed=response.is_conditional and not mixed)
    main = Witness(
        "the outcome", design, _straight_slopes(problem, design), Form(tuple(dict.fromkeys(names))),
        likelihood, response.variables, response.is_survival,
    )  # fmt: skip
    found = [_with_random_effects(problem, main) if mixed else main]
    if not response.is_survival:
        return found
    found += [*_competing_events(problem, own, main), *_censoring(problem, main.form)]
    terms += intercepts + _own_terms(problem, *response.outcome_variables)
    names += response.outcome_variables
    for name in problem.downstream:
        design, form = _design(problem, terms), Form(tuple(dict.fromkeys(names)))
        slopes = _straight_slopes(problem, design)
        for likelihood, among in _regressions(problem, problem.variables[name]):
            found.append(Witness(name, design, slopes, form, likelihood, (name,), False, among))
        terms, names = terms + _own_terms(problem, name), [*names, name]
    return found


def _with_random_effects(problem: Problem, witness: Witness) -> Witness:
    repeats = problem.repeats
    assert repeats is not None
    variables = filter(None, map(problem.variables.get, witness.form.names))
    averaged = tuple(
        x.name
        for x in variables
        if x.name not in (repeats.time, *problem.conditions)
        and not repeats.described_by(x)
        and all(repeats.varies(x.basis(problem.values)))
    )
    random = RandomTerms(repeats.trend(), repeats.slopes, problem.values)
    # An outcome that is a plain gap says nothing, and its own step draws it afresh.
    outcomes = filter(None, map(problem.uncertain.get, witness.reads))
    gaps = [x.unknown & ~x.informed for x in outcomes]
    among = 1.0 - np.any(gaps, axis=0) if np.any(gaps) else None
    # Each person scatters by an amount of their own, which would pin such a value down falsely.
    whole = frozenset(x for x, each in problem.uncertain.items() if repeats.described_by(each))
    form = replace(witness.form, unspread=whole)
    return replace(witness, form=form, random=random, averaged=averaged, among=among)


def _design(problem: Problem, terms: list[Term], absorbed: bool = False) -> Design:
    assert problem.model is not None
    return Design(sorted(dict.fromkeys(terms), key=len), problem.model.table, absorbed=absorbed)


def _own_terms(problem: Problem, *names: str) -> list[Term]:
    terms: list[Term] = []
    for variable in map(problem.variables.get, names):
        if isinstance(variable, Continuous):
            terms.append((variable.scale.expression, *problem.gates.get(variable.name, ())))
        elif isinstance(variable, Discrete):
            name = Name(variable.name)
            own = name if variable.numeric else Call("C", (name,))
            terms.append((own, *problem.gates.get(variable.name, ())))
    return terms


def _analysis_terms(problem: Problem) -> Iterator[Term]:
    """Categories cut from an imputed number get a spline too, or steps would pull values across
    the cut points. The spline stands alone where error or a limit hides any true step."""
    for term in _stated_terms(problem):
        yield tuple(dict.fromkeys(_smoothed(factor, problem) for factor in term))
        if _keeps_steps(term, problem):
            yield term


def _stated_terms(problem: Problem) -> Iterator[Term]:
    model, study = problem.model, problem.study
    assert model is not None
    for term in (*model.formula.terms, *(term for bar in model.formula.bars for term in bar.terms)):
        if not (study and len(term) == 1 and is_levels_of(term[0], study)):
            yield term


def _keeps_steps(term: Term, problem: Problem) -> bool:
    uncertain = map(problem.uncertain.get, variables_of(*term))
    return not any(isinstance(x, Continuous) and x.latent for x in uncertain)


def stand_ins(problem: Problem) -> list[Fact]:
    """How those terms differ from the analysis's own."""
    terms = list(dict.fromkeys(_stated_terms(problem)))
    steps = [term for term in terms if any(_smoothed(x, problem) is not x for x in term)]
    kept = [term for term in steps if _keeps_steps(term, problem)]
    penalised = [term for term in terms if any(x.calls("pspline") for x in term)]
    parts = kept, [term for term in steps if term not in kept], penalised
    names = (tuple(":".join(map(str, term)) for term in part) for part in parts)
    return [SmoothStandIns(*names)] if any(parts) else []


def _smoothed(factor: Expression, problem: Problem) -> Expression:
    for node in factor.walk():
        if isinstance(node, Call) and node.function in _STEPS:
            argument = next(
                x for x in (*node.arguments, *dict(node.keywords).values()) if x.variables
            )
            variables = [problem.uncertain.get(name) for name in argument.variables]
            if any(isinstance(variable, Continuous) for variable in variables):
                if len(variables) == 1 and isinstance(variables[0], Continuous):
                    argument = variables[0].scale.expression
                return _spline(argument, problem)
    return factor


def _spline(argument: Expression, problem: Problem) -> Expression:
    """A restricted cubic spline, or a straight line where heaped values leave too few knots."""
    assert problem.model is not None
    shares = np.linspace(0.05, 0.95, 4)  # Harrell (2015)
    knots = np.unique(np.nanquantile(problem.model.table.evaluate(argument), shares))
    if len(knots) < 3:
        return argument
    inner, ends = (Call("c", tuple(map(Literal, x))) for x in (knots[1:-1], knots[[0, -1]]))
    return Call("ns", (argument,), (("knots", inner), ("Boundary.knots", ends)))


def _straight_slopes(problem: Problem, design: Design) -> Slopes:
    """For the variables whose one term is a straight line in their working values."""
    slopes = {}
    for name, variable in problem.uncertain.items():
        blocks = design.involving([name])
        if (
            len(blocks) == 1
            and blocks[0].width == 1
            and isinstance(variable, Continuous)
            and is_own_column(blocks[0], problem)
        ):
            (ends,) = blocks[0].basis({name: variable.decode(np.array([0.0, 1.0]))})
            slopes[name] = blocks[0].columns.start, ends[1] - ends[0]
    return slopes


def _regressions(
    problem: Problem, variable: Variable
) -> Iterator[tuple[partial, FloatArray | None]]:
    """Several levels are a sequence of binary choices: this level, or one of those after it."""
    if not isinstance(variable, Discrete):
        yield partial(_regression, variable, None, problem.weights), None
        return
    for level in range(len(variable.support) - 1):
        # Its own gaps would change who is left to choose, so those rows do not count.
        among = (variable.recorded >= level).astype(float) if level else None
        weights = problem.weights
        if among is not None:
            weights = among if weights is None else among * weights
        yield partial(_regression, variable, level, weights), among


def _regression(
    variable: Variable, level: int | None, weights: FloatArray | None, values: Values
) -> Outcome:
    y = variable.encode(values[variable.name])
    return Gaussian(y, weights) if level is None else Binomial((y > level).astype(float), weights)


def _competing_events(problem: Problem, terms: list[Term], main: Witness) -> list[Witness]:
    """A Cox model for each, with the analysis's terms (Bartlett and Taylor 2016).

    Absolute risks and subdistribution hazards depend on these hazards as on the event's own.
    """
    assert problem.model is not None
    if not problem.model.response.causes.found:
        return []
    design, found = _design(problem, terms, absorbed=True), []
    like_main = replace(main, design=design, slopes=_straight_slopes(problem, design))
    for cause in problem.model.response.causes.found:
        likelihood = partial(_exit_model, problem, cause.happened)
        if np.nansum(cause.happened.evaluate(problem.values)) >= FEWEST_COMPETING:
            if problem.uncertain.keys().isdisjoint(main.reads):
                likelihood = partial(_fixed, likelihood(problem.values))
            named = replace(like_main, name=f"exit with {cause.label}", cause=cause.label)
            found.append(replace(named, likelihood=likelihood))
    return found


def _censoring(problem: Problem, form: Form) -> list[Witness]:
    """Its hazard has only extras.

    A Cox analysis may ignore it. Imputation may not, if it depends on what is imputed: those
    who stay long are then unusual for that reason too.
    """
    model, values = problem.model, problem.values
    assert model is not None and model.formula.survival is not None
    response, event = model.response, model.formula.survival.event
    intervals = response.start is not None and problem.clusters is not None
    if intervals or not problem.uncertain.keys().isdisjoint(response.variables):
        return []
    stop, failed, _ = response.follow_up(values)
    if response.causes.found:
        failed = failed + response.causes.happened.evaluate(values)
    kinds = {"censoring": failed == 0}
    if len(event.variables) == 1 and not isinstance(event, Name):
        column, codes = model.table[event.variables[0]], values[event.variables[0]]
        if column.discrete:
            kinds = {
                f"exit with {column.name} = {column.label(x)}": (codes == x) & (failed == 0)
                for x in np.unique(codes[failed == 0])
            }
    # At a tie the event comes first; and all who are left at the very end go alike.
    earlier = stop - 4 * SAME_TIME * np.abs(stop).mean() * failed
    found = []
    for name, kind in kinds.items():
        if (ends := 1.0 * (kind & (stop < stop.max()))).sum() >= FEWEST_EXITS:
            likelihood = partial(_fixed, _cox(problem, values, earlier, ends))
            found.append(Witness(name, _design(problem, []), {}, form, likelihood, (), True))
    return found


def _exit_model(problem: Problem, happened: Expression, values: Values) -> Outcome:
    assert problem.model is not None
    stop = problem.model.response.follow_up(values)[0]
    return _cox(problem, values, stop, happened.evaluate(values))


def _cox(problem: Problem, values: Values, stop: FloatArray, ends: FloatArray) -> Outcome:
    from epimend.stats.cox import Cox  # numba is slow to load

    assert problem.model is not None
    response, studies, weights = problem.model.response, problem.studies, problem.weights
    strata = response.strata_codes(values, None if studies is None else studies.codes)
    return Cox(risk_sets(stop, ends, response.follow_up(values)[2], strata, weights), weights)


def _fixed(likelihood: Outcome, values: Values) -> Outcome:
    return likelihood
