"""The report as a web page."""

import json
import shutil
from pathlib import Path

import pytest

from tests.helpers.commands import noisy, orders

pytest_plugins = ["tests.helpers.commands"]


def test_the_page_holds_the_report_and_shows_names_as_text(cli, tmp_path):
    hostile = "</title><img src=x onerror=document.title=1>"
    frame = noisy(200, {"no": 0.9, "<b>yes": 0.1}).rename(columns={"x": hostile, "y": hostile + "y"})
    frame.to_csv("a.csv", index=False)
    report = json.loads(cli(f"fit a.csv --target '{hostile}y' --json --report r.html").out)
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, requests = browser.new_page(), []
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "r.html").as_uri())
        text = page.inner_text("body")
        assert (page.title(), len(requests)) == (f"Predicting {hostile}y", 1)
        assert (page.locator("img, b").count(), page.locator("svg").count()) == (0, 2)
        page.locator("iframe").scroll_into_view_if_needed()
        page.frame_locator("iframe").get_by_text("200 rows").first.wait_for(state="attached")
    for part in ("'<b>yes' is rare", "Confusion matrix", "ROC curve", "Pruning curve", f"{hostile}\tnumber"):
        assert part in text
    assert f"{report['score']['kappa']:.4f}" in text


def test_pages_of_a_regressor_a_forest_and_a_single_class(cli, fitted):
    cli("fit train.csv --target days --algorithm forest --set n_estimators=2 --output m --report a.html")
    cli("evaluate m new.csv --report b.html")
    for page in (Path("a.html").read_text("utf-8"), Path("b.html").read_text("utf-8")):
        assert "MAE" in page and "first of the forest" in page and "ROC" not in page
    orders(100).assign(late="no").to_csv("a.csv", index=False)
    assert "kappa undefined, ROC AUC undefined" in cli("fit a.csv --target late --report a.html").out
