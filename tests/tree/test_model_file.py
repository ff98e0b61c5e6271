"""Model files: what is saved comes back, and what is damaged is refused."""

import contextlib
import copy
import hashlib
import json
import os
import pickle
import tracemalloc

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import is_classifier
from sklearn.model_selection import KFold

import jaxtree
from jaxtree import DecisionTreeClassifier, RandomForestClassifier
from jaxtree._runtime.files import replacing
from jaxtree._tree import fitted_model, model_file
from tests.helpers import ROOT
from tests.helpers.mixed_table import mixed_frame
from tests.model_files.make import CURRENT, MODELS, ROWS, SINCE_VERSION_2, answers, fit

VERSION_1 = ROOT / "tests" / "model_files" / "version_1"
VERSION_2 = VERSION_1.with_name("version_2")
SAMPLE = VERSION_1 / "DecisionTreeClassifier.jaxtree"

pytestmark = pytest.mark.filterwarnings("ignore:.*rarest share one")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.jaxtree"


def reloaded(model, path):
    model.save(path)
    return jaxtree.load(path)


def opened(file=SAMPLE):
    header, arrays = model_file.read_container(file)
    return header, {name: array.copy() for name, array in arrays.items()}


def write_signed(path, text, data=b""):
    """Write a file with any header and a correct checksum, as a faulty writer would leave it."""
    size = model_file.PREFIX.size + len(text) + len(data) + model_file.CHECKSUM_SIZE
    body = model_file.PREFIX.pack(model_file.MAGIC, 1, size, len(text)) + text + data
    path.write_bytes(body + hashlib.sha256(body).digest())


@pytest.mark.parametrize(
    "sample",
    [VERSION_1 / name for name in MODELS]
    + [VERSION_2 / name for name in MODELS | SINCE_VERSION_2]
    + [VERSION_2.with_name("version_3") / name for name in CURRENT],
    ids=lambda sample: f"{sample.parent.name}-{sample.name}",
)
def test_files_of_every_version_give_their_predictions(sample):
    expected = json.loads(sample.with_name("expected.json").read_text())[sample.name]
    model = jaxtree.load(f"{sample}.jaxtree")
    assert type(model) is getattr(jaxtree, sample.name.partition("-")[0])
    assert answers(model).tolist() == expected["values"]
    assert model.predict(ROWS).tolist() == expected["predictions"]
    if "quantiles" in expected:
        assert model.predict_quantiles(ROWS).tolist() == expected["quantiles"]


def test_gains_of_version_1_follow_from_the_impurities():
    (old,), (new,) = (
        jaxtree.load(folder / "ID3Classifier.jaxtree")._trees for folder in (VERSION_1, VERSION_2)
    )
    assert old.gain[0] > 0
    np.testing.assert_allclose(old.gain, new.gain)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda header, arrays: header.update(costs=[[0, 1]]), "its costs are invalid"),
        (lambda header, arrays: header.update(classes=[header["classes"]]), "fewer than two"),
        (lambda header, arrays: header["columns"][2]["categories"].append("red"), "not distinct"),
        (lambda header, arrays: header["columns"][0].update(ordered=True), "numeric column"),
        (lambda header, arrays: arrays.update(listed_branch=1 - arrays["listed_branch"]), "feature's order"),
        (lambda header, arrays: arrays.update(gain=arrays["gain"] - 1), "gain is negative"),
        (lambda header, arrays: arrays.pop("saw_missing"), "it lacks 'saw_missing'"),
    ],
)
def test_damage_to_what_version_2_added_is_refused(damage, cause, path):
    header, arrays = model_file.read_container(VERSION_2 / "DecisionTreeClassifier-costs.jaxtree")
    damage(header, arrays)
    model_file.write_container(path, header, arrays)
    with pytest.raises(ValueError, match=f"damaged.*{cause}"):
        jaxtree.load(path)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "C45Classifier", "RandomForestRegressor"])
