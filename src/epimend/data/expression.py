"""Expressions in R's notation. They are data: nothing here evaluates Python."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from epimend.core.arrays import FloatArray
from epimend.core.errors import FormulaError, suggestion

Values = Mapping[str, FloatArray]

LONGEST_TEXT = 50_000
DEEPEST_CALL = 30


def _keeping_gaps(test: Callable[..., Any]) -> Callable[..., FloatArray]:
    return lambda a, b=0.0: np.where(np.isnan(a + b), np.nan, test(a, b))


FUNCTIONS: dict[str, tuple[int, Callable[..., FloatArray]]] = {
    "I": (1, lambda x: x),
    "(": (1, lambda x: x),
    "log": (1, np.log),
    "log2": (1, np.log2),
    "log10": (1, np.log10),
    "log1p": (1, np.log1p),
    "exp": (1, np.exp),
    "sqrt": (1, np.sqrt),
    "abs": (1, np.abs),
    "logit": (1, lambda x: np.log(x / (1 - x))),
    "pmin": (2, np.minimum),
    "pmax": (2, np.maximum),
    "neg": (1, np.negative),
    "+": (2, np.add),
    "-": (2, np.subtract),
    "*": (2, np.multiply),
    "/": (2, np.divide),
    "^": (2, lambda a, b: np.asarray(a) ** b),
    "==": (2, _keeping_gaps(np.equal)),
    "!=": (2, _keeping_gaps(np.not_equal)),
    "<": (2, _keeping_gaps(np.less)),
    "<=": (2, _keeping_gaps(np.less_equal)),
    ">": (2, _keeping_gaps(np.greater)),
    ">=": (2, _keeping_gaps(np.greater_equal)),
    "&": (2, _keeping_gaps(np.logical_and)),
    "|": (2, _keeping_gaps(np.logical_or)),
    "!": (1, _keeping_gaps(np.equal)),
}
COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# Calls that shape a model rather than compute a number.
SPECIALS = (
    "Surv", "strata", "offset", "C", "factor", "cut", "tertiles", "quantiles", "within", "ns",
    "pspline", "c", "cbind",
)  # fmt: skip


class Expression:
    """A name, a literal or a call."""

    @cached_property
    def variables(self) -> tuple[str, ...]:
        """The columns it reads, in order of appearance."""
        return tuple(dict.fromkeys(node.name for node in self.walk() if isinstance(node, Name)))

    @property
    def label(self) -> str:
        """Its name in a table of results."""
        return self.name if isinstance(self, Name) else str(self)

    def walk(self) -> Iterator["Expression"]:
        yield self
        if isinstance(self, Call):
            for argument in (*self.arguments, *(value for _, value in self.keywords)):
                yield from argument.walk()

    def calls(self, *functions: str) -> bool:
        return isinstance(self, Call) and self.function in functions

    def evaluate(self, values: Values) -> Any:
        raise NotImplementedError


@dataclass(frozen=True)
class Name(Expression):
    name: str

    def __str__(self) -> str:
        return self.name if re.fullmatch(_PLAIN_NAME, self.name) else f"`{self.name}`"

    def evaluate(self, values: Values) -> FloatArray:
        return values[self.name]


@dataclass(frozen=True)
class Literal(Expression):
    value: float | str

    def __str__(self) -> str:
        if not isinstance(self.value, str):
            return f"{self.value:.15g}"
        return f"'{self.value}'" if '"' in self.value else f'"{self.value}"'

    def evaluate(self, values: Values) -> float | str:
        return self.value


@dataclass(frozen=True)
class Call(Expression):
    function: str
    arguments: tuple[Expression, ...]
    keywords: tuple[tuple[str, Expression], ...] = ()

    def __str__(self) -> str:
        parts = [*map(str, self.arguments), *(f"{key}={value}" for key, value in self.keywords)]
        if self.function in ("neg", "!"):
            return self.function.replace("neg", "-") + parts[0]
        if self.function in ("^", "/", ":"):
            return self.function.join(parts)
        if self.function == "(" or self.function.isalnum():
            return f"{self.function.strip('(')}({', '.join(parts)})"
        return f" {self.function} ".join(parts)

    def evaluate(self, values: Values) -> FloatArray:
        function = FUNCTIONS[self.function][1]
        return function(*[argument.evaluate(values) for argument in self.arguments])


_PLAIN_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""\s*(?:
        (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
      | (?P<call>{_PLAIN_NAME})\s*\(
      | (?P<name>{_PLAIN_NAME}|`[^`]+`)
      | (?P<text>"[^"]*"|'[^']*')
      | (?P<symbol>\*\*|[=!<>]=|\|\||[-+*/^:<>=&|!(),\[\]~])
      | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_CONSTANTS = {"TRUE": 1.0, "True": 1.0, "FALSE": 0.0, "False": 0.0, "Inf": np.inf}
_IN_PYTHON = {"^": "**", ":": "@", "&": "and", "|": "or", "||": "|", "!": "not", "(": "group("}
_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "^", ast.MatMult: ":",
    ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=",
    ast.And: "&", ast.Or: "|", ast.BitOr: "||", ast.Not: "!", ast.USub: "neg",
}  # fmt: skip


def parse_expression(text: str) -> Expression:
    sides = parse_sides(text)
    if len(sides) != 1 or sides[0] is None:
        raise FormulaError(f"Expected a column or an expression such as log(x), not {text!r}.")
    return sides[0]


@lru_cache(maxsize=256)
def parse_sides(text: str) -> tuple[Expression | None, ...]:
    """The expressions on each side of any ``~``; None where a side is empty."""
    if len(text) > LONGEST_TEXT:
        raise FormulaError(f"A formula may hold at most {LONGEST_TEXT:,} characters.")
    # Every name and literal becomes a placeholder, so Python parses only the punctuation.
    leaves: dict[str, Expression] = {"group": Name("(")}
    sides: list[list[str]] = [[]]
    _require_quoted_names(text)
    for token in _TOKEN.finditer(text):
        kind = str(token.lastgroup)
        word = token[kind]
        if kind == "other":
            raise FormulaError(
                f"Cannot read {word!r} in {text!r}. Put awkward column names in back-ticks."
            )
        if word == "~":
            sides.append([])
        elif kind == "symbol":
            sides[-1].append(_IN_PYTHON.get(word, word))
        else:
            leaves[key := f"x{len(leaves)}"] = _leaf(kind, word)
            sides[-1].append(key + "(" * (kind == "call"))
    try:
        trees = [ast.parse(" ".join(side), mode="eval").body if side else None for side in sides]
        return tuple(None if tree is None else _convert(tree, leaves, 0) for tree in trees)
    except SyntaxError:
        raise FormulaError(
            f"Cannot read {text!r}. Check its brackets and operators, and put column names that "
            "hold spaces or start with a digit in back-ticks, as in `blood pressure`."
        ) from None
    except (RecursionError, MemoryError):
        raise FormulaError("The formula is too long or too deeply nested; simplify it.") from None


def _require_quoted_names(text: str) -> None:
    """Words side by side, or a word and its unit in brackets, are one name."""
    bare = re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", "``", text)
    for found in re.finditer(r"([\w.]+(?: +[\w.]+)*)( +\([^()]*\))?", bare):
        is_call = found[1] in (*FUNCTIONS, *SPECIALS, "cluster") or not found[2]
        if (" " in found[1] or not is_call) and not {"and", "or", "in"} & set(found[1].split()):
            raise FormulaError(
                f"Cannot read {found[0]!r}. If that is a column's name, put it in back-ticks, as "
                f"in `{found[0]}`; if not, an operator is missing."
            )


def _leaf(kind: str, word: str) -> Expression:
    if kind == "number":
        return Literal(float(word))
    if kind == "text":
        return Literal(word[1:-1])
    if kind == "call" and word == "cluster":
        raise FormulaError(
            "cluster() is not a term here. Take it out of the formula, and name its column with "
            "cluster= (--cluster)."
        )
    if kind == "call" and word not in SPECIALS and (word not in FUNCTIONS or word == "neg"):
        known = [name for name in (*FUNCTIONS, *SPECIALS) if name.isalnum() and name != "neg"]
        raise FormulaError(
            f"{word}() is not allowed in a formula. {suggestion(word, known)} A column's name that "
            "holds brackets goes in back-ticks."
        )
    return Literal(_CONSTANTS[word]) if word in _CONSTANTS else Name(word.strip("`"))


def _convert(node: ast.expr, leaves: dict[str, Expression], depth: int) -> Expression:
    """The allow-list: only these kinds of node become an expression."""
    if depth > DEEPEST_CALL:
        raise RecursionError

    def inner(*nodes: ast.expr) -> tuple[Expression, ...]:
        deeper = depth + (not isinstance(node, ast.BinOp))
        return tuple(_convert(child, leaves, deeper) for child in nodes)

    match node:
        case ast.Name(id=key) if key in leaves:
            return leaves[key]
        case ast.BinOp(op=ast.Add() | ast.Sub()):
            return _sum(node, leaves, depth)
        case ast.BinOp(left=left, op=op, right=right) if type(op) in _OPERATORS:
            return _binary(_OPERATORS[type(op)], *inner(left, right))
        case ast.Compare(left=left, ops=[test], comparators=[right]) if type(test) in _OPERATORS:
            return Call(_OPERATORS[type(test)], inner(left, right))
        case ast.BoolOp(op=logic, values=operands):
            result, *rest = inner(*operands)
            for operand in rest:
                result = Call(_OPERATORS[type(logic)], (result, operand))
            return result
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return inner(operand)[0]
        case ast.UnaryOp(op=sign, operand=operand):
            (only,) = inner(operand)
            if isinstance(sign, ast.USub) and isinstance(only, Literal):
                return only if isinstance(only.value, str) else Literal(-only.value)
            return Call(_OPERATORS[type(sign)], (only,))
        case ast.List(elts=items):
            return Call("c", inner(*items))
        case ast.Call(func=ast.Name(id=key), args=arguments, keywords=keywords) if (
            isinstance(name := leaves.get(key), Name)
            and all(keyword.arg in leaves for keyword in keywords)
            and (key != "group" or (len(arguments) == 1 and not keywords))
        ):
            named = [(str(leaves[str(word.arg)]), inner(word.value)[0]) for word in keywords]
            return Call(name.name, inner(*arguments), tuple(named))
    raise SyntaxError


def _sum(node: ast.expr, leaves: dict[str, Expression], depth: int) -> Expression:
    """Sums are read in a loop, as they can have hundreds of terms."""
    steps = []
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
        steps.append((_OPERATORS[type(node.op)], _convert(node.right, leaves, depth + 1)))
        node = node.left
    total = _convert(node, leaves, depth + 1)
    for operator, operand in reversed(steps):
        total = Call(operator, (total, operand))
    return total


def _binary(operator: str, left: Expression, right: Expression) -> Expression:
    # In R ':' binds more tightly than '*'; its stand-in does not.
    if operator == ":" and isinstance(left, Call) and left.function in ("*", "/"):
        outer, nearest = left.arguments
        return Call(left.function, (outer, _binary(":", nearest, right)))
    return Call(operator, (left, right))
