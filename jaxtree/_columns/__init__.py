"""From a user's table, target and weights to the plain arrays that every later stage takes."""

from jaxtree._columns.column import MAX_CATEGORIES, Column
from jaxtree._columns.inference import learn_schema
from jaxtree._columns.schema import Schema
from jaxtree._columns.table import Table, read_table
from jaxtree._columns.targets import MAX_CLASSES, learn_classes, match_classes, read_numeric_target
from jaxtree._columns.weights import read_weights, weigh_classes, weigh_rows

__all__ = [
    "MAX_CATEGORIES",
    "MAX_CLASSES",
    "Column",
    "Schema",
    "Table",
    "learn_classes",
    "learn_schema",
    "match_classes",
    "read_numeric_target",
    "read_table",
    "read_weights",
    "weigh_classes",
    "weigh_rows",
]
