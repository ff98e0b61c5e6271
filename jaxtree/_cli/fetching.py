"""From a table's readings to Rows: in memory, or piece by piece if the table is large."""

from __future__ import annotations

import math
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from jaxtree._cli.messages import UserError, count, note, quoted
from jaxtree._cli.progress import tracked
from jaxtree._cli.reading.table import Reading, Table, hold_memory_steady, rows_at_once
from jaxtree._cli.rows import Pieces, Rows, kept_of
from jaxtree._runtime.files import naming_failures

LARGE = 32_000_000  # cells

Finish = Callable[[Iterable[pd.DataFrame]], Iterable[pd.DataFrame]]


def is_large(table: Table, n_columns: int) -> bool:
    return table.n_rows * n_columns > LARGE


def fetch_rows(
    table: Table,
    features: Sequence[Reading],
    finish: Finish,
    target: Reading,
    weight: Reading | None,
    *,
    name: str,
    is_regression: bool,
    in_pieces: bool,
) -> Rows:
    """The rows that have a target, which is called `name`. Those in pieces need the table to stay open.

    `finish` turns the values of the features into the frames that a model takes.
    """
    y, labels = (_quantities(table, target), None) if is_regression else _classes(table, target)
    is_known = ~np.isnan(y) if is_regression else y >= 0
    if not is_known.any():
        raise UserError(
            f"{table.title} has no rows" + (f" with a value of {quoted(name)}." if len(y) else ".")
        )
    if not is_known.all():
        note(f"dropped {count(int((~is_known).sum()), 'row')} of {table.title} with no {quoted(name)}.")
    if is_regression and np.isinf(y).any():
        raise UserError(
            f"The target {quoted(name)} is infinite in data row {np.isinf(y).argmax() + 1:,} of "
            f"{table.title}. Correct it, or give that value to --na."
        )
    weights = None if weight is None else _weights(table, weight, is_known)
    if not in_pieces:
        whole = list(finish(kept_of([table.frame(features)], is_known)))
        return Rows(lambda: whole, False, y[is_known], labels, weights)

    def read() -> Iterable[pd.DataFrame]:
        return finish(kept_of(table.chunks(features, len(features)), is_known))

    hold_memory_steady(table.database)
    pieces = _parsed_once(read, table.scratch) if table.is_text else read
    n_pieces = math.ceil(table.n_rows / rows_at_once(len(features)))
    return Rows(lambda: tracked(pieces(), "Reading", n_pieces), True, y[is_known], labels, weights)


def _quantities(table: Table, reading: Reading) -> np.ndarray:
    return table.frame([reading])[0].to_numpy(np.float64, na_value=np.nan)


def _classes(table: Table, reading: Reading) -> tuple[np.ndarray, np.ndarray]:
    """Each row's index among the labels, or -1; and the labels."""
    code_of: dict[object, int] = {}
    parts = [np.empty(0, np.int8)]
    for chunk in table.chunks([reading], 1):
        codes, values = pd.factorize(chunk[0])
        known = [code_of.setdefault(value, len(code_of)) for value in values.tolist()]
        parts.append(np.array([*known, -1], np.min_scalar_type(-len(code_of) - 1))[codes])
    is_boolean = all(isinstance(label, bool) for label in code_of)
    dtype = np.int64 if reading.kind == "number" else bool if is_boolean else object
    return np.concatenate(parts), np.array(list(code_of), dtype)


def _weights(table: Table, reading: Reading, is_known: np.ndarray) -> np.ndarray:
    weights = _quantities(table, reading)
    if (is_bad := is_known & ~(np.isfinite(weights) & (weights >= 0))).any():
        row = is_bad.argmax()
        found = "missing" if np.isnan(weights[row]) else f"{weights[row]:g}"
        raise UserError(
            f"The weight in data row {row + 1:,} of {table.title} is {found}. "
            "Weights must be finite and 0 or more; 0 leaves a row out."
        )
    if not weights[is_known].any():
        raise UserError(f"All weights in {table.title} are 0. Give some row a positive weight.")
    return weights[is_known]


def _parsed_once(read: Pieces, scratch: Path) -> Pieces:
    """Turning text into numbers takes ten times as long as loading them again from our private folder."""
    kept: list[Path] = []

    def pieces() -> Iterator[pd.DataFrame]:
        if kept:
            yield from (pickle.loads(path.read_bytes()) for path in kept)
            return
        paths = []
        for number, piece in enumerate(read()):
            paths.append(path := scratch / f"piece{number}")
            with naming_failures(path):
                path.write_bytes(pickle.dumps(piece, pickle.HIGHEST_PROTOCOL))
            yield piece
        kept.extend(paths)

    return pieces
