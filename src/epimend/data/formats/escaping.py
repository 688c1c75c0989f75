"""Keeping text such as =SUM(A1) from running as a formula when a CSV file is opened."""

import re

from epimend.data.column import NUMBER

# What `escaped` makes; the group is the original text.
ESCAPED = r"^'('*\s*[=+@-])"

_FORMULA = re.compile(r"'*\s*[=+@-]")


def escaped(text: str) -> str:
    """Put the spreadsheets' own mark for text, an apostrophe, before a would-be formula."""
    # Neither a signed number nor a test result such as ++ can run.
    is_harmless = not text.strip("+-") or re.match(NUMBER, text)
    return "'" + text if _FORMULA.match(text) and not is_harmless else text
