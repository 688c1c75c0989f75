import ast
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, echo

from epimend.cli import options as o
from epimend.cli.output import require_other_file, show_table, showing_progress, tell
from epimend.core.cluster import connected


def command(
    design: Annotated[
        str,
        Argument(
            metavar="DESIGN",
            help="hiv, meta, consortium or dental; or one study: curve, interaction, "
            "cox-quadratic, replicates, gold, detection-limit, misclassified, validated, "
            "auxiliary or categories.",
        ),
    ],
    runs: Annotated[int, Option(help="How many data sets.", metavar="N")] = 1000,
    setting: Annotated[
        list[str] | None,
        Option("--set", help="A setting of the generator, as n=500.", metavar="NAME=VALUE"),
    ] = None,
    analysis: Annotated[
        list[str] | None, Option(help="Run only this analysis.", metavar="NAME")
    ] = None,
    m: Annotated[int | None, Option("--m", "-m", help="Imputations.", metavar="N")] = None,
    checkpoint: Annotated[
        Path | None, Option(help="Save runs here as they end, and resume from it.", metavar="FILE")
    ] = None,
    plot: Annotated[
        Path | None, Option(help="Draw bias and coverage: SVG, PNG or PDF.", metavar="FILE")
    ] = None,
    seed: o.Seed = None,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
    output: o.Output = o.Format.text,
) -> None:
    """Measure bias and coverage on data with a known truth."""
    from epimend.simulate.designs import run

    require_other_file(plot, checkpoint)
    settings = o.by_name("--set", setting, _value)
    with connected(scheduler), showing_progress():
        study = run(
            design, runs, analyses=analysis or (), m=m, seed=seed, workers=workers,
            checkpoint=checkpoint, **settings,
        )  # fmt: skip
    if output is o.Format.text:
        echo(repr(study))
    else:
        show_table(study.table(), output)
        tell(study.title)
    if plot is not None:
        study.plot(plot)


def _value(text: str) -> Any:
    """A number, True or False, a pair such as 0.2,0.15, or else a word."""
    try:
        return ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (ValueError, SyntaxError):
        return text
