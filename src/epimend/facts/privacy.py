"""The labels that stand for one person or two, which a report must not show."""

import re

from epimend.facts.fact import Fact, Names

WITHHELD = "[withheld]"


class PrivateLabels(Fact):
    """The user's own text, such as a formula or the name of a contrast, can hold them too."""

    spellings: Names  # such as job[mayor]

    def pattern(self) -> re.Pattern[str] | None:
        longest_first = sorted(set(self.spellings), key=len, reverse=True)
        choices = "|".join(map(re.escape, longest_first))
        return re.compile(rf"(?<!\w)(?:{choices})(?![\w.]*\w)") if choices else None
