"""How an option's value is typed, by the form that its declaration names."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from epimend.cli import values
from epimend.core.errors import OptionError

# By what follows the equals sign, as in COLUMN=LOW:HIGH. Any other value is text.
_VALUES: dict[str, Callable[[str], Any]] = {
    "ERROR": values.error_model,
    "LOW:HIGH": values.interval,
    "A,B": values.split,
    "AMOUNT": float,
    "SHARE": float,
    "SD": float,
}
_SINGLE: dict[str, Any] = {"": bool, "N": int, "X": float, "FILE": Path}


def typed_as(form: str) -> Any:
    """The type that the command's parser gives."""
    repeats = "=" in form or form.endswith("...")
    return list[str] if repeats else _SINGLE.get(form, str)


def value_of(flag: str, form: str, typed: Any) -> Any:
    """What Python's option takes."""
    if typed is None:
        return None
    if form in _READERS:
        return _READERS[form](flag, typed)
    if "=" in form:
        return values.by_name(flag, typed, _VALUES.get(form.partition("=")[2], str))
    return typed


def _count_or_word(flag: str, text: str) -> int | str:
    return values.parsed(flag, text, int) if text.isdecimal() else text


def _cell_priors(flag: str, texts: list[str]) -> dict[tuple[int, str], tuple[float, float]]:
    return {
        (row, name): prior for name, (row, prior) in values.pairs(flag, texts, values.cell_prior)
    }


def _lengths(flag: str, texts: list[str]) -> float | dict[str, float]:
    if len(texts) == 1 and "=" not in texts[0]:
        return values.parsed(flag, texts[0], float)
    return values.by_name(flag, texts, float)


def _expressions(flag: str, texts: list[str]) -> dict[str, str]:
    """They may hold equals signs of their own, so the name ends at the first."""
    return values.by_name(flag, texts, cut=values.at_first_sign)


def _conditions(flag: str, texts: list[str]) -> dict[str, str | bool]:
    return {x: text.lower() == "true" or text for x, text in _expressions(flag, texts).items()}


def _accuracy(flag: str, text: str) -> Any:
    try:
        return text if "~" in text else values.accuracy(text)
    except ValueError:
        raise OptionError(
            f'Cannot read {flag} {text!r}. Give a formula such as "~ molar", a number such as '
            "0.9, or counts such as 45/50."
        ) from None


_READERS: dict[str, Callable[[str, Any], Any]] = {
    "N|auto": _count_or_word,
    "COLUMN=ROW:MEAN:SD": _cell_priors,
    "[MARKER=]LENGTH": _lengths,
    "[COLUMN=]CODE": lambda _, texts: texts,
    "COLUMN=EXPRESSION": _expressions,
    "COLUMN=CONDITION": _conditions,
    "CONDITION|false": lambda _, text: text.strip().lower() != "false" and text,
    "MODEL": _accuracy,
}
