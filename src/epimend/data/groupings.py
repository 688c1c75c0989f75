"""Whether a column that groups rows holds studies, which may be named, or people and IDs."""

import re

import numpy as np

from epimend.core.arrays import IntArray
from epimend.data.formula import Formula

STUDY_LIKE = re.compile("study|trial|cohort|centre|center|site", re.IGNORECASE)
_PERSON_LIKE = re.compile(
    r"(person|patient|participant|subject|individual|child|(sur|first|last|full)?[ _.]?name)"
    r"[ _.]?(id|no|number|name)?|[ep]?id|patid|nhs.*|mrn|seqn",
    re.IGNORECASE,
)
FEWEST_IDS = 10
FEWEST_SETS, LARGEST_SET = 15, 15
MANY_GROUPS, MOST_ROWS_OF_A_PERSON = 20, 30


def looks_like_ids(levels: int, values: int) -> bool:
    """Whether so many distinct labels among so many values are IDs or free text."""
    return levels > max(FEWEST_IDS, values / 2)


def holds_studies(name: str, *formulas: Formula | None) -> bool:
    """The groups of a random effect may be people, so they are named only if called studies."""
    return bool(STUDY_LIKE.fullmatch(name)) or not any(x and name in x.groups for x in formulas)


def holds_people(name: str, sizes: IntArray) -> bool:
    """By two of: its name, many groups, and small ones. ``sizes`` are the groups' rows."""
    if STUDY_LIKE.fullmatch(name) or len(sizes) <= 2:
        return False
    many, small = len(sizes) > MANY_GROUPS, np.median(sizes) <= MOST_ROWS_OF_A_PERSON
    return bool(_PERSON_LIKE.fullmatch(name)) + many + bool(small) >= 2


def are_small_sets(groups: int, rows: int) -> bool:
    """Whether groups are too many and too small for each to have an intercept of its own."""
    return groups >= FEWEST_SETS and rows < LARGEST_SET * groups