def test_a_model_comes_back_bit_for_bit(name, path):
    model = fit(name)
    loaded = reloaded(model, path)
    assert loaded.get_params() == model.get_params()
    assert vars(loaded).keys() == vars(model).keys() - {"backend_"}
    assert_array_equal(answers(loaded), answers(model))
    assert_array_equal(loaded.feature_importances_, model.feature_importances_)
    assert_array_equal(loaded.feature_names_in_, model.feature_names_in_)
    first = path.read_bytes()
    loaded.save(path)
    assert path.read_bytes() == first


def test_results_of_the_fit_come_back(path):
    X, y, _ = mixed_frame()
    model = fit("DecisionTreeClassifier")
    model._cli_settings = {"target": "价格", "na": ["?"]}
    loaded = reloaded(model, path)
    pd.testing.assert_frame_equal(loaded.pruning_path_, model.pruning_path_)
    assert (loaded.ccp_alpha_, loaded._cli_settings) == (model.ccp_alpha_, model._cli_settings)
    assert jaxtree.export_text(loaded) == jaxtree.export_text(model)
    assert_array_equal(
        loaded.prune(X_val=X, y_val=y).tree_.weight, model.prune(X_val=X, y_val=y).tree_.weight
    )
    forest = RandomForestClassifier(n_estimators=30, oob_score=True, random_state=0).fit(X, y)
    assert reloaded(forest, path).oob_score_ == forest.oob_score_


@pytest.mark.parametrize(
    "y",
    [
        np.array([True, False]),
        np.uint8([200, 3]),
        np.float32([1, 2]),
        np.array(["是", "no"]),
        ["a", "b"],
        [2**70, 1],
    ],
)
def test_classes_and_categories_keep_their_types(y, path):
    X = pd.DataFrame(
        {"x": pd.Series([2**60 + 1, "\udc80\n"], dtype=object), "z": [np.inf, 0.1], "b": [True, False]}
    )
    for name in X:
        model = DecisionTreeClassifier(categorical_features="all").fit(X[[name]], y)
        loaded = reloaded(model, path)
        assert loaded.classes_.dtype == model.classes_.dtype
        assert repr(loaded.categories_) == repr(model.categories_)
        assert_array_equal(loaded.predict(X), y)


@pytest.mark.parametrize(
    ("y", "names"),
    [
        (pd.Series([0, 1], name="价格"), ["价格"]),
        (pl.Series("sold", [0, 1]), ["sold"]),
        (pd.DataFrame({"a": [0, 1], "name": [1, 0]}), ["a", "name"]),
        (pa.table({"a": [0, 1], "b": [1, 0]}), ["a", "b"]),
        (pd.DataFrame([[0, 1], [1, 0]]), None),
        (pl.Series([0, 1]), None),
        ([0, 1], None),
    ],
)
def test_the_targets_names_are_kept(y, names, path):
    tree = DecisionTreeClassifier().fit([[0], [1]], y).prune(max_leaf_nodes=1)
    forest = RandomForestClassifier(2).fit([[0], [1]], y)
    for model in (tree, forest[0], reloaded(forest, path), pickle.loads(pickle.dumps(tree))):
        assert fitted_model(model).target_names == names


def test_batches_name_their_target():
    model = DecisionTreeClassifier().fit_batches(lambda: [pd.DataFrame({"x": [0, 1], "y": [0, 1]})], "y")
    assert fitted_model(model).target_names == ["y"]


def test_parameters_that_are_not_data_load_as_their_defaults(path):
    model = DecisionTreeClassifier(
        device=jax.devices()[0],
        cv=KFold(3),
        random_state=np.random.RandomState(0),
        max_depth=np.int64(3),
        class_weight={np.int64(1): np.float32(2)},
        categorical_features=np.array([False]),
    )
    loaded = reloaded(model.fit([[0], [1]], [0, 1]), path)
    assert (loaded.device, loaded.cv, loaded.random_state) == (None, 5, None)
    assert (loaded.max_depth, loaded.class_weight, loaded.categorical_features) == (3, {1: 2.0}, [False])


def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    path.write_bytes(b"old")

    def fail(descriptor):
        raise OSError("no space left")

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="no space"):
        jaxtree.load(SAMPLE).save(path)
    assert path.read_bytes() == b"old" and list(path.parent.iterdir()) == [path]


