"""The options for reading a file, and the tables or saved imputations that they give."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from epimend.cli.options import SAVED_IMPUTATIONS, Keywords
from epimend.cli.output import tell
from epimend.core.errors import OptionError, listing, suggestion
from epimend.data.options import ReadCall
from epimend.data.quoting import unquoted
from epimend.imputation.errors import Error

if TYPE_CHECKING:
    import pandas as pd

    from epimend.imputation.imputations import Imputations


@dataclass(frozen=True)
class Reading:
    options: Annotated[Keywords, ReadCall]

    @property
    def sheet(self) -> str | None:
        return self.options["sheet"]

    def read(self, file: Path) -> "pd.DataFrame":
        return self.read_all((file, self.sheet))[0]

    def read_any(self, file: Path) -> Any:
        """A data frame, or saved imputations."""
        if holds_imputations(file) and any(x is not None for x in self.options.values()):
            raise OptionError("Saved imputations take none of the options for reading a file.")
        return load_imputations(file) if holds_imputations(file) else self.read(file)

    def read_all(self, *sources: tuple[Path, str | None]) -> list["pd.DataFrame"]:
        """Files with their sheets. A column's missing code holds in those that have the column."""
        frames = [self._frame(file, sheet) for file, sheet in sources]
        known = [name for frame in frames for name in frame]
        if unknown := [name for name in self._codes()[1] if name not in known]:
            hint = suggestion(unknown[0], known)
            raise OptionError(f"--missing names {listing(unknown)}, which is no column. {hint}")
        return frames

    def read_alike(self, file: Path) -> "pd.DataFrame":
        """A further file, with the same conventions but its own layout."""
        return Reading(self.options | {"header_row": None, "separator": None})._frame(file, None)

    def with_validation(self, options: Keywords, file: Path | None) -> Keywords:
        """The options, in which each gold standard that the file holds is taken from there."""
        if file is None:
            return options
        table, errors = self.read_alike(file), options["errors"] or {}
        held = {x: own for x, own in errors.items() if isinstance(own, Error) and own.gold in table}
        if not held:
            raise OptionError(
                f"--validation needs an --error such as x=gold:true_x, with a column of "
                f"{str(file)!r}: {listing(table.columns, 12)}."
            )
        changed = {key: replace(error, validation=table) for key, error in held.items()}
        return options | {"errors": errors | changed}

    def _codes(self) -> tuple[list[str], dict[str, list[str]]]:
        """Those for all columns, and those by column."""
        texts = self.options["missing"] or ()
        by_column: dict[str, list[str]] = {}
        for name, code in unquoted([text.rsplit("=", 1) for text in texts if "=" in text]):
            by_column.setdefault(name, []).append(code)
        return [text for text in texts if "=" not in text], by_column

    def _frame(self, file: Path, sheet: str | None) -> "pd.DataFrame":
        """Its rows count from 1, as they do in messages and options."""
        from epimend.data.read import read_with

        frame = read_with(replace(ReadCall(file, **self.options), sheet=sheet), *self._codes())
        for note in frame.attrs.pop("notes", ()):
            tell(f"Note: {note}")
        return frame.set_axis(range(1, len(frame) + 1))


def holds_imputations(file: Path) -> bool:
    return file.suffix.lower() == SAVED_IMPUTATIONS


def load_imputations(file: Path) -> "Imputations":
    from epimend.imputation.imputations import Imputations

    return renumbered(Imputations.load(file), first=1)


def renumbered(imputations: "Imputations", first: int) -> "Imputations":
    """Plain row numbers start from 1 on the command line, and from 0 in a saved file."""
    import numpy as np
    import pandas as pd

    n = len(imputations.table)
    if not imputations.table.frame.index.equals(pd.RangeIndex(n) + (1 - first)):
        return imputations
    table = imputations.table.subset(np.arange(n))
    table.frame = table.frame.set_axis(range(first, first + n))
    return replace(imputations, table=table)
