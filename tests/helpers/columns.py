"""Short ways to learn the schema of a small table."""

import numpy as np
import pandas as pd

from jaxtree._data.summary import learn_schema
from jaxtree._data.table import read_table

NAN = np.nan


def learn(X, weights=None, categorical_features="from_dtype", max_categories=255, runtime=None):
    """Return the schema and the encoded matrix."""
    return learn_schema(read_table(X), weights, categorical_features, max_categories, runtime)


def one_column(values, **options):
    """Return the column and the encoded values of a table with one column, "x"."""
    schema, matrix = learn(pd.DataFrame({"x": values}), **options)
    return schema.columns[0], matrix[:, 0]


def objects(*values):
    return pd.Series(list(values), dtype=object)


def describe(schema):
    """Return each column's kind and categories."""
    return [(c.kind, None if c.categories is None else c.categories.tolist()) for c in schema.columns]
