"""jaxtree predict"""

import pandas as pd
import pytest

import jaxtree
from tests.helpers.commands import orders

pytest_plugins = ["tests.helpers.commands"]


@pytest.mark.parametrize(
    ("roles", "added"), [("late --drop days", ["probability"]), ("days --drop late", [])]
)
def test_predict_explains(cli, fitted, roles, added):
    cli(f"fit train.csv --output m --target {roles}")
    expected = jaxtree.load("m").explain(orders(50, seed=1))
    cli("predict m new.csv --explain --keep kg --output p.parquet")
    for written in (cli("predict m new.csv --explain --keep kg").frame(), pd.read_parquet("p.parquet")):
        assert list(written) == ["kg", "prediction", *added, "reason"]
        assert written.iloc[:, 1:].to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_model_of_several_targets_is_shown_but_not_applied(cli, fitted):
    frame = orders(20)
    jaxtree.DecisionTreeRegressor().fit(frame[["zip"]], frame[["kg", "days"]]).save("m")
    assert "prediction_1" in cli("show m --format rules").out
    assert "predicts 2 targets" in cli("predict m new.csv", status=1).err
