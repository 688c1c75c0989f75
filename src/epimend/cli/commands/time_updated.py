from pathlib import Path
from typing import Annotated

from typer import Argument

from epimend.analysis.options import TimeUpdatedCall
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading
from epimend.core.errors import counted

OFFERS = Offers(data="The (start, stop] rows.")


def command(
    *,
    people: Annotated[Path, Argument(metavar="PEOPLE", help="A file with a row for each person.")],
    visits: Annotated[Path, Argument(metavar="VISITS", help="A file with a row for each visit.")],
    options: Annotated[o.Keywords, TimeUpdatedCall],
    visits_sheet: o.Sheet = None,
    reading: Reading,
) -> Findings:
    """Build (start, stop] rows from visits."""
    from epimend.analysis.time_updated import time_updated

    tables = reading.read_all((people, reading.sheet), (visits, visits_sheet))
    rows, event = time_updated(*tables, **options), options["event"]
    remark = (
        f"{counted(len(rows), 'row')}. Analyse them as Surv(start, stop, "
        f"{event if event in tables[0] else 'event'}), with --cluster {options['id']}"
        f"{' and --competing competing' * bool(options['competing'])}."
    )
    return Findings(data=rows, remark=remark)
