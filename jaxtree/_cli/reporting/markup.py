"""HTML in which all text is escaped, unless it is marked as HTML already."""

from __future__ import annotations

from html import escape

from jaxtree._runtime.printable import printable


class Markup(str):
    pass


def tag(name: str, *children: str | None, **attributes: object) -> Markup:
    """An attribute's underscores stand for hyphens, and a last one is dropped, as in class_."""
    pairs = (
        f' {key.rstrip("_").replace("_", "-")}="{escape(str(value))}"' for key, value in attributes.items()
    )
    content = (
        child if isinstance(child, Markup) else escape(printable(child)) for child in children if child
    )
    return Markup(f"<{name}{''.join(pairs)}>{''.join(content)}</{name}>")
