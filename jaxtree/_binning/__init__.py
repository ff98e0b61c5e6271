"""Turn a table into small whole numbers, once."""

from .bins import MAX_BINS
from .stored import StoredCodes
from .streamed import StreamedMatrix
from .table import MISSING, BinnedTable, bin_table, most_bins

__all__ = ["MAX_BINS", "MISSING", "BinnedTable", "StoredCodes", "StreamedMatrix", "bin_table", "most_bins"]
