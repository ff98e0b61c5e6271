"""A fitted tree as text, rules, pictures and a page. matplotlib is imported only to plot."""

from jaxtree._export.graphviz import export_graphviz
from jaxtree._export.page import export_html, view
from jaxtree._export.plot import plot_pruning_path, plot_tree
from jaxtree._export.rules import export_rules
from jaxtree._export.text import export_text

__all__ = [
    "export_graphviz",
    "export_html",
    "export_rules",
    "export_text",
    "plot_pruning_path",
    "plot_tree",
    "view",
]
