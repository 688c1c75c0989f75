from typing import Annotated

from epimend.analysis.options import RehearseCall
from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading

OFFERS = Offers(tables=("performance",), plots=("performance",), report=True)


def command(
    *,
    file: o.File,
    formula: o.FormulaText,
    options: Annotated[o.Keywords, RehearseCall],
    reading: Reading,
) -> Findings:
    """Test an analysis by spoiling your own data.

    Each run resamples the complete rows, hides values, adds the SDs of --error, and analyses them.
    """
    from epimend.simulate.rehearsal import rehearse

    return Findings.of_simulation(rehearse(reading.read(file), formula, **options))
