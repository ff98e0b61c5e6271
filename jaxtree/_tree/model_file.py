"""What a model file holds."""

from __future__ import annotations

import numpy as np

from jaxtree._data import Outputs, Schema
from jaxtree._tree import header
from jaxtree._tree.arrays import Tree
from jaxtree._tree.check import DTYPES, LISTED, check_ordered, check_tree
from jaxtree._tree.container import Path, read_container, refusing_damage, require, write_container
from jaxtree._tree.model import FittedModel
from jaxtree._tree.node import FittedTree

_SINCE_VERSION_2 = ("gain", "saw_missing")


def write_model(path: Path, model: FittedModel) -> None:
    trees = [tree.shrunk(0) for tree in model.trees]
    contents = {
        "estimator": model.estimator,
        "parameters": header.write_parameters(model.parameters),
        "columns": header.write_schema(trees[0].schema),
        "classes": header.write_classes(trees[0].classes),
        "class_weights": None if model.class_weights is None else model.class_weights.tolist(),
        "costs": None if trees[0].costs is None else trees[0].costs.tolist(),
        "shrinkage": [tree.shrinkage for tree in model.trees],
        "results": header.write_results(model.results),
        "command_line": model.cli_settings,
    }
    arrays = {"tree_size": np.array([tree.n_nodes for tree in trees], np.int64)}
    for name, dtype in DTYPES.items():
        arrays[name] = np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype, copy=False)
    write_container(path, contents, arrays)


def read_model(path: Path) -> FittedModel:
    contents, arrays = read_container(path)
    with refusing_damage(path):
        schema, classes = header.read_schema(contents["columns"]), header.read_classes(contents["classes"])
        outputs = Outputs(classes, header.read_costs(contents.get("costs"), classes))
        require(isinstance(contents["estimator"], str), "it names no estimator")
        require(isinstance(contents["command_line"], dict | None), "its command-line settings are invalid")
        trees = _split_trees(arrays, schema, outputs)
        strengths = header.read_shrinkage(contents.get("shrinkage"), len(trees))
        return FittedModel(
            contents["estimator"],
            header.read_parameters(contents["parameters"]),
            [tree.shrunk(strength) for tree, strength in zip(trees, strengths, strict=True)],
            header.read_class_weights(contents["class_weights"], outputs),
            header.read_results(contents["results"]),
            contents["command_line"],
        )


def _split_trees(arrays: dict[str, np.ndarray], schema: Schema, outputs: Outputs) -> list[FittedTree]:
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
    names = [name for name in DTYPES if "gain" in arrays or name not in _SINCE_VERSION_2]
    parts = {name: np.split(arrays[name], listed_ends if name in LISTED else ends) for name in names}
    trees, is_ignored = [], np.array([column.is_ignored for column in schema.columns])
    for index, size in enumerate(sizes):
        own = {name: parts[name][index] for name in names}
        tree = Tree(**{name: np.zeros(size, DTYPES[name]) for name in _SINCE_VERSION_2} | own)
        check_tree(tree, schema.n_categories, outputs)
        check_ordered(tree, schema.n_categories, schema.is_ordered)
        require(not is_ignored[tree.feature[~tree.is_leaf]].any(), "a node tests a column that had no values")
        tree = tree if "gain" in own else Tree.without_gains(**own)
        trees.append(FittedTree.of(tree, schema, outputs.classes, outputs.costs))
    return trees
