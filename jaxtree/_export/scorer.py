"""A model as the exports see it: named inputs, tests that lead to places, and the answers to give."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from sklearn.feature_selection import SelectorMixin

from jaxtree._data import Category, Column, other_spellings
from jaxtree._export.unwrap import Cutoff, unwrap
from jaxtree._predict import Nodes
from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._runtime.namespace import NUMPY
from jaxtree._tree import DIVIDED, STOPPED, FittedTree, SplitArrays, step

_PAIRS_AT_ONCE = 2**18  # of a node and a category


class Input(NamedTuple):
    name: str
    column: Column

    @property
    def is_categorical(self) -> bool:
        return self.column.kind == "category"

    def category_type(self) -> Literal["text", "boolean", "number"]:
        """The one type that a typed engine has to hold the column in."""
        categories = self.column.categories
        types = set(map(type, () if categories is None else categories))
        if str in types and len(types) > 1:
            raise ValueError(
                f"Column {self.name!r} holds both text and numbers, and a column of the export has one "
                "type. Convert it with .astype(str), and fit again."
            )
        return "text" if types <= {str} else "boolean" if types == {bool} else "number"

    def spellings(self) -> dict[Category, int]:
        """The code of each category, and of the other values of its type that `predict` takes for it."""
        own = [value for code in range(self.column.n_codes) for value in self.column.values_of(code)]
        others = [other for value in own for other in other_spellings(value) if type(other) is type(value)]
        codes = self.column.codes_of(own + others)
        return {value: int(code) for value, code in zip(own + others, codes, strict=True) if code >= 0}


class Output(NamedTuple):
    """One target."""

    suffix: str  # of its names in the result; empty for the only one
    columns: list[int]  # of the nodes' values
    tree: FittedTree  # the first, with this output alone
    cutoff: Cutoff | None

    @property
    def classes(self) -> np.ndarray | None:
        return self.tree.classes

    def choose(self, shares: np.ndarray) -> np.ndarray:
        return (self.cutoff or self.tree).choose(shares)

    @property
    def slack(self) -> float:
        """Without a cutoff, the first class wins whose merit is at least the highest times this.

        A class's merit is its share; or with a cost matrix, its expected cost, negated.
        """
        return 1 - TOLERANCE if self.tree.costs is None else 1 + TOLERANCE


class Fork(NamedTuple):
    """Where one test sends a row. A place is a child, or the node itself as `stops` or `divides` tell."""

    column: int
    missing: int
    rest: int  # the place of a number above the threshold, or of a category that is not listed
    threshold: float | None = None  # a number up to it takes the first child
    listed: dict[int, list[int]] | None = None  # for each place, its categories' codes


def divides(place: int) -> bool:
    return place >= int(DIVIDED)


def stops(place: int) -> bool:
    return place >= STOPPED and not divides(place)


@dataclass(frozen=True)
class Scorer:
    trees: list[FittedTree]
    inputs: list[Input]
    outputs: list[Output]

    @classmethod
    def of(cls, wrapped: object) -> Scorer:
        inner = unwrap(wrapped)
        for name, transformer in inner.steps:
            if not isinstance(transformer, SelectorMixin):
                raise ValueError(
                    f"The pipeline's step {name!r} changes the values before the model sees them, and an "
                    "export cannot repeat it. Fit on the plain columns, since a tree needs no scaling, "
                    "encoding or imputing; or export pipeline[-1], and give it transformed columns."
                )
        trees = inner.model._trees
        inputs = list(map(Input, inner.names, trees[0].schema.columns))
        columns = trees[0].outputs.split(np.arange(trees[0].value.shape[1]))
        outputs = [
            Output(f"_{i}" if len(columns) > 1 else "", columns[i].tolist(), tree, inner.cutoff)
            for i, tree in enumerate(trees[0].each_output())
        ]
        return cls(trees, inputs, outputs)

    @cached_property
    def nodes(self) -> Nodes:
        return Nodes(self.trees)

    @cached_property
    def tested(self) -> list[int]:
        """The columns that some node tests."""
        return np.setdiff1d(self.nodes.joined("feature"), [-1]).tolist()

    @cached_property
    def dtype(self) -> np.dtype:
        """Of the matrix in which `predict` compares a table like the training one."""
        numeric = [column for _, column in self.inputs if column.kind != "category" and not column.is_blank]
        return np.dtype(np.float32 if all(column.is_float32 for column in numeric) else np.float64)

    def children(self, node: int) -> range:
        first = int(self.nodes.first_child[node])
        return range(first, first + int(self.nodes.n_children[node]))

    @cached_property
    def forks(self) -> dict[int, Fork]:
        """By node. They are found by asking `predict`'s own rule, so the two cannot disagree."""
        tests, feature = SplitArrays.of(self.trees, np.dtype(np.float64)), self.nodes.joined("feature")
        threshold, forks = self.nodes.joined("threshold"), {}
        for j in self.tested:
            nodes = np.flatnonzero(feature == j)
            if self.inputs[j].is_categorical:
                values = np.r_[np.nan, -1, np.arange(self.inputs[j].column.n_codes)]
                for node, places in _places(tests, nodes, values):
                    missing, rest, known = int(places[0]), int(places[1]), places[2:]
                    listed: dict[int, list[int]] = {}
                    for code in np.flatnonzero(known != rest).tolist():
                        listed.setdefault(int(known[code]), []).append(code)
                    forks[node] = Fork(j, missing, rest, listed=dict(sorted(listed.items())))
            else:
                for node, (missing,) in _places(tests, nodes, np.array([np.nan])):
                    forks[node] = Fork(j, int(missing), self.children(node)[1], float(threshold[node]))
        return dict(sorted(forks.items()))


def _places(tests: SplitArrays, nodes: np.ndarray, values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each node, and where it sends each of the values."""
    for some in np.array_split(nodes, len(nodes) * len(values) // _PAIRS_AT_ONCE + 1):
        places = step(NUMPY, tests, lambda _: values, some[:, None].repeat(len(values), axis=1))
        yield from zip(some.tolist(), np.asarray(places), strict=True)


def unused(name: str, taken: Iterable[str]) -> str:
    """The name, with underscores after it until it is none of those, in any case."""
    folded = {other.casefold() for other in taken}
    while name.casefold() in folded:
        name += "_"
    return name
