"""`export_onnx`, in onnxruntime."""

import sys

import numpy as np
import pandas as pd
import pytest

from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, export_onnx
from tests.helpers.export_cases import (
    MODELS,
    answers,
    assert_predicts,
    chain,
    fitted,
    sparse_fitted,
    with_threshold,
)

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def run(model, X, **options):
    exported = export_onnx(model, **options)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported.SerializeToString())
    assert [given.name for given in session.get_inputs()] == list(X)
    feed = {given.name: _as_input(X[given.name], given.type) for given in session.get_inputs()}
    return dict(zip((output.name for output in session.get_outputs()), session.run(None, feed), strict=True))


def _as_input(column, onnx_type):
    if onnx_type == "tensor(string)":
        return column.to_numpy(object)
    if column.dtype.kind == "M":
        column = column - pd.Timestamp(0, tz=column.dt.tz).as_unit("s")
    if column.dtype.kind == "m":
        column = column / pd.Timedelta(1, "us")
    return column.to_numpy(float, na_value=np.nan)


def assert_agrees(model, X, table=None, **options):
    result = run(model, X if table is None else table, **options)
    for suffix, predicted, classes, probabilities in answers(model, X):
        assert_predicts(result.pop(f"prediction{suffix}"), predicted, classes is not None)
        if classes is not None:
            np.testing.assert_allclose(
                result.pop(f"probabilities{suffix}"), probabilities, rtol=0, atol=1e-14
            )
    assert not result


@pytest.mark.parametrize("name", MODELS)
def test_every_sample_gets_the_models_prediction(name):
    assert_agrees(*fitted(name))


@pytest.mark.parametrize("name", ["subsets", "forest"])
def test_a_wrappers_threshold_decides(name):
    assert_agrees(*with_threshold(name))


def test_a_deep_tree_and_a_sparse_fit():
    assert_agrees(*chain(300))
    assert_agrees(*sparse_fitted())


@pytest.mark.parametrize("n_rows", [0, 1])
def test_few_rows(n_rows):
    model, X = fitted("fractional forest")
    assert run(model, X[:n_rows])["probabilities"].shape == (n_rows, 3)


def test_missing_text_is_never_a_category():
    X = pd.DataFrame({"x": ["", "nan", "None", "<NA>"]})
    model = DecisionTreeRegressor(categorical_split="multiway").fit(X, [1.0, 2, 3, 10])
    with pytest.raises(ValueError, match=r"column 'x'.*missing_text="):
        export_onnx(model)
    later = pd.DataFrame({"x": [*X["x"], None]})
    assert_agrees(model, later, later.fillna("?"), missing_text="?")


def test_columns_may_have_the_names_of_outputs_and_inner_values():
    X = pd.DataFrame({"prediction": [1, 1, 2, 2], "v0": [1, 2, 1, 2], "blank": np.nan})
    result = run(DecisionTreeClassifier().fit(X, [0, 1, 2, 3]), X)
    assert result["prediction_"].tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"": [1, 2]}, "needs a name"),
        ({"x": [1, "a"]}, "holds both"),
        ({"x": [2**60, 2**60 + 1]}, "cannot hold"),
    ],
)
def test_what_cannot_be_expressed_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        export_onnx(DecisionTreeClassifier(categorical_features="all").fit(pd.DataFrame(columns), [0, 1]))


def test_without_onnx_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match=r"pip install onnx$"):
        export_onnx(chain(12)[0])
