"""What must hold for every method, on tables that Hypothesis makes up."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import epimend as em
from epimend.simulate.scenarios import binary, survival

ROUTES = [
    *({"method": method} for method in ("emb", "chained", "compatible")),
    *({"study": "site", "across": x} for x in ("within", "stratified", "mlmi", "two-stage")),
]
OUTCOMES = ["y", "ill", "Surv(time, died)"]

every_route = pytest.mark.parametrize("route", ROUTES, ids=lambda route: [*route.values()][-1])
quickly = settings(max_examples=4, deadline=None, derandomize=True, database=None)


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, share = draw(st.integers(240, 400)), draw(st.floats(0.02, 0.3))
    x, group = rng.normal(size=n), rng.integers(3, size=n)
    eta = 0.5 * x + 0.4 * group - 0.4
    data = pd.DataFrame(
        {"y": rng.normal(eta), "ill": binary(eta, rng), **survival(eta, rng), "x": x}
        | {"dose": np.exp(rng.normal(0.3 * x)), "group": np.array(list("abc"))[group]}
        | {"site": np.arange(n) % 4},
        index=rng.permutation(n) * 3,
    )
    for name in draw(st.sets(st.sampled_from(["x", "dose", "group", "y", "ill"]), min_size=1)):
        data[name] = data[name].mask(rng.random(n) < share)
    errors = draw(st.sampled_from([{}, {"log(dose)": 0.2}]))
    formula = f"{draw(st.sampled_from(OUTCOMES))} ~ x + log(dose) + group"
    return data, formula, {"errors": errors, "m": 3, "cycles": 3, "seed": 1}


@every_route
@quickly
@given(problems())
def test_observed_cells_stay_and_imputed_ones_are_possible(route, problem):
    data, formula, options = problem
    for completed in em.impute(data, formula, **options | route):
        assert completed[[name for name in data if name in formula]].notna().all().all()
        assert (completed["dose"] > 0).all()
        assert set(completed["group"]) == set("abc")
        assert set(completed["ill"].dropna()) == {0, 1}
        exact = data.drop(columns=["dose"] * bool(options["errors"]))
        pd.testing.assert_frame_equal(
            completed[list(exact)].mask(exact.isna()), exact, check_exact=True
        )


@every_route
@quickly
@given(problems(), st.sampled_from([1e-9, 1e-3, 1e9]), st.randoms(use_true_random=False))
def test_units_column_order_and_labels_do_not_matter(route, problem, factor, random):
    data, formula, options = problem
    other = data.assign(
        x=(data["x"] + 5) * factor,
        dose=data["dose"] * factor,
        y=data["y"] / factor,
        time=data["time"] * factor,
        group=data["group"].map({"a": "<low>", "b": "=mid", "c": "top $x$"}),
        site=data["site"].map("centre {}".format),
    )[random.sample(list(data), data.shape[1])]
    one, two = (em.analyze(each, formula, **options | route).table() for each in (data, other))
    # Rounding can tip one Metropolis step or one donor, which moves t by far less than this.
    np.testing.assert_allclose(*((x["estimate"] / x["se"])[-4:] for x in (one, two)), atol=0.02)


@every_route
@settings(quickly, max_examples=1)
@given(problems())
def test_workers_and_saving_change_nothing(route, tmp_path_factory, problem):
    data, formula, options = problem
    options |= route | {"errors": {"log(dose)": 0.2}, "cycles": None}
    path = tmp_path_factory.mktemp("saved") / "x.epimend"
    em.impute(data, formula, workers=2, **options).save(path)
    loaded, here = em.Imputations.load(path), em.impute(data, formula, workers=1, **options)
    pd.testing.assert_frame_equal(loaded.long(), here.long(), check_exact=True)
    assert repr(em.fit(loaded, formula, workers=2)) == repr(em.fit(here, formula, workers=1))
