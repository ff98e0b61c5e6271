"""A tree as one interactive page. The page's markup, style and script are in `web`."""

from __future__ import annotations

import base64
import hashlib
import html
import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.resources import files
from string import Template
from typing import Any

from jaxtree._export.arguments import check_flags, check_size
from jaxtree._export.page_data import page_data
from jaxtree._export.wording import Wording
from jaxtree._runtime.printable import printable

SCRIPTS = ("tree", "predict", "values", "parts", "layout", "camera", "view", "search", "form", "main")


def export_html(
    model: object,
    *,
    feature_names: Iterable[object] | None = None,
    class_names: Iterable[object] | bool | None = None,
    max_depth: int | None = None,
    decimals: int | None = None,
    target_class: object = None,
    missing_notes: bool = False,
    node_ids: bool = False,
    title: str = "Decision tree",
) -> str:
    """Write a page on which to explore a tree and try rows. It needs no network and no other file.

    Parameters
    ----------
    model, feature_names, class_names, decimals, target_class, missing_notes, node_ids
        As in `export_text`.
    max_depth : int, optional
        The tree starts unfolded to this depth; by default, as far as fits. The page always holds all of it.
    title : str

    Returns
    -------
    str
        HTML in plain ASCII, so that it can be saved in any encoding.
    """
    check_flags(node_ids=node_ids)
    wording = Wording(
        model,
        feature_names,
        class_names,
        max_depth,
        decimals,
        target_class=target_class,
        missing_notes=missing_notes,
    )
    data = json.dumps(
        {**page_data(wording), "showsIds": bool(node_ids)}, separators=(",", ":"), allow_nan=False
    )
    style, script = _read("page.css"), "\n".join(_read(f"{name}.js") for name in SCRIPTS)
    page = Template(_read("page.html")).substitute(
        policy=f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}",
        title=html.escape(printable(title)),
        style=style,
        script=script,
        model=data.replace("<", r"\u003c"),  # so that no name can close the element
    )
    return page.encode("ascii", "xmlcharrefreplace").decode()


def view(model: object, *, height: int = 640, **options: Any) -> View:
    """Show `export_html`'s page in a notebook. Make it a cell's last line, or pass it to `display`.

    Parameters
    ----------
    model, **options
        As in `export_html`.
    height : int
        In pixels.
    """
    return View(export_html(model, **options), check_size(height, "height"))


@dataclass(frozen=True)
class View:
    page: str = field(repr=False)
    height: int

    def __repr__(self) -> str:
        return "<an interactive tree: show it in a notebook, or save export_html(model) and open that>"

    def _repr_html_(self) -> str:
        # The sandbox lets the script run, but not reach the notebook.
        return (
            f'<iframe title="Decision tree" sandbox="allow-scripts" width="100%" height="{self.height}" '
            f'style="border: 1px solid #dfe3e8; box-sizing: border-box" srcdoc="{html.escape(self.page)}">'
            "</iframe>"
        )


def _read(name: str) -> str:
    return (files(__package__) / "web" / name).read_text(encoding="utf-8")


def _digest(source: str) -> str:
    """The browser runs the style and the script that have these digests, and loads nothing."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
