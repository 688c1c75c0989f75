"""A simulated data set, with the analysis it was made for and that analysis's true answer."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

Seed = int | np.random.Generator | None


@dataclass(frozen=True)
class Simulated:
    data: pd.DataFrame  # as an analyst would get it
    formula: str
    truth: pd.Series  # by term
    complete: pd.DataFrame  # the same people without gaps or errors
    options: dict[str, Any] = field(default_factory=dict)  # what to tell ``analyze``