def test_saving_keeps_a_link_and_permissions(path):
    path.touch(0o600)
    link = path.with_name("link")
    link.symlink_to(path)
    jaxtree.load(SAMPLE).save(link)
    assert link.is_symlink() and path.stat().st_mode & 0o777 == 0o600
    assert jaxtree.load(path).n_features_in_ == 7


def test_a_path_that_cannot_be_written_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent.model'"):
        jaxtree.load(SAMPLE).save(tmp_path / "absent" / "model")
    with pytest.raises(OSError, match="not a regular file"):
        jaxtree.load(SAMPLE).save(tmp_path)


@pytest.mark.parametrize("data", [b"", b"a,b\n1,2\n", pickle.dumps({"a": 1}), bytes(100)])
def test_other_files_are_refused(data, path):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=r"model\.jaxtree is not a jaxtree model file"):
        jaxtree.load(path)


def test_a_newer_version_is_refused(path, monkeypatch):
    model = jaxtree.load(SAMPLE)
    with monkeypatch.context() as patch:
        patch.setattr(model_file, "VERSION", 4)
        model.save(path)
    with pytest.raises(ValueError, match=r"format version 4, which is newer.*Upgrade jaxtree"):
        jaxtree.load(path)


def test_a_file_that_is_cut_short_or_added_to_is_refused(path):
    data = SAMPLE.read_bytes()
    for size in [*range(1, 80), *range(80, len(data), 37), len(data) - 1]:
        path.write_bytes(data[:size])
        with pytest.raises(ValueError, match="damaged model file: it is cut short"):
            jaxtree.load(path)
    path.write_bytes(data + b"\n\n")
    with pytest.raises(ValueError, match="2 bytes too many"):
        jaxtree.load(path)


def test_any_changed_bit_is_refused(path):
    random = np.random.default_rng(0)
    original = SAMPLE.read_bytes()
    for place in [*range(40), *random.integers(len(original), size=300)]:
        data = bytearray(original)
        data[place] ^= 1 << random.integers(8)
        path.write_bytes(data)
        with pytest.raises(ValueError, match=r"damaged model file|newer|not a jaxtree model"):
            jaxtree.load(path)


@pytest.mark.parametrize(
    ("shape", "dtype", "cause"),
    [
        ([10**10], "<f8", "claims more bytes than the file has"),
        ([2**62, 2**62], "<f8", "claims more bytes than the file has"),
        ([-1], "<f8", "has no valid shape"),
        ([1], "O", "has an unknown type"),
    ],
)
def test_huge_arrays_are_refused_before_they_are_allocated(shape, dtype, cause, path):
    header = {"arrays": [{"name": "value", "dtype": dtype, "shape": shape}]}
    write_signed(path, json.dumps(header).encode(), bytes(8))
    tracemalloc.start()
    with pytest.raises(ValueError, match=cause):
        jaxtree.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20


@pytest.mark.parametrize("text", [b"", b"[]", b"{}", b"\xff", b"[" * 100_000, b'{"arrays":[]}'], ids=range(6))
def test_a_header_that_makes_no_sense_is_refused(text, path):
    write_signed(path, text)
    with pytest.raises(ValueError, match="damaged model file"):
        jaxtree.load(path)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("feature", 7, "feature that is not there"),
        ("feature", -2, "feature that is not there"),
        ("kind", 9, "unknown kind of split"),
        ("n_children", 2**31 - 1, "do not add up to the nodes"),
        ("missing_branch", 2, "branch that is not there"),
        ("listed_category", 4, "unknown category"),
        ("listed_branch", -1, "branch that is not there"),
        ("n_listed", 2**31 - 1, "wrong shape"),
        ("value", np.nan, "not finite"),
        ("tree_size", 2**62, "sizes do not add up"),
    ],
)
def test_arrays_out_of_range_are_refused(name, value, cause, path):
    header, arrays = opened(VERSION_1 / "DecisionTreeRegressor.jaxtree")
    arrays[name][0] = value
    model_file.write_container(path, header, arrays)
    with pytest.raises(ValueError, match=f"damaged model file: .*{cause}"):
        jaxtree.load(path)


