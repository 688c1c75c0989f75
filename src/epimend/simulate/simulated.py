"""A simulated data set, with the analysis it was made for and that analysis's true answer."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from epimend.core.errors import OptionError
from epimend.imputation.options import require_count

Seed = int | np.random.Generator | None

MOST_ROWS = 10_000_000


@dataclass(frozen=True)
class Simulated:
    data: pd.DataFrame  # as an analyst would get it
    formula: str
    truth: pd.Series  # by term
    complete: pd.DataFrame  # the same people without gaps or errors
    options: dict[str, Any] = field(default_factory=dict)  # what to tell ``analyze``


def random_numbers(seed: Seed) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError):
        raise OptionError(f"seed={seed!r} must be a whole number, zero or more.") from None


def require_sizes(**sizes: int) -> None:
    """Counts whose product is the number of rows."""
    for name, size in sizes.items():
        require_count(name, size, MOST_ROWS)
    if math.prod(map(int, sizes.values())) > MOST_ROWS:
        raise OptionError(f"{' times '.join(sizes)} must be at most {MOST_ROWS:,} rows.")
