"""Every public call lists its options, documents each, and has an example that runs."""

import doctest
import inspect
from dataclasses import fields

import pytest

import epimend as em
from epimend.analysis import options
from epimend.cli.parameters import COMMANDS, parameters_of
from epimend.core.options import option_of
from epimend.report.subject import Subject

CALLS = {name: getattr(em, name) for name in em.__all__}
CALLS |= {f"simulate.{name}": getattr(em.simulate, name) for name in em.simulate.__all__}
CALLS = {name: call for name, call in CALLS.items() if inspect.isfunction(call) or name == "Error"}
# The examples of these classes' methods go on from that of a call, which leaves its `result`.
CONTINUED = {
    "fit": ["Subject", "Result", "OfModel"],
    "analyze": ["Analysis", "Compared", "Sensitivity"],
    "impute": ["Imputations"],
    "check": ["Check"],
    "kaplan_meier": ["KaplanMeier"],
    "two_stage": ["TwoStage"],
    "meta": ["_OfOneOutcome", "MetaAnalysis", "MetaRegression", "MultivariateMetaAnalysis"],
    "fpama": ["Fpama"],
    "misclassified": ["Misclassified"],
    "simulate.study": ["SimulationStudy"],
}


def methods_by_class(base=Subject):
    """Without those that inherit their documentation."""
    own = [getattr(base, name) for name in vars(base) if not name.startswith("_")]
    own = [x for x in own if inspect.isfunction(x)]
    own = [x for x in own if x.__doc__ or not hasattr(super(base, base), x.__name__)]
    found = {base.__name__: own} if own else {}
    for subclass in base.__subclasses__():
        found |= methods_by_class(subclass)
    return found


def check(call, names):
    text, signature = inspect.getdoc(call), inspect.signature(call)
    headings = text.partition("Parameters\n----------\n")[2].split("\n\n")[0].splitlines()
    documented = {
        name.strip(" *")
        for line in headings
        if not line.startswith(" ")
        for name in line.partition(" : ")[0].split(",")
    }
    parameters = {name: x for name, x in signature.parameters.items() if name != "self"}
    assert documented == set(parameters), call
    assert [name for name, x in parameters.items() if x.annotation is x.empty] == []
    example = doctest.DocTestParser().get_doctest(text, names, call.__qualname__, None, None)
    failed, tried = doctest.DocTestRunner().run(example, clear_globs=False)
    assert tried and not failed, call
    return example.globs


@pytest.mark.parametrize("name", CALLS)
def test_options_are_documented_and_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, methods = check(CALLS[name], {}), methods_by_class()
    for owner in CONTINUED.get(name, ()):
        for method in methods[owner]:
            check(method, names)


def test_no_method_escapes_that_check():
    assert set(methods_by_class()) == {name for names in CONTINUED.values() for name in names}


def test_editors_see_the_main_features():
    parameters = inspect.signature(em.analyze).parameters
    assert list(parameters)[:2] == ["data", "formula"]
    assert {"errors", "study", "family", "m", "seed"} < set(parameters)
    assert (parameters["m"].default, parameters["study"].annotation) == ("auto", str | None)
    result = em.analyze(formula="y ~ x1", data=em.simulate.meta(2, 20, seed=1).complete)
    assert {"test", "contrast", "forest", "shape", "terms"} < set(dir(result))
    with pytest.raises(em.EpimendError, match="no option 'error'. Did you mean 'errors'"):
        em.analyze(None, "y ~ x", error={})


def test_the_command_has_every_option_of_python():
    flags = parameters_of(COMMANDS["analyze"])
    declared = {x.name: option_of(x) for x in fields(options.AnalyzeCall)}
    absent = [name for name, x in declared.items() if name not in flags and x.flag not in flags]
    assert absent == ["data"]
