"""Fixtures that read a file without a model, and a small table for them. PYTEST_DONT_REWRITE"""

import pandas as pd
import pytest

from jaxtree._io.column_types import infer_reader
from jaxtree._io.formats import open_table
from jaxtree._io.messages import collect_notes
from jaxtree._io.options import ReadOptions
from jaxtree._io.text import ExpectedColumns

PLAIN = "city,size,y\nKöln,1.5,yes\nOslo,,no\nNone,3,yes\n"


EXPECTED = {"city": ["Köln", "Oslo", "None"], "size": [1.5, None, 3.0], "y": ["yes", "no", "yes"]}


def as_list(cells):
    return [None if pd.isna(cell) else cell for cell in cells]


@pytest.fixture
def notes():
    collected = []
    with collect_notes(collected.append):
        yield collected


@pytest.fixture
def read(tmp_path, notes):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_table(path, ExpectedColumns(["y"]), ReadOptions(**options)) as table:
            readers = {name: infer_reader(table, index) for index, name in enumerate(table.names) if name}
            frame = table.frame([reader.sql for reader in readers.values()])
        return {name: as_list(frame[index]) for index, name in enumerate(readers)}

    return read


@pytest.fixture
def column(read):
    return lambda *cells, **options: read("x|y\n" + "".join(f"{cell}|a\n" for cell in cells), **options)["x"]
