"""A model in the form that SQL and ONNX are written from: named inputs, explicit splits, and outputs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from jaxtree._data import UNSEEN, Category, Column, other_spellings
from jaxtree._export.arguments import Cutoff, Unwrapped
from jaxtree._predict import Nodes
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import NUMPY
from jaxtree._tree import DIVIDED, STOPPED, FittedTree, SplitArrays, step

_MAX_CHUNK_PAIRS = 2**18  # (node, category) pairs
_MAX_LISTED_LEVELS = 12  # of an ordered feature; with more, its splits compare ranks


@dataclass(frozen=True)
class FlatModel:
    """A tree or a forest, with the nodes of all its trees numbered in one sequence."""

    trees: list[FittedTree]
    inputs: list[Input]
    outputs: list[Output]
    cli_settings: dict[str, Any] | None  # how the command line read the training file

    @classmethod
    def from_unwrapped(cls, source: Unwrapped) -> FlatModel:
        """Flatten a model. A pipeline's earlier steps may only select columns."""
        trees = source.model.trees
        inputs = list(map(Input, _source_names(source), trees[0].schema.columns))
        columns = trees[0].outputs.split(np.arange(trees[0].value.shape[1]))
        outputs = [
            Output(f"_{i}" if len(columns) > 1 else "", columns[i].tolist(), tree, source.cutoff)
            for i, tree in enumerate(trees[0].each_output())
        ]
        return cls(trees, inputs, outputs, source.model.cli_settings)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.trees)

    @cached_property
    def used_features(self) -> list[int]:
        """The features that some node splits on."""
        return np.setdiff1d(self.nodes.joined("feature"), [-1]).tolist()

    @cached_property
    def dtype(self) -> np.dtype:
        """The precision at which `predict` compares a table like the training one."""
        numeric = [column for _, column in self.inputs if column.kind != "category" and not column.is_blank]
        return np.dtype(np.float32 if all(column.is_float32 for column in numeric) else np.float64)

    @cached_property
    def has_fractional_splits(self) -> bool:
        """Whether some split sends a missing value down every branch."""
        return any(is_fractional(split.if_missing) for split in self.splits.values())

    def named_categories(self, feature: int) -> dict[Category, int]:
        """Return the `spellings` of the categories that some split tells from an unseen one."""
        codes = self._listed_codes.get(feature)
        spellings = self.inputs[feature].spellings()
        return {value: code for value, code in spellings.items() if codes is None or code in codes}

    def is_ranked(self, feature: int) -> bool:
        """Return whether a feature is categorical, but its splits have thresholds on its codes."""
        return self.inputs[feature].is_categorical and feature not in self._listed_codes

    @cached_property
    def _listed_codes(self) -> dict[int, set[int]]:
        codes: dict[int, set[int]] = {}
        for split in self.splits.values():
            if split.listed is not None:
                codes.setdefault(split.feature, set()).update(*split.listed.values())
        return codes

    def children(self, node: int) -> range:
        first = int(self.nodes.first_child[node])
        return range(first, first + int(self.nodes.n_children[node]))

    @cached_property
    def splits(self) -> dict[int, Split]:
        """The split of each internal node, found with `predict`'s own router so that the two agree."""
        arrays, feature = (
            SplitArrays.from_trees(self.trees, np.dtype(np.float64)),
            self.nodes.joined("feature"),
        )
        threshold, splits = self.nodes.joined("threshold"), {}
        for j in self.used_features:
            nodes = np.flatnonzero(feature == j)
            if self.inputs[j].is_categorical:
                splits.update(self._rank_splits(arrays, j, nodes) or self._listed_splits(arrays, j, nodes))
            else:
                for node, (missing,) in _destinations(arrays, nodes, np.array([np.nan])):
                    splits[node] = Split(j, int(missing), self.children(node)[1], float(threshold[node]))
        return dict(sorted(splits.items()))

    def _listed_splits(self, arrays: SplitArrays, j: int, nodes: np.ndarray) -> dict[int, Split]:
        splits, values = {}, np.r_[np.nan, UNSEEN, np.arange(self.inputs[j].column.n_codes)]
        for node, destinations in _destinations(arrays, nodes, values):
            missing, default, known = int(destinations[0]), int(destinations[1]), destinations[2:]
            listed: dict[int, list[int]] = {}
            for code in np.flatnonzero(known != default).tolist():
                listed.setdefault(int(known[code]), []).append(code)
            splits[node] = Split(j, missing, default, listed=dict(sorted(listed.items())))
        return splits

    def _rank_splits(self, arrays: SplitArrays, j: int, nodes: np.ndarray) -> dict[int, Split] | None:
        """Return the splits as thresholds on the codes, if the feature has many levels and they allow it."""
        splits, column = {}, self.inputs[j].column
        if not column.is_ordered or column.n_codes <= _MAX_LISTED_LEVELS:
            return None
        for node, destinations in _destinations(arrays, nodes, np.r_[np.nan, np.arange(column.n_codes)]):
            children, known = self.children(node), destinations[1:]
            n_low = int((known == children[0]).sum())
            if len(children) != 2 or (known[n_low:] != children[1]).any():
                return None
            splits[node] = Split(j, int(destinations[0]), children[1], n_low - 1.0)
        return splits


