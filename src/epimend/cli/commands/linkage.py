from typing import Annotated

from typer import Argument

from epimend.analysis.options import LinkageCall
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading
from epimend.core.errors import DataError, counted

OFFERS = Offers(data="The data with a column linkage_weight.")


def command(
    *,
    file: o.File,
    formula: Annotated[str, Argument(metavar="FORMULA", help='Such as "traced ~ age + sex".')],
    options: Annotated[o.Keywords, LinkageCall],
    reading: Reading,
) -> Findings:
    """Add weights for people lost to follow-up."""
    from epimend.analysis.linkage import linkage_weights

    data = reading.read(file)
    weights = linkage_weights(data, formula, **options)
    if weights.name in data:
        raise DataError(f"The data already have a column {weights.name!r}. Rename or remove it.")
    remark = (
        f"{counted((weights == 0).sum(), 'row')} got no weight, and the largest is "
        f"{weights.max():.3g}. Analyse with --weights {weights.name}."
    )
    return Findings(data=data.join(weights), remark=remark)
