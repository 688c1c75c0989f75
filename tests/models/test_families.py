"""A new family is one file and its name in the list; here, the one in the architecture guide."""

import re
import sys
from dataclasses import fields
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from numpy.testing import assert_allclose

import epimend as em
from epimend.core.options import option_of
from epimend.models.options import Modelling

ROOT = Path(__file__).parents[2]
COHORT = em.simulate.hiv(300, seed=1)


@pytest.fixture
def exponential(monkeypatch):
    guide = (ROOT / "docs" / "architecture.md").read_text()
    (code,) = re.findall(r"```python\n((?:(?!```).)*FAMILY = .*?)```", guide, re.DOTALL)
    exec(code, vars(module := ModuleType("epimend.models.families.exponential")))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    (listed,) = (option_of(each) for each in fields(Modelling) if each.name == "family")
    monkeypatch.setitem(vars(listed), "choices", (*listed.choices, "exponential"))


@pytest.mark.usefixtures("exponential")
def test_a_new_family_is_fitted_imputed_predicted_and_described(methods):
    data = COHORT.complete
    fit = em.fit(data, "Surv(time, died) ~ log(cd4)", family="exponential")
    counts = em.fit(data, "died ~ log(cd4) + offset(log(time))", family="poisson", variance="model")
    assert_allclose(fit.table(), counts.table(), rtol=1e-6)
    risk = fit.predict({"cd4": 1}, times=2).table()["estimate"]
    assert_allclose(risk, 1 - np.exp(-2 * np.exp(fit.coef[0])))

    result = em.analyze(COHORT.data, COHORT.formula, family="exponential", m=2, seed=1, workers=1)
    assert result.imputations.method == "compatible"
    assert "Hazard ratio" in repr(result)
    assert "We fitted the exponential regression model" in methods(result)


def test_nothing_else_compares_a_family_s_name():
    names = '"(gaussian|binomial|poisson|cox|weibull)"'
    comparison = re.compile(rf"[!=]= {names}|\bin [(\[]{names}")
    # The generators' setting of that name only says what data to make.
    files = (file for file in (ROOT / "src").rglob("*.py") if file.parent.name != "simulate")
    assert [file.name for file in files if comparison.search(file.read_text())] == []
