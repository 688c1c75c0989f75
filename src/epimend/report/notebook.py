"""Results as HTML fragments."""

from html import escape

from epimend.facts.fact import printed_lines
from epimend.report import cells


def as_html(printout: cells.Printout) -> str:
    tables = [table_html(printout.main, printout.title)]
    tables += [table_html(cells.plain(table), title) for title, table in printout.tables.items()]
    text = "<br>".join(map(escape, printed_lines(printout.facts)))
    # The classes keep notebooks from reading a name such as $x$ as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(tables)}<p>{text}</p></div>'


def table_html(content: cells.Cells, caption: str) -> str:
    header = "".join(f'<th scope="col">{escape(text)}</th>' for text in content.header)
    rows = "".join(
        f'<tr><th scope="row">{escape(name)}</th>'
        + "".join(f"<td>{escape(text)}</td>" for text in texts)
        + "</tr>"
        for name, *texts in content.rows
    )
    return (
        f"<table><caption>{escape(caption)}</caption><thead><tr>{header}</tr></thead>"
        f"<tbody>{rows}</tbody></table>"
    )
