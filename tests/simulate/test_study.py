import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import epimend as em
from epimend.core.cluster import connected


def normal_sample(rng):
    return SimpleNamespace(values=rng.normal(2, 1, 25), truth={"mean": 2})


def mean(sample, seed):
    estimate = sample.values.mean()
    row = {"estimate": estimate, "se": 0.2, "ci_low": estimate - 0.392, "ci_high": estimate + 0.392}
    return pd.DataFrame([row], ["mean"])


def fussy(sample, seed):
    if sample.values[0] > 3:
        raise ValueError("too large")
    return mean(sample, seed)


def test_measures_match_theory_and_failures_are_counted(tmp_path):
    study = em.simulate.study(normal_sample, {"mean": mean, "fussy": fussy}, 1000, seed=1)
    row = study.table().loc["mean", "mean"]
    theory = {"bias": 0, "empirical_se": 0.2, "mse": 0.04, "coverage": 0.95}
    for name, value in theory.items():
        assert abs(row[name] - value) < 4 * row[f"{name}_mcse"], name
    assert row["bias_mcse"] == pytest.approx(0.2 / 1000**0.5, rel=0.1)
    assert (row["model_se"], row["width"]) == pytest.approx((0.2, 0.784))
    failed = study.table().loc[("fussy", "mean"), "failed"]
    assert 110 < failed == len(study.failures) < 210  # 15.9% are expected
    assert f"fussy failed in {failed:.0f} runs" in repr(study)
    assert len(study.plot(tmp_path / "plot.svg").axes) == 2


def test_an_interrupted_study_resumes_to_the_same_numbers(tmp_path):
    path, calls = tmp_path / "runs.jsonl", []

    def interrupted(sample, seed):
        calls.append(seed)
        if len(calls) == 8:
            raise KeyboardInterrupt
        return mean(sample, seed)

    with pytest.raises(KeyboardInterrupt):
        em.simulate.study(normal_sample, {"mean": interrupted}, 20, checkpoint=path)
    with path.open("a") as file:
        file.write('{"estimates": [["me')
    resumed = em.simulate.study(normal_sample, {"mean": interrupted}, 20, checkpoint=path)
    assert len(calls) == 21
    whole = em.simulate.study(normal_sample, {"mean": mean}, 20, seed=resumed.seed)
    pd.testing.assert_frame_equal(resumed.estimates, whole.estimates, check_exact=True)


def test_another_file_is_never_taken_for_a_checkpoint(tmp_path):
    path = tmp_path / "runs.jsonl"
    em.simulate.run("hiv", 2, n=300, analyses=["complete cases"], checkpoint=path)
    (tmp_path / "data.csv").write_text("a,b\n1,2")
    for other in (path, tmp_path / "data.csv"):
        before = other.read_bytes()
        with pytest.raises(em.EpimendError, match="not the checkpoint"):
            em.simulate.run("hiv", 2, n=400, analyses=["complete cases"], checkpoint=other)
        assert other.read_bytes() == before


@pytest.mark.parametrize(
    ("design", "settings"),
    [
        (
            "hiv",
            {"n": 500, "missing": "late", "null_covariates": True, "assumed_sds": (0.36, 0.355)},
        ),
        ("meta", {"studies": 5, "unequal": True, "family": "cox"}),
        ("consortium", {"studies": 8, "n": 4000}),
        ("dental", {"children": 60, "teeth": 4, "validation_children": 100}),
    ],
)
def test_every_analysis_of_each_design_runs(design, settings):
    study = em.simulate.run(design, 1, m=2, seed=1, **settings)
    assert study.failures.empty
    assert np.isfinite(study.table()["bias"]).all()


