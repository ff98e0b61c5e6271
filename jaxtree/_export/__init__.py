"""A fitted tree as text, rules and pictures. matplotlib is imported only when something is plotted."""

from jaxtree._export.graphviz import export_graphviz
from jaxtree._export.plot import plot_pruning_path, plot_tree
from jaxtree._export.rules import export_rules
from jaxtree._export.text import export_text

__all__ = ["export_graphviz", "export_rules", "export_text", "plot_pruning_path", "plot_tree"]
