"""The report as a web page."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import jaxtree
from tests.helpers.browser import printed
from tests.helpers.commands import noisy, orders

pytest_plugins = ["tests.helpers.browser", "tests.helpers.commands"]


def test_the_page_holds_the_report_and_shows_names_as_text(cli, show):
    hostile = "</title><img src=x onerror=document.title=1>"
    frame = noisy(200, {"no": 0.9, "<b>yes": 0.1}).rename(columns={"x": hostile, "y": hostile + "y"})
    frame.to_csv("a.csv", index=False)
    report = json.loads(cli(f"fit a.csv --target '{hostile}y' --json --report r.html").out)
    page = show(Path("r.html").read_text("utf-8"))
    text = page.inner_text("body")
    assert page.title() == f"Predicting {hostile}y"
    assert (page.locator("img, b").count(), page.locator("svg").count()) == (0, 2)
    page.locator("iframe").scroll_into_view_if_needed()
    page.frame_locator("iframe").locator("#node-0").wait_for(state="attached")
    for part in ("'<b>yes' is rare", "Confusion matrix", "ROC curve", "Pruning curve", f"{hostile}\tnumber"):
        assert part in text
    assert f"{report['score']['kappa']:.4f}" in text


def test_pages_of_a_regressor_a_forest_and_a_single_class(cli, fitted, show):
    cli("fit train.csv --target days --algorithm forest --set n_estimators=2 --output m --report a.html")
    cli("evaluate m new.csv --report b.html")
    for page in (Path("a.html").read_text("utf-8"), Path("b.html").read_text("utf-8")):
        assert "MAE" in page and "first of the forest" in page and "ROC" not in page
    cli("show m --output tree.html")
    page = show(Path("tree.html").read_text("utf-8"))
    assert "tree 1 of 2 · predicts days" in page.inner_text("header") and not page.locator("#fields").count()
    for form in ("text", "rules", "dot"):
        assert "first of the forest" in cli(f"show m --format {form}").out
    orders(100).assign(late="no").to_csv("a.csv", index=False)
    assert "kappa undefined, ROC AUC undefined" in cli("fit a.csv --target late --report a.html").out


# The right edge of whatever reaches furthest, even inside a box that scrolls.
RIGHT_EDGE = """Math.round(
  Math.max(...[...document.body.querySelectorAll("*")].map(each => each.getBoundingClientRect().right))
)"""


def test_every_note_and_setting_reaches_the_page_and_the_json(cli, show):
    orders(120).assign(w=2).to_csv("a.csv", index=False)
    with open("a.csv", "a") as file:
        file.write("007,1,1,,1,1\nTotal,9,9,no,9,9\n")
    Path("b.csv").write_text("zip,kg,noise,late\n007,1,1,yes\n999,1,1,no\n012,1,1,lost\n012,1,1,\n")
    flags = "--drop days --weight w --cost yes:no=7 --class-weight no=3 --set shrinkage=2 --output m"
    for command, n_notes in [(f"fit a.csv --target late {flags}", 2), ("evaluate m b.csv", 3)]:
        result = cli(f"{command} --json --report r.html")
        report, page = json.loads(result.out), show(Path("r.html").read_text("utf-8"))
        notes = [line.split(": ", 1)[1] for line in result.err.splitlines() if "r.html" not in line]
        assert len(notes) >= n_notes and set(notes) <= set(report["warnings"])
        text = page.inner_text("body")
        assert all(words in text for words in [*report["warnings"], *report["settings"].values()])
        for words in (
            "shrinkage=2",
            "no 3, yes 1",
            "predicting no where it is yes costs 7",
            "the column 'w'",
        ):
            assert words in text
    assert "never saw 'lost', so the mean ROC AUC leaves it out" in text


def test_the_segments_and_the_tree_are_whole_on_paper(cli, show):
    frames = [noisy(300, {"good": 0.7, "bad": 0.3}, seed) for seed in (0, 1)]
    for name, frame in zip("ab", frames, strict=True):
        frame.mask(frame == 0).to_csv(f"{name}.csv", index=False)
    command = (
        "fit a.csv --target y --max-depth 4 --pruning none --test b.csv --output m --report r.html --json"
    )
    segments, model, later = json.loads(cli(command).out)["segments"], jaxtree.load("m"), pd.read_csv("b.csv")
    expected = jaxtree.export_rules(model, X=later, y=later["y"], target_class="bad")
    pd.testing.assert_frame_equal(pd.DataFrame(segments["leaves"]), expected, check_dtype=False)
    text = printed(show(Path("r.html").read_text("utf-8")))
    assert f"shares is {expected['psi'].sum():.3f}" in text and "training rate" in text
    assert all(conditions in text for conditions in expected["conditions"])
    branches = [
        line.strip("| ").split(" (")[0] for line in jaxtree.export_text(model, legend=False).splitlines()
    ]
    assert re.search(".*".join(re.escape(branch.replace("->", "→")) for branch in branches), text)


@pytest.mark.parametrize("n_classes", [3, 26])
def test_long_names_and_many_classes_fit_a_phone_a_desktop_and_paper(cli, show, n_classes):
    rng = np.random.default_rng(0)
    y = np.arange(390) % n_classes
    frame = pd.DataFrame(rng.normal(y[:, None], 30, (390, 20)).round()).add_prefix("a_long_name_" * 5)
    frame.assign(y=[f"{'long_class_' * 4}{index:02}" for index in y]).to_csv("a.csv", index=False)
    out = cli("fit a.csv --target y --pruning none --set max_leaf_nodes=40 --report r.html").out
    assert re.search(r"Most important: .* and \d+ more", out)
    for width in (390, 1280):
        page = show(Path("r.html").read_text("utf-8"), width)
        assert page.evaluate(RIGHT_EDGE) <= width
    assert page.locator(".matrix td:visible").count() == n_classes**2
    assert re.search(r"\nand \d more\n", page.inner_text("body"))
    assert ("and 20 more" in page.inner_text("figure")) == (n_classes == 26)
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 680, "height": 1000})  # A4 within its margins
    assert page.evaluate(RIGHT_EDGE) <= 680
    page.emulate_media(media="null")


def test_a_regression_report_has_plain_numbers_and_its_chart(cli, show):
    frame = noisy(200, {1: 0.5, 2: 0.5})
    frame.assign(y=frame["y"] * 3e7 + frame.index).to_csv("a.csv", index=False)
    out = cli("fit a.csv --target y --output m --report r.html").out + cli("show m --format rules").out
    page = show(Path("r.html").read_text("utf-8"))
    text = page.text_content("body")
    assert not re.search(r"\de\+", out + text) and re.search(r"RMSE \d+,\d{3},\d{3}", out)
    assert "Predicted against actual" in text and page.locator("circle").count() > 1
