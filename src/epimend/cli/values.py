"""The text forms of options' values."""

import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from epimend.core.errors import OptionError
from epimend.data.quoting import unquoted
from epimend.imputation.errors import Error

T = TypeVar("T")


def parsed(option: str, text: str, parse: Callable[[str], T]) -> T:
    try:
        return parse(text)
    except OptionError:
        raise
    except (ValueError, TypeError):
        raise OptionError(f"Cannot read {option} {text!r}; --help shows its form.") from None


def at_last_sign(text: str) -> list[str]:
    return text.rsplit("=", 1)


def at_first_sign(text: str) -> list[str]:
    """Or the first after a name in back-ticks."""
    found = re.fullmatch(r"(\s*`[^`]*`\s*|[^=]*)=(.*)", text, re.DOTALL)
    return list(found.groups()) if found else [text]


def pairs(
    option: str,
    texts: Iterable[str] | None,
    parse: Callable[[str], Any] = str,
    cut: Callable[[str], list[str]] = at_last_sign,
) -> list[tuple[str, Any]]:
    def pair(text: str) -> tuple[str, Any]:
        name, value = (part.strip() for part in cut(text))
        if not (name and value):
            raise ValueError
        return unquoted(name), parse(value)

    return [parsed(option, text, pair) for text in texts or ()]


def by_name(
    option: str,
    texts: Iterable[str] | None,
    parse: Callable[[str], Any] = str,
    cut: Callable[[str], list[str]] = at_last_sign,
) -> dict[str, Any]:
    found = pairs(option, texts, parse, cut)
    if len(dict(found)) < len(found):
        raise OptionError(f"{option} names the same column twice. Give it once.")
    return dict(found)


def parts(text: str) -> list[str]:
    """Semicolons separate these, since terms may hold commas."""
    return split(text, ";")


def split(text: str, separator: str = ",") -> list[str]:
    """A separator within back-ticks belongs to the name."""
    pieces = re.split(f"{separator}(?=(?:[^`]*`[^`]*`)*[^`]*$)", text)
    return [unquoted(piece.strip()) for piece in pieces]


def numbers(text: str) -> list[float]:
    return [float(part) for part in text.split(",")]


def number_or_word(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def accuracy(text: str) -> float | tuple[int, int]:
    """A proportion, or counts written as 95/100."""
    correct, slash, total = text.partition("/")
    return (int(correct), int(total)) if slash else float(text)


def interval(text: str) -> tuple[float | None, float | None]:
    low, _, high = text.partition(":")
    return float(low) if low else None, float(high) if high else None


def cell_prior(text: str) -> tuple[int, tuple[float, float]]:
    row, mean, sd = text.split(":")
    return int(row), (float(mean), float(sd))


def error_model(text: str) -> Any:
    form, colon, value = text.partition(":")
    if not colon:
        return number_or_word(unquoted(text))
    if form in ("sensitivity", "specificity"):
        stated = dict(part.strip().split(":") for part in text.split(","))
        return Error(**{name: accuracy(part) for name, part in stated.items()})  # type: ignore[arg-type]
    parsers: dict[str, Any] = {"reliability": float, "replicates": split}
    return Error(**{form: parsers.get(form, unquoted)(value)})
