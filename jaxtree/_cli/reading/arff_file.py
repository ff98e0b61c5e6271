"""Weka's ARFF, which becomes a temporary Parquet file of the declared types."""

from __future__ import annotations

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from jaxtree._cli.messages import UserError, quoted
from jaxtree._cli.reading.parquet_file import read_parquet
from jaxtree._cli.reading.table import Source, Workspace, rows_at_once
from jaxtree._cli.reading.text_file import decoded
from jaxtree._runtime.files import naming_failures

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_BEFORE_COMMENT = re.compile(rf"""(?:{_QUOTED}|[^%])*+""")
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|\w+)\s*(.*)", re.IGNORECASE)
# Dates are declared in Java's codes. Longer codes come first.
_STRPTIME = {
    **{"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d", "d": "%d"},
    **{"HH": "%H", "H": "%H", "hh": "%I", "h": "%I", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"},
    **{"EEEE": "%A", "EEE": "%a", "XXX": "%z", "X": "%z", "Z": "%z"},
}


def read_arff(file: io.BufferedReader, workspace: Workspace) -> Source:
    import arff

    copy, declarations = workspace.scratch / "cells.parquet", _Declarations()
    try:
        with decoded(file, workspace) as lines, naming_failures(copy), copy.open("wb") as out:
            loaded = arff.load(map(declarations.simplify, lines), return_type=arff.DENSE_GEN)
            schema = declarations.schema([kind for _, kind in loaded["attributes"]])
            with parquet.ParquetWriter(out, schema) as writer:
                for rows in _in_batches(loaded["data"], rows_at_once(len(schema))):
                    writer.write_table(declarations.table(rows, schema, workspace.title))
    except (arff.ArffException, ValueError) as error:
        cause = {
            arff.BadNominalValue: "has a value that its attribute does not declare",
            arff.BadNumericalValue: "has text in a numeric attribute. A missing value is written as ?",
            arff.BadDataFormat: "does not have one value for each attribute",
            arff.BadAttributeType: "declares a type other than numeric, string, date or {a,b}",
        }.get(type(error), "is not ARFF. A value with spaces needs quotes, and rows follow a line @data")
        raise UserError(
            f"Line {declarations.n_lines:,} of {workspace.title}, {quoted(declarations.line)}, {cause}."
        ) from None
    return replace(read_parquet(copy, workspace.title), is_declared=True)


def _in_batches(rows: Iterator[list[object]], size: int) -> Iterator[list[list[object]]]:
    while batch := list(islice(rows, size)):
        yield batch


class _Declarations:
    """Keeps what Weka allows and liac-arff does not: dates, any name, tabs, and comments after a line."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.date_formats: dict[int, str] = {}  # by column
        self.n_lines, self.line = 0, ""

    def simplify(self, line: str) -> str:
        self.n_lines, self.line = self.n_lines + 1, line.strip()
        line = re.match(_BEFORE_COMMENT, line)[0].strip() if "%" in line else self.line  # type: ignore[index]
        if line[:9].lower() == "@relation":
            return "@relation table"
        if not (attribute := _ATTRIBUTE.match(line)):
            return line
        name, kind, rest = attribute.groups()
        if kind.lower() == "date":
            self.date_formats[len(self.names)] = _as_strptime(_unquoted(rest)) or "ISO8601"
        self.names.append(_unquoted(name))
        kind = {"date": "string", "integer": "numeric"}.get(kind.lower(), kind)
        return f"@attribute a{len(self.names)} {kind}"

    def schema(self, kinds: list[str | list[str]]) -> pa.Schema:
        types = [pa.float64() if kind in ("NUMERIC", "REAL") else pa.string() for kind in kinds]
        for index, form in self.date_formats.items():
            types[index] = pa.timestamp("us", "UTC" if "%z" in form else None)
        return pa.schema(zip(self.names, types, strict=True))

    def table(self, rows: list[list[object]], schema: pa.Schema, title: str) -> pa.Table:
        columns = list(zip(*rows, strict=True))
        for index, form in self.date_formats.items():
            texts = pd.Series(columns[index], dtype=object)
            columns[index] = dates = pd.to_datetime(texts, format=form, errors="coerce", utc=True)
            if len(odd := texts[texts.notna() & dates.isna()]):
                raise UserError(
                    f"The attribute {quoted(self.names[index])} of {title} has {quoted(odd.iloc[0])}, "
                    "which is not a date in the form that it declares."
                )
        return pa.Table.from_arrays(list(map(pa.array, columns, schema.types)), schema=schema)


def _unquoted(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text[1:-1]) if text.startswith(("'", '"')) else text


def _as_strptime(form: str) -> str:
    return re.sub("|".join(["'([^']*)'", *_STRPTIME]), lambda code: _STRPTIME.get(code[0]) or code[1], form)
