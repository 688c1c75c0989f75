import os
from pathlib import Path

import pytest

COHORT = ["analyze", "cohort.csv", "Surv(time, died) ~ log(cd4)", "-m", 2, "--workers", 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--table", "cohort.csv"], "is the input"),
        (["--table", "sub/../cohort.csv"], "is the input"),
        (["--table", "link.csv"], "is the input"),
        (["--predict", "new.csv", "--table", "new.csv"], "is the input"),
        (["--plot", "a.svg", "--plot", "imputed=./a.svg"], "two outputs"),
        (["--report", "nowhere/r.html"], "no folder"),
        (["--report", "sub.html"], "it is a folder"),
        (["--report", "r.pdf"], "must end in '.html'"),
        (["--plot", "p.gif"], "must end in '.svg'"),
        (["--plot", "imputd=p.svg"], "Did you mean 'imputed'"),
        (["--save-plan", "x" * 300 + ".toml"], "too long"),
    ],
)
def test_bad_outputs_are_refused_before_the_work(run, folder, monkeypatch, arguments, message):
    monkeypatch.setattr("epimend.data.read.read", lambda *_, **__: pytest.fail("work began"))
    os.link("cohort.csv", "link.csv")
    for name in "sub", "sub.html":
        os.mkdir(name)
    status, output, error = run(*COHORT, *arguments)
    assert (status, output) == (2, "")
    assert message in error


def test_a_numbered_file_never_replaces_an_input(run, folder):
    before = Path("cohort.csv").rename("out-2.csv").read_bytes()
    groups = "--kaplan-meier", "1", "--kaplan-meier", "sex", "--table", "kaplan-meier=out.csv"
    assert run("analyze", "out-2.csv", *COHORT[2:], *groups)[0] == 2
    assert (os.listdir(), Path("out-2.csv").read_bytes()) == (["out-2.csv"], before)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, OSError(28, "No space left on device")])
def test_a_failure_while_writing_changes_no_file(run, folder, monkeypatch, failure):
    def half_written(figure, path):
        if path is None:
            return figure
        path.write_text("<svg")
        raise failure

    monkeypatch.setattr("epimend.report.style.saved", half_written)
    Path("old.csv").write_text("kept")
    status, output, _ = run(*COHORT, "--table", "old.csv", "--plot", "p.svg", "--save-plan=p.toml")
    assert (status != 0, output) == (True, "")
    assert (sorted(os.listdir()), Path("old.csv").read_text()) == (
        ["cohort.csv", "old.csv"],
        "kept",
    )
