import os
import re
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import tomli_w
from hypothesis import HealthCheck, example, given, settings
from hypothesis import strategies as st

import epimend as em
from epimend.cli.assembly import run_plan
from epimend.cli.parameters import COMMANDS, parameters_of

FORMULA = "Surv(time, died) ~ log(cd4)"
ANALYSIS = {"command": "analyze", "file": "cohort.csv", "formula": FORMULA, "m": 2}
pytestmark = pytest.mark.usefixtures("folder")


def test_a_saved_plan_repeats_the_drawn_seed_from_anywhere(run, monkeypatch):
    os.mkdir("plans")
    first = run(
        "analyze", "cohort.csv", FORMULA, "-m", 2, "--error", "log(cd4)=0.2", "--workers", 1,
        "--monthfirst", "--curve", "cd4", "--table", "curve=c.csv", "--save-plan", "plans/p.toml",
    )  # fmt: skip
    plan, curve = tomllib.loads(Path("plans/p.toml").read_text()), Path("c.csv").read_text()
    assert f"seed {plan.pop('seed')}." in " ".join(first[1].split())
    assert plan == ANALYSIS | {
        "file": "../cohort.csv", "error": ["log(cd4)=0.2"], "dayfirst": False, "curve": ["cd4"],
        "table": ["curve=../c.csv"],
    }  # fmt: skip
    path = Path("plans/p.toml").resolve()
    os.remove("c.csv")
    with monkeypatch.context() as elsewhere:
        elsewhere.chdir("..")
        assert run("run", path) == first
        assert run("run", path, "--seed", 1)[1] != first[1]
    assert run("run", path) == first
    assert Path("c.csv").read_text() == curve


@pytest.mark.parametrize(
    "arguments",
    [
        ["impute", "cohort.csv", "-m", 2],
        ["check", "cohort.csv", "--format", "json"],
        ["simulate", "hiv", "--runs", 2, "--set", "n=200", "--analysis", "imputation"],
        ["rehearse", "cohort.csv", FORMULA, "--runs", 2, "-m", 2],
        ["meta", "m.csv", "--method", "dl"],
    ],
)
def test_other_commands_write_their_plans(run, arguments):
    Path("m.csv").write_text("yi,vi\n1,1\n5,1\n3,2\n")
    first = run(*arguments, "--save-plan", "p.toml")
    assert first[0] == 0
    assert run("run", "p.toml") == first


def test_the_documented_plan_runs(run):
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text()
    Path("plan.toml").write_text(re.search(r"```toml\n(.*?)```", page, re.DOTALL)[1])
    status, output, _ = run("run", "plan.toml", "-m", 2)
    assert (status, output.count("Sensitivity analysis")) == (0, 2)
    assert "SD 0.26" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"command": "run"}, "begins with its command"),
        ({"eror": "x=1"}, "Did you mean 'error'"),
        ({"scheduler": "inproc://none"}, "cannot hold 'scheduler'"),
        ({"seed": 1.5}, "--seed"),
        ({"compare": "no"}, "true or false"),
        ({"formula": "died ~ __import__('os').remove('cohort.csv')"}, "Error"),
        ({"table": "cohort.csv"}, "is the input"),
        ({"report": "hook.py"}, "must end in"),
    ],
)
def test_refusals(run, changes, message):
    Path("p.toml").write_text(tomli_w.dumps(ANALYSIS | changes))
    status, output, error = run("run", "p.toml")
    assert (status, output, sorted(os.listdir())) == (2, "", ["cohort.csv", "p.toml"])
    assert message in error


def test_a_plan_is_an_input_too(run):
    Path("p.toml").write_text(tomli_w.dumps(ANALYSIS))
    assert "is the input" in run("run", "p.toml", "--save-plan", "p.toml")[2]


STARTS = [
    ANALYSIS,
    ANALYSIS | {"command": "impute"},
    {"command": "check", "file": "cohort.csv"},
    {"command": "meta", "file": "cohort.csv", "estimate": "died", "se": "time"},
    {"command": "pool", "file": "cohort.csv", "estimate": "died", "se": "time"},
    {"command": "fpama", "file": "cohort.csv", "formula": FORMULA, "study": "sex"},
    {"command": "linkage", "file": "cohort.csv", "formula": "sex ~ time", "lost": "died"},
]
# Without "/" or "~", whatever is written stays in the test's folder.
LETTERS = st.characters(codec="utf-8", exclude_characters="/~\\")
LIKELY = (
    "cd4 sex time died vl log(cd4) cd4=0 cd4=1:2 cd4=nan sex=M log(cd4)=1 1 1,2 emb csv x.csv "
    "cd4=gold:vl shift:cd4=0,1 cd4=1:2:3 cd4=log sex=count"
)
WORDS = st.text(LETTERS, max_size=6) | st.sampled_from(LIKELY.split())
ATOMS = WORDS | st.integers(-2, 4) | st.floats() | st.booleans() | st.dates()
VALUES = WORDS | ATOMS | st.lists(ATOMS, max_size=2) | st.dictionaries(WORDS, ATOMS, max_size=2)


@st.composite
def plans(draw):
    start = draw(st.sampled_from(STARTS))
    keys = st.sampled_from(["command", *parameters_of(COMMANDS[start["command"]])])
    changes = draw(st.dictionaries(keys, VALUES, min_size=1, max_size=2))
    return tomli_w.dumps(start | changes).encode()


@given(plans() | plans() | st.binary())
@example(b"x = " + b"[" * 5000)
@example(b'command = "demo"\nseed = ' + b"9" * 5000)
@example(b'command = "demo"\nseed = 0x' + b"f" * 5000)
@example(b'command = "check"\nfile = "a\\u0000"')
@example(b'command = "check"\nfile = "' + b"a" * 5000 + b'"')
@settings(
    max_examples=int(os.environ.get("EPIMEND_FUZZ", 200)),
    deadline=None,
    derandomize=True,
    suppress_health_check=list(HealthCheck),
)
def test_any_text_gives_a_result_or_a_message(text):
    Path("fuzz.toml").write_bytes(text)
    with suppress(em.EpimendError):
        run_plan(Path("fuzz.toml"))
