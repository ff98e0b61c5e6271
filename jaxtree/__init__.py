"""ID3, C4.5, J48 and CART decision trees, and random forests, on JAX."""

from importlib import import_module
from typing import TYPE_CHECKING

from jaxtree import _fork, _presence  # noqa: F401 (they must be there before a fork or an exit)

if TYPE_CHECKING:
    from jaxtree import datasets, reference
    from jaxtree._deploy import export_onnx, export_sql
    from jaxtree._estimators import (
        C45Classifier,
        Criterion,
        DecisionTreeClassifier,
        DecisionTreeRegressor,
        ExtraTreesClassifier,
        ExtraTreesRegressor,
        ID3Classifier,
        J48Classifier,
        RandomForestClassifier,
        RandomForestRegressor,
        load,
        split_scores,
    )
    from jaxtree._export import (
        export_graphviz,
        export_html,
        export_rules,
        export_text,
        plot_pruning_path,
        plot_tree,
        view,
    )

__all__ = [
    "C45Classifier",
    "Criterion",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "ID3Classifier",
    "J48Classifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "datasets",
    "export_graphviz",
    "export_html",
    "export_onnx",
    "export_rules",
    "export_sql",
    "export_text",
    "load",
    "plot_pruning_path",
    "plot_tree",
    "reference",
    "split_scores",
    "view",
]


def __getattr__(name: str) -> object:
    # Names are imported when first used, so that `jaxtree --help` does not wait for JAX.
    if name not in __all__:
        raise AttributeError(f"module 'jaxtree' has no attribute {name!r}")
    if name in ("datasets", "reference"):
        return import_module(f"jaxtree.{name}")
    home = "_export" if name.startswith(("export_", "plot_", "view")) else "_estimators"
    if name in ("export_onnx", "export_sql"):
        home = "_deploy"
    globals()[name] = getattr(import_module(f"jaxtree.{home}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
