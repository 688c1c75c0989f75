"""Everything a user can say about how to impute."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral, Real
from typing import Any

import numpy as np

from epimend.core.errors import OptionError, require_choice, suggestion
from epimend.imputation.error_model import Error

METHODS = ("auto", "emb", "chained", "compatible")
ACROSS = ("auto", "within", "stratified", "mixed", "mlmi", "two-stage")
MOST_IMPUTATIONS = 10_000
MOST_CYCLES = 100_000

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class Options:
    """See :func:`epimend.impute`."""

    errors: Mapping[str, float | str | Error] = field(default_factory=dict)
    study: str | None = None
    auxiliary: Sequence[str] = ()
    method: str = "auto"
    across: str = "auto"
    cycles: int | None = None
    columns: Sequence[str] = ()
    ignore: Sequence[str] = ()
    kinds: Mapping[str, str] = field(default_factory=dict)
    scales: Mapping[str, str] = field(default_factory=dict)
    bounds: Mapping[str, Range] = field(default_factory=dict)
    limits: Mapping[str, float | Range] = field(default_factory=dict)
    priors: Mapping[tuple[Hashable, str], tuple[float, float]] = field(default_factory=dict)
    models: Mapping[str, str | Callable[..., Any]] = field(default_factory=dict)
    predictors: Mapping[str, Sequence[str]] = field(default_factory=dict)
    ridge: float = 0.0
    survival_time: str = "hazard"
    time: str | None = None
    last_contact: str | None = None
    shifts: Mapping[str, float] = field(default_factory=dict)
    applies: Mapping[str, str | bool] = field(default_factory=dict)
    derived: Mapping[str, str] = field(default_factory=dict)
    mlmi_draw: str = "corrected"

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Check options by name; None stands for the default."""
        defaults = cls()
        known = [each.name for each in fields(cls)]
        chosen: dict[str, Any] = {}
        for name, value in given.items():
            if name not in known:
                raise OptionError(f"There is no option {name!r}. {suggestion(name, known)}")
            if value is None:
                continue
            default = getattr(defaults, name)
            if isinstance(default, dict) and not isinstance(value, Mapping):
                raise OptionError(f"{name}= takes a dict, such as {{'column': ...}}.")
            chosen[name] = as_names(value) if isinstance(default, tuple) else value
        return cls(**chosen)

    def __post_init__(self) -> None:
        require_choice("method", self.method, METHODS)
        require_choice("across", self.across, ACROSS)
        require_choice("survival_time", self.survival_time, ("hazard", "log"))
        require_choice("mlmi_draw", self.mlmi_draw, ("corrected", "published"))
        for key, shift in self.shifts.items():
            if not (isinstance(shift, Real) and -np.inf < shift < np.inf):
                raise OptionError(f"The shift of {key!r} must be a number, not {shift!r}.")
        if self.cycles is not None:
            require_count("cycles", self.cycles, MOST_CYCLES)
        if not (isinstance(self.ridge, Real) and 0 <= self.ridge < np.inf):
            raise OptionError(f"ridge={self.ridge!r} must be a number of rows, zero or more.")

    @property
    def ordinal(self) -> set[str]:
        """The columns that the user declared to be so."""
        return {x for x, word in (*self.kinds.items(), *self.models.items()) if word == "ordinal"}

    @property
    def limit_ranges(self) -> dict[str, tuple[float, float]]:
        """A single number is a lower limit of detection."""
        return {
            name: as_range("limits", name, (limit, None) if isinstance(limit, Real) else limit)
            for name, limit in self.limits.items()
        }


def as_names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def as_range(option: str, name: str, pair: Any) -> tuple[float, float]:
    try:
        low, high = pair
        ends = (-np.inf if low is None else float(low), np.inf if high is None else float(high))
    except (TypeError, ValueError):
        ends = (0, 0)
    if not ends[0] < ends[1]:
        raise OptionError(
            f"{option} for {name!r} must be (low, high) with low below high, and None for an "
            f"open end, not {pair!r}."
        )
    return ends


def require_count(option: str, value: Any, most: int) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or not 1 <= int(value) <= most:
        raise OptionError(f"{option}={value!r} must be a whole number from 1 to {most:,}.")
