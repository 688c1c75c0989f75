"""Ready-made simulation studies: a generator and the analyses worth comparing on it."""

import inspect
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from epimend.analysis.analyze import analyze
from epimend.analysis.fitting import fit
from epimend.analysis.two_stage.api import two_stage
from epimend.core.errors import OptionError, require_choice, suggestion
from epimend.core.files import PathLike
from epimend.imputation.api import impute
from epimend.simulate.competing import fine_gray
from epimend.simulate.dental import dental
from epimend.simulate.hiv_cohort import hiv
from epimend.simulate.scenarios import SCENARIOS, scenario
from epimend.simulate.several_studies import consortium, meta
from epimend.simulate.simulated import Simulated
from epimend.simulate.structured import STRUCTURES, structured
from epimend.simulate.study import Analysis, SimulationStudy, study

M = int | str
PUBLISHED_M = 5


def run(
    design: str,
    runs: int = 1000,
    *,
    analyses: Sequence[str] = (),
    m: M | None = None,
    seed: int | None = None,
    workers: int | None = None,
    checkpoint: PathLike | None = None,
    **settings: Any,
) -> SimulationStudy:
    """Run one of ``DESIGNS``.

    Parameters
    ----------
    design, runs
        Its name, and how many data sets.
    analyses
        Some of its analyses, by name; by default, all.
    m
        Imputations. By default published analyses use five, and the default one chooses its own.
    seed, workers, checkpoint
        As in :func:`epimend.simulate.study`.
    **settings
        For its generator, such as ``n=500``.

    Examples
    --------
    >>> import epimend as em
    >>> study = em.simulate.run("hiv", 5, analyses=["complete cases"], n=200, seed=1)
    """
    require_choice("design", design, DESIGNS)
    generator, offered = DESIGNS[design]
    known = [name for name in inspect.signature(generator).parameters if name != "seed"]
    for name in settings.keys() - set(known):
        raise OptionError(f"The {design} design has no setting {name!r}. {suggestion(name, known)}")
    available = offered(m)
    for name in analyses:
        require_choice("analyses", name, available)
    chosen = {name: available[name] for name in analyses or available}
    changed = [f"{name}={value}" for name, value in sorted(settings.items())] + [f"m={m}"] * bool(m)
    title = f"{design} ({', '.join(changed)})" if changed else design
    make = partial(_generate, generator, settings)
    return study(make, chosen, runs, seed=seed, workers=workers, checkpoint=checkpoint, title=title)


def _generate(generator: Callable[..., Any], settings: dict, rng: np.random.Generator) -> Any:
    return generator(**settings, seed=int(rng.integers(2**62)))


def _analysed(simulated: Simulated, seed: int, **changes: Any) -> Any:
    return analyze(simulated.data, simulated.formula, seed=seed, **simulated.options | changes)


def _complete_data(simulated: Simulated, seed: int) -> Any:
    return analyze(simulated.complete, simulated.formula, study=simulated.options.get("study"))


def _complete_cases(simulated: Simulated, seed: int) -> Any:
    name = simulated.options.get("study")
    fitter = fit if name is None else two_stage
    model: Any = {key: simulated.options.get(key) for key in ("family", "cluster")}
    return fitter(simulated.data, simulated.formula, study=name, complete_cases=True, **model)


def _single_study(m: M | None) -> dict[str, Analysis]:
    return {
        "complete cases": _complete_cases,
        "emb": partial(_analysed, method="emb", m=m or 20),
        "default": partial(_analysed, m=m or "auto"),
    }


def _without_emb(m: M | None) -> dict[str, Analysis]:
    return {name: each for name, each in _single_study(m).items() if name != "emb"}


def _unimputed(simulated: Simulated, seed: int, spoilt: bool) -> Any:
    """Complete cases, or the complete data; a question that does not apply counts as zero."""
    data, options = simulated.data if spoilt else simulated.complete, simulated.options
    for name, condition in options.get("applies", {}).items():
        data = data.assign(**{name: data[name].mask(~data.eval(condition), 0)})
    model: Any = {key: options.get(key) for key in ("family", "cluster")}
    return fit(data, simulated.formula, complete_cases=True, **model)


