"""Completes a document with its provenance, Methods and references, and writes it."""

import platform
from collections.abc import Callable, Mapping
from importlib import metadata
from pathlib import Path

from epimend.core.errors import OptionError
from epimend.core.files import PathLike, replacing
from epimend.core.version import VERSION
from epimend.facts.fact import paragraph
from epimend.facts.privacy import PrivateLabels
from epimend.facts.references import Bibliography
from epimend.report import cells, html
from epimend.report.document import Block, Document, Paragraph, References, Section, grid
from epimend.report.masking import withholding

LIBRARIES = ("numpy", "scipy", "pandas", "numba", "nutpie")
# By a file's ending. Each takes a title, a subtitle and the sections.
_RENDERERS = {".html": html.rendered, ".htm": html.rendered}


def write_report(
    compose: Callable[[], Document],
    private: PrivateLabels,
    path: PathLike,
    hashes: Mapping[str, str],
) -> None:
    if (render := _RENDERERS.get(Path(path).suffix.lower())) is None:
        raise OptionError(f"Cannot write a report as {str(path)!r}. End its name in .html.")
    with replacing(path) as scratch, withholding(private):
        document = compose()
        sections = [*document.sections, _provenance(document, hashes), *_methods(document)]
        shown = [section for section in sections if section.blocks]
        scratch.write_bytes(render(document.title, document.subtitle, shown))


def _provenance(document: Document, hashes: Mapping[str, str]) -> Section:
    versions = [f"epimend {VERSION}", f"Python {platform.python_version()}"]
    versions += [f"{name} {metadata.version(name)}" for name in LIBRARIES]
    files = {f"SHA-256 of the file {cells.printable(x)}": own for x, own in hashes.items()}
    rows = document.provenance | files | {"Versions": ", ".join(versions)}
    content = cells.Cells([], list(map(list, rows.items())), frozenset({0, 1}))
    return Section("Reproducibility", [grid(content)])


def _methods(document: Document) -> list[Section]:
    cite, texts = Bibliography(), []
    for heading, facts in document.methods:
        if text := paragraph(facts, cite):
            texts.append(f"{heading}. {text}" if heading else text)
    *earlier, last = texts or [""]
    texts = [*earlier, f"{last} All computations used epimend {VERSION}.".lstrip()]
    references: list[Block] = [References(cite.references)] * bool(cite.references)
    return [Section("Methods", list(map(Paragraph, texts))), Section("References", references)]
