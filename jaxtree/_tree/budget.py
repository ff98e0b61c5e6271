"""The most entries that one level may hold, when missing values divide rows into fragments."""

LEAST = 2**22
PER_ROW = 16


def sample_budget(n_rows: int) -> int:
    return max(LEAST, PER_ROW * n_rows)
