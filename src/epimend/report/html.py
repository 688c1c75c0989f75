"""A document as one self-contained page."""

from base64 import b64encode
from importlib import resources
from itertools import pairwise

import jinja2
from matplotlib.transforms import Bbox

from epimend.report import cells, style
from epimend.report.document import Section
from epimend.report.masking import masked

DOTS_PER_INCH = 110  # of the few things that an SVG file holds as pixels


def rendered(title: str, subtitle: str, sections: list[Section]) -> bytes:
    environment = jinja2.Environment(
        finalize=lambda value: masked(value) if type(value) is str else value,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = cells.printable
    environment.filters["kind"] = lambda block: type(block).__name__
    environment.filters["sources"] = _sources
    source = resources.files(__package__).joinpath("document.html").read_text(encoding="utf-8")
    page = environment.from_string(source).render(title=title, subtitle=subtitle, sections=sections)
    return page.encode(errors="replace")


def _sources(figure: style.Plot) -> list[str]:
    """One for each printed page. In a data URI nothing can run or clash."""
    width, height = figure.get_size_inches()
    cuts = [0, *figure.page_breaks, height]
    parts = [Bbox([[0, height - end], [width, height - top]]) for top, end in pairwise(cuts)]
    files = [style.rendered(figure, "svg", DOTS_PER_INCH, part) for part in parts]
    return [f"data:image/svg+xml;base64,{b64encode(x).decode()}" for x in files]
