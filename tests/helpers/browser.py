"""Chromium, for the tests of the tree's page and of the report. PYTEST_DONT_REWRITE"""

import shutil
import subprocess

import pytest

FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def tab():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium, args=FLAGS)
        yield browser.new_page(offline=True)


@pytest.fixture
def show(tab, tmp_path):
    """Opens a page. It may raise no error, log nothing, and ask for no other file."""
    path, events = tmp_path / "tree.html", []

    def record(event):
        events.append(getattr(event, "url", event))

    def open_page(html, width=1200, height=760):
        path.write_text(html, encoding="utf-8")
        tab.set_viewport_size({"width": width, "height": height})
        tab.goto(path.as_uri())
        return tab

    names = ("pageerror", "console", "dialog", "request")
    for name in names:
        tab.on(name, record)
    yield open_page
    for name in names:
        tab.remove_listener(name, record)
    assert set(events) == {path.as_uri()}


def printed(page):
    """Return the words of the page as printed on A4, in the order in which they are drawn."""
    if not shutil.which("pdftotext"):
        pytest.skip("needs pdftotext")
    command = ["pdftotext", "-raw", "-", "-"]
    text = subprocess.run(command, input=page.pdf(format="A4"), capture_output=True, check=True).stdout
    return " ".join(text.decode().split())
