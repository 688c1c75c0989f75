"""Gold standards on other people than those analysed."""

import numpy as np
import pytest

import epimend as em


def distances(study, /, **changes):
    table = em.analyze(study.data, study.formula, m=10, seed=1, **study.options | changes).table()
    return ((table["estimate"] - study.truth) / table["se"]).dropna().abs()


@pytest.mark.parametrize("design", ["external", "external-categories", "one-site"])
def test_the_error_carries_over_though_the_true_values_differ(design):
    study = em.simulate.structured(design, 15_000, seed=1)
    assert distances(study).max() < 3.5 < distances(study, errors={}).max()


def test_one_study_of_several_has_the_gold_standard():
    study = em.simulate.structured("one-site", 6000, seed=1)
    assert distances(study, study="site").max() < 3.5


@pytest.mark.parametrize("design", ["external", "external-categories"])
def test_a_smaller_validation_study_gives_a_wider_interval(design):
    study = em.simulate.structured(design, 6000, seed=1)
    error = study.options["errors"]["x"]

    def se(rows):
        errors = {"x": em.Error(gold="true_x", validation=error.validation[:rows])}
        return em.analyze(study.data, study.formula, errors=errors, m=20, seed=1).se[1]

    assert se(60) > 1.2 * se(900)


def test_unusable_validation_tables():
    study = em.simulate.structured("external-categories", 400, seed=1)
    other = study.options["errors"]["x"].validation
    for table, message in [
        (other.drop(columns="x"), "validation table has no column 'x'"),
        (other[other["true_x"] == 1], "'true_x' is never '0'"),
        (other.assign(true_x=other["true_x"] + 1), "Code both alike"),
    ]:
        errors = {"x": em.Error(gold="true_x", validation=table)}
        with pytest.raises(em.DataError, match=message):
            em.impute(study.data, study.formula, errors=errors)
    with pytest.raises(em.EpimendError, match="validation= needs gold="):
        em.Error(validation=other)


def test_self_reported_obesity(real_data):
    data = em.read(real_data("selfreport.csv"))
    errors = {"br": em.Error(gold="bm")}
    imputations = em.impute(data, "br ~ src + age + sex", errors=errors, m=20, seed=1)
    obese = np.mean([(x["br"][x["src"] == "mgg"] >= 30).mean() for x in imputations])
    # Published: 15.2% as reported and 19.5% corrected, with a standard error of 1.6.
    assert obese == pytest.approx(0.195, abs=0.016)
