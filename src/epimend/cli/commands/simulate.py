from typing import Annotated, Any

from typer import Argument

from epimend.analysis.options import Resuming
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.values import by_name
from epimend.core.errors import EpimendError, OptionError
from epimend.core.options import Parallel, Seeded

OFFERS = Offers(tables=("performance",), plots=("performance",), report=True)


def command(
    *,
    design: Annotated[
        str,
        Argument(
            metavar="DESIGN",
            help="hiv, meta, consortium or dental; or one study: curve, interaction, "
            "cox-quadratic, replicates, gold, detection-limit, misclassified, validated, "
            "auxiliary, categories, skewed, skewed-outcome, change, risk-ratio, competing or "
            "fine-gray.",
        ),
    ],
    runs: Annotated[int, o.option("How many data sets.", "N")] = 1000,
    set: Annotated[o.Texts, o.option("A setting of the generator, as n=500.", "NAME=VALUE")] = None,
    analysis: Annotated[o.Texts, o.option("Run only this analysis.")] = None,
    m: Annotated[int | None, o.option("How many imputations.", "N", "--m", "-m")] = None,
    options: Annotated[o.Keywords, Resuming, Seeded, Parallel],
) -> Findings:
    """Measure bias and coverage on a known truth."""
    from epimend.simulate.designs import run

    settings = by_name("--set", set, _value)
    try:
        study = run(design, runs, analyses=analysis or (), m=m, **options, **settings)
    except Exception as error:
        # Failed analyses are counted as runs, so what escapes is the generator's complaint.
        if isinstance(error, EpimendError) or not settings:
            raise
        raise OptionError(f"The {design} design cannot use --set {settings}: {error}") from error
    return Findings.of_simulation(study)


def _value(text: str) -> Any:
    """A number, True or False, a pair such as 0.2,0.15, or else a word."""
    from ast import literal_eval

    try:
        return literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return text
