"""Hard inputs to `misclassified`: the right answer, or an error that names the remedy."""

import numpy as np
import pandas as pd
import pytest
from scipy import special

import epimend as em

pytestmark = pytest.mark.filterwarnings("ignore:The 2 chains had not converged")


def survey(n, seed):
    rng = np.random.default_rng(seed)
    x, site = rng.normal(size=n), rng.choice(["east", "north", "west"], n)
    y = (rng.random(n) < special.expit(x - 0.5)).astype(int)
    s = np.where(rng.random(n) < 0.88, y, 1 - y)
    return pd.DataFrame({"s": s, "y": y, "x": x, "site": site, "g": np.arange(n) // 4})


MAIN, CHECKED = survey(200, 1).drop(columns="y"), survey(240, 2)


def fit(main=MAIN, formula="s ~ x", **options):
    quick = {"validation": CHECKED, "truth": "y", "chains": 2, "draws": 300, "seed": 1}
    return em.misclassified(main, formula, **quick | options)


def notes(result):
    return " ".join(result.summary().notes)


def changed(frame, column, rows, value):
    return frame.assign(**{column: frame[column].mask(frame.index.isin(rows), value)})


@pytest.fixture(scope="module")
def plain():
    return fit()


REFUSED = {
    "constant term": ({"main": MAIN.assign(k=3), "formula": "s ~ x + k"}, "'k' does not vary"),
    "collinear": ({"main": MAIN.assign(z=2 * MAIN.x), "formula": "s ~ x + z"}, "'x', 'z' are coll"),
    "ID as a term": ({"main": MAIN.assign(i=MAIN.x.map("p{}".format)), "formula": "s ~ i"}, "ID"),
    "duplicate names": ({"main": pd.concat([MAIN, MAIN.x], axis=1)}, "named 'x'"),
    "sentinel": ({"validation": changed(CHECKED, "x", [1, 2], -99)}, "'x' holds -99"),
    "zero under log": ({"formula": "s ~ log(g)"}, r"log\(g\) is undefined in 4 rows"),
    "infinity": ({"main": changed(MAIN, "x", [1], np.inf)}, "'x' is infinite"),
    "missing covariate": ({"main": changed(MAIN, "x", [1], np.nan)}, "x: 1.*Impute"),
    "missing in validation": ({"validation": changed(CHECKED, "x", [7], np.nan)}, r"'x'.*\(7\)"),
    "missing truth": ({"validation": changed(CHECKED, "y", [7], np.nan)}, r"'y'.*\(7\)"),
    "missing reading": ({"validation": changed(CHECKED, "s", [7], np.nan)}, r"'s'.*\(7\)"),
    "empty truth": ({"main": MAIN.assign(y=np.nan), "validation": None}, "'y' is empty"),
    "no events": ({"main": MAIN.assign(s=0)}, "no events"),
    "three outcomes": ({"main": changed(MAIN, "s", [1], 2)}, "which one"),
    "three truths": ({"validation": changed(CHECKED, "y", [1], 2)}, "truth='y == 2'"),
    "other codes": ({"validation": CHECKED.assign(s=CHECKED.s + 1)}, "same way in both"),
    "reversed truth": ({"validation": CHECKED.assign(y=1 - CHECKED.y)}, "at most 1.*coded"),
    "reversed at one site": (
        {
            "validation": CHECKED.assign(y=CHECKED.y ^ (CHECKED.site == "west")),
            "formula": "s ~ site",
        },
        "at most 1 where 'site=west'",
    ),
    "fixed at chance": ({"sensitivity": 0.3, "specificity": 0.7}, "at most 1"),
    "counts below chance": ({"sensitivity": (3, 10), "specificity": (5, 10)}, "at most 1"),
    "impossible specificity": ({"sensitivity": 0.99, "specificity": 0.3}, "higher specificity"),
    "impossible sensitivity": ({"sensitivity": 0.2, "specificity": 0.99}, "higher sensitivity"),
    "level never validated": (
        {"validation": CHECKED[CHECKED.site != "east"], "formula": "s ~ site"},
        "'site' was never validated at 'east'.*Merge",
    ),
    "code never validated": (
        {"main": MAIN.assign(x=MAIN.g % 2), "validation": CHECKED.assign(x=CHECKED.g % 2 + 1)},
        "'x' was never validated at '0'.*code it alike",
    ),
    "number never varied": ({"validation": CHECKED.assign(x=0.5)}, "'x' is constant.*Merge"),
    "covariate absent": ({"sensitivity": "~ z"}, "no column 'z'"),
    "reading absent": ({"validation": CHECKED.drop(columns="s")}, "no column 's'"),
    "no truth named": ({"truth": None}, "truth="),
    "truth is the reading": ({"truth": "s"}, "also in the formula"),
    "no accuracy": ({"truth": None, "validation": None}, "Nothing says"),
    "percentage": ({"sensitivity": 90}, "at most 1"),
    "counts reversed": ({"specificity": (50, 45)}, "correct, total"),
    "circular": ({"sensitivity": "~ s"}, "cannot depend on the outcome"),
    "random accuracy": ({"sensitivity": "~ (1 | g)"}, "random effects"),
    "random slope": ({"formula": "s ~ x + (x | g)"}, "not random slopes"),
    "one group": ({"main": MAIN.assign(g=1), "formula": "s ~ (1 | g)"}, "only one group"),
    "one row each": ({"formula": "s ~ (1 | x)"}, "one row in every group"),
    "same groups": (
        {"main": MAIN.assign(h=-MAIN.g), "formula": "s ~ (1 | g) + (1 | h)"},
        "same way",
    ),
    "survival": ({"formula": "Surv(g, s) ~ x"}, "Surv"),
    "unknown prior": ({"priors": {"slopes": 1}}, "Did you mean 'slope'"),
    "zero prior": ({"priors": {"sd": 0}}, "positive"),
    "one chain": ({"chains": 1}, "chains=1"),
    "no workers": ({"workers": 0}, "workers=0"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(case):
    options, message = REFUSED[case]
    with pytest.raises(em.EpimendError, match=message):
        fit(**options)


@pytest.mark.parametrize("unit", [2.0**30, 2.0**-30])
def test_units_only_rescale(plain, unit):
    # A power of two scales without rounding, so the chains must repeat themselves.
    result = fit(MAIN.assign(x=MAIN.x * unit), validation=CHECKED.assign(x=CHECKED.x * unit))
    back = np.where(result.draws.columns.str.endswith("x"), unit, 1)
    pd.testing.assert_frame_equal(result.draws * back, plain.draws)
    assert list(result.diagnostics().ess_bulk) == pytest.approx(list(plain.diagnostics().ess_bulk))
    pd.testing.assert_frame_equal(result.prevalence(), plain.prevalence())


@pytest.mark.parametrize(
    ("codes", "truth_codes", "outcome", "truth"),
    [
        (["no", "yes"], ["no", "yes"], "`seen as`", "true state"),
        (["sound", "decayed"], ["sound", "decayed"], '`seen as` == "decayed"', "true state"),
        ([2, 1], [2, 1], "`seen as` == 1", "true state"),
        ([1, 2], [0, 1], "`seen as`", "true state"),
        ([False, True], [0, 1], "`seen as`", "true state"),
        ([0, 1], ["a", "b"], "`seen as`", '`true state` == "b"'),
    ],
)
def test_codes_names_and_index_do_not_matter(plain, codes, truth_codes, outcome, truth):
    main = MAIN.assign(**{"seen as": np.array(codes)[MAIN.s]}).set_index("site")
    checked = CHECKED.assign(
        **{"seen as": np.array(codes)[CHECKED.s], "true state": np.array(truth_codes)[CHECKED.y]}
    )
    before = main.copy()
    assert fit(main, f"{outcome} ~ x", validation=checked, truth=truth).draws.equals(plain.draws)
    assert main.equals(before)


def test_polars_frames(plain):
    polars = pytest.importorskip("polars")
    result = fit(polars.from_pandas(MAIN), validation=polars.from_pandas(CHECKED))
    assert result.draws.equals(plain.draws)


def test_dates_are_elapsed_days():
    def dated(frame):
        return frame.assign(g=pd.Timestamp(0) + pd.to_timedelta(frame.g, unit="D"))

    result = fit(dated(MAIN), "s ~ g", validation=dated(CHECKED))
    assert result.draws.equals(fit(formula="s ~ g").draws)


def test_default_accuracy_uses_the_shared_covariates():
    result = fit(formula="s ~ x + site", validation=CHECKED.drop(columns="x"))
    assert "sensitivity ~ site; specificity ~ site" in " ".join(result.summary().methods)
    assert list(result.covariate_mix().index) == ["site[east]", "site[north]", "site[west]"]


def test_levels_that_only_the_validation_data_have():
    checked = changed(CHECKED, "site", range(60), "abroad")
    result = fit(formula="s ~ site", validation=checked)
    assert list(result.accuracy().index) == ["site=east", "site=north", "site=west"]
    assert list(result.covariate_mix().loc["site[abroad]"])[:2] == [0, 0.25]


def test_empty_validation_cell_is_carried_by_the_prior():
    checked = CHECKED[(CHECKED.site != "west") | (CHECKED.y == 0)]
    result = fit(formula="s ~ site", validation=checked, specificity="~ 1", chains=4, draws=None)
    accuracy = result.accuracy()
    width = accuracy.sensitivity_high - accuracy.sensitivity_low
    assert width["site=west"] > 2 * width["site=east"]
    assert "'sensitivity: site[west]'" in notes(result)


def test_separation_stays_finite_and_is_pointed_out():
    main = MAIN.assign(exposed=(MAIN.s == 1) & (MAIN.x > 0))
    result = fit(main, "s ~ exposed", sensitivity=1, specificity=1)
    assert 2 < result.table().ci_low["exposed"] < result.table().ci_high["exposed"] < 12
    assert "say little about 'exposed'" in notes(result)
    assert "validation data were not used" in notes(result)


def test_what_is_left_out_is_recorded(plain):
    result = fit(MAIN.assign(y=MAIN.s))
    assert result.draws.equals(plain.draws)
    assert "own 'y' was not used" in notes(result)
    result = fit(changed(MAIN, "x", [0, 1], np.nan), complete_cases=True)
    assert result.draws.equals(fit(MAIN[2:]).draws)
    assert "leaving out 2 rows" in notes(result)