@pytest.fixture
def cluster(tmp_path):
    """A real scheduler and two worker processes on the loopback interface."""
    distributed = pytest.importorskip("distributed")
    dask, file = [str(Path(sys.executable).with_name("dask"))], str(tmp_path / "scheduler.json")
    common = ["--host", "127.0.0.1", "--scheduler-file", file, "--no-dashboard"]
    common += ["--dashboard-address", "127.0.0.1:0"]
    commands = [["scheduler", "--port", "0"], *[["worker", "--nthreads", "1", "--no-nanny"]] * 2]
    processes = [
        subprocess.Popen(dask + command + common, stderr=subprocess.DEVNULL, cwd=tmp_path)
        for command in commands
    ]
    try:
        with distributed.Client(scheduler_file=file, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
            address = client.scheduler.address
        yield address, processes[1:]
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_gives_the_local_numbers_even_if_a_worker_dies(cluster, tmp_path, monkeypatch):
    address, workers = cluster
    simulated = em.simulate.hiv(500, seed=1)

    readings = em.simulate.scenario("replicates", 300, seed=1).complete

    def everything():
        study = em.simulate.run("hiv", 60, n=500, analyses=["overimputation"], seed=1)
        result = em.analyze(simulated.data, simulated.formula, m=6, seed=1, **simulated.options)
        posterior = em.misclassified(readings, "y ~ x", sensitivity=0.95, specificity=0.95, seed=1)
        return study.estimates, result.table(), posterior.table()

    def ending_a_worker(items, total, label):
        for done, item in enumerate(items):
            if label == "Simulating" and done == 20:
                workers[0].kill()
            yield item

    local = everything()
    monkeypatch.setattr("epimend.core.parallel.track", ending_a_worker)
    monkeypatch.setattr("epimend.core.parallel._run_batch", None)  # so nothing can run here
    with connected(address):
        remote = everything()
    assert workers[0].wait(5) != 0
    for ours, theirs in zip(local, remote, strict=True):
        pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_a_rehearsal_on_one_s_own_data():
    data = em.simulate.scenario("replicates", 1500, seed=1).complete
    study = em.simulate.rehearse(
        data, "y ~ x + z", hide={"z": 0.3}, errors={"x": 0.6}, runs=20, m=4, seed=1
    )
    table = study.table()
    assert table.loc[("corrected", "x"), "truth"] == pytest.approx(
        em.fit(data, "y ~ x + z").coef[1]
    )
    off = table["bias"].abs() / table["bias_mcse"]
    assert off["corrected"].max() < 4 < off["imputed", "x"]
    assert off["complete cases", "Intercept"] > 4


def test_a_rehearsal_gives_the_shift_from_the_unspoiled_fit():
    x, noise = np.random.default_rng(1).normal(size=(2, 2000))
    data = pd.DataFrame({"x": x, "y": x + noise})
    study = em.simulate.rehearse(data, "y ~ x", errors={"x": 0.5}, runs=8, m=5, seed=1)
    shifts = study.table()["shift"].xs("x", level="term")
    # A reliability of 0.8 takes 0.2 off the slope, whose standard error is 1 / sqrt(n).
    assert shifts["complete cases"] == pytest.approx(-0.2 * 2000**0.5, abs=1)
    assert abs(shifts["corrected"]) < 1
    assert "Shift in SEs" in repr(study)


def test_a_rehearsal_keeps_weights_with_their_rows():
    data = em.simulate.hiv(200, missing=0, seed=1).data.assign(died=1)
    weights = np.random.default_rng(1).uniform(0.1, 3, 200)
    common = {"formula": "Surv(time, died) ~ log(cd4)", "hide": {"cd4": 0.2}, "runs": 2, "m": 2}
    given = em.simulate.rehearse(data, weights=weights, seed=1, **common)
    named = em.simulate.rehearse(data.assign(w=weights), weights="w", seed=1, **common)
    assert given.failures.empty
    pd.testing.assert_frame_equal(given.estimates, named.estimates)


def test_a_rehearsal_resamples_the_groups_of_a_random_effect():
    rng = np.random.default_rng(1)
    person = np.repeat(np.arange(40), 5)
    x, z = rng.normal(size=40)[person], rng.normal(size=200)
    data = pd.DataFrame({"id": person, "x": x, "z": z, "y": 3 * rng.normal(size=40)[person] + z})
    data["y"] += rng.normal(size=200)
    study = em.simulate.rehearse(
        data, "y ~ x + z + (1 | id)", hide={"z": 0.05}, runs=12, m=2, seed=1
    )
    found = study.table().loc["complete cases", "x"]
    # Resampling rows gives a ratio near 0.15; twelve runs estimate an SD to about a fifth.
    assert 0.5 < found["empirical_se"] / found["model_se"] < 2


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("hiv", {"n": 0}),
        ("hiv", {"n": 10**10}),
        ("hiv", {"seed": -1}),
        ("cohort", {"n": 2.5}),
        ("scenario", {"n": "many", "name": "replicates"}),
        ("meta", {"studies": 10**5, "size": 10**5}),
        ("consortium", {"unmeasured": 24}),
        ("dental", {"children": 10**6}),
    ],
)
def test_generators_refuse_impossible_settings(name, settings):
    with pytest.raises(em.EpimendError, match=next(iter(settings))):
        getattr(em.simulate, name)(**settings)
