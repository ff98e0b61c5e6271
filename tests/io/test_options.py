"""Read options, and the settings that a model file keeps."""

from dataclasses import replace
from pathlib import Path

import pytest

import jaxtree
from jaxtree._io.messages import UserError
from jaxtree._io.options import ReadOptions
from jaxtree._tree import write_model
from jaxtree._tree.model import fitted_model

pytest_plugins = ["tests.helpers.commands"]


@pytest.mark.parametrize(
    "options",
    [{"encoding": "klingon"}, {"encoding": "hex"}, {"sep": "ab"}, {"decimal": "x"}, {"thousands": "."}],
)
def test_bad_reading_flags(options):
    with pytest.raises(UserError, match=f"--{next(iter(options))}"):
        ReadOptions(**options)


def test_the_model_remembers_how_to_read(cli):
    Path("a.csv").write_text("größe;tag;y\n1,5;31/01/2024;a\n1,5;15/02/2024;b\n-;02/01/2024;a\n", "cp1252")
    cli("fit a.csv --target y --encoding cp1252 --decimal , --na - --output m")
    Path("b.csv").write_text("größe;tag\n-;03/01/2024\n2,5;01/03/2024\n", "cp1252")
    assert cli("predict m b.csv").out == "prediction\na\nb\n"
    Path("b.csv").write_text("größe,tag\n2.5,2024-03-01\n", "utf-8")
    assert cli("predict m b.csv --encoding utf-8 --decimal .").out == "prediction\nb\n"


def test_nonsense_in_the_remembered_options_is_refused(cli, fitted):
    model = fitted_model(jaxtree.load("m"))
    for settings in ({"options": {"sep": 3}}, {"target": []}, {"options": 1}, {"date_styles": 2}):
        write_model("m", replace(model, cli_settings=settings))
        assert "damaged" in cli("predict m new.csv", status=1).err
