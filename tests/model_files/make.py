"""Write a small file of the present format for each kind of model, with the predictions it gives.

Run it once for each new format version: `python -m tests.model_files.make`. Files of earlier versions
stay as they are, to show that they still load.
"""

import json
from pathlib import Path

import pandas as pd
from sklearn.base import is_classifier

import jaxtree
from jaxtree._files.container import VERSION
from tests.mixed_table import mixed_frame

MODELS = {
    "DecisionTreeClassifier": {"max_depth": 4, "class_weight": {"yes": 2}, "pruning": "cost_complexity"},
    "DecisionTreeRegressor": {"max_depth": 4, "categorical_split": "one_vs_rest"},
    "ID3Classifier": {"max_depth": 3, "missing": "learned"},
    "C45Classifier": {"max_depth": 4, "max_categories": 3},
    "J48Classifier": {"max_depth": 4},
    "RandomForestClassifier": {"n_estimators": 3, "max_depth": 3},
    "RandomForestRegressor": {"n_estimators": 3, "max_depth": 3},
}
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
    return model.predict_proba(ROWS) if is_classifier(model) else model.predict(ROWS)


def fit(name):
    X, labels, values = mixed_frame()
    model = getattr(jaxtree, name)(**MODELS[name])
    if "random_state" in model.get_params():
        model.set_params(random_state=0)
    return model.fit(X, labels if is_classifier(model) else values)


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version_{VERSION}")
    folder.mkdir()
    expected = {}
    for name in MODELS:
        model = fit(name)
        model.save(folder / f"{name}.jaxtree")
        expected[name] = {"values": answers(model).tolist(), "predictions": model.predict(ROWS).tolist()}
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
