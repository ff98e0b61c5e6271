"""Weka's J48 run as a program, and the example tables of its Debian package."""

import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

JAR = Path("/usr/share/java/weka.jar")
EXAMPLES = Path("/usr/share/doc/weka/examples")

# Training rows that Weka 3.6.14 classifies correctly, and its leaves with the empty ones: pruned, then -U.
COUNTS = {
    "weather.numeric": ((14, 5), (14, 5)),
    "contact-lenses": ((22, 4), (22, 4)),
    "iris": ((147, 5), (147, 5)),
    "labor": ((50, 3), (55, 13)),
    "vote": ((423, 6), (426, 19)),
    "soybean": ((658, 61), (668, 121)),
    "breast-cancer": ((217, 4), (252, 152)),
    "credit-g": ((855, 103), (940, 359)),
    "diabetes": ((646, 20), (648, 22)),
    "glass": ((201, 26), (201, 26)),
    "ionosphere": ((350, 18), (350, 18)),
    "segment-challenge": ((1485, 34), (1490, 41)),
}


def load_table(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """Load an example table. Nominal columns are categoricals that hold all the declared values."""
    path = EXAMPLES / f"{name}.arff"
    if not path.exists():
        pytest.skip("weka is not installed")
    lines = [line.strip() for line in path.read_text().splitlines()]
    lines = [line for line in lines if line and not line.startswith("%")]
    start = [line.lower() for line in lines].index("@data")

    def fields(text):
        return [field.strip().strip("'") for field in text.split(",")]

    frame = pd.DataFrame([fields(line) for line in lines[start + 1 :]])
    frame = frame.mask(frame == "?")
    columns = {}
    for line, (_, values) in zip(lines[1:start], frame.items(), strict=True):
        _, column, kind = re.match(r"\S+\s+('?)(.+?)\1\s+(.*)", line).groups()
        is_nominal = kind.startswith("{")
        columns[column] = pd.Categorical(values, fields(kind[1:-1])) if is_nominal else values.astype(float)
    table = pd.DataFrame(columns)
    if name == "glass":  # Weka puts no threshold between values under 1e-5 apart
        table["RI"] *= 1e5
    return table.iloc[:, :-1], table.iloc[:, -1]


def j48_probabilities(X, y, X_test, folder: Path, options=()) -> np.ndarray:
    """Return J48's class probabilities to three decimals, with the classes in sorted order.

    Weka is told of the categories and classes that the training rows hold, in sorted order. A test row
    must hold no others.
    """
    if not (JAR.exists() and shutil.which("java")):
        pytest.skip("weka is not installed")
    train = X.assign(target=np.asarray(y, object))
    test = X_test.assign(target=train["target"].iloc[0])
    nominal = [name for name in train if not pd.api.types.is_numeric_dtype(train[name])]
    codes = {name: {x: f"v{i}" for i, x in enumerate(sorted(set(train[name].dropna())))} for name in nominal}
    header = ["@relation table"]
    for i, name in enumerate(train):
        kind = "{" + ",".join(codes[name].values()) + "}" if codes.get(name) else "numeric"
        header.append(f"@attribute a{i} {kind}")
    for part, frame in (("train", train), ("test", test)):
        coded = frame.assign(**{name: frame[name].astype(object).map(codes[name]) for name in nominal})
        assert coded.isna().equals(frame.isna())
        rows = coded.to_csv(header=False, index=False, na_rep="?")
        (folder / f"{part}.arff").write_text("\n".join([*header, "@data", rows]))
    command = ["java", "-cp", JAR, "weka.classifiers.trees.J48", "-t", "train.arff", "-T", "test.arff"]
    command += ["-p", "0", "-distribution", *options]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    rows = [line.split()[-1] for line in output.stdout.splitlines() if re.match(r"\s*\d+ ", line)]
    assert len(rows) == len(X_test), output.stderr
    return np.array([row.replace("*", "").split(",") for row in rows], float)


def halves(X, y, seed):
    """Return half of the rows to train on, and all of them to test on, with unseen categories missing."""
    train = np.sort(np.random.default_rng(seed).permutation(len(X))[: len(X) // 2])
    X_test = X.copy()
    for name in X.select_dtypes("category"):
        X_test[name] = X[name].where(X[name].isin(X[name].iloc[train]))
    return X.iloc[train], y.iloc[train], X_test
