"""The exports' keywords, scikit-learn's among them, and what they tell a newcomer."""

import inspect
import io
import re
import subprocess
import warnings
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from matplotlib import pyplot
from matplotlib.patches import FancyBboxPatch

import jaxtree
from jaxtree import (
    DecisionTreeClassifier,
    ID3Classifier,
    export_graphviz,
    export_html,
    export_rules,
    export_text,
    plot_tree,
)
from jaxtree._export import drawing
from jaxtree.datasets import load_play_tennis, load_watermelon

CHANGES = {
    "max_depth": 1, "feature_names": ["a"], "class_names": ["a", "b"], "label": "none", "filled": False,
    "impurity": True, "node_ids": True, "proportion": True, "rounded": False, "precision": 1, "decimals": 1,
    "fontsize": 14, "leaves_parallel": True, "rotate": True, "special_characters": False, "spacing": 1,
    "fontname": "Times", "show_weights": True, "target_class": "left", "missing_notes": True,
    "title": "Churn",
}  # fmt: skip


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def churn():
    """Most stay in each leaf: 5%, 20% and 45% leave."""
    left = np.concatenate([np.arange(20) < count for count in (1, 4, 9)])
    X = pd.DataFrame({"bill": np.repeat([1.25, 2.5, 3.75], 20)})
    return DecisionTreeClassifier().fit(X, np.where(left, "left", "stayed"))


def boxes_of(ax):
    return [patch for patch in ax.patches if isinstance(patch, FancyBboxPatch)]


def texts_of(ax):
    return [text.get_text() for text in ax.texts]


def appearance(model, **options):
    ax = plot_tree(model, **options)
    boxes = [(box.get_facecolor(), type(box.get_boxstyle())) for box in boxes_of(ax)]
    texts = [(text.get_text(), text.get_fontsize()) for text in ax.texts]
    pyplot.close()
    return boxes, texts


def drawn_by_dot(source):
    svg = subprocess.run(["dot", "-Tsvg"], input=source.encode(), capture_output=True, check=True)
    assert not svg.stderr
    texts = ElementTree.fromstring(svg.stdout).iter("{http://www.w3.org/2000/svg}text")
    return {text.text.strip(): (float(text.get("x")), float(text.get("y"))) for text in texts}


@pytest.mark.parametrize("name", ["export_text", "export_graphviz", "plot_tree"])
def test_scikit_learns_keywords_are_taken(name, churn):
    ours = getattr(jaxtree, name)
    theirs = set(inspect.signature(getattr(sklearn.tree, name)).parameters) - {"decision_tree"}
    assert theirs <= set(inspect.signature(ours).parameters)
    assert ours(decision_tree=churn, class_names=True)


@pytest.mark.parametrize("export", [export_text, export_rules, export_graphviz, export_html, plot_tree])
def test_each_keyword_acts_and_is_checked(export, churn):
    show = appearance if export is plot_tree else export
    plain = str(show(churn))
    changes, data = {**CHANGES, "legend": export is export_text}, ("X", "y", "sample_weight")
    for name in inspect.signature(export).parameters.keys() - {"model", "ax", "out_file", *data}:
        assert str(show(churn, **{name: changes[name]})) != plain, name
        if name != "title":
            with pytest.raises(ValueError, match=name):
                export(churn, **{name: -1.5})


def test_text_with_ids_weights_and_a_target_class(churn):
    assert export_text(churn, target_class="left", node_ids=True, show_weights=True, spacing=1) == (
        "bill <= 3.12 (node 1, 40 rows, 12.5% left)\n"
        "| bill <= 1.88 -> stayed (node 3, 20 rows, 5% left, weights [1, 19])\n"
        "| bill > 1.88 -> stayed (node 4, 20 rows, 20% left, weights [4, 16])\n"
        "bill > 3.12 -> stayed (node 2, 20 rows, 45% left, weights [9, 11])\n"
        "\n"
        "In brackets: the training rows, and the probability of left. "
        "After an arrow: the prediction. In all:\n"
        "  60 rows, 23.3% left.\n"
    )
    rules = export_rules(churn, class_names=["gone", "here"], target_class="gone")
    assert list(rules["rate"]) == pytest.approx([0.05, 0.2, 0.45])
    with pytest.raises(ValueError, match="Pass one of 'left', 'stayed'"):
        export_text(churn, target_class="Left")


def test_a_class_that_is_a_number_is_called_a_class():
    model = DecisionTreeClassifier().fit([[0], [0], [1]], [0, 1, 1])
    assert export_text(model, target_class=1).startswith("x0 <= 0.5 -> 0 (2 rows, 50% class 1)\n")


def test_a_higher_rate_of_the_target_class_is_darker(churn):
    ax = plot_tree(churn, target_class="left")
    rates = [float(text.split("%")[0]) for text in texts_of(ax) if text.endswith("% left")]
    lightness = [sum(box.get_facecolor()) for box in boxes_of(ax)]
    assert rates == [23.3, 12.5, 45, 5, 20]
    assert list(np.argsort(rates)) == list(np.argsort(lightness)[::-1])
    assert {"Probability of left:", "0%", "45%"} <= set(texts_of(ax))


