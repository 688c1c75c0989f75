"""A caries survey with the shape of the Signal Tandmobiel study, and a known truth.

The design follows Mutsvari, Declerck and Lesaffre (2013); every value is synthetic.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from epimend.core.errors import OptionError
from epimend.core.parallel import resolve_seed, stream
from epimend.simulate.simulated import require_sizes

FORMULA = "caries ~ age + girl + molar + occlusal + (1 | child/tooth) + (1 | examiner)"
ACCURACY_FORMULA = "~ molar + occlusal"
OUTCOME = {"Intercept": -6.1, "age": 0.25, "girl": 0.15, "molar": 1.0, "occlusal": 0.9}
# Sensitivity runs from 0.60 to 0.90, specificity from 0.995 to 0.97.
SENSITIVITY = {"Intercept": 0.4, "molar": 0.8, "occlusal": 1.0}
SPECIFICITY = {"Intercept": 5.3, "molar": -0.8, "occlusal": -1.0}
MOLAR_SHARE = 0.4


@dataclass(frozen=True)
class DentalStudy:
    main: pd.DataFrame  # one row per surface, with the examiner's reading in `caries`
    validation: pd.DataFrame  # other children, with the true state in `benchmark` too
    truth: pd.Series  # by parameter, named as in a result's diagnostics
    true_caries: pd.Series  # of the main rows
    seed: int
    formula: str = FORMULA
    accuracy_formula: str = ACCURACY_FORMULA


def dental(
    children: int = 500,
    teeth: int = 20,
    surfaces: int = 5,
    examiners: int = 16,
    *,
    validation_children: int = 148,
    validation_molar_share: float = 0.7,
    sds: tuple[float, float, float] = (1.5, 1.0, 0.3),
    seed: int | None = None,
) -> DentalStudy:
    """Simulate a main survey, in which about 8% of surfaces are decayed, and its validation.

    Surfaces lie within teeth within children, and each child is seen by one examiner.
    ``sds`` are those of the child, tooth and examiner intercepts. Caries is easier to see on
    molars, which make up 40% of the main survey's teeth and ``validation_molar_share`` of the
    validation study's, so one overall sensitivity does not carry over.

    Parameters
    ----------
    children, teeth, surfaces, examiners
        The sizes of the main survey.
    validation_children, validation_molar_share, sds
        As above.
    seed
        Makes the data repeatable.

    Examples
    --------
    >>> import epimend as em
    >>> survey = em.simulate.dental(20, 4, 2, 2, seed=1)
    """
    require_sizes(children=children, teeth=teeth, surfaces=surfaces)
    require_sizes(validation_children=validation_children, teeth=teeth, surfaces=surfaces)
    require_sizes(examiners=examiners)
    if not 0 <= validation_molar_share <= 1:
        raise OptionError(f"validation_molar_share={validation_molar_share!r} must be 0 to 1.")
    if len(sds) != 3 or min(sds) < 0:
        raise OptionError(f"sds={sds!r} must be three SDs: of child, tooth and examiner.")
    seed = resolve_seed(seed)
    rng = stream(seed)
    main = _survey(_surfaces(children, teeth, surfaces, examiners, MOLAR_SHARE, rng), sds, rng)
    checked = _surfaces(
        validation_children, teeth, surfaces, examiners, validation_molar_share, rng
    )
    checked["child"] += children
    truth = {
        **OUTCOME,
        **{f"sensitivity: {term}": value for term, value in SENSITIVITY.items()},
        **{f"specificity: {term}": value for term, value in SPECIFICITY.items()},
        **dict(zip(["sd(child)", "sd(child:tooth)", "sd(examiner)"], sds, strict=True)),
    }
    true_caries = main.pop("benchmark")
    return DentalStudy(main, _survey(checked, sds, rng), pd.Series(truth), true_caries, seed)


def _surfaces(
    children: int,
    teeth: int,
    surfaces: int,
    examiners: int,
    molar_share: float,
    rng: np.random.Generator,
) -> pd.DataFrame:
    child, tooth, surface = np.indices((children, teeth, surfaces)).reshape(3, -1)
    return pd.DataFrame(
        {
            "child": child + 1,
            "tooth": tooth + 1,
            "surface": surface + 1,
            "examiner": rng.permutation(children)[child] % examiners + 1,
            "age": rng.uniform(6, 8, children).round(2)[child],
            "girl": rng.integers(2, size=children)[child],
            "molar": (tooth < round(molar_share * teeth)).astype(int),
            "occlusal": (surface == 0).astype(int),
        }
    )


def _survey(
    rows: pd.DataFrame, sds: tuple[float, float, float], rng: np.random.Generator
) -> pd.DataFrame:
    def log_odds(coefs: dict[str, float]) -> pd.Series:
        return rows.assign(Intercept=1)[list(coefs)] @ pd.Series(coefs)

    risk = log_odds(OUTCOME)
    for sd, keys in zip(sds, [["child"], ["child", "tooth"], ["examiner"]], strict=True):
        group = rows.groupby(keys).ngroup().to_numpy()
        risk += rng.normal(0, sd, group.max() + 1)[group]
    decayed = rng.random(len(rows)) < special.expit(risk)
    called_decayed = np.where(decayed, log_odds(SENSITIVITY), -log_odds(SPECIFICITY))
    recorded = rng.random(len(rows)) < special.expit(called_decayed)
    return rows.assign(caries=recorded.astype(int), benchmark=decayed.astype(int))
