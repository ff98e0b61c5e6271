"""From a user's table, target and weights to a schema and a binned table."""

from jaxtree._data.batches.room import require_room
from jaxtree._data.binning.bins import MAX_BINS
from jaxtree._data.binning.encode import placed
from jaxtree._data.binning.stored import SparseBins
from jaxtree._data.binning.streamed import StreamedMatrix
from jaxtree._data.binning.table import MISSING, BinnedTable, bin_table
from jaxtree._data.column import MAX_CATEGORIES, UNSEEN, Column, shortest
from jaxtree._data.dataset import DataOptions, Dataset, read_validation
from jaxtree._data.inference import IDENTIFIER_ROWS, IDENTIFIER_SHARE
from jaxtree._data.joint_targets import apply_class_weight
from jaxtree._data.matrix import Cells, Dense, Matrix, Reader, Sparse, find, host_cells
from jaxtree._data.names import as_name, find_columns, position_of, title_of
from jaxtree._data.outputs import Classes, Outputs, each_output, expect_outputs, side_by_side
from jaxtree._data.schema import Schema
from jaxtree._data.spellings import other_spellings
from jaxtree._data.table import read_table
from jaxtree._data.targets import MAX_CLASSES, match_targets, read_numeric_target, same_labels
from jaxtree._data.values import HOLDS, Category, ColumnKind, Labels, as_category, factorize, read_values
from jaxtree._data.weights import Rows, read_weights, weigh_rows

__all__ = [
    "HOLDS",
    "IDENTIFIER_ROWS",
    "IDENTIFIER_SHARE",
    "MAX_BINS",
    "MAX_CATEGORIES",
    "MAX_CLASSES",
    "MISSING",
    "UNSEEN",
    "BinnedTable",
    "Category",
    "Cells",
    "Classes",
    "Column",
    "ColumnKind",
    "DataOptions",
    "Dataset",
    "Dense",
    "Labels",
    "Matrix",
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
    "bin_table",
    "each_output",
    "expect_outputs",
    "factorize",
    "find",
    "find_columns",
    "host_cells",
    "match_targets",
    "other_spellings",
    "placed",
    "position_of",
    "read_numeric_target",
    "read_table",
    "read_validation",
    "read_values",
    "read_weights",
    "require_room",
    "same_labels",
    "shortest",
    "side_by_side",
    "title_of",
    "weigh_rows",
]
