"""From a user's table, target and weights to a schema and a binned table.

`dataset` is the entry. `table` opens the container and `values` reads a column. `summary` learns the
`schema`, which encodes tables as float matrices, and `binning` turns a matrix into bin indices.
"""

from jaxtree._data.batches import require_room
from jaxtree._data.binning.bins import MAX_BINS
from jaxtree._data.binning.encode import to_backend
from jaxtree._data.binning.sparse import SparseBins
from jaxtree._data.binning.streamed import StreamedMatrix
from jaxtree._data.binning.table import MISSING, BinnedTable
from jaxtree._data.dataset import DataOptions, Dataset, Rows, read_validation
from jaxtree._data.matrix import Dense, FlatMatrix, Matrix, Reader, Sparse, find, flat_matrix
from jaxtree._data.schema import MAX_CATEGORIES, UNSEEN, Column, LeftOut, Schema, other_spellings, shortest
from jaxtree._data.summary import is_identifier, learn_schema
from jaxtree._data.table import as_name, column_title, find_columns, position_of, read_table
from jaxtree._data.targets import (
    MAX_CLASSES,
    Classes,
    Outputs,
    each_output,
    expect_outputs,
    match_targets,
    read_numeric_target,
    same_labels,
    stack_outputs,
)
from jaxtree._data.values import (
    HOLDS,
    Category,
    ColumnKind,
    Labels,
    Numbers,
    as_category,
    factorize,
    read_values,
)
from jaxtree._data.weights import apply_class_weight, read_weights, weigh_rows

__all__ = [
    "HOLDS",
    "MAX_BINS",
    "MAX_CATEGORIES",
    "MAX_CLASSES",
    "MISSING",
    "UNSEEN",
    "BinnedTable",
    "Category",
    "Classes",
    "Column",
    "ColumnKind",
    "DataOptions",
    "Dataset",
    "Dense",
    "FlatMatrix",
    "Labels",
    "LeftOut",
    "Matrix",
    "Numbers",
    "Outputs",
    "Reader",
    "Rows",
    "Schema",
    "Sparse",
    "SparseBins",
    "StreamedMatrix",
    "apply_class_weight",
    "as_category",
    "as_name",
    "column_title",
    "each_output",
    "expect_outputs",
    "factorize",
    "find",
    "find_columns",
    "flat_matrix",
    "is_identifier",
    "learn_schema",
    "match_targets",
    "other_spellings",
    "position_of",
    "read_numeric_target",
    "read_table",
    "read_validation",
    "read_values",
    "read_weights",
    "require_room",
    "same_labels",
    "shortest",
    "stack_outputs",
    "to_backend",
    "weigh_rows",
]
