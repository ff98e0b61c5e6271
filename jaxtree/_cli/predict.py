"""jaxtree predict"""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from jaxtree._cli.memory import load_model
from jaxtree._cli.messages import UserError, count, note, quoted
from jaxtree._cli.model_input import ModelInput, names_of
from jaxtree._cli.output import check_output, write_csv, write_parquet
from jaxtree._cli.table import open_table
from jaxtree._files.atomic import replacing
from jaxtree._tree.arrays import first_largest

_CLASS_TYPES = {"b": "BOOLEAN", "i": "BIGINT", "u": "UBIGINT", "f": "DOUBLE"}  # by NumPy's kind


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
    added = [("prediction", "DOUBLE" if classes is None else _CLASS_TYPES.get(classes.dtype.kind, "VARCHAR"))]
    if proba:
        added += [(f"p_{label}", "DOUBLE") for label in model.classes_]

    with open_table(path, names_of(model._schema.columns), memory.options, steady=True) as table:
        inputs = ModelInput(table, model._schema.columns, memory)
        kept = list(dict.fromkeys(map(table.find, keep)))
        columns = [*((table.names[index], table.types[index]) for index in kept), *added]
        _check_distinct([name for name, _ in columns], as_parquet)
        # Kept columns travel as text, which loses nothing, and Parquet gets their own types back.
        expressions = [*inputs.expressions, *(f"c{index}::VARCHAR" for index in kept)]

        def chunks() -> Iterator[pd.DataFrame]:
            for fetched in table.chunks(expressions, len(expressions) + len(added)):
                X, copied = inputs.frame(fetched), fetched.iloc[:, len(inputs.expressions) :]
                if proba:
                    shares = model.predict_proba(X)
                    answers = [model.classes_[first_largest(shares)], *shares.T]
                else:
                    answers = [model.predict(X)]
                yield pd.DataFrame(dict(enumerate([*(cells for _, cells in copied.items()), *answers])))

        if output is None:
            write_csv(sys.stdout, list(dict(columns)), chunks())
        elif as_parquet:
            with replacing(output) as draft:
                write_parquet(draft, table, dict(columns), chunks())
        else:
            with replacing(output) as draft, draft.open("w", encoding="utf-8", newline="") as file:
                write_csv(file, list(dict(columns)), chunks())
    inputs.warn_of_unseen()
    if output is not None:
        note(f"wrote {count(table.n_rows, 'row')} to {output}.")


def _check_distinct(names: list[str], as_parquet: bool) -> None:
    name, times = Counter(name.lower() if as_parquet else name for name in names).most_common(1)[0]
    if times > 1:
        fix = ", or write CSV if they differ in letter case" if as_parquet else ""
        raise UserError(
            f"The output would have two columns named {quoted(name)}. Leave one out of --keep{fix}."
        )
