import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import epimend as em
from epimend.data.expression import SPECIALS, parse_expression
from epimend.data.formula import parse_formula
from epimend.data.scales import as_scale


def terms(text):
    return [":".join(map(str, term)) for term in parse_formula(f"y ~ {text}").terms]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a * b", ["a", "b", "a:b"]),
        ("a * b:c", ["a", "b:c", "a:b:c"]),
        ("b:a + a + a", ["a", "b:a"]),
        ("(a + b + c)^2 - a:b", ["a", "b", "c", "a:c", "b:c"]),
        ("a / b", ["a", "a:b"]),
        ("lambda + alk.phos + `2 b`", ["lambda", "alk.phos", "`2 b`"]),
        ("I((a+1)^2) + log( b )", ["I((a + 1)^2)", "log(b)"]),
        (" + ".join(f"x{k}" for k in range(400)), [f"x{k}" for k in range(400)]),
    ],
)
def test_term_algebra(text, expected):
    assert terms(text) == expected


@pytest.mark.parametrize("text", ["a - 1", "0 + a", "-1 + a", "a + 0"])
def test_removing_the_intercept(text):
    assert not parse_formula(f"y ~ {text}").intercept


def test_a_caret_is_a_power_with_r_s_precedence():
    assert parse_expression("-x^2 + 1").evaluate({"x": np.array([3.0])}) == -8


def test_random_effects():
    first, second = parse_formula("y ~ x + (1 + x || study) + (1 | child/tooth)").bars
    assert (first.independent, first.groups, len(first.terms)) == (True, (("study",),), 1)
    assert second.groups == (("child",), ("child", "tooth"))


@pytest.mark.parametrize(
    "text",
    [
        "y ~ __import__('os').getcwd()", "y ~ x.sum()", "y ~ x[0]", "y ~ (lambda: 1)()", "y ~ x^2",
        "y ~ eval('1')", "y ~ x +", "y", "y ~ x ~ z", "y ~ 2", "y ~ x + z > 1", "y ~ .", "",
        "y ~ log(x, 2)", "y ~ ns(x)", "y ~ " + "(" * 500 + "x" + ")" * 500, "y ~ strata(x)",
        "y ~ " + "*".join(f"x{k}" for k in range(30)), "y ~ !x + z",
    ],
    ids=lambda text: text[:30],
)  # fmt: skip
def test_what_is_not_a_formula_is_refused(text):
    with pytest.raises(em.FormulaError):
        em.fit(DATA, text)


@pytest.mark.parametrize("text", ["log10(x + 1)", "sqrt(2 * x)", "logit(x / 100)", "I(5 - log(x))"])
def test_scales_can_be_undone(text):
    scale, x = as_scale(parse_expression(text)), np.array([0.5, 20, 99])
    np.testing.assert_allclose(scale.backward(scale.forward(x)), x)


RNG = np.random.default_rng(0)
DATA = pd.DataFrame(
    {"y": RNG.normal(size=40), "x": RNG.gamma(2, size=40), "z": [0, 1] * 20, "g": list("abcd") * 10}
)
LEAVES = st.sampled_from(["x", "y", "z", "g", "0", "1", "2", "1e999", "'a'", "[1, 2]", "[]", "q"])
CALLS = [*SPECIALS, "log", "I", "sqrt", "pmin"]
EXPRESSIONS = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds("{}{}{}".format, inner, st.sampled_from([*"+-*/:^|&<,", "==", "||"]), inner)
        | st.builds("{}({})".format, st.sampled_from([*CALLS, "", "-", "!"]), inner)
        | st.builds("{}, {}={}".format, inner, st.sampled_from(["df", "ref", "by", "knots"]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=1500, deadline=None, derandomize=True, database=None)
@given(st.builds("{} ~ {}".format, st.just("y") | EXPRESSIONS, EXPRESSIONS) | st.text(max_size=20))
def test_any_text_gives_finite_estimates_or_our_own_error(text):
    try:
        fit = em.fit(DATA, text)
    except em.EpimendError:
        return
    assert np.isfinite(fit.coef).all()
