"""The fitted tree on the host, and its file. It knows nothing of how the tree was grown."""

from jaxtree._tree.categories import with_categories_restored, without_unneeded_categories
from jaxtree._tree.check import require
from jaxtree._tree.header import write_parameters
from jaxtree._tree.leaf_targets import LeafTargets
from jaxtree._tree.model import FittedModel, FittedTree, HasFittedModel, Node, count_features, fitted_model
from jaxtree._tree.model_file import is_model_file, read_model, refusing_damage, write_model
from jaxtree._tree.traversal import (
    DIVIDED,
    NODE,
    PER_ROW,
    STOPPED,
    TO_ALL,
    CategoryLists,
    SplitArrays,
    ends_of,
    feature_key,
    sample_budget,
    step,
)
from jaxtree._tree.tree import FRACTIONAL, SplitKind, Tree, shrunk_values
from jaxtree._tree.user_criterion import Criterion

__all__ = [
    "DIVIDED",
    "FRACTIONAL",
    "NODE",
    "PER_ROW",
    "STOPPED",
    "TO_ALL",
    "CategoryLists",
    "Criterion",
    "FittedModel",
    "FittedTree",
    "HasFittedModel",
    "LeafTargets",
    "Node",
    "SplitArrays",
    "SplitKind",
    "Tree",
    "count_features",
    "ends_of",
    "feature_key",
    "fitted_model",
    "is_model_file",
    "read_model",
    "refusing_damage",
    "require",
    "sample_budget",
    "shrunk_values",
    "step",
    "with_categories_restored",
    "without_unneeded_categories",
    "write_model",
    "write_parameters",
]
