"""What can be printed, plotted and reported. Subclasses only hand over the content."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from epimend.core.errors import OptionError, require_choice
from epimend.core.files import PathLike
from epimend.facts.privacy import PrivateLabels
from epimend.report.cells import Printout
from epimend.report.document import Document

if TYPE_CHECKING:
    from epimend.report.style import Plot

Plots = dict[str, Callable[[], "Plot"]]  # by kind; the first is the default


class Subject(ABC):
    """Dataclass subclasses need ``repr=False`` to keep its printing."""

    @abstractmethod
    def _printout(self) -> Printout: ...

    @abstractmethod
    def _plots(self) -> Plots: ...

    @abstractmethod
    def _document(self) -> Document: ...

    def _private_labels(self) -> Iterable[str]:
        return ()

    def plot(self, kind: PathLike | None = None, path: PathLike | None = None) -> "Plot":
        """Draw a plot, and save it if there is a path.

        Parameters
        ----------
        kind
            Which plot, where there are several; or the path, for the usual one. An analysis has
            "coefficients" and "comparison". It and imputations have "imputed", "missingness",
            "convergence" and "overimputation".
        path
            An SVG, PNG or PDF file.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> figure = result.plot("estimates.svg")
        """
        from epimend.report.style import saved

        if not (plots := self._plots()):
            raise OptionError("This result has no estimates to plot. Use table() instead.")
        if path is None and kind is not None and Path(kind).suffix:
            kind, path = None, kind
        kind = next(iter(plots)) if kind is None else str(kind)
        require_choice("kind", kind, plots)
        return saved(plots[kind](), path)

    def report(self, path: PathLike, *, hashes: Mapping[str, str] | None = None) -> None:
        """Write one self-contained HTML file, with the checks and a Methods paragraph.

        Parameters
        ----------
        path
            Its name ends in .html.
        hashes
            By name, the SHA-256 of any input files to list.

        Examples
        --------
        >>> result.report("report.html")
        """
        self._write(self._document, [], path, hashes)

    def _write(
        self,
        compose: Callable[[], Document],
        others: Iterable["Subject"],
        path: PathLike,
        hashes: Mapping[str, str] | None,
    ) -> None:
        from epimend.report.writing import write_report

        labels = (label for each in (self, *others) for label in each._private_labels())
        write_report(compose, PrivateLabels(tuple(labels)), path, hashes or {})

    def __repr__(self) -> str:
        return as_text(self)

    def _repr_html_(self) -> str:
        from epimend.report.notebook import as_html

        return as_html(self._printout())


def as_text(subject: Subject, after: Subject | None = None, title: str | None = None) -> str:
    """What was said of a subject that this one comes ``after`` is not repeated."""
    from epimend.report.terminal import printout_text

    own, said = subject._printout(), () if after is None else after._printout().facts
    facts = [fact for fact in own.facts if fact not in said]
    return printout_text(replace(own, title=title or own.title, facts=facts))
