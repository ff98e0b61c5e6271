"""Fitting a table that arrives in batches."""


class FitsBatches:
    pass
