"""Results as text, and progress bars."""

import io
import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from epimend.facts.fact import printed_lines
from epimend.report import cells

_STAND_INS = {"─": "-", "τ": "tau", "χ": "chi", "²": "2", "×": "x", "–": "-", "≤": "<=", "≥": ">="}
_PLAIN_RULE = box.Box(str(box.SIMPLE_HEAD).replace("─", "-"))


def printout_text(printout: cells.Printout) -> str:
    parts = [showable(printout.title), table_text(printout.main)]
    for caption, table in printout.tables.items():
        parts += [showable(caption), table_text(cells.plain(table))]
    return "\n\n".join([*parts, paragraphs(printed_lines(printout.facts))]).rstrip()


def showable(label: str) -> str:
    """In letters that standard output has: redirected on Windows, it has no τ."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    if (text := cells.printable(label)).isascii():
        return text
    letters = (x if x.encode(encoding, "ignore") else _STAND_INS.get(x, x) for x in text)
    return "".join(letters).encode(encoding, "backslashreplace").decode(encoding)


def paragraphs(lines: Iterable[str]) -> str:
    width = min(shutil.get_terminal_size((100, 24)).columns, 100)
    wrapper = textwrap.TextWrapper(width, subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(wrapper.fill(showable(line)) for line in lines)


def table_text(content: cells.Cells) -> str:
    """Never narrowed to the terminal: a cut number would be a wrong one."""
    rule = box.SIMPLE_HEAD if showable("─") == "─" else _PLAIN_RULE
    table = Table(box=rule, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, heading in enumerate(content.header):
        table.add_column(
            Text(showable(heading)), justify="left" if position in content.words else "right"
        )
    for row in content.rows:
        table.add_row(*map(Text, map(showable, row)))
    output = io.StringIO()
    Console(file=output, width=10_000, color_system=None, force_jupyter=False).print(table)
    return "\n".join(line.rstrip() for line in output.getvalue().splitlines())


def progress_bar(items: Iterable[Any], total: int, label: str) -> Iterable[Any]:
    """A bar on standard error, if that is a terminal; it disappears when done."""
    if not sys.stderr.isatty():
        return items
    from rich.markup import escape
    from rich.progress import track

    return track(items, escape(label), total=total, console=Console(stderr=True), transient=True)
