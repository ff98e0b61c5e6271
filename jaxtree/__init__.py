"""ID3, C4.5, J48 and CART decision trees, and random forests, on JAX."""

from importlib import import_module
from typing import TYPE_CHECKING

# These two must be there before an exit or a fork.
from jaxtree._distributed import heartbeat as _heartbeat  # noqa: F401
from jaxtree._runtime import fork as _fork  # noqa: F401

if TYPE_CHECKING:
    from jaxtree import datasets, reference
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
    from jaxtree._explain import partial_dependence, plot_partial_dependence
    from jaxtree._export import (
        export_graphviz,
        export_html,
        export_onnx,
        export_rules,
        export_sql,
        export_text,
        plot_pruning_path,
        plot_tree,
        view,
    )
    from jaxtree._io.read import read_table

__version__ = "0.2.0"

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
    "partial_dependence",
    "plot_partial_dependence",
    "plot_pruning_path",
    "plot_tree",
    "read_table",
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
    home = "_io.read" if name == "read_table" else home
    home = "_explain" if name.endswith("partial_dependence") else home
    globals()[name] = getattr(import_module(f"jaxtree.{home}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return list(__all__)
