"""What commands print: results on standard output, everything else on standard error."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from epimend.cli.options import Format
from epimend.core.errors import OptionError

if TYPE_CHECKING:
    import pandas as pd

    from epimend.models.result import Result


def tell(message: str) -> None:
    typer.echo(message, err=True)


@contextmanager
def showing_progress() -> Iterator[None]:
    from epimend.core.progress import tracking
    from epimend.report.terminal import progress_bar

    with tracking(progress_bar):
        yield


def show(result: "Result", output: Format, exponentiate: bool = False) -> None:
    if output is Format.text:
        typer.echo(repr(result))
        return
    show_table(result.table(exponentiate), output)
    for note in result.summary().notes:
        tell(f"Note: {note}")


def show_comparison(table: "pd.DataFrame", ratio: str | None, output: Format) -> None:
    """``table`` has (analysis, statistic) columns; as text, it shows the ``ratio`` if any."""
    from epimend.report import cells, terminal

    if output is Format.text:
        typer.echo(f"\n{ratio or 'Estimate'} (95% interval) by analysis\n")
        typer.echo(terminal.table_text(cells.comparison(table, ratio)))
    else:
        show_table(table.stack("analysis", future_stack=True), output)
    for note in table.attrs.get("notes", ()):
        tell(f"Note: {note}")


def show_table(table: "pd.DataFrame", output: Format) -> None:
    from epimend.data.write import csv_text

    if output is Format.csv:
        typer.echo(csv_text(table, index=True), nl=False)
        return
    rows = [
        # JSON has no word for infinite degrees of freedom, nor for NaN.
        {
            key: None if isinstance(x, float) and not math.isfinite(x) else x
            for key, x in row.items()
        }
        for row in table.reset_index().to_dict("records")
    ]
    typer.echo(json.dumps(rows, indent=2))


def require_other_file(output: Path | None, *inputs: Path | None) -> None:
    """Fail before the work is done if ``output`` is an input, or has nowhere to go."""
    if output is None:
        return
    if not output.expanduser().parent.is_dir():
        raise OptionError(f"There is no folder {str(output.parent)!r} to write {output.name!r} in.")
    for source in filter(None, inputs):
        if output.exists() and source.exists() and output.samefile(source):
            raise OptionError(f"{str(output)!r} is the input. Choose another name for the output.")
