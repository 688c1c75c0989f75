from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from epimend.cli import options as o
from epimend.cli import values
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading
from epimend.core.errors import counted

OFFERS = Offers(data="The (start, stop] rows.")


def command(
    *,
    people: Annotated[Path, Argument(metavar="PEOPLE", help="A file with a row for each person.")],
    visits: Annotated[Path, Argument(metavar="VISITS", help="A file with a row for each visit.")],
    id: Annotated[str, o.option("Names the person in both files.", "COLUMN")],
    time: Annotated[str, o.option("The time of each visit.", "COLUMN")],
    stop: Annotated[str, o.option("The end of each person's follow-up.", "COLUMN")],
    event: Annotated[str, o.option("A yes-or-no column, or a condition.", "COLUMN")],
    start: Annotated[str | None, o.option("Its beginning, if not zero.", "COLUMN")] = None,
    marker: Annotated[o.Texts, o.option("By default, all that only visits have.", "COLUMN")] = None,
    gap: Annotated[
        o.Texts, o.option("How long a measurement lasts: all, or by marker.", "[MARKER=]LENGTH")
    ] = None,
    kind: o.Kind = None,
    visits_sheet: o.Sheet = None,
    reading: Reading,
) -> Findings:
    """Build (start, stop] rows from visits."""
    from epimend.analysis.time_updated import time_updated

    gaps: Any
    if gap and len(gap) == 1 and "=" not in gap[0]:
        gaps = values.parsed("--gap", gap[0], float)
    else:
        gaps = values.by_name("--gap", gap, float)
    tables = reading.read_all((people, reading.sheet), (visits, visits_sheet))
    rows = time_updated(
        *tables, id=id, time=time, stop=stop, event=event, start=start, markers=marker, gap=gaps,
        kinds=values.by_name("--kind", kind),
    )  # fmt: skip
    remark = (
        f"{counted(len(rows), 'row')}. Analyse them as Surv(start, stop, "
        f"{event if event in tables[0] else 'event'}), with --cluster {id}."
    )
    return Findings(data=rows, remark=remark)
