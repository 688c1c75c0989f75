from dataclasses import asdict
from typing import Annotated

from epimend.cli import options as o
from epimend.cli.findings import Findings, Offers
from epimend.cli.reading import Reading
from epimend.cli.values import by_name, count_or_word

OFFERS = Offers(tables=("performance",), plots=("performance",), report=True)


def command(
    *,
    file: o.File,
    formula: o.FormulaText,
    hide: Annotated[
        o.Texts, o.option("By default, the share that is really missing.", "COLUMN=SHARE")
    ] = None,
    runs: o.Runs = 200,
    m: o.CountOrAuto = "20",
    checkpoint: o.Checkpoint = None,
    modelling: o.Modelling,
    imputing: o.Imputing,
    fitting: o.Fitting,
    pooling: o.Pooling,
    running: o.Running,
    reading: Reading,
) -> Findings:
    """Test an analysis by spoiling your own data.

    Each run resamples the complete rows, hides values, adds the SDs of --error, and analyses them.
    """
    from epimend.simulate.rehearsal import rehearse

    options = asdict(modelling) | asdict(fitting) | asdict(pooling)
    options |= imputing.keywords() | running.keywords()
    shares = by_name("--hide", hide, float) or None
    study = rehearse(
        reading.read(file), formula, hide=shares, runs=runs, m=count_or_word(m),
        checkpoint=checkpoint, **options,
    )  # fmt: skip
    return Findings.of_simulation(study)
