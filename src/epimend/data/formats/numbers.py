"""Numbers written as text, with either decimal mark."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from epimend.data.column import NUMBER
from epimend.data.formats.reading import Reading

LARGEST_EXACT_WHOLE = 2**53
# Reads as a decimal or as thousands: 1.234 or 1,234.
AMBIGUOUS = r"^[<>≤≥= ]*[+-]?[1-9]\d{0,2}[.,]\d{3}$"

_OTHER_MARK = {".": ",", ",": "."}
_GROUPING_SPACES = " '’"


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)


def count(cells: pa.Array, pattern: str) -> int:
    return pc.sum(matches(cells, pattern), min_count=0).as_py()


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
    if _holds_any(cells, ".eEiI") or cells.null_count == len(cells):
        return values
    is_long = np.abs(values) >= LARGEST_EXACT_WHOLE
    if not is_long.any():
        return values if cells.null_count else values.astype(np.int64)
    # Long record numbers would be rounded into each other as floats.
    fits = not cells.null_count and np.abs(values).max() < 2.0**63
    return pc.utf8_ltrim(cells, "+").cast(pa.int64()).to_numpy().copy() if fits else None


def equal_any(cells: pa.Array, numbers: list[float]) -> pa.Array:
    """Which cells spell one of these numbers; 099 is an ID, not 99."""
    is_number = pc.and_not(matches(cells, NUMBER), matches(cells, r"^0\d"))
    values = pc.if_else(is_number, cells, None).cast(pa.float64())
    return pc.is_in(values, pa.array(numbers, pa.float64()))


def decimal_marks(
    columns: Mapping[str, pa.Array], presumed: str | None, reading: Reading
) -> dict[str, str]:
    """The decimal mark of each column whose numbers are not spelled plainly.

    ``presumed`` is the mark that the kind of file implies, if it implies one.
    """
    if reading.decimal:
        return dict.fromkeys(columns, reading.decimal)
    if presumed == "." and not any(map(_may_be_grouped, columns.values())):
        return {}
    evidence = {name: _marks_shown(cells) for name, cells in columns.items()}
    numeric = [name for name, cells in columns.items() if _mostly_numbers(cells)]
    in_file = set().union(*(evidence[name] for name in numeric))
    usual = next(iter(in_file)) if len(in_file) == 1 else presumed
    marks = dict.fromkeys(columns, usual or ".")
    for name in numeric:
        # Among decimal points in a comma-separated file, "1,2" is a list of answers.
        if len(evidence[name]) == 1 and not presumed == usual == ".":
            (marks[name],) = evidence[name]
        elif len(evidence[name]) > 1 and presumed != "." and not count(columns[name], AMBIGUOUS):
            marks[name] = ","
        if len(evidence[name]) != 1 or marks[name] not in evidence[name]:
            _require_unambiguous(name, columns[name], usual, in_file, reading)
    return marks


def with_decimal_point(cells: pa.Array, mark: str) -> pa.Array:
    """Respell the cells that are numbers or limits (1.234,5 or <0,5); leave the others."""
    if mark == "." and not _may_be_grouped(cells):
        return cells
    plain = pc.replace_substring(cells, "−", "-")
    plain = pc.replace_substring_regex(
        plain, rf"(\d)[{_OTHER_MARK[mark]}{_GROUPING_SPACES}](\d\d)", r"\1\2"
    )
    is_number = matches(cells, _spelled_with(mark))
    return pc.if_else(is_number, pc.replace_substring(plain, ",", "."), cells)


def _spelled_with(mark: str) -> str:
    thousands = f"[{_OTHER_MARK[mark]}{_GROUPING_SPACES}]"
    whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)"
    return rf"^[<>≤≥= ]*[+−-]?({whole}([{mark}]\d+)?|[{mark}]\d+)([eE][+-]?\d+)?$"


def _may_be_grouped(cells: pa.Array) -> bool:
    return _holds_any(cells, ",−" + _GROUPING_SPACES)


def _holds_any(cells: pa.Array, signs: str) -> bool:
    """Search the column as one string, which is far quicker than matching cell by cell."""
    present = pa.ListArray.from_arrays([0, len(cells) - cells.null_count], cells.drop_null())
    text = pc.binary_join(present, "")[0].as_py()
    return any(sign in text for sign in signs)


def _marks_shown(cells: pa.Array) -> set[str]:
    """The marks that some cell cannot be read without."""
    valid = {mark: matches(cells, _spelled_with(mark)) for mark in _OTHER_MARK}
    return {
        mark
        for mark, other in _OTHER_MARK.items()
        if pc.any(pc.and_not(valid[mark], valid[other])).as_py()
    }


def _mostly_numbers(cells: pa.Array) -> bool:
    numbers = count(cells, "|".join(map(_spelled_with, _OTHER_MARK)))
    return 2 * numbers >= len(cells) - cells.null_count


def _require_unambiguous(
    name: str, cells: pa.Array, usual: str | None, in_file: set[str], reading: Reading
) -> None:
    doubtful = cells.filter(matches(cells, AMBIGUOUS))
    if usual:
        doubtful = doubtful.filter(pc.match_substring(doubtful, _OTHER_MARK[usual]))
    # Among decimal points, 1,234 is thousands. The reverse is unsafe: instruments write 1.234
    # whatever the locale of the spreadsheet that it is pasted into.
    if len(doubtful) and in_file != {"."}:
        raise reading.error(
            f"{doubtful[0].as_py()!r} in column {name!r} could be a decimal or a number in the "
            "thousands. Say which mark the file uses for decimals: decimal='.' or decimal=','."
        )
