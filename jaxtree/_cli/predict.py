"""jaxtree predict"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._cli.memory import load_model, require_one_output
from jaxtree._cli.messages import UserError, count, note, quoted, writing_to
from jaxtree._cli.model_input import ModelInput, names_of
from jaxtree._cli.output import check_output, write_csv
from jaxtree._cli.reading.column_types import as_text
from jaxtree._cli.reading.header import Wanted
from jaxtree._cli.reading.opening import open_table
from jaxtree._cli.reading.table import Reading, Table
from jaxtree._estimators.base import Model
from jaxtree._runtime.files import replacing


def run_predict(
    model_path: Path,
    path: Path,
    flags: dict[str, Any],
    *,
    proba: bool,
    explain: bool,
    keep: list[str],
    output: Path | None,
) -> None:
    if output is not None:
        check_output(output, [model_path, path], (".csv", ".parquet"))
    as_parquet = output is not None and output.suffix.lower() == ".parquet"
    model, memory = load_model(model_path, flags)
    require_one_output(model, model_path)
    classes = getattr(model, "classes_", None)
    if proba and classes is None:
        raise UserError(f"--proba needs a classifier, and {model_path} is a regressor. Leave it out.")
    added = _added_columns(classes, proba, explain)

    with open_table(
        path, Wanted(names_of(model._schema.columns), memory.target), memory.options, steady=True
    ) as table:
        inputs = ModelInput(table, model._schema.columns, memory)
        kept = list(dict.fromkeys(map(table.find, keep)))
        names = [*(table.names[index] for index in kept), *added]
        _check_distinct(names)
        readings = [*inputs.readings, *(_kept(table, index, as_parquet) for index in kept)]

        def chunks() -> Iterator[pd.DataFrame]:
            for fetched in table.chunks(readings, len(readings) + len(added)):
                X, copied = inputs.frame(fetched), fetched.iloc[:, len(inputs.readings) :]
                answers = _answers(model, X, proba, explain)
                yield pd.DataFrame(dict(enumerate([*(cells for _, cells in copied.items()), *answers])))

        if output is None:
            with writing_to(sys.stdout):
                write_csv(sys.stdout, names, chunks())
        elif as_parquet:
            from jaxtree._cli.parquet_output import write_parquet  # Arrow is slow to import

            with replacing(output) as draft:
                write_parquet(draft, table, kept, added, chunks())
        else:
            with replacing(output) as draft, draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(file, names, chunks())
    inputs.warn_of_differences()
    if output is not None:
        note(f"wrote {count(table.n_rows, 'row')} to {output}.")


def _added_columns(classes: np.ndarray | None, proba: bool, explain: bool) -> dict[str, np.dtype]:
    floats = np.dtype(np.float64)
    added = {"prediction": floats if classes is None else classes.dtype}
    if classes is not None and proba:
        added |= {f"p_{label}": floats for label in classes}
    if classes is not None and explain:
        added["probability"] = floats
    return added | ({"reason": np.dtype(object)} if explain else {})


def _answers(model: Model, X: pd.DataFrame, proba: bool, explain: bool) -> list[np.ndarray]:
    """The values of the added columns."""
    if proba:
        shares = model.predict_proba(X)
        answers = [model.classes_[model._trees[0].choose(shares)], *shares.T]
    else:
        answers = [model.predict(X)]
    if explain:
        answers += [cells.to_numpy() for _, cells in model.explain(X).drop(columns="prediction").items()]
    return answers


def _kept(table: Table, index: int, as_parquet: bool) -> Reading | str:
    """A kept column travels as text, in which no marker counts as missing."""
    if as_parquet and table.types[index] == "INTERVAL":
        return f"c{index}"
    if table.own_kind(index) and "TIMESTAMP" not in table.types[index]:
        return as_text(table, index)  # DuckDB sees only the numbers that it is stored as
    return f"c{index}::VARCHAR"


def _check_distinct(names: list[str]) -> None:
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise UserError(f"The output would have two columns named {quoted(name)}. Leave one out of --keep.")
