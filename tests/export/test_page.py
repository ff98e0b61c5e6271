"""The interactive page, in Chromium."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import FixedThresholdClassifier

import jaxtree
from jaxtree import (
    C45Classifier,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    J48Classifier,
    export_html,
)
from jaxtree.datasets import load_play_tennis
from tests.helpers.browser import printed
from tests.helpers.mixed_table import mixed_frame

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

pytest_plugins = ["tests.helpers.browser"]

# Type each row, and read the answer off the page.
ANSWERS = """rows => rows.map(row => {
  for (const field of document.querySelectorAll("#fields [name]")) {
    field.value = row[field.name];
    if (field.selectedIndex < 0) field.selectedIndex = field.length - 1;
  }
  document.getElementById("fields").dispatchEvent(new Event("input"));
  return [...document.querySelectorAll("#answer .outcome")].map(outcome => ({
    text: outcome.querySelector(".prediction").textContent,
    value: Number(outcome.querySelector(".prediction").value),
    probabilities: [...outcome.querySelectorAll(".probability")].map(item => Number(item.value)),
  }));
})"""


@pytest.fixture
def tennis(show):
    return show(export_html(ID3Classifier().fit(*load_play_tennis())))


def answers(page, X):
    rows = [
        {name: "" if pd.isna(v) else str(v) or '""' for name, v in row.items()} for _, row in X.iterrows()
    ]
    return page.evaluate(ANSWERS, rows)


def nodes(page, selector=".node"):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return sorted(page.eval_on_selector_all(selector, "all => all.map(node => Number(node.dataset.node))"))


def rows_to_try(model):
    """New rows with missing values and an unseen category, and some on the thresholds."""
    X, _, _ = mixed_frame(120, seed=1)
    X = X.mask(np.random.default_rng(2).random(X.shape) < 0.1)
    X.loc[::9, "colour"] = "mauve"
    splits = [model.tree_.root]
    for index, node in enumerate(splits):
        splits += [child for child in node.children if not child.is_leaf]
        if node.threshold is not None and node.threshold != np.inf:
            X.loc[index % len(X), node.feature] = node.threshold
    return X


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeClassifier(),
        DecisionTreeClassifier(missing="learned", max_categories=3),
        DecisionTreeClassifier(categorical_split="one_vs_rest", cost_matrix=[[0, 1], [4, 0]], max_depth=5),
        DecisionTreeClassifier(ordered_features={"colour": ["green", "", "蓝", "red"]}),
        C45Classifier(),
        J48Classifier(),
        FixedThresholdClassifier(DecisionTreeClassifier(min_samples_leaf=8), threshold=0.2, pos_label="no"),
    ],
    ids=["cart", "learned", "costs", "ordered", "c45", "j48", "threshold"],
)
def test_the_form_classifies_as_predict_does(show, model):
    X, y, _ = mixed_frame(300)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, y)
    X = rows_to_try(getattr(model, "estimator_", model))
    given = [answer for (answer,) in answers(show(export_html(model)), X)]
    assert [answer["text"] for answer in given] == list(model.predict(X))
    for answer, probabilities in zip(given, model.predict_proba(X), strict=True):
        assert answer["probabilities"] == pytest.approx(
            sorted(probabilities[probabilities > 0], reverse=True), abs=1e-12
        )


@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_form_regresses_as_predict_does(show, n_outputs):
    X, _, y = mixed_frame(300)
    model = DecisionTreeRegressor(min_samples_leaf=2).fit(X, np.c_[y, y**2][:, :n_outputs].squeeze())
    assert model.feature_importances_.all()
    X = rows_to_try(model)
    given = [[output["value"] for output in answer] for answer in answers(show(export_html(model)), X)]
    np.testing.assert_allclose(np.squeeze(given), model.predict(X), rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize(
    "values",
    [
        np.float32([0.7, 0.8, 0.9, 1.1]),
        [-1e300, 1e-7, 0.1, 0.30000000000000004],
        pd.Timestamp("1969-12-31 23:59:59.999999") + pd.to_timedelta([0, 500, 1000, 2000], unit="ns"),
        pd.to_datetime(["2024-10-27 00:10", "2024-10-27 00:50", "2024-10-27 01:10"], utc=True).tz_convert(
            "CET"
        ),
        pd.to_timedelta([-90000.5, -1, 0, 0.25], unit="s"),
        [f"city {number}" for number in range(150)],
    ],
    ids=["float32", "float64", "nanoseconds", "summer time", "durations", "many categories"],
)
def test_typed_values_are_read_exactly(show, values):
    X, y = pd.DataFrame({"x": values}), np.arange(len(values)) % 2
    with warnings.catch_warnings(action="ignore"):
        model = J48Classifier(min_objects=1, pruning=None) if X["x"].dtype == "float32" else ID3Classifier()
        model.fit(pd.concat([X] * 20), np.tile(y, 20))
    given = show(export_html(model)).evaluate(ANSWERS, [{"x": str(value)} for value in values])
    assert [answer["value"] for (answer,) in given] == list(model.predict(X)) == list(y)


def test_a_value_that_cannot_be_read_gets_no_answer(show):
    X, _, y = mixed_frame()
    page = show(export_html(DecisionTreeRegressor().fit(X, y)))
    wrong = [
        ("size", "1,5"),
        ("size", "0x10"),
        ("day", "2024-02-30"),
        ("day", "2024-02-03 10:00Z"),
        ("wait", "3"),
    ]
    for name, text in wrong:
        page.fill(f"[name={name}]", text)
        expect(page.locator("#answer")).to_have_text(f"No answer yet: the value of {name} cannot be read.")
        expect(page.locator("[aria-invalid=true] ~ small")).to_contain_text("such as")
        page.fill(f"[name={name}]", "")


def test_a_rows_path_lights_up(tennis):
    tennis.click("#fold")
    tennis.select_option("[name=outlook]", "sunny")
    assert nodes(tennis, ".on-path") == [0, 3, 6, 7]
    expect(tennis.locator("#details")).to_contain_text("only 60% of the row")
    tennis.select_option("[name=humidity]", "normal")
    assert nodes(tennis, ".on-path") == [0, 3, 7]
    expect(tennis.locator("#answer .prediction")).to_have_text("yes")
    tennis.click("#clear")
    assert (nodes(tennis, ".on-path"), nodes(tennis)) == ([], [0, 1, 2, 3])


def test_the_mouse_folds_pans_and_zooms(tennis):
    assert nodes(tennis) == list(range(8))
    tennis.click("#node-2 .tab")
    assert nodes(tennis) == [0, 1, 2, 3, 6, 7]
    before = tennis.locator("#node-0").bounding_box()
    tennis.mouse.move(30, 100)
    tennis.mouse.down()
    tennis.mouse.move(70, 130, steps=2)
    tennis.mouse.up()
    nodes(tennis)
    after = tennis.locator("#node-0").bounding_box()
    assert (after["x"] - before["x"], after["y"] - before["y"]) == pytest.approx((40, 30), abs=0.1)
    tennis.mouse.wheel(0, 100)
    tennis.wait_for_function(
        "width => document.getElementById('node-0').getBoundingClientRect().width < 0.9 * width",
        arg=before["width"],
    )


def test_the_keyboard_does_it_all(tennis):
    def press(*keys):
        for key in keys:
            tennis.keyboard.press(key)
        return nodes(tennis, "[aria-selected=true]")[0]

    while tennis.evaluate("document.activeElement.id") != "stage":
        press("Tab")
    assert [press(f"Arrow{way}") for way in ("Down", "Right", "Down", "Right", "Right", "Up")] == [
        1,
        2,
        4,
        5,
        6,
        3,
    ]
    assert press("Enter") == 3 and nodes(tennis) == list(range(6))
    assert press("Home") == 0
    before = tennis.locator("#node-0").bounding_box()
    press("+", "Shift+ArrowDown")
    assert tennis.locator("#node-0").bounding_box()["width"] == pytest.approx(1.4 * before["width"])
    assert press("0", "/", "H", "u", "m") == 3 and nodes(tennis, ".match") == [3]
    assert press("Escape", "ArrowDown") == 6
    press("Tab", "Tab", "Tab", "o")
    expect(tennis.locator("#answer")).to_contain_text("ends in node 1")


def test_the_search_goes_through_a_features_splits(show):
    X, y, _ = mixed_frame()
    model = DecisionTreeClassifier().fit(X, y)
    splits = np.flatnonzero(model.tree_.feature == 0)
    page = show(export_html(model, max_depth=0))
    assert nodes(page) == [0]
    page.fill("#search", "size")
    for number, node in enumerate(splits[:4], 1):
        expect(page.locator("#found")).to_have_text(f"{number} of {len(splits)} splits")
        expect(page.locator(f"#node-{node}.match[aria-selected=true]")).to_be_in_viewport()
        page.keyboard.press("Enter")
    page.fill("#search", "nothing")
    expect(page.locator("#found")).to_have_text("No split uses it")


def test_cards_never_overlap(show):
    X, y, _ = mixed_frame()
    page = show(export_html(C45Classifier(max_leaf_nodes=20).fit(X, y), max_depth=99))
    assert len(nodes(page)) > 20
    boxes = np.array(page.evaluate(
        "[...document.querySelectorAll('.card, .branch')].map(e => e.getBoundingClientRect())"
        ".map(box => [box.left, box.top, box.right, box.bottom])"
    ))  # fmt: skip
    overlap = np.minimum(boxes[:, None, 2:], boxes[:, 2:]) - np.maximum(boxes[:, None, :2], boxes[:, :2])
    assert (overlap > 0).all(axis=2).sum() == len(boxes)


def test_names_stay_text_on_the_page_and_in_a_notebook(show):
    names = ["</script><b>", "<!--<script>", "<img src=x>", '"&amp;$title', "__proto__", "纹理\\"]
    title = "</title><i>'纹\""
    model = ID3Classifier().fit(pd.DataFrame({title: names}), names)
    alone = show(export_html(model, title=title))
    assert alone.title() == title
    page = show(jaxtree.view(model, title=title, height=500)._repr_html_()).frame_locator("iframe")
    expect(page.locator(".card b")).to_have_text([title, *sorted(names)])
    expect(page.locator(".branch span")).to_have_text(sorted(names))
    expect(page.locator("h1, #fields span")).to_have_text([title] * 2)
    for name in names:
        page.locator("select").select_option(label=name)
        expect(page.locator("#answer .prediction")).to_have_text(name)
    assert (page.locator("script").count(), page.locator("img").count()) == (2, 0)


def test_a_single_leaf(show):
    page = show(export_html(DecisionTreeRegressor().fit([[1]], [2.5])))
    expect(page.locator("#answer .prediction")).to_have_text("2.5")
    page.click("#fold")
    assert nodes(page) == [0]


def test_ten_thousand_leaves_stay_light(show):
    X = pd.DataFrame(np.indices((100, 100)).reshape(2, -1).T, columns=["a", "b"])
    model = DecisionTreeRegressor().fit(X, 100 * X["a"] + X["b"])
    html = export_html(model)
    assert model.get_n_leaves() == 10_000 and len(html) < 4e6
    page = show(html)
    session = page.context.new_cdp_session(page)
    session.send("Performance.enable", {"timeDomain": "threadTicks"})

    def processor_seconds():
        metrics = session.send("Performance.getMetrics")["metrics"]
        return next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")

    for action in (
        lambda: page.click("#unfold"),
        lambda: page.fill("#search", "b"),
        lambda: page.fill("[name=a]", "12"),
        lambda: page.fill("[name=b]", "34"),
        lambda: page.click("#zoom-out"),
    ):
        start = processor_seconds()
        action()
        assert 0 < len(nodes(page)) < 200
        assert processor_seconds() - start < 3  # ten times what it takes, to catch work that is quadratic
    expect(page.locator("#answer .prediction")).to_have_text("1234")


def test_the_page_lists_only_the_values_that_a_split_names(show, tmp_path):
    names = [f"person{number}" for number in range(1200)]
    X, y = pd.DataFrame({"who": names + ["shop"] * 300}), [0] * 1200 + [1] * 300
    for data, parameters, group in [
        (X, {"max_categories": 2}, "(one of 1,200 rare values)"),
        (X, {"max_categories": 2000, "categorical_split": "one_vs_rest"}, "\0"),
        (X.mask(X == "shop"), {"max_categories": 2000}, "(another value seen in training)"),
    ]:
        with warnings.catch_warnings(action="ignore"):
            model = DecisionTreeClassifier(correct_for_chance=False, **parameters).fit(data, y)
        model.save(tmp_path / "m")
        html = export_html(model)
        assert html == export_html(jaxtree.load(tmp_path / "m"))
        assert model.get_n_leaves() == 2 and not re.search(r"person\d", html)
        given = show(html).evaluate(ANSWERS, [{"who": group}])
        assert given[0][0]["probabilities"] == [1] and given[0][0]["text"] == "0"


def test_categories_are_matched_by_value_and_a_zone_is_needed_as_in_predict(show):
    X = pd.DataFrame({"zip": np.arange(10_000, 10_150).repeat(2)})
    model = ID3Classifier(categorical_features=["zip"]).fit(X, X["zip"] % 2)
    given = show(export_html(model)).evaluate(ANSWERS, [{"zip": text} for text in ("10003.0", "1.0003e4")])
    assert [(answer["text"], answer["probabilities"]) for (answer,) in given] == [("1", [1])] * 2

    X = pd.DataFrame({"at": pd.to_datetime(["2024-06-01 10:00", "2024-06-01 12:00"]).tz_localize("CET")})
    page = show(export_html(DecisionTreeClassifier().fit(X, [0, 1])))
    page.fill("[name=at]", "2024-06-01 10:00")
    expect(page.locator("#trial")).to_contain_text(re.compile("No answer yet.*with its offset", re.DOTALL))
    page.fill("[name=at]", "2024-06-01 10:00+02:00")
    expect(page.locator("#answer .prediction")).to_have_text("0")


@pytest.mark.parametrize("size", [(1280, 800), (844, 340), (390, 700)])
def test_every_field_can_be_reached_and_outputs_have_names(show, size):
    X, _, y = mixed_frame()
    targets = pd.DataFrame({name: y**power for power, name in enumerate(["kg", "cm", "eur", "days"], 1)})
    page = show(export_html(DecisionTreeRegressor(max_depth=6).fit(X, targets)), *size)
    expect(page.locator("#answer")).to_contain_text(re.compile("kg: .*cm: .*eur: .*days: "))
    for field in page.locator("#fields [name]").all():
        field.focus()
        expect(field).to_be_in_viewport(ratio=0.9)
    assert page.locator("#stage").bounding_box()["height"] > 150
    assert page.evaluate("document.documentElement.scrollWidth") == size[0]


def test_the_form_and_the_answer_agree_after_back(tennis):
    tennis.select_option("[name=outlook]", "overcast")
    tennis.goto("about:blank")
    tennis.go_back()
    nodes(tennis)
    is_kept = tennis.input_value("[name=outlook]") == "overcast"
    expect(tennis.locator("#answer")).to_contain_text("ends in node 1" if is_kept else "every value missing")


def test_the_ranked_leaves_lead_into_the_tree_and_a_far_click_zooms(show):
    X, y = np.random.default_rng(0).random((600, 2)), ["no", "yes"] * 300
    model = DecisionTreeClassifier(min_samples_leaf=2).fit(X, y)
    rules = jaxtree.export_rules(model, target_class="no").sort_values(["rate", "n_samples"], ascending=False)
    page = show(export_html(model, target_class="no", max_depth=1))
    expect(page.locator("#more-leaves")).to_have_text(f"and {len(rules) - 100} more")
    page.locator("#leaves a").first.click()
    expect(page.locator(f"#node-{rules['leaf'].iloc[0]}[aria-selected=true]")).to_be_in_viewport()

    page.click("#unfold")
    assert len(nodes(page)) == 1  # only marks are drawn
    page.mouse.click(200, 500)
    assert len(nodes(page)) > 1
    expect(page.locator("[aria-selected=true]")).to_be_in_viewport()
    page.click("#fit")
    page.evaluate("for (let i = 0; i < 11; i++) document.getElementById('zoom-in').click()")
    assert len(nodes(page)) > 1


def test_the_page_prints_whole_with_its_settings(show):
    X, y = load_play_tennis()
    model = DecisionTreeClassifier(shrinkage=5, cost_matrix=[[0, 3], [1, 0]], class_weight={"no": 2})
    page = show(export_html(model.fit(X, y)))
    expect(page.locator("#answer")).to_contain_text(f"Predicts {y.name}: ")
    for text in (page.inner_text("footer"), printed(page)):
        for words in ("are shrunk", "predicting yes where it is no costs 3", "class weights: no 2, yes 1"):
            assert words in text
    branches = [
        line.strip("| ").split(" (")[0] for line in jaxtree.export_text(model, legend=False).splitlines()
    ]
    assert re.search(".*".join(re.escape(branch.replace("->", "→")) for branch in branches), text)
