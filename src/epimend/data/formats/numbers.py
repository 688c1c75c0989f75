"""Numbers written as text, with either decimal mark."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epimend.data.column import NUMBER
from epimend.data.formats.cells import by_distinct, matches, may_hold
from epimend.data.formats.reading import Reading
from epimend.data.frames import LARGEST_EXACT_WHOLE

# Reads as a decimal or as thousands: 1.234 or 1,234.
AMBIGUOUS = r"^[<>≤≥= ]*[+-]?[1-9]\d{0,2}[.,]\d{3}$"

_OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '’"  # what may stand between thousands, besides the other mark
_NOT_PLAIN = ",−" + _SPACES


def as_numbers(cells: pa.Array) -> np.ndarray | None:
    """The cells' values, or None unless all are plain numbers that would lose no digit."""
    try:
        # A failing cast is slow, so try it on a few cells first.
        cells[:20].cast(pa.float64())
        floats = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    # Cells that sort from "00" up to "0:" begin with a zero and then a digit.
    has_leading_zero = pc.and_(pc.greater_equal(cells, "00"), pc.less(cells, "0:"))
    if pc.is_nan(floats).true_count or has_leading_zero.true_count:
        return None
    values = floats.to_numpy(zero_copy_only=False, writable=True)
    is_long = (np.abs(values) >= LARGEST_EXACT_WHOLE).any()
    if (cells.null_count and not is_long) or may_hold(cells.drop_null(), ".eEiI"):
        return values
    if not is_long:
        return values.astype(np.int64)
    # Long record numbers would be rounded into each other as floats.
    fits = not cells.null_count and np.abs(values).max() < 2.0**63
    return pc.utf8_ltrim(cells, "+").cast(pa.int64()).to_numpy().copy() if fits else None


def equal_any(cells: pa.Array, numbers: list[float]) -> pa.Array:
    """Which cells spell one of these numbers; 099 is an ID, not 99."""

    def equal(distinct: pa.Array) -> pa.Array:
        is_number = pc.and_not(matches(distinct, NUMBER), matches(distinct, r"^0\d"))
        values = pc.if_else(is_number, distinct, None).cast(pa.float64())
        return pa.array(np.isin(values.to_numpy(zero_copy_only=False), numbers))

    return by_distinct(cells, equal)


def decimal_marks(
    columns: Mapping[str, pa.Array], presumed: str | None, reading: Reading
) -> dict[str, str]:
    """The decimal mark of each column whose numbers are not spelled plainly.

    ``presumed`` is the mark that the kind of file implies, if it implies one.
    """
    if reading.decimal:
        return dict.fromkeys(columns, reading.decimal)
    if presumed == "." and not any(map(_has_grouped_number, columns.values())):
        return {}
    evidence = {
        name: shown for name, cells in columns.items() if (shown := _marks_shown(cells)) is not None
    }
    in_file = set().union(*evidence.values())
    usual = next(iter(in_file)) if len(in_file) == 1 else presumed
    marks = dict.fromkeys(columns, usual or ".")
    for name in evidence:
        # Among decimal points in a comma-separated file, "1,2" is a list of answers.
        if len(evidence[name]) == 1 and not presumed == usual == ".":
            (marks[name],) = evidence[name]
        elif len(evidence[name]) > 1 and presumed != "." and not len(_ambiguous(columns[name])):
            marks[name] = ","
        if len(evidence[name]) != 1 or marks[name] not in evidence[name]:
            _require_unambiguous(name, columns[name], usual, in_file, reading)
    return marks


def with_decimal_point(cells: pa.Array, mark: str) -> pa.Array:
    """Respell the cells that are numbers or limits (1.234,5 or <0,5); leave the others."""
    if not may_hold(cells, _NOT_PLAIN + "." * (mark == ",")):
        return cells

    def respelled(distinct: pa.Array) -> pa.Array:
        plain, thousands = pc.replace_substring(distinct, "−", "-"), _OTHER_MARK[mark] + _SPACES
        if may_hold(plain, thousands):
            plain = pc.replace_substring_regex(plain, rf"(\d)[{thousands}](\d\d)", r"\1\2")
        is_number = matches(distinct, _spelled_with(mark))
        return pc.if_else(is_number, pc.replace_substring(plain, ",", "."), distinct)

    return by_distinct(cells, respelled)


def _spelled_with(mark: str) -> str:
    thousands = f"[{_OTHER_MARK[mark]}{_SPACES}]"
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)"
    return rf"^[<>≤≥= ]*[+−-]?({whole}([{mark}]\d+)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _has_grouped_number(cells: pa.Array) -> bool:
    """Whether some number has a comma, a space or a typographic minus."""
    if not may_hold(cells, _NOT_PLAIN):
        return False
    distinct = cells.unique()
    distinct = distinct.filter(matches(distinct, rf"^[<>≤≥= ]*[+-]?[\d.]*[{_NOT_PLAIN}]"))
    return bool(
        len(distinct) and matches(distinct, "|".join(map(_spelled_with, _OTHER_MARK))).true_count
    )


def _marks_shown(cells: pa.Array) -> set[str] | None:
    """The marks that some cell cannot be read without; None unless most cells are numbers."""
    distinct, counts = cells.drop_null().value_counts().flatten()
    valid = {mark: matches(distinct, _spelled_with(mark)) for mark in _OTHER_MARK}
    numbers = counts.filter(pc.or_(*valid.values())).to_numpy().sum()
    if 2 * numbers < len(cells) - cells.null_count:
        return None
    return {x for x, other in _OTHER_MARK.items() if pc.and_not(valid[x], valid[other]).true_count}


def _ambiguous(cells: pa.Array) -> pa.Array:
    distinct = cells.unique() if may_hold(cells, ".,") else cells[:0]
    return distinct.filter(matches(distinct, AMBIGUOUS))


def _require_unambiguous(
    name: str, cells: pa.Array, usual: str | None, in_file: set[str], reading: Reading
) -> None:
    doubtful = _ambiguous(cells)
    if usual:
        doubtful = doubtful.filter(pc.match_substring(doubtful, _OTHER_MARK[usual]))
    # Among decimal points, 1,234 is thousands. The reverse is unsafe: instruments write 1.234
    # whatever the locale of the spreadsheet that it is pasted into.
    if len(doubtful) and in_file != {"."}:
        raise reading.error(
            f"{doubtful[0].as_py()!r} in column {name!r} could be a decimal or a number in the "
            "thousands. Say which mark the file uses for decimals: decimal='.' or decimal=','."
        )