class Input(NamedTuple):
    """A feature, under the name that the export reads it by."""

    name: str
    column: Column

    @property
    def is_categorical(self) -> bool:
        return self.column.kind == "category"

    def category_type(self) -> Literal["text", "boolean", "number"]:
        """Return the type in which a typed engine holds the feature's categories."""
        categories = self.column.categories
        types = set(map(type, () if categories is None else categories))
        if str in types and len(types) > 1:
            raise ValueError(
                f"Column {self.name!r} holds both text and numbers, and a column of the export has one "
                "type. Convert it with .astype(str), and fit again."
            )
        if not types and self.column.left_out:
            return self.column.left_out
        return "text" if types <= {str} else "boolean" if types == {bool} else "number"

    def spellings(self) -> dict[Category, int]:
        """Return the code of each category, and of each value of its type that `predict` reads as it."""
        known = [value for code in range(self.column.n_codes) for value in self.column.values_of(code)]
        others = [other for value in known for other in other_spellings(value) if type(other) is type(value)]
        codes = self.column.codes_of(known + others)
        return {value: int(code) for value, code in zip(known + others, codes, strict=True) if code >= 0}


class Output(NamedTuple):
    """One output of the model."""

    suffix: str  # of its names in the result; empty for the only one
    columns: list[int]  # of the nodes' values
    tree: FittedTree  # the first, with this output alone
    cutoff: Cutoff | None

    @property
    def classes(self) -> np.ndarray | None:
        return self.tree.classes

    def choose(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of the predicted class, for probabilities [..., class]."""
        return (self.cutoff or self.tree).choose(probabilities)

    @property
    def tie_factor(self) -> float:
        """The first class whose score is at least the highest score times this factor is predicted.

        A class's score is its probability or, with a cost matrix, its negated expected cost.
        """
        return 1 - TOLERANCE if self.tree.costs is None else 1 + TOLERANCE


class Split(NamedTuple):
    """The destinations to which one node sends samples.

    A destination is a child's node id, or the node's own id with a flag: see `is_fractional` and
    `is_stopped`.
    """

    feature: int
    if_missing: int
    default: int  # for a number above the threshold, or a category that is not listed
    threshold: float | None = None  # a number up to it takes the first child
    listed: dict[int, list[int]] | None = None  # the category codes of each destination


def is_fractional(destination: int) -> bool:
    """Return whether the sample goes down every branch, with fractional weights."""
    return destination >= int(DIVIDED)


def is_stopped(destination: int) -> bool:
    """Return whether the sample ends at the split node, which has no branch for its category."""
    return destination >= STOPPED and not is_fractional(destination)


def _destinations(
    arrays: SplitArrays, nodes: np.ndarray, values: np.ndarray
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each node, and the destination to which it sends each of the values."""
    for some in np.array_split(nodes, len(nodes) * len(values) // _MAX_CHUNK_PAIRS + 1):
        destinations = step(NUMPY, arrays, lambda _: values, some[:, None].repeat(len(values), axis=1))
        yield from zip(some.tolist(), np.asarray(destinations), strict=True)


def _source_names(source: Unwrapped) -> list[str]:
    """Return the name that each of the model's features has in the table that a pipeline is given."""
    if not source.steps:
        return source.names
    first = source.steps[0][1]
    for name, transformer in source.steps:
        if not _only_selects(transformer):
            raise ValueError(
                f"The pipeline's step {name!r} changes the values before the model sees them, and an "
                "export cannot repeat it. Fit on the plain columns, since a tree needs no scaling, "
                "encoding or imputing; or export pipeline[-1], and give it transformed columns."
            )
    # A row that holds the columns' own positions shows where each of them ends up.
    names, row = getattr(first, "feature_names_in_", None), np.arange(first.n_features_in_)[None]
    row = row if names is None else pd.DataFrame(row, columns=names)
    for _, transformer in source.steps:
        row = transformer.transform(row)
    found = [f"x{j}" if names is None else str(names[j]) for j in np.asarray(row, int)[0]]
    if repeated := [name for name, count in Counter(found).items() if count > 1]:
        raise ValueError(
            f"The pipeline passes on column {repeated[0]!r} twice. Leave one out, and fit again."
        )
    return found


def _only_selects(transformer: Any) -> bool:
    """Return whether a fitted transformer passes some of its columns on, unchanged."""
    # These are slow to import, and no fit needs them.
    from sklearn.compose import ColumnTransformer
    from sklearn.feature_selection import SelectorMixin
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import FunctionTransformer

    if isinstance(transformer, ColumnTransformer):
        used = transformer.output_indices_
        parts = [part for name, part, _ in transformer.transformers_ if used[name].stop > used[name].start]
        return not transformer.transformer_weights and all(map(_only_selects, parts))
    if isinstance(transformer, Pipeline):
        return all(_only_selects(part) for _, part in transformer.steps)
    if isinstance(transformer, FunctionTransformer):
        return transformer.func is None
    return isinstance(transformer, SelectorMixin) or transformer in ("passthrough", None)


def unique_name(name: str, taken: Iterable[str]) -> str:
    """Append underscores to the name until it differs from all taken ones, ignoring case."""
    folded = {other.casefold() for other in taken}
    while name.casefold() in folded:
        name += "_"
    return name
