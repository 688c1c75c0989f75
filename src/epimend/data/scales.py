"""Invertible expressions of one column: the scales on which it can be imputed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from epimend.core.arrays import FloatArray, IntArray
from epimend.data.expression import Call, Expression, Name

SKEWED = 0.75
UNSTEADY = 3.0  # a z score

_INVERSES: dict[str, Callable[[FloatArray], FloatArray]] = {
    "I": lambda z: z,
    "(": lambda z: z,
    "neg": np.negative,
    "log": np.exp,
    "log2": np.exp2,
    "log10": lambda z: np.exp(z * np.log(10)),
    "log1p": np.expm1,
    "sqrt": np.square,
    # Short of 1, which rounding would otherwise reach and logit cannot take.
    "logit": lambda z: np.minimum(special.expit(z), 1 - 1e-16),
}
_DOMAINS = dict.fromkeys(("log", "log2", "log10", "sqrt"), (0.0, np.inf))
_DOMAINS |= {"log1p": (-1.0, np.inf), "logit": (0.0, 1.0)}


@dataclass(frozen=True)
class Scale:
    expression: Expression

    @property
    def name(self) -> str:
        return self.expression.variables[0]

    @property
    def is_curved(self) -> bool:
        return any(node.calls(*_DOMAINS) for node in self.expression.walk())

    def is_linear_in(self, expression: Expression) -> bool:
        """Whether an expression is this scale but for units, as log2(x) is log(x)."""
        if expression == self.expression:
            return True
        other = as_scale(expression)
        if other is None:
            return False
        with np.errstate(all="ignore"):
            steps = np.diff(other.forward(self.backward(self._inside + np.arange(4) / 4)))
        return bool(np.allclose(steps, steps[0], rtol=1e-7, atol=0))

    @property
    def _inside(self) -> float:
        return float(np.clip(0, self.range[0] + 1, self.range[1] - 1))

    def forward(self, values: FloatArray) -> FloatArray:
        with np.errstate(all="ignore"):
            return self.expression.evaluate({self.name: values})

    def backward(self, working: FloatArray) -> FloatArray:
        node = self.expression
        while isinstance(node, Call):
            inner = next(argument for argument in node.arguments if argument.variables)
            working = _undo(node, inner, working)
            node = inner
        return working

    @cached_property
    def range(self) -> tuple[float, float]:
        """The working values that stand for some value of the column."""
        root = next((node for node in self.expression.walk() if node.calls("sqrt")), None)
        if root is None or self.expression.calls("log", "log2", "log10"):
            return -np.inf, np.inf
        edge, inside = self.forward(Scale(root).backward(np.array([0.0, 1.0])))
        return (edge, np.inf) if inside > edge else (-np.inf, edge)

    def interval(self, low: FloatArray, high: FloatArray) -> tuple[FloatArray, FloatArray]:
        """An interval of the column's values on this scale; ends outside its domain are open."""
        first, second = self.backward(self._inside + np.array([0.0, 1.0]))
        low, high = (low, high) if second > first else (high, low)
        return np.fmax(self.forward(low), self.range[0]), np.fmin(self.forward(high), self.range[1])


def as_scale(expression: Expression) -> Scale | None:
    """The scale of an expression that is a one-to-one function of a single column."""
    node = expression
    while isinstance(node, Call):
        inner = [argument for argument in node.arguments if argument.variables]
        arithmetic = node.function in ("+", "-", "*") or (
            node.function == "/" and inner[:1] == [node.arguments[0]]
        )
        if len(inner) != 1 or not (arithmetic or node.function in _INVERSES):
            return None
        node = inner[0]
    return Scale(expression) if isinstance(node, Name) else None


def least_skewed(name: str, values: FloatArray) -> Scale:
    """The log or root of a clearly right-skewed column, if that makes it more symmetric."""
    plain = Scale(Name(name))

    def skewness(scale: Scale) -> float:
        working = scale.forward(values)
        return float(np.mean(((working - working.mean()) / working.std()) ** 3))

    if len(values) < 20 or not 0 <= values.min() < values.max() or skewness(plain) < SKEWED:
        return plain
    functions = ("sqrt", "log") if values.min() > 0 else ("sqrt",)
    scales = [Scale(Call(function, (plain.expression,))) for function in functions]
    return min([plain, *scales], key=lambda scale: abs(skewness(scale)))


def steadiest(usual: Scale, values: FloatArray, groups: IntArray) -> Scale:
    """Of a column, its root and its log: that on which two values of a group differ as much
    whether its other values are high or low, as random effects assume. In doubt, the ``usual``."""
    order = np.argsort(groups, kind="stable")
    values, groups = values[order], groups[order]
    sizes = np.bincount(groups)[groups]
    first = np.flatnonzero((groups[1:] == groups[:-1]) & (sizes[1:] > 2))
    if values.min() < 0 or len(first) < 30:
        return usual
    ranks = _ranks(values)
    level = np.bincount(groups, ranks)[groups[first]] - ranks[first] - ranks[first + 1]
    level = _ranks(level / (sizes[first] - 2))

    def trend(scale: Scale) -> float:
        products = level * _ranks(np.abs(np.diff(scale.forward(values))[first]))
        by_group = np.bincount(groups[first], products)
        return float(abs(by_group.sum()) / (np.sqrt(by_group @ by_group) + 1e-300))

    plain = Name(usual.name)
    curves = ("sqrt", "log") if values.min() > 0 else ("sqrt",)
    offered = [Scale(plain), *(Scale(Call(curve, (plain,))) for curve in curves)]
    return min(offered, key=trend) if trend(usual) > UNSTEADY else usual


def _ranks(values: FloatArray) -> FloatArray:
    """Centred on zero; ties share their mean rank."""
    ordered = np.sort(values)
    return (
        ordered.searchsorted(values) + ordered.searchsorted(values, "right") - len(values)
    ) / 2.0


def domain(expression: Expression, name: str) -> tuple[float, float]:
    """The values of one column for which the logarithms and roots in an expression exist."""
    low, high = -np.inf, np.inf
    for node in expression.walk():
        if isinstance(node, Call) and node.function in _DOMAINS and node.variables == (name,):
            inner = as_scale(node.arguments[0])
            if inner is not None:
                with np.errstate(all="ignore"):
                    ends = inner.backward(np.array(_DOMAINS[node.function]))
                low, high = max(low, ends.min()), min(high, ends.max())
    return low, high


def _undo(node: Call, inner: Expression, result: FloatArray) -> FloatArray:
    if node.function in _INVERSES:
        return _INVERSES[node.function](result)
    on_left = inner is node.arguments[0]
    constant = node.arguments[on_left].evaluate({})
    if node.function == "+":
        return result - constant
    if node.function == "-":
        return result + constant if on_left else constant - result
    return result / constant if node.function == "*" else result * constant
