"""Exports of a fitted model: text, rules, pictures, a web page, SQL and ONNX.

Every fit imports this package, so matplotlib, SQLGlot, ONNX and JAX are imported only where they are used.
"""

from jaxtree._export.deploy import export_onnx, export_sql
from jaxtree._export.graphviz import export_graphviz
from jaxtree._export.page import export_html, view
from jaxtree._export.plot import plot_pruning_path, plot_tree
from jaxtree._export.rules import export_rules
from jaxtree._export.text import export_text
from jaxtree._export.tree_view import TreeView, as_marks

__all__ = [
    "TreeView",
    "as_marks",
    "export_graphviz",
    "export_html",
    "export_onnx",
    "export_rules",
    "export_sql",
    "export_text",
    "plot_pruning_path",
    "plot_tree",
    "view",
]
