"""Reading CSV and other delimited text."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

import chardet
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from epimend.core.errors import counted
from epimend.data.formats.csv_text import unescaped
from epimend.data.formats.grid import Grid, to_frame
from epimend.data.formats.layout import ROWS_SEARCHED, find_header
from epimend.data.formats.reading import Reading

# A data file holds too few letters to tell one regional code page from another.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_SEPARATORS = [",", ";", "\t", "|"]
_CHARACTERS_SNIFFED = 20_000


def load(reading: Reading) -> pd.DataFrame:
    text = _decoded(reading)
    separator = reading.separator or _sniffed_separator(text, reading)
    try:
        top = list(
            islice(_rows(_lines(text), separator), max(ROWS_SEARCHED, reading.header_row or 0))
        )
        at = find_header(top, reading)
        header = top[at]
        first_line = 1 + sum(1 + "".join(row).count("\n") for row in top[: at + 1])
        body = text[sum(map(len, islice(_lines(text), first_line - 1))) :]
        columns = _regular_columns(body, len(header), separator) or _irregular_columns(
            body, header, separator, first_line, reading
        )
    except csv.Error as error:
        raise reading.error(f"{error}. Look for a quotation mark that is not closed.") from error
    header, columns = unescaped(pa.array(header)).to_pylist(), list(map(unescaped, columns))
    _require_right_separator(header, columns, separator, reading)
    presumed = "." if separator == "," else None
    return to_frame(Grid(header, columns, presumed, keeps_empty_records=True), reading)


def _decoded(reading: Reading) -> str:
    raw = reading.path.read_bytes()
    encoding = (
        reading.encoding
        or chardet.detect(raw, max_bytes=len(raw) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    remedy = "Save it as UTF-8, or name its encoding, such as encoding='cp1251'."
    if encoding is None:
        raise reading.error(f"it is not text in a known encoding. {remedy}")
    try:
        text = io.TextIOWrapper(io.BytesIO(raw), encoding).read().removeprefix("\ufeff")
    except UnicodeError as error:
        raise reading.error(f"it is not {encoding} text. {remedy}") from error
    if not (reading.encoding or text.isascii() or encoding.lower().startswith("utf")):
        reading.notes.append(f"The text was read as {encoding}; if it looks wrong, give encoding=.")
    return text


def _sniffed_separator(text: str, reading: Reading) -> str:
    sample = "\n".join(text[:_CHARACTERS_SNIFFED].split("\n")[:ROWS_SEARCHED])
    possible = [separator for separator in _SEPARATORS if separator in sample]
    if not possible and reading.path.suffix.lower() in (".txt", ".dat"):
        return " " if " " in sample.lstrip().partition("\n")[0].strip() else ","
    if possible in ([], [","]):
        return ","
    import clevercsv  # takes longer to load than most files take to read

    dialect = clevercsv.Sniffer().sniff(sample.replace("\0", ""), delimiters=possible)
    return (dialect and dialect.delimiter) or ","


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r".*\n|.+", text))


def _rows(lines: Iterator[str], separator: str, strict: bool = False) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _regular_columns(body: str, width: int, separator: str) -> list[pa.Array] | None:
    """The fast way, for files in which each line is one full row."""
    if width == 1 or separator == " " or ('"' in body and ' "' in body):
        return None
    names = [str(at) for at in range(width)]
    # An unclosed quotation mark in the last row must swallow a line, to be noticed below.
    body += ("" if body.endswith("\n") else "\n") + separator * (width - 1)
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(column_names=names),
            pyarrow.csv.ParseOptions(delimiter=separator),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    if len(table) != body.count("\n") + 1:
        return None
    return [column.combine_chunks()[:-1] for column in table.columns]


def _irregular_columns(
    body: str, header: list[str], separator: str, first_line: int, reading: Reading
) -> list[pa.Array]:
    width = len(header)
    named = max(at for at, name in enumerate(header, start=1) if name.strip())
    rows, lengths, line = [], set(), first_line
    lines = body.split("\n")
    for row in _rows(io.StringIO(body + "\n"), separator):
        joined = "".join(row)
        if "\n" in joined:
            spanned = lines[line - first_line : line - first_line + 1 + joined.count("\n")]
            if _swallows_records(spanned, len(row), separator):
                raise reading.error(
                    f"a quotation mark on line {line} is not closed. Close or delete it."
                )
        if joined.strip():
            lengths.add(len(row))
            # One stray separator moves every later value into the wrong column.
            if len(lengths) > 1 or len(row) < named or "".join(row[width:]).strip():
                raise reading.error(
                    f"line {line} has {counted(len(row), 'cell')}, but there are "
                    f"{counted(named, 'column name')}. Correct that line, or give separator= "
                    "or header_row= if the table was not found correctly."
                )
        if joined.strip() or len(row) > 1 or width == 1:
            rows.append((row + [""] * width)[:width])
        line += 1 + joined.count("\n")
    return [pa.array([row[at] for row in rows], pa.string()) for at in range(width)]


def _swallows_records(spanned: list[str], width: int, separator: str) -> bool:
    """A cell may span lines, but so does everything after a stray quotation mark."""
    try:
        list(_rows((line + "\n" for line in spanned), separator, strict=True))
    except csv.Error:
        return True
    return width > 2 and all(line.count(separator) >= width - 1 for line in spanned)


def _require_right_separator(
    header: list[str], columns: list[pa.Array], separator: str, reading: Reading
) -> None:
    """Commas in both names and numbers can make a semicolon file look comma-separated."""
    if reading.separator:
        return
    for name, cells in zip(header, columns, strict=True):
        for other in set(";\t") & set(name) - {separator}:
            if other == "\t" or pc.all(pc.match_substring(cells, other)).as_py():
                raise reading.error(
                    f"its columns could be separated by {separator!r} or by {other!r}. "
                    f"Say which, such as separator={other!r}."
                )
