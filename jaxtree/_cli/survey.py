"""One pass over the training rows, for what each column holds and for a sample."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._cli.messages import listed
from jaxtree._cli.rows import Rows
from jaxtree._data import Column, ColumnKind, shortest

SAMPLE_CELLS = 2_000_000
SAMPLE_ROWS = (2_000, 50_000)  # the least and the most


@dataclass
class Tally:
    """What a column has held so far."""

    name: str
    kind: ColumnKind
    n_known: int = 0
    n_missing: int = 0
    zone: str | None = None
    categories: set[Any] = field(default_factory=set)
    ends: tuple[Any, ...] = ()  # the least and the greatest, of all other kinds

    def add(self, cells: pd.Series) -> None:
        n_known = int(cells.count())
        self.n_known, self.n_missing = self.n_known + n_known, self.n_missing + len(cells) - n_known
        if self.kind == "datetime" and cells.dt.tz is not None:
            self.zone = str(cells.dt.tz)
        if self.kind == "category":
            self.categories.update(cells.cat.categories.tolist())
        elif n_known:
            ends = (*self.ends, cells.min(), cells.max())
            self.ends = min(ends), max(ends)

    def column(self) -> Column:
        categories = np.array(sorted(self.categories), object) if self.kind == "category" else None
        return Column(self.name, self.kind, False, self.zone, categories, is_blank=not self.n_known)

    def describe_values(self) -> str:
        if not self.n_known:
            return "none"
        if self.kind == "category":
            return listed(sorted(self.categories), most=3)
        if self.kind == "number":
            return " to ".join(_brief(float(str(end))) for end in self.ends)
        return " to ".join(map(str, self.ends)).replace(" 00:00:00", "")


def _brief(number: float) -> str:
    return shortest(number if abs(number) >= 1e8 else float(f"{number:.8g}"))


def survey(rows: Rows, kinds: dict[str, ColumnKind]) -> tuple[list[Tally], pd.DataFrame, np.ndarray]:
    """The columns' tallies; then a random sample of the rows, and its `y`."""
    size = min(len(rows), np.clip(SAMPLE_CELLS // len(kinds), *SAMPLE_ROWS))
    is_drawn = np.zeros(len(rows), bool)
    is_drawn[np.random.default_rng(0).choice(len(rows), size, replace=False)] = True
    tallies, sample = [Tally(name, kind) for name, kind in kinds.items()], []
    for X, span in rows.spans():
        for tally, (_, cells) in zip(tallies, X.items(), strict=True):
            tally.add(cells)
        drawn = X[is_drawn[span]]
        sample.append(drawn.astype({name: object for name, kind in kinds.items() if kind == "category"}))
    return tallies, pd.concat(sample, ignore_index=True), rows.y[is_drawn]