def test_a_cycle_is_refused(path):
    header, arrays = opened()
    arrays["n_children"][[0, -1]] = arrays["n_children"][[-1, 0]]
    model_file.write_container(path, header, arrays)
    with pytest.raises(ValueError, match="its own ancestor"):
        jaxtree.load(path)


def alter(header, arrays, random):
    """Change one element of an array, or one value anywhere in the header."""
    if random.random() < 0.5:
        array = random.choice(np.fromiter((a for a in arrays.values() if a.size), object)).reshape(-1)
        odd = [0, -1, 0.5, np.nan, np.inf, 1e300] if array.dtype.kind == "f" else [0, 1, 2, 3, -1, 2**31 - 1]
        array[random.integers(array.size)] = np.array(random.choice(odd)).astype(array.dtype)
        return
    holder = header
    while True:
        keys = list(holder) if isinstance(holder, dict) else range(len(holder))
        key = keys[random.integers(len(keys))]
        if not isinstance(holder[key], dict | list) or not holder[key] or random.random() < 0.2:
            break
        holder = holder[key]
    odd = [None, True, -1, 0, 3, 10**400, 0.5, np.nan, "", "text", "number", "datetime", [], [1], [[]], {}]
    if random.random() < 0.2:
        del holder[key]
    else:
        holder[key] = odd[random.integers(len(odd))]


@pytest.mark.filterwarnings("ignore:No value in")
@pytest.mark.parametrize("name", MODELS)
def test_an_altered_file_with_a_right_checksum_is_refused_or_is_a_valid_model(name, path):
    random = np.random.default_rng(0)
    original = opened(VERSION_1 / f"{name}.jaxtree")
    del original[0]["arrays"]
    n_loaded = 0
    for _ in range(150):
        header, arrays = copy.deepcopy(original)
        alter(header, arrays, random)
        model_file.write_container(path, header, arrays)
        try:
            model = jaxtree.load(path)
        except ValueError as error:
            assert "damaged model file" in str(error)
            continue
        n_loaded += 1
        for tree in getattr(model, "estimators_", [model]):
            assert jaxtree.export_text(tree)
        # With another name or kind of column, it rightly refuses the rows.
        changed = header["columns"] != original[0]["columns"]
        with contextlib.suppress(*[ValueError] * changed):
            values = answers(model)
            assert len(values) == len(ROWS) and np.isfinite(values).all()
            assert not is_classifier(model) or np.allclose(values.sum(axis=1), 1)
    assert 5 < n_loaded < 100


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX permissions")
def test_a_private_file_has_a_private_draft_and_a_read_only_one_stays(path):
    path.write_text("old")
    path.chmod(0o600)
    with replacing(path) as draft:
        assert draft.stat().st_mode & 0o077 == 0
        draft.write_text("new")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        jaxtree.load(SAMPLE).save(path)
    assert path.read_text() == "new"


def test_a_folders_name_is_refused(tmp_path):
    with pytest.raises(OSError, match="name of a folder"):
        jaxtree.load(SAMPLE).save(f"{tmp_path}/new/")
    assert not list(tmp_path.iterdir())


def test_a_long_tail_is_refused_unread(path):
    jaxtree.load(SAMPLE).save(path)
    os.truncate(path, path.stat().st_size + 10**8)
    tracemalloc.start()
    with pytest.raises(ValueError, match="100,000,000 bytes too many"):
        jaxtree.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**6


def test_a_forests_trees_share_their_columns(path):
    X = pd.DataFrame({("a", 1): [1, 2], ("a", 2): [3, 4]})
    forest = jaxtree.RandomForestClassifier(n_estimators=2, categorical_features=[("a", 2)]).fit(X, [0, 1])
    loaded = reloaded(forest, path)
    assert loaded[0].feature_names_in_ is loaded[1].feature_names_in_ is loaded.feature_names_in_
    assert list(loaded.fit(X, [0, 1]).categories_[1]) == [3, 4]
