"""Model formulas: Wilkinson and Rogers' (1973) term algebra, as R spells it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from epimend.core.errors import FormulaError
from epimend.data.expression import (
    COMPARISONS,
    Call,
    Expression,
    Literal,
    Name,
    parse_sides,
)

Term = tuple[Expression, ...]  # the factors of a product

MOST_TERMS = 2_000
LARGEST_EXPRESSION = 200


@dataclass(frozen=True)
class Survival:
    start: Expression | None
    stop: Expression
    event: Expression
    competing: Expression | None = None  # from the option of that name

    @property
    def parts(self) -> tuple[Expression, ...]:
        return tuple(part for part in (self.start, self.stop, self.event) if part is not None)


@dataclass(frozen=True)
class Tally:
    """``cbind(ill, well)``: how many of a row's people have the outcome, and how many do not."""

    events: Expression
    others: Expression

    @property
    def variables(self) -> tuple[str, ...]:
        return variables_of(self.events, self.others)

    def __str__(self) -> str:
        return f"cbind({self.events}, {self.others})"


@dataclass(frozen=True)
class Bar:
    """Random effects: ``(1 + x | study)``, or with ``||`` for independent ones."""

    terms: tuple[Term, ...]
    intercept: bool
    groups: tuple[tuple[str, ...], ...]  # child/tooth is (("child",), ("child", "tooth"))
    independent: bool


@dataclass(frozen=True)
class Formula:
    text: str
    response: Expression | None  # None for Surv() and for one-sided formulas
    survival: Survival | None
    terms: tuple[Term, ...]  # fixed effects, main effects first
    intercept: bool
    strata: tuple[Expression, ...]
    offsets: tuple[Expression, ...]
    bars: tuple[Bar, ...]
    tally: Tally | None = None  # the response is then its events, once each person has a row

    @property
    def outcome(self) -> tuple[Expression, ...]:
        """Any event comes last."""
        if self.survival:
            *times, event = self.survival.parts
            return (*times, *filter(None, [self.survival.competing]), event)
        return (self.response,) if self.response else ()

    @property
    def factors(self) -> tuple[Expression, ...]:
        """Those of the fixed and the random effects."""
        terms = (*self.terms, *(term for bar in self.bars for term in bar.terms))
        return tuple(dict.fromkeys(factor for term in terms for factor in term))

    @property
    def groups(self) -> tuple[str, ...]:
        names = (name for bar in self.bars for group in bar.groups for name in group)
        return tuple(dict.fromkeys(names))

    def models(self, name: str) -> bool:
        """Whether the groups that a column defines have effects or strata of their own."""
        return name in self.groups or any(
            is_levels_of(factor, name) for factor in (*self.factors, *self.strata)
        )

    @cached_property
    def variables(self) -> tuple[str, ...]:
        used = variables_of(*self.outcome, *self.factors, *self.strata, *self.offsets)
        return tuple(dict.fromkeys((*used, *self.groups)))

    @cached_property
    def measured(self) -> tuple[str, ...]:
        """The variables that need a value in every row, as opposed to those that group rows."""
        factors = (factor for factor in self.factors if not factor.calls("within"))
        return variables_of(*self.outcome, *factors, *self.strata, *self.offsets)


def is_levels_of(factor: Expression, name: str) -> bool:
    """Whether a factor is the column itself, alone or in C()."""
    if isinstance(factor, Call) and factor.function in ("C", "factor"):
        return factor.arguments[:1] == (Name(name),)
    return factor == Name(name)


def variables_of(*expressions: Expression) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in expressions for name in each.variables))


def variables_in(terms: Iterable[Term]) -> tuple[str, ...]:
    return variables_of(*(factor for term in terms for factor in term))


def parse_formula(text: str, one_sided: bool = False) -> Formula:
    """Read ``outcome ~ terms``, or with ``one_sided`` just ``~ terms``."""
    if not isinstance(text, str):
        raise FormulaError(f"A formula is text, such as 'y ~ x + z', not {type(text).__name__}.")
    try:
        return _parse(text, one_sided)
    except RecursionError:
        raise FormulaError("The formula is too long or too deeply nested; simplify it.") from None


@lru_cache(maxsize=256)
def _parse(text: str, one_sided: bool) -> Formula:
    sides = parse_sides(text)
    left, right = sides if len(sides) == 2 else (None, None)
    if right is None or (left is None) != one_sided:
        shape = "~ x + z" if one_sided else "y ~ x + z"
        raise FormulaError(f"{text!r} is not a formula of the form {shape!r}.")
    terms, intercept = _terms(right)
    strata: list[Expression] = []
    offsets: list[Expression] = []
    bars, fixed = [], []
    for term in terms:
        special = next((f for f in term if f.calls("strata", "offset", "|", "||")), None)
        if not isinstance(special, Call):
            fixed.append(term)
        elif len(term) > 1:
            raise FormulaError(f"{special} cannot be part of an interaction; add it with '+'.")
        elif special.function == "strata":
            strata += positional(special, 1, 10)
        elif special.function == "offset":
            offsets += positional(special, 1, 1)
        else:
            bars.append(_bar(special))
    survival = _survival(left) if isinstance(left, Call) and left.function == "Surv" else None
    tally = _tally(left) if isinstance(left, Call) and left.function == "cbind" else None
    response = tally.events if tally else None if survival else left and _small(left)
    return Formula(
        text, response, survival, tuple(fixed), intercept, tuple(strata), tuple(offsets),
        tuple(bars), tally,
    )  # fmt: skip


