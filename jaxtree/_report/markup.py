"""HTML elements and tables, in which all text is escaped."""

from __future__ import annotations

from html import escape

from jaxtree._runtime.messages import printable


class Markup(str):
    """Text that is HTML already, and is not escaped again."""


def tag(name: str, *children: str | None, **attributes: object) -> Markup:
    """Return an element, with all text escaped unless it is `Markup`.

    In an attribute's name an underscore stands for a hyphen, and a last one is dropped, as in class_.
    """
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{escape(printable(value))}"'
        for key, value in attributes.items()
    )
    content = (
        child if isinstance(child, Markup) else escape(printable(child)) for child in children if child
    )
    return Markup(f"<{name}{''.join(pairs)}>{''.join(content)}</{name}>")


def table(cells: list[list[str]], sides: str, style: str = "") -> Markup:
    """Return a table whose first row is its heading. `sides` aligns each column: < is left and > is right.

    In the style "wide", a narrow screen shows each row as a paragraph, with the headings beside the values.
    """
    heading, kinds = cells[0], ["number" if side == ">" else "text" for side in sides]

    def row(name: str, texts: list[str]) -> Markup:
        columns = zip(texts, kinds, heading, strict=True)
        return tag("tr", *(tag(name, text, class_=kind, data_heading=title) for text, kind, title in columns))

    head, body = tag("thead", row("th", heading)), tag("tbody", *(row("td", texts) for texts in cells[1:]))
    return tag("table", head, body, class_=style)


def titled_table(cells: list[list[str]]) -> Markup:
    """Return a wide table of figures whose first column is long, and so has a line of its own in each row."""
    heading = cells[0][1:]

    def row(title: str, *texts: str) -> Markup:
        pairs = zip(texts, heading, strict=True)
        figures = (tag("td", text, class_="number", data_heading=name) for text, name in pairs)
        line = tag("th", title, colspan=len(heading), scope="rowgroup")
        return tag("tbody", tag("tr", line), tag("tr", *figures))

    head = tag("thead", tag("tr", *(tag("th", name, class_="number") for name in heading)))
    return tag("table", head, *(row(*texts) for texts in cells[1:]), class_="wide titled")


def aside(text: str | None) -> Markup | None:
    """Return a remark in small print, or None without one."""
    return tag("p", text, class_="aside") if text else None