def test_what_a_box_says(churn):
    options = {"impurity": True, "node_ids": True, "proportion": True, "label": "root", "precision": 2}
    assert texts_of(plot_tree(churn, **options))[:11] == [
        "bill", "100% of rows", "76.7% stayed", "gini 0.36", "node 0",
        "≤ 3.12", "bill", "66.7%", "87.5% stayed", "0.22", "#1",
    ]  # fmt: skip
    with pytest.raises(ValueError, match="another name"):
        plot_tree(churn, precision=1, decimals=2)


def test_fontsize_is_in_points(churn):
    for ax in (None, pyplot.subplots(figsize=(9, 9))[1]):
        ax = plot_tree(churn, ax, fontsize=13)
        ax.figure.canvas.draw()
        assert ax.texts[0].get_fontsize() == pytest.approx(13)


def test_an_empty_figure_is_used_and_a_full_one_is_not(churn):
    figure = pyplot.figure(figsize=(8, 6))
    assert plot_tree(churn).figure is figure
    assert plot_tree(churn).figure is not figure
    assert pyplot.subplots(1, 2)[1][1] is plot_tree(churn)


def test_out_file(churn, tmp_path):
    stream = io.StringIO()
    assert export_graphviz(churn, stream) is export_graphviz(churn, out_file=str(tmp_path / "t.dot")) is None
    assert stream.getvalue() == (tmp_path / "t.dot").read_text("utf-8") == export_graphviz(churn)
    with pytest.raises(ValueError, match="out_file"):
        export_graphviz(churn, 3)


def test_graphviz_lays_out_as_asked(churn):
    at = drawn_by_dot(export_graphviz(churn, node_ids=True, leaves_parallel=True, rotate=True, filled=False))
    assert at["node 0"][0] < at["node 1"][0] < at["node 2"][0] == at["node 3"][0] == at["node 4"][0]
    assert export_graphviz(churn, special_characters=False, max_depth=1).isascii()


def test_class_names_stay_text_in_the_legend_of_dot():
    names = ["</td><b>x", "\\N\\G&lt;", '"a"]']
    model = ID3Classifier().fit([["a"], ["b"], ["c"]], names)
    legend = export_graphviz(model, fontname='x"];').splitlines()[-2]
    assert set(names) <= set(drawn_by_dot(f"digraph {{ {legend} }}"))


@pytest.mark.parametrize("missing", ["fractional", "learned"])
def test_only_columns_with_missing_values_have_notes(missing):
    X = pd.DataFrame({"whole": [0, 0, 0, 0, 1, 1, 1, 1], "gappy": [0, 0, 1, np.nan, 0, 0, 1, 1]})
    model = DecisionTreeClassifier(missing=missing).fit(X, list("aabbcccc"))

    def noted(**options):
        return set(re.findall(r"(\w+) [<>]\S* \S+ \[", export_text(model, **options)))

    assert noted() == {"gappy"}
    assert noted(missing_notes=True) == {"gappy", "whole"}
    assert "missing" not in export_graphviz(model, max_depth=1) + str(export_rules(model, max_depth=1))


def test_a_rule_says_how_little_of_a_fractional_sample_it_takes():
    X = pd.DataFrame({"bill": [1] * 4 + [2] * 3 + [3] * 3 + [np.nan]})
    model = DecisionTreeClassifier().fit(X, ["a"] * 4 + ["b"] * 3 + ["a", "b", "b", "b"])
    rules, row = export_rules(model).set_index("leaf"), X.tail(1)
    heaviest = rules.loc[model.apply(row)[0]]
    assert heaviest["prediction"] != model.predict(row)[0]
    assert heaviest["if_missing"] == "only 40% of a row without bill"
    fractions = [int(re.search(r"\d+", part)[0]) / 100 for part in rules["if_missing"]]
    rates = export_rules(model, target_class="b")["rate"]
    assert fractions @ rates == pytest.approx(model.predict_proba(row)[0, 1])
    for picture in (export_text(model), export_graphviz(model), " ".join(texts_of(plot_tree(model)))):
        assert "If missing: a row that lacks the value goes down every branch" in picture


@pytest.mark.parametrize("length", [2, 14, 40, 200])
def test_a_truncated_list_of_categories_counts_the_rest(length):
    names = [f"c{index:02}".ljust(length, "x") for index in range(60)]
    model = DecisionTreeClassifier().fit(pd.DataFrame({"city": names * 2}), [0, 1] * 60)
    label = re.search(r'-> "1" \[label="(.*)"', export_graphviz(model))[1].replace(" \\n ", "")
    assert len(re.findall(r"c\d\d", label)) + int(re.search(r"(\d+) ?(more|categories)}", label)[1]) == 30


def test_without_a_chinese_font_there_is_one_warning(monkeypatch):
    monkeypatch.setattr(drawing, "CHINESE_FONTS", ())
    monkeypatch.setitem(matplotlib.rcParams, "font.family", ["DejaVu Sans"])
    X, y = load_watermelon(language="zh")
    model, tennis = ID3Classifier().fit(X.iloc[:, :6], y), ID3Classifier().fit(*load_play_tennis())
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        plot_tree(tennis)
        figure = plot_tree(model).figure
        for form in ("png", "svg", "pdf"):
            figure.savefig(io.BytesIO(), format=form, bbox_inches="tight")
    (warning,) = caught
    assert "fonts-noto-cjk" in str(warning.message) and warning.filename == __file__
