"""What commands print and save: results on standard output, all else on standard error."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from epimend.cli.findings import Findings, Part
from epimend.cli.options import SAVED_IMPUTATIONS
from epimend.cli.targets import Target, require_safe
from epimend.core.files import replacing

if TYPE_CHECKING:
    import pandas as pd

Writer = Callable[[Path], Any]


class Format(StrEnum):
    text = "text"
    csv = "csv"
    json = "json"


def tell(message: str) -> None:
    """Control characters, which a file's names could hold, never reach the terminal."""
    safe = "".join(c if c.isprintable() or c == "\n" else " " for c in message)
    typer.echo(safe, err=True)


def printed(findings: Findings, given: Mapping[str, Any]) -> tuple[str, list[str]]:
    """The standard output, and the messages that go beside it."""
    from epimend.data.write import csv_text

    if findings.data is not None:
        return "" if given["output"] else csv_text(_rows(findings.data)), [findings.remark]
    parts = findings.parts
    if given.get("format", Format.text) is Format.text:
        return "\n\n".join(
            filter(None, [*(part.text for part in parts), findings.remark])
        ) + "\n", []
    main = next((part for part in parts if part.kind == findings.main), parts[0])
    table = _table(main, given)
    text = csv_text(table, index=True) if given["format"] is Format.csv else _json_text(table)
    notes = dict.fromkeys(f"Note: {note}" for note in (*parts[0].notes, *main.notes))
    return text, [*notes, *(part.text for part in parts[1:] if part is not main), findings.remark]


def save(
    findings: Findings,
    targets: Sequence[Target],
    given: Mapping[str, Any],
    inputs: Sequence[Path],
    plan: Callable[[Path], str],
) -> list[str]:
    """Write every file or, after a failure, none. Gives a message for any under a new name."""
    files: list[tuple[Path, Writer]] = []
    messages = []
    for target in targets:
        if target.option == "save_plan":
            writers: list[Writer] = [partial(Path.write_bytes, data=plan(target.path).encode())]
        else:
            writers = list(_writers(findings, target, given, inputs))
        paths = target.numbered(len(writers))
        files += zip(paths, writers, strict=True)
        messages += [f"Wrote {', '.join(map(str, paths))}."] * (len(paths) > 1)
    require_safe([path for path, _ in files], inputs)
    with ExitStack() as unfinished:
        for path, write in files:
            write(unfinished.enter_context(replacing(path)))
    return messages


def _writers(
    findings: Findings, target: Target, given: Mapping[str, Any], inputs: Sequence[Path]
) -> Iterator[Writer]:
    from epimend.data.write import write

    if target.option == "report":
        yield partial(findings.report, hashes=_hashes(inputs))
    elif target.option == "output":
        whole = target.path.suffix.lower() == SAVED_IMPUTATIONS
        yield findings.data.save if whole else partial(write, _rows(findings.data))
    elif target.option == "plot":
        from epimend.report import style

        yield from (partial(style.saved, figure) for figure in findings.figures(target.kind))
    else:
        for part in (part for part in findings.parts if part.kind == target.kind):
            yield partial(write, _table(part, given), index=True)


def _table(part: Part, given: Mapping[str, Any]) -> "pd.DataFrame":
    return part.table(given.get("exponentiate", False), given.get("level", 0.95))


def _rows(data: Any) -> "pd.DataFrame":
    return data.long() if hasattr(type(data), "long") else data


def _hashes(inputs: Sequence[Path]) -> dict[str, str]:
    from hashlib import file_digest

    hashes: dict[str, str] = {}
    for path in dict.fromkeys(filter(Path.is_file, inputs)):
        with path.open("rb") as file:
            name = str(path) if path.name in hashes else path.name
            hashes[name] = file_digest(file, "sha256").hexdigest()
    return hashes


def _json_text(table: "pd.DataFrame") -> str:
    from epimend.data.write import with_scale_stated

    # JSON has no word for infinite degrees of freedom, nor for NaN.
    rows = [
        {k: None if isinstance(x, float) and not math.isfinite(x) else x for k, x in row.items()}
        for row in with_scale_stated(table).reset_index().to_dict("records")
    ]
    return json.dumps(rows, indent=2) + "\n"
