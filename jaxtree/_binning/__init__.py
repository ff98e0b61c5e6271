"""Turn a table into small whole numbers, once."""

from .bins import MAX_BINS
from .table import MISSING, BinnedTable, bin_table

__all__ = ["MAX_BINS", "MISSING", "BinnedTable", "bin_table"]
