"""For every fact, a run that records it, and the words that must then say what ran."""

import re
from importlib import import_module
from pkgutil import iter_modules

import pytest
from facts import of_competing, of_imputation, of_studies  # noqa: F401  (they register their runs)
from facts.of_models import default
from facts.runs import CD4, DATA, RUNS, analysed

import epimend as em
import epimend.facts
from epimend.facts.fact import KINDS, as_plain, from_plain, paragraph
from epimend.facts.references import Bibliography

pytestmark = pytest.mark.filterwarnings("ignore:The 2 chains had not converged")


@pytest.mark.parametrize("name", RUNS)
def test_facts_say_what_ran(name):
    run, words, absent = RUNS[name]
    facts, cite = run()._printout().facts, Bibliography()
    said = dict.fromkeys(words, "")
    for fact in facts:
        kind = type(fact).__name__
        said[kind] = f"{said.get(kind, '')} {fact.prose(cite) or fact.brief()}"
    assert {kind: said[kind] for kind in words if words[kind] not in said[kind]} == {}
    assert [kind for kind in absent if kind in said] == []
    cited = re.findall(r"\w+\.? (?:19|20)\d\d(?=[);])", paragraph(facts, cite))
    assert len(cite.references) == len(set(cited))
    assert paragraph(from_plain(as_plain(facts)), cite) == paragraph(facts, cite)


def test_every_fact_has_a_run():
    for module in iter_modules(epimend.facts.__path__):
        import_module(f"epimend.facts.{module.name}")
    tested = {kind for _, words, _ in RUNS.values() for kind in words}
    bases = {"Note", "Fallback", "Exclusion", "ErrorModel"}
    # See the tests of further results, saved files, privacy and the misclassified command.
    elsewhere = {"ImputedAsAbove", "SavedSentence", "SavedNote", "PrivateLabels", "PriorsVaried"}
    assert set(KINDS) - tested - bases - elsewhere == set()


def test_further_results_add_only_their_own_methods(methods):
    analysis = default()
    assert methods(analysis.curve("cd4"), analysis).startswith("The curve is relative")
    curves = em.kaplan_meier(analysis.imputations, "Surv(time, died) ~ 1")
    assert "Imputation was as above." in methods(curves, analysis)
    complete = methods(em.fit(DATA, CD4, complete_cases=True), analysis)
    assert ("Only complete cases" in complete, "as above" in complete) == (True, False)
    assert "We made 2 imputations" in methods(analysed(), analysis)
