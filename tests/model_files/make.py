"""Write a small file of the current format for each kind of model, with the predictions it gives.

Run it once for each new format version: `python -m tests.model_files.make`. Files of earlier versions
stay as they are, to show that they still load.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

import jaxtree
from jaxtree._tree.model_file import VERSION
from tests.helpers.mixed_table import mixed_frame
from tests.helpers.own_criteria import Variance

MODELS = {
    "DecisionTreeClassifier": {"max_depth": 4, "class_weight": {"yes": 2}, "pruning": "cost_complexity"},
    "DecisionTreeRegressor": {"max_depth": 4, "categorical_split": "one_vs_rest"},
    "ID3Classifier": {"max_depth": 3, "missing": "learned"},
    "C45Classifier": {"max_depth": 4, "max_categories": 3},
    "J48Classifier": {"max_depth": 4},
    "RandomForestClassifier": {"n_estimators": 3, "max_depth": 3},
    "RandomForestRegressor": {"n_estimators": 3, "max_depth": 3},
}
COLOURS = {"colour": ["蓝", "", "green", "red"]}
COSTS = pd.DataFrame([[0, 5], [1, 0]], ["yes", "no"], ["yes", "no"])
# A sample's name begins with that of its class.
SINCE_VERSION_2 = {
    "DecisionTreeClassifier-costs": {"max_depth": 5, "cost_matrix": COSTS, "ordered_features": COLOURS},
    "DecisionTreeClassifier-several": {"max_depth": 3, "class_weight": [{"yes": 2}, {"high": 3}]},
    "DecisionTreeRegressor-own": {"max_depth": 3, "criterion": Variance()},
    "DecisionTreeRegressor-shrunk": {"max_depth": 3, "lookahead": 3, "shrinkage": "auto"},
    "RandomForestClassifier-shrunk": {
        "n_estimators": 3,
        "shrinkage": 20,
        "correct_for_chance": True,
        "max_depth": 3,
    },
    "ExtraTreesClassifier": {"n_estimators": 3, "max_depth": 3, "monotonic_cst": {"size": 1}},
    "ExtraTreesRegressor-several": {"n_estimators": 3, "max_depth": 3, "criterion": "poisson"},
}
SINCE_VERSION_3 = {
    "DecisionTreeClassifier-steered": {
        "max_depth": 3,
        "forced_splits": [("colour", ["red"]), ("day", pd.Timestamp("2024-02-15"))],
        "split_points": {"size": [-1, 0, 1]},
    },
    "RandomForestRegressor-quantiles": {
        "n_estimators": 20,
        "max_depth": 1,
        "quantiles": True,
        "oob_importances": True,
    },
}
CURRENT = MODELS | SINCE_VERSION_2 | SINCE_VERSION_3
ROWS = pd.DataFrame(
    {
        "size": [-1.5, 0.1, 2.0, None, 0.4, None],
        "count": [0, 8, 3, 5, None, None],
        "colour": ["red", "green", "蓝", "never seen", "", None],
        "sold": [True, False, True, False, None, None],
        "day": pd.to_datetime(["2024-01-05", "2024-04-01", "2024-02-20", "2024-03-09", None, None]),
        "moment": pd.to_datetime(
            ["2023-10-01", "2023-12-24", None, "2023-11-11", "2023-09-30", None], utc=True
        ),
        "wait": pd.to_timedelta([1, 100, 30, None, 60, None], unit="D"),
    }
)


def answers(model):
    return np.array(model.predict_proba(ROWS) if is_classifier(model) else model.predict(ROWS))


def fit(name):
    X, labels, values = mixed_frame()
    if name.endswith("several"):
        labels = np.column_stack([labels, np.where(X["count"] > 4, "high", "low")])
        values = np.column_stack([abs(values), X["count"].fillna(0)])
    model = getattr(jaxtree, name.partition("-")[0])(**CURRENT[name])
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return model.fit(X, labels if is_classifier(model) else values)


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version_{VERSION}")
    folder.mkdir()
    expected = {}
    for name in CURRENT:
        model = fit(name)
        model.save(folder / f"{name}.jaxtree")
        expected[name] = {"values": answers(model).tolist(), "predictions": model.predict(ROWS).tolist()}
        if name.endswith("quantiles"):
            expected[name]["quantiles"] = model.predict_quantiles(ROWS).tolist()
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
