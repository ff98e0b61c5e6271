"""jaxtree predict"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxtree._cli.column_types import as_text
from jaxtree._cli.memory import load_model
from jaxtree._cli.messages import UserError, count, note, quoted, writing_to
from jaxtree._cli.model_input import ModelInput, names_of
from jaxtree._cli.output import check_output, write_csv
from jaxtree._cli.table import Reading, Table, open_table
from jaxtree._files.atomic import replacing
from jaxtree._tree.arrays import first_largest


def run_predict(
    model_path: Path, path: Path, flags: dict[str, Any], *, proba: bool, keep: list[str], output: Path | None
) -> None:
    if output is not None:
        check_output(output, [model_path, path], (".csv", ".parquet"))
    as_parquet = output is not None and output.suffix.lower() == ".parquet"
    model, memory = load_model(model_path, flags)
    classes = getattr(model, "classes_", None)
    if proba and classes is None:
        raise UserError(f"--proba needs a classifier, and {model_path} is a regressor. Leave it out.")
    floats = np.dtype(np.float64)
    added = {"prediction": floats if classes is None else classes.dtype}
    if proba:
        added |= {f"p_{label}": floats for label in model.classes_}

    with open_table(path, names_of(model._schema.columns), memory.options, steady=True) as table:
        inputs = ModelInput(table, model._schema.columns, memory)
        kept = list(dict.fromkeys(map(table.find, keep)))
        names = [*(table.names[index] for index in kept), *added]
        _check_distinct(names)
        readings = [*inputs.readings, *(_kept(table, index, as_parquet) for index in kept)]

        def chunks() -> Iterator[pd.DataFrame]:
            for fetched in table.chunks(readings, len(readings) + len(added)):
                X, copied = inputs.frame(fetched), fetched.iloc[:, len(inputs.readings) :]
                if proba:
                    shares = model.predict_proba(X)
                    answers = [model.classes_[first_largest(shares)], *shares.T]
                else:
                    answers = [model.predict(X)]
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


def _kept(table: Table, index: int, as_parquet: bool) -> Reading | str:
    """A kept column travels as text, in which no marker counts as missing."""
    if as_parquet and table.types[index] == "INTERVAL":
        return f"c{index}"
    if table.parquet is not None and table.parquet.own_kind(index) and "TIMESTAMP" not in table.types[index]:
        return as_text(table, index)  # DuckDB sees only the numbers that it is stored as
    return f"c{index}::VARCHAR"


def _check_distinct(names: list[str]) -> None:
    name, times = Counter(names).most_common(1)[0]
    if times > 1:
        raise UserError(f"The output would have two columns named {quoted(name)}. Leave one out of --keep.")
