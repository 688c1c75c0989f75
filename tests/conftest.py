import os
from pathlib import Path

import pytest

DATA = Path(os.environ.get("EPIMEND_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def real_data():
    """The path of a public data set that the project does not ship."""

    def path(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not shipped; set EPIMEND_DATA to a folder that holds it")
        return DATA / name

    return path


@pytest.fixture
def run(capsys):
    """Run the command in this process; give its exit status, output and error text."""
    from epimend.cli.app import main

    def call(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return stop.value.code, captured.out, captured.err

    return call


@pytest.fixture
def methods():
    """A result's Methods paragraph; after another's, what it adds to that."""
    from epimend.facts.fact import paragraph
    from epimend.facts.references import Bibliography

    def text(result, after=None):
        about = result.summary()
        return paragraph(about.beyond(after.summary()) if after else about.facts, Bibliography())

    return text
