"""Class labels of any type become sorted classes and indices."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from jaxtree._data.targets import learn_classes


@pytest.mark.parametrize(
    "y",
    [
        np.array([5, -3, 5, 300]),
        np.array([255, 0, 255, 7], np.uint8),
        np.array([127, -128, 0, 0], np.int8),
        np.array([2**63 + 1, 2**63, 1, 1], np.uint64),
        np.array([1e18, 0, 2, 2]),
        np.array([2, 0, 2, 1], np.float32),
        np.array([True, False, True, True]),
        np.array(["b", "a", "cc", "a"]),
        np.array(["b", "a", "cc", "a"], object),
    ],
)
def test_classes_keep_their_type(y):
    classes, indices = learn_classes(y, len(y), None)
    assert classes.dtype == y.dtype
    assert_array_equal(classes, np.unique(y))
    assert_array_equal(classes[indices], y)


def test_labels_from_any_library():
    pa, pl = pytest.importorskip("pyarrow"), pytest.importorskip("polars")
    for labels in (["b", "a", "b"], [7, 3, 7], [True, False, True]):
        series = pd.Series(labels)
        forms = [labels, series, series.astype("category"), series.convert_dtypes(), series.astype(object)]
        for y in (*forms, pa.array(labels), pa.chunked_array([labels]), pl.Series(labels)):
            classes, indices = learn_classes(y, 3, None)
            assert classes.tolist() == [labels[1], labels[0]] and indices.tolist() == [1, 0, 1]


def test_many_labels_take_little_memory():
    y = np.arange(2_000_000) % 7 * 3
    tracemalloc.start()
    _, indices = learn_classes(y, len(y), None)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * len(y)
    assert_array_equal(indices, y // 3)