def _with_complete_data(m: M | None) -> dict[str, Analysis]:
    return {
        "complete data": partial(_unimputed, spoilt=False),
        "complete cases": partial(_unimputed, spoilt=True),
        "default": partial(_analysed, m=m or "auto"),
    }


def _hiv(m: M | None) -> dict[str, Analysis]:
    emb = partial(_analysed, method="emb", m=m or PUBLISHED_M)
    return {
        "complete cases": _complete_cases,
        "imputation": partial(emb, errors={}),
        "overimputation": emb,
        # The paper predicted from log time rather than the cumulative hazard.
        "published imputation": partial(emb, errors={}, survival_time="log"),
        "published overimputation": partial(emb, survival_time="log"),
        "default": partial(_analysed, m=m or "auto"),
    }


def _published_orders(simulated: Simulated, seed: int, across: str, m: int) -> dict[str, Any]:
    """The stratified analysis, and both meta-analyses in both orders, with normal intervals."""
    formula = simulated.formula
    # For a linear analysis, this method is the paper's draw from a Bayesian linear regression.
    imputations = impute(
        simulated.data, formula, study="study", across=across, method="compatible", m=m, seed=seed
    )
    stratum = "strata(study)" if formula.startswith("Surv") else "C(study)"
    results: dict[str, Any] = {"stratified analysis": fit(imputations, f"{formula} + {stratum}")}
    for method, label in (("fixed", "fixed effect"), ("dl", "random effects")):
        for order in ("rubin-first", "meta-first"):
            results[f"{label}, {order}"] = two_stage(
                imputations, formula, method=method, order=order, interval="normal"
            )
    return results


def _meta(m: M | None) -> dict[str, Analysis]:
    orders = partial(_published_orders, m=m if isinstance(m, int) else PUBLISHED_M)
    return {
        "complete data": _complete_data,
        "complete cases": _complete_cases,
        "within": partial(orders, across="within"),
        "stratified": partial(orders, across="stratified"),
        "default": partial(_analysed, m=m or "auto"),
    }


def _fpama(simulated: Simulated, seed: int) -> Any:
    from epimend.analysis.fpama.api import fpama

    return fpama(simulated.data, simulated.formula, study="study", seed=seed)


def _left_out(simulated: Simulated, seed: int) -> Any:
    return two_stage(simulated.data, f"{simulated.formula} - hpylori", study="study")


def _consortium(m: M | None) -> dict[str, Analysis]:
    imputed = partial(_analysed, m=m or PUBLISHED_M)
    return {
        "complete studies": _complete_cases,
        "left out": _left_out,
        "fpama": _fpama,
        "stratified": partial(imputed, across="stratified"),
        "published mlmi": partial(imputed, across="mlmi", mlmi_draw="published"),
        "mlmi": partial(imputed, across="mlmi"),
        "two-stage": partial(imputed, across="two-stage"),
        "default": partial(_analysed, m=m or "auto"),
    }


def _misclassified(simulated: Any, seed: int, accuracy: Any = None) -> Any:
    from epimend.analysis.misclassification.api import misclassified

    validation = {} if accuracy == 1 else {"validation": simulated.validation, "truth": "benchmark"}
    accuracy = accuracy or simulated.accuracy_formula
    return misclassified(
        simulated.main, simulated.formula, sensitivity=accuracy, specificity=accuracy, seed=seed,
        **validation,
    )  # fmt: skip


def _dental(m: M | None) -> dict[str, Analysis]:
    return {
        "uncorrected": partial(_misclassified, accuracy=1),
        "constant": partial(_misclassified, accuracy="~ 1"),
        "default": _misclassified,
    }


_BEYOND_EMB = ("detection-limit", "misclassified", "validated")
DESIGNS: dict[str, tuple[Callable[..., Any], Callable[[M | None], dict[str, Analysis]]]] = {
    "hiv": (hiv, _hiv),
    "meta": (meta, _meta),
    "consortium": (consortium, _consortium),
    "dental": (dental, _dental),
}
DESIGNS |= {
    name: (partial(scenario, name), _without_emb if name in _BEYOND_EMB else _single_study)
    for name in SCENARIOS
}
DESIGNS |= {name: (partial(structured, name), _with_complete_data) for name in STRUCTURES}
DESIGNS["fine-gray"] = fine_gray, _with_complete_data
