"""What a model file holds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from jaxtree._columns import Schema
from jaxtree._files import header
from jaxtree._files.container import Path, read_container, refusing_damage, require, write_container
from jaxtree._tree.check import DTYPES, LISTED, check_tree
from jaxtree._tree.node import FittedTree


class SavedModel(NamedTuple):
    estimator: str  # the name of its class
    parameters: dict[str, Any]
    trees: list[FittedTree]
    class_weights: np.ndarray | None
    results: dict[str, Any]  # fitted attributes that do not follow from the trees
    cli_settings: dict[str, Any] | None


def write_model(path: Path, model: SavedModel) -> None:
    trees = model.trees
    contents = {
        "estimator": model.estimator,
        "parameters": header.write_parameters(model.parameters),
        "columns": header.write_schema(trees[0].schema),
        "classes": header.write_classes(trees[0].classes),
        "class_weights": None if model.class_weights is None else model.class_weights.tolist(),
        "results": header.write_results(model.results),
        "command_line": model.cli_settings,
    }
    arrays = {"tree_size": np.array([tree.n_nodes for tree in trees], np.int64)}
    for name, dtype in DTYPES.items():
        arrays[name] = np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype, copy=False)
    write_container(path, contents, arrays)


def read_model(path: Path) -> SavedModel:
    contents, arrays = read_container(path)
    with refusing_damage(path):
        schema, classes = header.read_schema(contents["columns"]), header.read_classes(contents["classes"])
        class_weights = contents["class_weights"]
        if class_weights is not None:
            class_weights = np.array([float(weight) for weight in class_weights])
            is_valid = np.isfinite(class_weights).all() and (class_weights >= 0).all()
            require(
                is_valid and classes is not None and len(classes) == len(class_weights),
                "its class weights are invalid",
            )
        require(isinstance(contents["estimator"], str), "it names no estimator")
        require(isinstance(contents["command_line"], dict | None), "its command-line settings are invalid")
        return SavedModel(
            contents["estimator"],
            header.read_parameters(contents["parameters"]),
            _split_trees(arrays, schema, classes),
            class_weights,
            header.read_results(contents["results"]),
            contents["command_line"],
        )


def _split_trees(
    arrays: dict[str, np.ndarray], schema: Schema, classes: np.ndarray | None
) -> list[FittedTree]:
    sizes, n_nodes = arrays["tree_size"], len(arrays["kind"])
    in_range = (
        sizes.dtype.kind == "i"
        and sizes.ndim == 1
        and len(sizes)
        and ((sizes > 0) & (sizes <= n_nodes)).all()
    )
    require(in_range and sizes.sum() == n_nodes, "its trees' sizes do not add up to its nodes")
    ends = np.cumsum(sizes)[:-1]
    require(arrays["n_listed"].shape == (n_nodes,), "n_listed has the wrong shape")
    listed_ends = np.cumsum(arrays["n_listed"], dtype=np.int64)[ends - 1]
    parts = {name: np.split(arrays[name], listed_ends if name in LISTED else ends) for name in DTYPES}
    trees, is_ignored = [], np.array([column.is_ignored for column in schema.columns])
    for index in range(len(sizes)):
        tree = FittedTree(**{name: parts[name][index] for name in DTYPES}, schema=schema, classes=classes)
        check_tree(tree, schema.n_categories, 0 if classes is None else len(classes))
        require(not is_ignored[tree.feature[~tree.is_leaf]].any(), "a node tests a column that had no values")
        trees.append(tree)
    return trees
