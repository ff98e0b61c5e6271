"""ID3, C4.5, J48 and CART decision trees, and random forests, on JAX."""

from importlib import import_module
from typing import TYPE_CHECKING

from jaxtree import _fork, _presence  # noqa: F401 (they must be there before a fork or an exit)

if TYPE_CHECKING:
    from jaxtree import datasets, reference
    from jaxtree._estimators import (
        C45Classifier,
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ID3Classifier,
        J48Classifier,
        RandomForestClassifier,
        RandomForestRegressor,
        load,
        split_scores,
    )
    from jaxtree._export import export_graphviz, export_rules, export_text, plot_pruning_path, plot_tree

__all__ = [
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ID3Classifier",
    "J48Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "datasets",
    "export_graphviz",
    "export_rules",
    "export_text",
    "load",
    "plot_pruning_path",
    "plot_tree",
    "reference",
    "split_scores",
]


def __getattr__(name: str) -> object:
    # Names are imported when first used, so that `jaxtree --help` does not wait for JAX.
    if name not in __all__:
        raise AttributeError(f"module 'jaxtree' has no attribute {name!r}")
    if name in ("datasets", "reference"):
        return import_module(f"jaxtree.{name}")
    home = "_export" if name.startswith(("export_", "plot_")) else "_estimators"
    globals()[name] = getattr(import_module(f"jaxtree.{home}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
