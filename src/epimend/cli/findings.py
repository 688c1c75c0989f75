"""What a command offers, and what it hands back to be printed and saved."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

    from epimend.models.result import Result


@dataclass(frozen=True)
class Offers:
    """The first table and plot are the defaults. One named like an option needs that option."""

    tables: tuple[str, ...] = ()
    plots: tuple[str, ...] = ()
    report: bool = False
    estimates: bool = False  # its tables have ratios and intervals
    data: str = ""  # what --output holds, for a command that makes data


@dataclass(frozen=True)
class Part:
    kind: str
    text: str
    table: Callable[[bool, float], "pd.DataFrame"]  # of --exponentiate and --level
    notes: Sequence[str] = ()  # for when the table stands in for the text
    result: "Result | None" = None  # for a section of the report
    title: str = ""


@dataclass
class Findings:
    parts: list[Part] = field(default_factory=list)
    main: str = ""  # the part that --format prints, if not the first
    plots: dict[str, Callable[[], list[Any]]] = field(default_factory=dict)
    subject: Any = None  # of the report
    data: Any = None  # a data frame or imputations, for --output
    remark: str = ""
    seed: int | None = None

    @classmethod
    def of(cls, result: "Result", seed: int | None = None) -> "Findings":
        part = Part("estimates", repr(result), result.table, result.summary().notes)
        return cls([part], subject=result, seed=seed)

    @classmethod
    def of_simulation(cls, study: Any) -> "Findings":
        part = Part("performance", repr(study), lambda *_: study.table(), [study.title])
        return cls([part], subject=study, seed=study.seed)

    def add(self, kind: str, result: "Result", title: str | None = None) -> None:
        """A further result, with its table, its plot and a section in the report."""
        from epimend.report.subject import as_text

        summary = result.summary()

        def table(exponentiate: bool, level: float) -> "pd.DataFrame":
            return result.table(exponentiate and summary.ratio is not None, level)

        text = as_text(result, self.subject, title)
        self.parts.append(Part(kind, text, table, (), result, title or summary.title))
        earlier = self.plots.get(kind, list)
        self.plots[kind] = lambda: [*earlier(), result.plot()]

    def add_table(
        self, kind: str, title: str, cells: Any, table: Callable[[bool, float], "pd.DataFrame"]
    ) -> None:
        from epimend.report.terminal import table_text

        self.parts.append(Part(kind, f"{title}\n\n{table_text(cells)}", table))

    def add_comparison(self, result: Any) -> None:
        """It holds the main estimates too, so it is what --format prints."""
        from epimend.report.ratios import exponentiated

        def stacked(exponentiate: bool, level: float) -> "pd.DataFrame":
            table = result.compare(level=level).stack("analysis", future_stack=True)
            return exponentiated(table) if exponentiate else table

        table = result.compare()
        text = comparison_text(table, result.summary().ratio)
        self.parts.append(Part("compare", text, stacked, table.attrs["notes"]))
        self.main, self.plots["compare"] = "compare", lambda: [result.plot("comparison")]

    def figures(self, kind: str) -> list[Any]:
        """Any kind that the command did not add is the subject's own."""
        return self.plots[kind]() if kind in self.plots else [self.subject.plot(kind)]

    def report(self, path: Path, hashes: Mapping[str, str]) -> None:
        further = [{part.title: part.result} for part in self.parts if part.result is not None]
        self.subject.report(path, *further, hashes=hashes)


IMPUTATION_PLOTS = ("imputed", "missingness", "convergence", "overimputation")


def comparison_text(table: "pd.DataFrame", ratio: str | None) -> str:
    from epimend.report import cells, terminal

    notes = terminal.paragraphs(f"Note: {note}" for note in table.attrs.get("notes", ()))
    shown = terminal.table_text(cells.comparison(table, ratio))
    return f"{ratio or 'Estimate'} (95% interval) by analysis\n\n{shown}\n\n{notes}".rstrip()
