import pandas as pd
import pytest

from jaxtree.datasets import load_play_tennis, load_watermelon


def test_watermelon_has_the_books_rows():
    X, y = load_watermelon(language="zh")
    assert list(X.index) == list(y.index) == list(range(1, 18))
    assert list(X.columns) == ["色泽", "根蒂", "敲声", "纹理", "脐部", "触感", "密度", "含糖率"]
    assert list(X.loc[1]) == ["青绿", "蜷缩", "浊响", "清晰", "凹陷", "硬滑", 0.697, 0.46]
    assert (y.name, list(y)) == ("好瓜", ["是"] * 8 + ["否"] * 9)


def test_the_table_with_missing_values_agrees_with_the_full_one_elsewhere():
    full, _ = load_watermelon()
    incomplete, _ = load_watermelon(missing=True)
    assert list(incomplete.isna().sum()) == [3, 2, 2, 2, 2, 2]
    assert (incomplete.isna() | (incomplete == full.iloc[:, :6])).all(axis=None)


@pytest.mark.parametrize("missing", [False, True])
def test_english_is_a_one_to_one_translation(missing):
    english = pd.concat(load_watermelon(missing=missing), axis=1)
    chinese = pd.concat(load_watermelon(missing=missing, language="zh"), axis=1)
    assert english.to_csv().isascii()
    for left, right in zip(english, chinese, strict=True):
        assert list(pd.factorize(english[left])[0]) == list(pd.factorize(chinese[right])[0])


def test_another_language_is_refused():
    with pytest.raises(ValueError, match="'en' or 'zh'"):
        load_watermelon(language="fr")


def test_play_tennis():
    X, y = load_play_tennis()
    assert X.shape == (14, 4)
    assert pd.crosstab(X["outlook"], y).to_numpy().tolist() == [[0, 4], [2, 3], [3, 2]]
