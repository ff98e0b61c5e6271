"""Every column's score at the root."""

import numpy as np

from .._binning import MISSING, BinnedTable
from .._runtime import Runtime
from .backends import open_backend
from .criteria import GainRatio
from .driver import Growth
from .roots import Sample
from .rules import Rules
from .scorer import NO_TEST, Candidates

_NAMES = ("gain", "intrinsic_value", "gain_ratio", "gini_index", "threshold")


def score_columns(
    table: BinnedTable, targets: np.ndarray, n_classes: int, weights: np.ndarray | None, runtime: Runtime
) -> dict[str, np.ndarray]:
    """Multiway on categories, at the threshold of best gain on numbers. NaN where a column has no test."""
    with runtime.scope():
        backend, root = open_backend(table, runtime, 1, table.has_missing), np.arange(1)
        rules = Rules("gain_ratio", "multiway")
        growth = Growth(table, backend, GainRatio(n_classes), rules, targets, [Sample(weights)])
        batches = growth.finder.lanes.batches(
            growth.level, root, growth.finder.facts(growth.level, root), root, 0
        )
        parts, words = backend.xp.read(([part for batch in batches for part in batch], table.words))
    fields = np.hstack([np.empty((len(Candidates._fields), 0)), *(part.found.candidates for part in parts)])
    slots = np.concatenate([root[:0], *(part.slot for part in parts)])
    has_test = (Candidates(*fields).gain != NO_TEST) & (slots >= 0)
    found, slots = Candidates(*fields[:, has_test]), slots[has_test]
    column, is_numeric = table.column_of_slot[slots], slots < table.n_numeric_slots
    scores = {name: np.full(len(table.n_bins), np.nan) for name in _NAMES}
    scores["gain"][column], scores["intrinsic_value"][column] = found.gain, found.information
    scores["gain_ratio"][column] = found.gain / found.information
    low, high = found.low_code.astype(np.int64), found.high_code.astype(np.int64)
    scores["threshold"][column[is_numeric]] = table.thresholds(
        column[is_numeric], low[is_numeric], high[is_numeric]
    )

    codes = np.asarray(words)[: table.n_rows].view(table.code_type)
    for index, slot in enumerate(slots):
        is_known = codes[:, slot] != MISSING
        branch = (codes[is_known, slot] > low[index] if is_numeric[index] else codes[is_known, slot]).astype(
            np.int64
        )
        cells, own_weights = (
            branch * n_classes + targets[is_known],
            None if weights is None else weights[is_known],
        )
        counts = np.bincount(cells, own_weights, (branch.max() + 1) * n_classes).reshape(-1, n_classes)
        counts = counts[counts.any(axis=1)]
        sizes = counts.sum(axis=1, keepdims=True)
        scores["gini_index"][column[index]] = (counts / sizes * (sizes - counts)).sum() / sizes.sum()
    return scores
