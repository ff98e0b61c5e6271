"""The fitted tree on the host, and its file. It knows nothing of how the tree was grown."""

from jaxtree._tree.check import check_tree, require
from jaxtree._tree.header import write_parameters, write_schema
from jaxtree._tree.model import FittedModel, FittedTree, HasFittedModel, Node, fitted_model
from jaxtree._tree.model_file import VERSION, is_model_file, read_model, refusing_damage, write_model
from jaxtree._tree.traversal import DIVIDED, PER_ROW, STOPPED, SplitArrays, sample_budget, step
from jaxtree._tree.tree import FRACTIONAL, SplitKind, Tree, shrunk_values
from jaxtree._tree.user_criterion import AbsentCriterion, Criterion

__all__ = [
    "DIVIDED",
    "FRACTIONAL",
    "PER_ROW",
    "STOPPED",
    "VERSION",
    "AbsentCriterion",
    "Criterion",
    "FittedModel",
    "FittedTree",
    "HasFittedModel",
    "Node",
    "SplitArrays",
    "SplitKind",
    "Tree",
    "check_tree",
    "fitted_model",
    "is_model_file",
    "read_model",
    "refusing_damage",
    "require",
    "sample_budget",
    "shrunk_values",
    "step",
    "write_model",
    "write_parameters",
    "write_schema",
]
