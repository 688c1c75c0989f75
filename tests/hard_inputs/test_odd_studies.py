"""One study among several is odd. It gives what it can, and takes nothing from the others."""

import numpy as np
import pytest
from hard_inputs.routes import BENIGN, QUICK, N
from numpy.testing import assert_allclose

import epimend as em

pytestmark = pytest.mark.filterwarnings("error")
DATA = BENIGN.assign(x=BENIGN["x"].fillna(0.1))
ROW, STUDY = np.arange(N), DATA["study"]
ODD = STUDY == 1
SURVIVAL = "Surv(time, died)"
MODELS = {
    "linear": ("y", {}),
    "weighted": ("y", {"weights": "weight"}),
    "logistic": ("ill", {}),
    "poisson": ("count", {"family": "poisson"}),
    "cox": (SURVIVAL, {}),
    "weibull": (SURVIVAL, {"family": "weibull"}),
}
BY_STUDY = {
    "two_stage": lambda data, outcome, **options: em.two_stage(
        data, f"{outcome} ~ x + z", study="study", **options
    ),
    "fpama": lambda data, outcome, **options: em.fpama(
        data, f"{outcome} ~ x + z + w", study="study", **QUICK, **options
    ),
}
every_model = pytest.mark.parametrize("model", MODELS)
both_analyses = pytest.mark.parametrize("analysis", BY_STUDY)


def numbers(result, term="x"):
    return result.table().loc[term, ["estimate", "se", "ci_low", "ci_high"]]


def notes(result):
    return " ".join(result.summary().notes)


def first_rows(count, data=DATA):
    return data[~ODD | (ODD.cumsum() <= count)]


def without_events(where, data=DATA):
    return data.assign(**{x: data[x].mask(where, 0) for x in ("y", "ill", "count", "died")})


UNINFORMATIVE = {
    "no events": without_events(ODD),
    "one row": first_rows(1),
    "constant exposure": DATA.assign(x=DATA["x"].mask(ODD, 3)),
}


@both_analyses
@every_model
@pytest.mark.parametrize("case", UNINFORMATIVE)
def test_a_study_without_information_moves_nothing(analysis, model, case):
    (outcome, options), run = MODELS[model], BY_STUDY[analysis]
    result = run(UNINFORMATIVE[case], outcome, **options)
    assert_allclose(numbers(result), numbers(run(DATA[~ODD], outcome, **options)), rtol=1e-4)
    assert "No weight" in notes(result)
    assert "study '1'" in notes(result)


@both_analyses
@pytest.mark.parametrize("model", ["linear", "weighted"])
def test_a_few_rows_that_happen_to_lie_on_a_line_do_not_outweigh_the_rest(analysis, model):
    (outcome, options), run = MODELS[model], BY_STUDY[analysis]
    data = first_rows(5, DATA.assign(y=DATA["y"].mask(ODD, 9 * DATA["x"] + 0.01 * DATA["y"])))
    result = run(data, outcome, **options)
    assert_allclose(numbers(result), numbers(run(DATA[~ODD], outcome, **options)), rtol=1e-4)
    assert "study '1': too few rows" in notes(result)


