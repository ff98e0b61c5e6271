"""The categories that a saved model needs. The others may be names or addresses, so they are left out.

A category that is left out keeps its index, so no tree changes. Prediction reads it as an unseen one.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jaxtree._data import Column, LeftOut, Schema, other_spellings
from jaxtree._tree.model import FittedTree
from jaxtree._tree.tree import SplitKind


def without_unneeded_categories(trees: Sequence[FittedTree]) -> list[FittedTree]:
    """Return the trees with a schema that lacks the categories that no split names or needs."""
    schema = trees[0].schema
    if not schema.n_categories.any():
        return list(trees)
    starts = np.cumsum(schema.n_categories) - schema.n_categories
    is_named, is_routed = np.zeros((2, schema.n_categories.sum()), bool)
    for tree in trees:
        node = np.arange(tree.n_nodes).repeat(tree.n_listed)
        code, kind = starts[tree.feature[node]] + tree.listed_category, tree.kind[node]
        is_rest = (kind == SplitKind.ONE_VS_REST) & (tree.listed_branch == 1)
        is_as_missing = (kind == SplitKind.SUBSET) & (tree.listed_branch == tree.missing_branch[node])
        is_named[code[~is_rest]] = True
        is_routed[code[~is_rest & ~is_as_missing]] = True  # it goes elsewhere than an unseen category
    columns = map(_leave_out, schema.columns, np.split(is_named, starts[1:]), np.split(is_routed, starts[1:]))
    smaller = replace(schema, columns=tuple(columns))
    return [replace(tree, schema=smaller) for tree in trees]


def _leave_out(column: Column, is_named: np.ndarray, is_routed: np.ndarray) -> Column:
    """Return the column with the categories that are needed. The masks are indexed by code."""
    if column.categories is None or all(isinstance(value, bool) for value in column.categories):
        return column
    # A split shows how many rare categories it takes, and not their names.
    is_kept = np.where(np.bincount(column.all_codes) > 1, is_routed, is_named)[column.codes]
    if is_kept.all():
        return column
    held: LeftOut = "text" if isinstance(column.categories[-1], str) else "number"
    if not is_named.any():
        return Column(column.name, "category", categories=np.empty(0, object), left_out=held)
    # Once unseen, a category would be taken for a kept one that is another spelling of it.
    spellings = {other for value in column.categories[is_kept] for other in (value, *other_spellings(value))}
    is_kept |= [not spellings.isdisjoint((value, *other_spellings(value))) for value in column.categories]
    is_left_out = np.ones(len(column.all_codes), bool)
    is_left_out[column.indices[is_kept]] = False
    return replace(column, categories=column.categories[is_kept], is_left_out=is_left_out, left_out=held)


def with_categories_restored(schema: Schema, found: Schema) -> Schema:
    """Return a saved model's schema, with the categories that it left out taken from training data.

    `found` is the schema of that data. A column whose categories differ from the model's stays as it is.
    """
    return replace(schema, columns=tuple(map(_restore, schema.columns, found.columns)))


def _restore(column: Column, found: Column) -> Column:
    if column.left_out is None or column.categories is None or found.categories is None:
        return column
    is_same = column.is_ignored or (
        np.array_equal(column.all_codes, found.all_codes)
        and column.categories.tolist() == found.categories[column.indices].tolist()
    )
    return replace(found, name=column.name) if is_same else column
