"""The matplotlib pictures, measured as they are drawn."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("matplotlib")

from matplotlib import font_manager, pyplot

from jaxtree import DecisionTreeClassifier, DecisionTreeRegressor, ID3Classifier, plot_pruning_path, plot_tree
from jaxtree._export.cards import wrap
from jaxtree._export.drawing import CHINESE_FONTS, horizontal_layout
from jaxtree.datasets import load_watermelon


@pytest.fixture(autouse=True)
def no_windows():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(0)
    return DecisionTreeRegressor(max_leaf_nodes=200).fit(
        rng.integers(0, 50, (1000, 3)), rng.normal(size=1000)
    )


def drawn_texts(ax):
    """Draw, and check that nothing overlaps, no text crosses the edge of a box, and all is in view."""
    ax.figure.canvas.draw()
    boxes, texts = (
        np.array([artist.get_window_extent().extents for artist in artists])
        for artists in (ax.patches, ax.texts)
    )

    def meet(first, second, slack=0.0):
        low = np.maximum(first[:, None, :2], second[None, :, :2])
        return (np.minimum(first[:, None, 2:], second[None, :, 2:]) - low > slack).all(axis=2)

    def within(inner, outer):
        starts = inner[:, None, :2] >= outer[None, :, :2] - 1
        ends = inner[:, None, 2:] <= outer[None, :, 2:] + 1
        return (starts & ends).all(axis=2)

    assert meet(boxes, boxes).sum() == len(boxes)
    assert meet(texts, texts, slack=1.5).sum() == len(texts)
    assert (meet(texts, boxes, slack=1.5) == within(texts, boxes)).all()
    assert within(np.r_[boxes, texts], ax.figure.bbox.extents[None]).all()
    return [text.get_text() for text in ax.texts]


def test_a_multiway_tree_is_drawn_whole():
    X, y = load_watermelon()
    ax = plot_tree(ID3Classifier().fit(X.iloc[:, :6], y), legend=False)
    texts = drawn_texts(ax)
    assert {"texture", "slightly blurry", "9 rows", "77.8% yes"} <= set(texts)
    assert texts.count("yes") + texts.count("no") == 8


def test_chinese_labels_have_their_glyphs():
    if set(CHINESE_FONTS).isdisjoint(font_manager.fontManager.get_font_names()):
        pytest.skip("needs a Chinese font, such as fonts-noto-cjk")
    X, y = load_watermelon(language="zh")
    model = ID3Classifier().fit(X.iloc[:, :6], y)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        assert "纹理" in drawn_texts(plot_tree(model))


def test_long_and_odd_labels_stay_text():
    labels = ["$\\frac{$", "$x$", "<b>", "a\nb", "\x1b[31m", "W" * 300, "several words " * 5]
    model = ID3Classifier().fit(pd.DataFrame({"a_very_long_name_" * 4: labels}), np.arange(7) % 2)
    assert {"$x$", "<b>", "a\\nb", "\\x1b[31m", "W" * 24 + "…"} <= set(drawn_texts(plot_tree(model)))


def test_a_large_tree_is_truncated_and_every_leaf_is_accounted_for(large):
    texts = drawn_texts(plot_tree(large))
    hidden = [int(text.split()[1]) for text in texts if text.endswith(" leaves")]
    assert hidden
    assert sum(hidden) + sum(text.startswith("std") for text in texts) - len(hidden) == 200


def test_with_a_max_depth_all_200_leaves_are_drawn(large):
    ax = plot_tree(large, max_depth=99)
    ax.figure.set_dpi(50)
    assert sum(text.startswith("std") for text in drawn_texts(ax)) == 200


def test_the_users_axes_can_shrink_afterwards(large):
    figure, axes = pyplot.subplots(1, 2, figsize=(12, 5))
    assert plot_tree(large, axes[1]) is axes[1]
    figure.set_size_inches(8, 4)
    assert any(text.endswith(" leaves") for text in drawn_texts(axes[1]))


def test_a_very_wide_split_shows_its_heaviest_branches():
    x = [f"city {n}" for n in range(200)] + ["city 150"] * 20
    texts = drawn_texts(plot_tree(ID3Classifier().fit(pd.DataFrame({"x": x}), [0, 1] * 100 + [0] * 20)))
    assert "city 150" in texts
    assert f"… {200 - sum(text.startswith('city') for text in texts)} more branches" in texts


def test_a_single_leaf():
    assert drawn_texts(plot_tree(ID3Classifier().fit([["a"]], ["only"])))[:3] == ["only", "1 row", "100%"]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 99), st.integers(1, 50)), min_size=1, max_size=40))
def test_boxes_of_one_depth_never_overlap(boxes):
    parents = [pick % index if index else -1 for index, (pick, _) in enumerate(boxes)]
    widths, depths = np.array([width for _, width in boxes]), [0]
    for parent in parents[1:]:
        depths.append(depths[parent] + 1)
    centres = horizontal_layout(parents, widths)
    clear = np.abs(centres[:, None] - centres) >= (widths[:, None] + widths) / 2 - 1e-9
    assert (np.equal.outer(depths, depths) & ~clear).sum() == len(boxes)
    assert (centres - widths / 2).min() == pytest.approx(0, abs=1e-9)


def test_wrapping_counts_a_chinese_character_as_two():
    assert wrap("纹" * 13) == ["纹" * 12, "纹"]
    assert wrap("the quick brown fox jumps over") == ["the quick brown fox", "jumps over"]


def test_the_pruning_path():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 50, (300, 3))
    y = (X[:, 0] > 25) + rng.normal(size=300) / 3
    model = DecisionTreeRegressor(pruning="cost_complexity", random_state=0).fit(X, y)
    ax = plot_pruning_path(model)
    assert (
        ax.lines[0].get_xydata().tolist()
        == model.pruning_path_[["n_leaves", "validation_loss"]].to_numpy().tolist()
    )
    assert list(ax.lines[-1].get_xdata()) == [model.get_n_leaves()]
    with pytest.raises(ValueError, match="cost_complexity"):
        plot_pruning_path(DecisionTreeClassifier().fit(X, y > 0.5))
