"""The small tables that textbooks use to teach decision trees."""

from __future__ import annotations

from importlib.resources import files

import pandas as pd

__all__ = ["load_play_tennis", "load_watermelon"]

# Each column's name and values in English.
_ENGLISH: dict[str, tuple[str, dict[str, str]]] = {
    "色泽": ("color", {"青绿": "green", "乌黑": "dark", "浅白": "light"}),
    "根蒂": ("root", {"蜷缩": "curly", "稍蜷": "slightly curly", "硬挺": "straight"}),
    "敲声": ("sound", {"浊响": "muffled", "沉闷": "dull", "清脆": "crisp"}),
    "纹理": ("texture", {"清晰": "clear", "稍糊": "slightly blurry", "模糊": "blurry"}),
    "脐部": ("navel", {"凹陷": "hollow", "稍凹": "slightly hollow", "平坦": "flat"}),
    "触感": ("surface", {"硬滑": "hard", "软粘": "soft"}),
    "密度": ("density", {}),
    "含糖率": ("sugar", {}),
    "好瓜": ("ripe", {"是": "yes", "否": "no"}),
}
_VALIDATION_MELONS = [4, 5, 8, 9, 11, 12, 13]


def load_watermelon(
    *, subset: str | None = None, missing: bool = False, language: str = "en"
) -> tuple[pd.DataFrame, pd.Series]:
    """Load the 17 watermelons of Zhou Zhihua's *Machine Learning*.

    Parameters
    ----------
    subset : {"train", "validation"}, optional
        The 10 training or the 7 validation melons of the book's pruning example, with the six categorical
        features. The navel comes first, since the book picks it at the root, where it ties with the color.
    missing : bool, default=False
        False gives the book's set 3.0: six categorical features, then density and sugar content.
        Its first six features are set 2.0. True gives set 2.0α: those six, with missing values.
    language : {"en", "zh"}, default="en"
        The language of the names and values. The book's own are the Chinese ones.

    Returns
    -------
    X : DataFrame of shape (n_melons, 8) or (n_melons, 6)
        The features, indexed by the book's row numbers, 1 to 17.
    y : Series of shape (n_melons,)
        Whether the melon is ripe.

    See Also
    --------
    load_play_tennis : Quinlan's table, with categorical features only.

    References
    ----------
    Zhou Zhihua (周志华), *Machine Learning* (机器学习), 2016, chapter 4.

    Examples
    --------
    >>> from jaxtree.datasets import load_watermelon
    >>> X, y = load_watermelon()
    >>> list(X.columns)
    ['color', 'root', 'sound', 'texture', 'navel', 'surface', 'density', 'sugar']
    >>> X, y = load_watermelon(missing=True)
    >>> X.shape, int(X.isna().sum().sum())
    ((17, 6), 13)
    >>> load_watermelon(subset="validation")[0].index.tolist()
    [4, 5, 8, 9, 11, 12, 13]
    """
    if language not in ("en", "zh"):
        raise ValueError(f"language must be 'en' or 'zh', not {language!r}.")
    if subset not in (None, "train", "validation"):
        raise ValueError(f"subset must be None, 'train' or 'validation', not {subset!r}.")
    table = _read("watermelon_missing.csv" if missing else "watermelon.csv")
    if subset is not None:
        is_chosen = table.index.isin(_VALIDATION_MELONS) == (subset == "validation")
        table = table.loc[is_chosen, ["脐部", "色泽", "根蒂", "敲声", "纹理", "触感", "好瓜"]]
    if language == "en":
        translated = {}
        for name, column in table.items():
            english, values = _ENGLISH[str(name)]
            translated[english] = column.map(values) if values else column
        table = pd.DataFrame(translated).rename_axis("number")
    return table.iloc[:, :-1].copy(), table.iloc[:, -1].copy()


def load_play_tennis() -> tuple[pd.DataFrame, pd.Series]:
    """Load 14 days of weather, and whether tennis was played.

    Returns
    -------
    X : DataFrame of shape (14, 4)
        Four categorical features, indexed by day, 1 to 14.
    y : Series of shape (14,)
        Whether tennis was played: "yes" or "no".

    See Also
    --------
    load_watermelon : A table that also has numeric features and missing values.

    References
    ----------
    J. R. Quinlan, "Induction of Decision Trees", 1986; with the names that T. Mitchell gives it in
    *Machine Learning*, 1997.

    Examples
    --------
    >>> from jaxtree.datasets import load_play_tennis
    >>> X, y = load_play_tennis()
    >>> X.shape
    (14, 4)
    >>> y.value_counts().to_dict()
    {'yes': 9, 'no': 5}
    """
    table = _read("play_tennis.csv")
    return table.iloc[:, :-1].copy(), table.iloc[:, -1].copy()


def _read(name: str) -> pd.DataFrame:
    with files(__name__).joinpath(name).open("rb") as file:
        return pd.read_csv(file, index_col=0)
