"""Turn a table into small whole numbers, once."""

from .bins import MAX_BINS
from .stored import StoredCodes
from .table import MISSING, BinnedTable, bin_table

__all__ = ["MAX_BINS", "MISSING", "BinnedTable", "StoredCodes", "bin_table"]
