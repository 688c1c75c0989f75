"""Quick operations on a column of text cells."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def raw(cells: pa.Array) -> bytes:
    """All the cells' bytes in a row. Those of a cell that was made missing may linger."""
    _, offsets, data = cells.buffers()
    start, end = np.frombuffer(offsets, np.int32)[[cells.offset, cells.offset + len(cells)]]
    return data[start:end].to_pybytes() if end > start else b""


def may_hold(cells: pa.Array, signs: str) -> bool:
    """Search the column as one string, which is far quicker than matching cell by cell."""
    text = raw(cells)
    return any(sign.encode() in text for sign in signs if sign.encode()[:1] in text)


def by_distinct(cells: pa.Array, function: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """``function(cells)``, worked out once for each distinct cell."""
    encoded = cells.dictionary_encode()
    return function(encoded.dictionary).take(encoded.indices)


def matches(cells: pa.Array, pattern: str) -> pa.Array:
    return pc.match_substring_regex(cells, pattern)