@both_analyses
def test_two_clusters_give_no_variance(analysis):
    data, run = DATA.assign(ward=np.where(ODD, ROW % 12, ROW // 12)), BY_STUDY[analysis]
    result = run(data, "y", cluster="ward")
    assert_allclose(numbers(result), numbers(run(data[~ODD], "y", cluster="ward")), rtol=1e-4)
    assert "study '1': too few clusters" in notes(result)


@every_model
def test_a_constant_covariate_costs_only_its_own_term(model):
    outcome, options = MODELS[model]
    result = BY_STUDY["two_stage"](DATA.assign(z=DATA["z"].mask(ODD, 3)), outcome, **options)
    alone = numbers(em.fit(DATA[ODD], f"{outcome} ~ x", **options))
    assert_allclose(result.studies("x")[["estimate", "se"]].loc["1"], alone[:2], rtol=1e-5)
    assert result.studies("z").loc["1", "weight"] == 0


@pytest.mark.parametrize("model", ["logistic", "poisson", "cox", "weibull"])
def test_a_band_without_events_leaves_the_exposure_its_estimate(model):
    (outcome, options), band = MODELS[model], DATA["group"] == "c"
    data = without_events(ODD & band)
    result = em.two_stage(data, f"{outcome} ~ x + group", study="study", **options)
    limit = numbers(em.fit(data[ODD & ~band], f"{outcome} ~ x + group", **options))
    assert_allclose(result.studies("x")[["estimate", "se"]].loc["1"], limit[:2], rtol=1e-3)


@both_analyses
def test_separation_by_the_exposure_gives_a_marked_firth_estimate(analysis):
    data = DATA.assign(ill=DATA["ill"].mask(ODD, (DATA["x"] > 0) * 1))
    result = BY_STUDY[analysis](data, "ill")
    firth = em.fit(data[ODD], "ill ~ x + z" + " + w" * (analysis == "fpama"), penalty="firth")
    own = result.studies("x").loc[["1"]]
    assert_allclose(own[["estimate", "se"]], [numbers(firth)[:2]], rtol=1e-3)
    assert "study '1': Firth" in notes(result)


@every_model
@pytest.mark.parametrize("order", [None, "rubin-first", "meta-first"])
def test_one_study_keeps_its_own_interval(model, order):
    outcome, options = MODELS[model]
    data, formula = DATA[ODD], f"{outcome} ~ x + z"
    if order:
        data = em.impute(BENIGN[ODD], formula, cycles=2, **QUICK, **options)
    result = em.two_stage(data, formula, study="study", order=order or "auto", **options)
    assert_allclose(numbers(result), numbers(em.fit(data, formula, **options)), rtol=1e-4)


@pytest.mark.parametrize("correlation", ["sandwich", "bootstrap"])
def test_fpama_takes_one_adjustment_from_a_study_too_small_to_correlate_two(correlation):
    data = first_rows(9)
    result = BY_STUDY["fpama"](data, SURVIVAL, correlation=correlation, replicates=20)
    own = result.studies("x").loc["1"]
    assert list(own.index) == ["fully adjusted"]
    alone = em.fit(data.query("study == 1"), f"{SURVIVAL} ~ x + z + w")
    assert own["estimate"].iloc[0] == pytest.approx(alone.coef[0], rel=1e-4)
    assert "Only one adjustment is used for 'x' in study '1'" in notes(result)


def test_fpama_needs_three_studies_that_can_correlate_their_adjustments():
    with pytest.raises(em.DataError, match="Only 2 studies .* estimates of 'x'.*analyze"):
        BY_STUDY["fpama"](DATA[(STUDY > 2) | (ROW < 60)], "y")


@pytest.mark.parametrize("outcome", ["ill", SURVIVAL])
def test_fpama_when_all_studies_that_lack_a_confounder_have_no_events(outcome):
    last = STUDY == 6
    data = without_events(last, BENIGN.assign(z=BENIGN["z"].mask(last)))
    result, rest = (BY_STUDY["fpama"](each, outcome) for each in (data, data[~last]))
    assert_allclose(numbers(result), numbers(rest), rtol=1e-4)
    assert "No weight for '6', where the outcome never varies" in notes(result)


@pytest.mark.parametrize("term", ["cut(z, [0])", "ns(z, df=2)"])
def test_fpama_when_a_covariate_is_constant_in_the_studies_that_lack_a_confounder(term):
    data = BENIGN.assign(z=BENIGN["z"].mask(STUDY > 4, 5))
    result = em.fpama(data, f"y ~ x + {term} + w", study="study", m=5, seed=1, workers=1)
    own = result.studies("x").loc["5"].iloc[0]
    alone = em.fit(data[STUDY == 5], "y ~ x", complete_cases=True)
    # Only the imputation of a seventh of x sets the two apart.
    assert own["estimate"] == pytest.approx(alone.coef[1], abs=alone.se[1])


@pytest.mark.parametrize("across", ["stratified", "mlmi", "two-stage"])
@pytest.mark.parametrize("name", ["x", "w"])
def test_a_variable_that_is_constant_in_one_study_is_still_imputed_in_the_others(across, name):
    data = BENIGN.assign(**{name: BENIGN[name].mask(ODD, 0.0)})
    result = em.analyze(data, "y ~ x + w", study="study", across=across, cycles=3, **QUICK)
    drawn = result.imputations[0][name][data[name].isna()]
    assert 0.6 < drawn.std() / BENIGN[name].std() < 1.6  # about 50 draws, under drawn parameters
    assert result.studies(name).loc["1", "weight"] == 0


def test_centres_within_a_study_without_events():
    data = without_events(ODD).assign(centre=ROW // 6 % 2)
    formula = "ill ~ x + C(study) + within(centre, study)"
    assert_allclose(*(numbers(em.fit(each, formula)) for each in (data, data[~ODD])), rtol=1e-5)


def test_one_study_s_units_cost_no_other_its_estimate():
    data = DATA.assign(y=DATA["y"].mask(ODD, DATA["y"] * 1e9))
    found, plain = (BY_STUDY["two_stage"](each, "y").studies("x") for each in (data, DATA))
    assert_allclose(found["estimate"][1:], plain["estimate"][1:])


def test_a_level_that_only_some_imputations_give_a_study_is_marked_so():
    group = DATA["group"].mask(ODD & (ROW % 30 == 0) | (ROW % 12 == 1), "d").mask(ROW % 5 == 3)
    options = {"study": "study", "across": "stratified", "m": 10, "seed": 1, "workers": 1}
    studies = em.analyze(DATA.assign(group=group), "y ~ group", **options).studies("group[d]")
    sometimes = studies[studies["estimate"].isna() & (studies["weight"] > 0)]
    assert len(sometimes)
    assert sometimes["note"].str.endswith("in some imputations").all()


def test_complete_studies_are_compared_at_the_same_knots():
    data = DATA.assign(x=DATA["x"].mask(STUDY > 4, DATA["x"] + 2))
    table = em.analyze(data, "y ~ ns(x, df=2) + w", study="study", cycles=2, **QUICK).compare()
    low, middle, high = data["x"].quantile([0, 0.5, 1])
    formula = f"y ~ ns(x, knots=[{middle}], Boundary.knots=[{low}, {high}]) + w"
    expected = em.two_stage(data[STUDY <= 4], formula, study="study").coef
    assert_allclose(table["complete studies", "estimate"], expected, rtol=1e-6)


def test_complete_studies_are_never_compared_against_another_reference():
    data = DATA.assign(group=DATA["group"].mask((STUDY <= 4) & (DATA["group"] == "a"), "b"))
    options = {"study": "study", "applies": {"w": True}, "cycles": 2}  # no one in group a has w
    table = em.analyze(data, "y ~ x + group + w", **options, **QUICK).compare()
    assert np.isnan(table.loc["group[c]", ("complete studies", "estimate")])
    assert "lack the reference level of group" in table.attrs["notes"][0]
