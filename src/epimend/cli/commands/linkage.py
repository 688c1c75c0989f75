from typing import Annotated

from typer import Argument

from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading
from epimend.cli.values import by_name
from epimend.core.errors import DataError, counted

OFFERS = Offers(data="The data with a column linkage_weight.")


def command(
    *,
    file: o.File,
    formula: Annotated[str, Argument(metavar="FORMULA", help='Such as "traced ~ age + sex".')],
    lost: Annotated[str, o.option("A yes-or-no column, or a condition: who was lost.", "COLUMN")],
    kind: o.Kind = None,
    reading: Reading,
) -> Findings:
    """Add weights for people lost to follow-up."""
    from epimend.analysis.linkage import linkage_weights

    data = reading.read(file)
    weights = linkage_weights(data, formula, lost=lost, kinds=by_name("--kind", kind))
    if weights.name in data:
        raise DataError(f"The data already have a column {weights.name!r}. Rename or remove it.")
    remark = (
        f"{counted((weights == 0).sum(), 'row')} got no weight, and the largest is "
        f"{weights.max():.3g}. Analyse with --weights {weights.name}."
    )
    return Findings(data=data.join(weights), remark=remark)