def positional(call: Call, fewest: int, most: int) -> tuple[Expression, ...]:
    if call.keywords or not fewest <= len(call.arguments) <= most:
        count = str(fewest) if fewest == most else f"{fewest} to {most}"
        raise FormulaError(f"In {call}, {call.function}() takes {count} unnamed argument(s).")
    return call.arguments


def _survival(call: Call) -> Survival:
    *start, stop, event = map(_small, positional(call, 2, 3))
    return Survival(start[0] if start else None, stop, event)


def _tally(call: Call) -> Tally:
    events, others = positional(call, 2, 2)
    tally = Tally(events, others)
    if isinstance(events, Name) and len(tally.variables) == 2:
        second = Name(tally.variables[1])
        if others in (second, Call("-", (second, events))):
            return tally
    raise FormulaError(
        f"Write {call} with two columns, as in cbind(ill, well) or cbind(ill, people - ill)."
    )


def _bar(call: Call) -> Bar:
    terms, intercept = _terms(call.arguments[0])
    groups, _ = _terms(call.arguments[1])
    if not groups or not all(isinstance(name, Name) for group in groups for name in group):
        raise FormulaError(f"In ({call}), name the grouping column after the bar.")
    names = tuple(tuple(name.label for name in group) for group in groups)
    return Bar(terms, intercept, names, call.function == "||")


def _terms(expression: Expression) -> tuple[tuple[Term, ...], bool]:
    """Terms in R's order, and whether there is an intercept."""
    seen: dict[Expression, int] = {}
    expanded = _expand(expression, seen, {frozenset(): None})
    ordered = [tuple(sorted(term, key=seen.__getitem__)) for term in expanded if term]
    return tuple(sorted(ordered, key=len)), frozenset() in expanded


TermSet = dict[frozenset[Expression], None]  # ordered; the empty product is the intercept


def _expand(node: Expression, seen: dict[Expression, int], terms: TermSet) -> TermSet:
    """Add the summands of ``node`` to ``terms``, or take them away."""
    summands = []
    while isinstance(node, Call) and node.function in ("+", "-"):
        summands.append((node.function == "+", node.arguments[1]))
        node = node.arguments[0]
    for add, summand in reversed([*summands, (True, node)]):
        if isinstance(summand, Call) and summand.function == "neg":
            add, summand = not add, summand.arguments[0]
        if summand in (Literal(0.0), Literal(-1.0)):
            add, summand = not add, Literal(1.0)
        part = _product(summand, seen)
        terms = terms | part if add else {term: None for term in terms if term not in part}
    return _limited(terms)


def _product(node: Expression, seen: dict[Expression, int]) -> TermSet:
    if node == Literal(1.0):
        return {frozenset(): None}
    if isinstance(node, Call) and node.function == "(":
        return _expand(node.arguments[0], seen, {})
    if isinstance(node, Call) and node.function in (":", "*", "/"):
        left, right = (_product(side, seen) for side in node.arguments)
        if node.function == "/":
            return left | _cross({frozenset().union(*left): None}, right)
        crossed = _cross(left, right)
        return crossed if node.function == ":" else left | right | crossed
    if isinstance(node, Call) and node.function == "^":
        base, power = _product(node.arguments[0], seen), node.arguments[1]
        if len(base) < 2 or power not in [Literal(float(order)) for order in range(1, 10)]:
            # R would silently read x^2 as x.
            raise FormulaError(f"For a power, write I({node}).")
        terms = base
        for _ in range(int(power.evaluate({})) - 1):
            terms = terms | _cross(terms, base)
        return terms
    if isinstance(node, Name) and node.name == ".":
        raise FormulaError("List the columns instead of '.', so that no ID becomes a predictor.")
    compares = isinstance(node, Call) and node.function in (*COMPARISONS, "&", "!")
    if compares and any(part.calls("+", "-") for part in node.walk()):
        raise FormulaError(f"In {node}, wrap the comparison in I(), as in I(age > 50).")
    if not _small(node).variables:
        raise FormulaError(f"{node} is not a column; the only numbers that are terms are 0 and 1.")
    seen.setdefault(node, len(seen))
    return {frozenset([node]): None}


def _cross(left: TermSet, right: TermSet) -> TermSet:
    terms: TermSet = {}
    for a in left:
        terms.update({a | b: None for b in right})
        _limited(terms)
    return terms


def _limited(terms: TermSet) -> TermSet:
    if len(terms) > MOST_TERMS:
        raise FormulaError(f"The formula expands to more than {MOST_TERMS:,} terms; simplify it.")
    return terms


def _small(node: Expression) -> Expression:
    if sum(1 for _ in node.walk()) > LARGEST_EXPRESSION:
        raise FormulaError("An expression in the formula is too long; compute it as a column.")
    return node
