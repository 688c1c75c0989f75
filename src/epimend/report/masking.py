"""Hiding labels wherever a report would print or draw them."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from epimend.facts.privacy import WITHHELD, PrivateLabels

_private: ContextVar[re.Pattern[str] | None] = ContextVar("private", default=None)


@contextmanager
def withholding(labels: PrivateLabels) -> Iterator[None]:
    """Within this block ``masked``, through which all of a user's text passes, hides these."""
    token = _private.set(labels.pattern())
    try:
        yield
    finally:
        _private.reset(token)


def masked(text: str) -> str:
    pattern = _private.get()
    return text if pattern is None else pattern.sub(WITHHELD, text)


def is_withheld(text: object) -> bool:
    return WITHHELD in masked(str(text))
