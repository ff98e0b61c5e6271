"""The fitted tree on the host, and its file. It knows nothing of how it was grown."""

from jaxtree._tree.arrays import FRACTIONAL, SplitKind, Tree
from jaxtree._tree.budget import PER_ROW, sample_budget
from jaxtree._tree.check import check_tree
from jaxtree._tree.container import VERSION, is_model_file, refusing_damage, require
from jaxtree._tree.header import write_parameters, write_schema
from jaxtree._tree.model import FittedModel
from jaxtree._tree.model_file import read_model, write_model
from jaxtree._tree.node import FittedTree, Node
from jaxtree._tree.shrinkage import shrunk_values
from jaxtree._tree.user_criterion import AbsentCriterion, Criterion
from jaxtree._tree.walk import DIVIDED, STOPPED, SplitArrays, step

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
    "Node",
    "SplitArrays",
    "SplitKind",
    "Tree",
    "check_tree",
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
