"""What a user declares about the error in a column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from numbers import Real
from typing import Any

from epimend.core.errors import OptionError

Accuracy = float | tuple[int, int]


@dataclass(frozen=True, kw_only=True)
class Error:
    """What is known about the error in a column. Give one of these.

    Parameters
    ----------
    sd
        The standard deviation of the error, or the name of a column with one for each row.
    reliability
        The share of the recorded values' variance that is not error.
    replicates
        Further columns with repeat measurements, empty where there are none.
    gold
        A column of true values, empty where a row was not validated.
    validation
        With ``gold``: another study's table, which holds that column beside the mismeasured one.
    sensitivity, specificity
        Of a two-valued column: proportions, or counts ``(correct, total)`` from another study.

    Examples
    --------
    >>> import epimend as em
    >>> errors = {"log(cd4)": em.Error(reliability=0.8), "sbp": em.Error(replicates="sbp2")}
    """

    sd: float | str | None = None
    reliability: float | None = None
    replicates: str | Sequence[str] | None = None
    gold: str | None = None
    validation: Any = field(default=None, compare=False, repr=False)
    sensitivity: Accuracy | None = None
    specificity: Accuracy | None = None

    def __post_init__(self) -> None:
        given = {each.name for each in fields(self) if getattr(self, each.name) is not None}
        accuracy = {"sensitivity", "specificity"}
        if "gold" in given:
            given.discard("validation")
        if "validation" in given:
            raise OptionError("validation= needs gold=, its column of true values.")
        if given != accuracy and (len(given) != 1 or given & accuracy):
            raise OptionError(
                "Error takes exactly one of sd=, reliability=, replicates= and gold=, or both "
                "sensitivity= and specificity=."
            )
        sd, reliability = self.sd, self.reliability
        if not (sd is None or isinstance(sd, str) or (isinstance(sd, Real) and 0 <= sd < math.inf)):
            raise OptionError(f"An error SD is a number, zero or more, or a column; not {sd!r}.")
        if not (reliability is None or (isinstance(reliability, Real) and 0 < reliability <= 1)):
            raise OptionError(f"reliability={reliability!r} must lie above 0 and at most at 1.")

    @property
    def replicate_columns(self) -> tuple[str, ...]:
        names = self.replicates or ()
        return (names,) if isinstance(names, str) else tuple(names)

    @property
    def columns(self) -> tuple[str, ...]:
        """The other columns that it reads."""
        gold = self.gold if self.validation is None else None
        named = [name for name in (self.sd, gold) if isinstance(name, str)]
        return (*named, *self.replicate_columns)
