"""The exceptions that users see, and the wording they share."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import SupportsInt


class EpimendError(Exception):
    """A request that epimend cannot answer; the message says what to do next."""


class DataError(EpimendError, ValueError):
    """The data cannot support the requested analysis."""


class FormulaError(EpimendError, ValueError):
    """The formula cannot be read."""


class OptionError(EpimendError, ValueError):
    """An option has a value that makes no sense."""


class ConvergenceError(EpimendError, RuntimeError):
    """An iterative method found no stable answer."""


def listing(items: Iterable[object], most: int = 6) -> str:
    """Name the first few items and count the rest."""
    names = [repr(str(item)) if isinstance(item, str) else str(item) for item in items]
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def joined(words: Iterable[str]) -> str:
    """'a, b and c'."""
    *first, last = [*words] or [""]
    return f"{', '.join(first)} and {last}" if first else last


def counted(count: SupportsInt, noun: str) -> str:
    """'1 row', '1,200 rows'."""
    plural = noun[:-1] + "ies" if noun.endswith("y") else noun + "s"
    return f"{int(count):,} {noun if count == 1 else plural}"


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or else lists the known ones."""
    by_lower_case = {str(item).lower(): str(item) for item in known}
    close = get_close_matches(str(name).lower(), by_lower_case, n=1)
    if close:
        return f"Did you mean {by_lower_case[close[0]]!r}?"
    return f"Choose from {listing(by_lower_case.values(), 12)}."


def require_choice(option: str, value: object, choices: Iterable[str]) -> None:
    choices = list(choices)
    if value not in choices:
        raise OptionError(f"{option}={value!r} is not known. {suggestion(value, choices)}")
