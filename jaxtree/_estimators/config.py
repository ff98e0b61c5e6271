"""`FitConfig`: an estimator's parameters, validated and frozen for one fit."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal

import numpy as np

from jaxtree._data import DataOptions, Dataset
from jaxtree._distributed.processes import Processes
from jaxtree._estimators.steering import SplitSpec, resolve_forced_splits, resolve_split_points
from jaxtree._estimators.validation import resolve_cost_matrix, resolve_monotonic_cst
from jaxtree._grow import GrowthParams
from jaxtree._grow.params import ChanceRule
from jaxtree._prune import Loss
from jaxtree._runtime.runtime import Backend, Runtime
from jaxtree._tree import Criterion, count_features, write_parameters

CategoricalSplit = Literal["subset", "one_vs_rest", "multiway"]
Missing = Literal["auto", "fractional", "learned"]
ClassWeight = Mapping[Any, float] | Sequence[Mapping[Any, float]] | str | None
OrderedFeatures = Mapping[Any, Sequence[Any]] | str | None
SplitPoints = Mapping[Any, Sequence[Any]] | None
ForcedSplits = Sequence[SplitSpec] | None
RandomState = int | np.random.RandomState | None

# A preset holds the settings that an estimator's class fixes, in place of parameters.
Preset = Mapping[str, Any]
ID3: Preset = {"criterion": "entropy", "categorical_split": "multiway"}
C45: Preset = {"criterion": "gain_ratio", "categorical_split": "multiway"}
J48: Preset = {
    "criterion": "j48",
    "categorical_split": "multiway",
    "thresholds_on_values": True,
    "collapse": True,
}
EXTRA_TREES: Preset = {"splitter": "random"}

VALIDATED_PRUNING = ("pre", "reduced_error", "cost_complexity")
_DEFAULT_FOLDS = 5
_MANY_CATEGORIES, _VERY_MANY_CATEGORIES = 20, 255  # of correct_for_chance="auto"
_CHANCE_MARGIN = 1.15  # keeps a column of noise less important than it is as integer codes
_PRUNED_LEAF_SIZE, _MIN_LEAVES = 7, 50  # of min_samples_leaf="auto"
_CRITERION_SYNONYMS = {"log_loss": "entropy", "friedman_mse": "squared_error"}
_MAX_LIMIT = 2**31 - 1  # a larger limit acts as this one does, and kernels take 32-bit integers
_PER_PROCESS_PARAMETERS = ("device", "n_jobs", "verbose")


@dataclass(frozen=True, kw_only=True, eq=False)
class FitConfig:
    """Every setting of a fit. One that an estimator lacks keeps the value here, which turns it off.

    Creating it checks how the settings combine. Each value has been checked by `check_parameters`.
    """

    is_classifier: bool = True
    multi_output: bool = False

    # Reading and binning
    class_weight: ClassWeight = None
    categorical_features: Any = "from_dtype"
    ordered_features: OrderedFeatures = None
    max_categories: int | Literal["auto"] = 255
    max_bins: int | Literal["auto"] | None = "auto"
    split_points: SplitPoints = None
    thresholds_on_values: bool = False  # J48: a threshold is a training value, not a midpoint

    # Growing
    criterion: str | Criterion = "gini"
    splitter: Literal["best", "random"] = "best"
    categorical_split: CategoricalSplit = "subset"
    missing: Missing = "fractional"
    max_depth: int | None = None
    min_samples_split: float = 2
    min_samples_leaf: float | Literal["auto"] = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    max_features: float | str | None = None
    reuse_features: bool = True
    epsilon: float = 0.0
    min_objects: float = 0.0
    cost_matrix: Any = None
    monotonic_cst: Any = None
    forced_splits: ForcedSplits = None
    lookahead: int = 0
    correct_for_chance: bool | Literal["auto"] = False
    random_state: RandomState = None

    # Pruning
    collapse: bool = False  # J48: drop the subtrees that save no training errors, even without pruning
    pruning: str | None = None
    pruning_loss: Literal["auto", "error", "brier"] = "auto"
    validation_fraction: float = 0.25
    prune_ties: bool = True
    cv: Any = _DEFAULT_FOLDS
    one_se: bool = False
    ccp_cost: Literal["impurity", "error"] = "impurity"
    ccp_alpha: float = 0.0
    confidence: float = 0.25
    subtree_raising: bool = False
    shrinkage: float | Literal["auto"] = 0.0

    # Forests
    n_estimators: int | None = None  # None for a single tree
    bootstrap: bool = False
    max_samples: float | None = None
    oob_score: Any = False
    oob_importances: bool = False
    quantiles: bool = False
    warm_start: bool = False

    # Running
    backend: Backend = "auto"
    device: Any = None
    n_jobs: int | None = None
    verbose: bool = False

    def __post_init__(self) -> None:
        for applies, message in self._conflicts():
            if applies:
                raise ValueError(message)

    def _conflicts(self) -> list[tuple[object, str]]:
        """Each pair of settings that cannot be combined: whether it applies, and its message."""
        is_random, is_custom = self.splitter == "random", isinstance(self.criterion, Criterion)
        auto_shrinkage, is_forest = self.shrinkage == "auto", self.n_estimators is not None
        lookahead = f"lookahead={self.lookahead}"
        n_forced = len(self.forced_splits or ())
        return [
            (
                n_forced > (self.max_depth or math.inf),
                f"forced_splits has a split for each of {n_forced} levels, but max_depth={self.max_depth}. "
                "Raise max_depth, or shorten the list.",
            ),
            (
                self.lookahead and self.max_depth is None,
                f"{lookahead} needs max_depth. It compares the subtrees under some splits by their training "
                "impurity, and without a limit they all end up pure. Set max_depth, say to 3.",
            ),
            (
                self.lookahead and is_random,
                f"{lookahead} cannot be used with splitter='random', since it tries out the best splits. "
                "Set splitter='best'.",
            ),
            (
                self.lookahead and self.max_features is not None,
                f"{lookahead} cannot be used with max_features, since it compares all the features. "
                "Set max_features=None.",
            ),
            (
                self.corrects_every_feature and is_random,
                "correct_for_chance=True cannot be used with splitter='random', whose one split for each "
                "feature favours no feature. Turn it off.",
            ),
            (
                self.corrects_every_feature and is_custom,
                "correct_for_chance=True cannot be used with a criterion of your own, whose gain on noise is "
                "not known. Turn it off.",
            ),
            (
                auto_shrinkage and is_custom,
                "shrinkage='auto' cannot be used with a criterion of your own, whose held-out loss is not "
                "known. Give a number.",
            ),
            (
                auto_shrinkage and is_forest and not self.bootstrap,
                "shrinkage='auto' cannot be used with bootstrap=False, which leaves no sample out of bag. "
                "Set bootstrap=True, or give a number.",
            ),
            (
                auto_shrinkage and self.warm_start,
                "shrinkage='auto' cannot be used with warm_start=True, since the kept trees may have drawn "
                "other samples. Give a number.",
            ),
            (
                self.pruning == "pessimistic" and self.cost_matrix is not None,
                "pruning='pessimistic' counts errors, so it cannot be used with cost_matrix. "
                "Use pruning='cost_complexity'.",
            ),
            (
                self.pruning == "cost_complexity" and self.ccp_alpha > 0,
                f"pruning='cost_complexity' chooses alpha itself, so ccp_alpha={self.ccp_alpha!r} cannot be "
                "set too. Pass pruning=None to use that alpha, or ccp_alpha=0 to have one chosen.",
            ),
            (
                self.oob_score and not self.bootstrap,
                "Out of bag estimation only available if bootstrap=True. oob_score needs bootstrap=True. "
                "Turn that on, or leave oob_score at its default.",
            ),
            (
                self.oob_importances and not self.bootstrap,
                "oob_importances needs bootstrap=True, which leaves samples out of bag. Turn that on.",
            ),
            (
                self.max_samples is not None and not self.bootstrap,
                "max_samples needs bootstrap=True. Turn that on, or leave max_samples at its default.",
            ),
        ]

    def check_devices(self, runtime: Runtime, has_validation: bool) -> None:
        """Refuse the settings that cannot run on several devices or processes."""
        if self.lookahead and runtime.is_spread:
            raise ValueError(
                f"lookahead={self.lookahead} cannot be used with a list of devices, since its trial subtrees "
                "grow on one. Give a single device."
            )
        if Processes.from_runtime(runtime).size == 1:
            return
        if self.shrinkage == "auto":
            raise ValueError(
                "shrinkage='auto' cannot be used with the devices of several processes. Give a number."
            )
        if self.pruning in VALIDATED_PRUNING and not has_validation:
            raise ValueError(
                f"Across processes, pruning={self.pruning!r} cannot hold out rows or cross-validate. "
                "Pass X_val and y_val, each process its own rows."
            )
        if self.pruning is not None and self.subtree_raising:
            raise ValueError(
                "subtree_raising=True cannot be used across processes, since it sends all the rows through "
                "the tree again. Set subtree_raising=False."
            )
        for name in ("oob_score", "oob_importances", "quantiles"):
            if getattr(self, name):
                raise ValueError(f"{name} cannot be used across processes. Turn it off, or fit in one.")

    def check_targets(self, data: Dataset) -> None:
        """Refuse the settings that do not suit the targets."""
        has_many_outputs = data.targets.ndim > 1
        if self.pruning == "pessimistic" and has_many_outputs:
            raise ValueError(
                "pruning='pessimistic' counts the errors of one output, so it cannot be used with several. "
                "Use pruning='cost_complexity'."
            )
        if isinstance(self.criterion, Criterion) and self.cost_matrix is not None:
            raise ValueError(
                "cost_matrix cannot steer a criterion of your own. Weigh the classes in its impurity, or use "
                "criterion='gini'."
            )
        if isinstance(self.criterion, Criterion) and self.is_classifier and has_many_outputs:
            raise ValueError(
                "With a criterion of your own, a classifier takes one output. Use a regressor, whose "
                "criterion is given all the columns of y."
            )

    @property
    def balances_each_bootstrap(self) -> bool:
        return isinstance(self.class_weight, str) and self.class_weight == "balanced_subsample"

    @property
    def corrects_every_feature(self) -> bool:
        return self.correct_for_chance != "auto" and bool(self.correct_for_chance)

    @property
    def ranks_by_gain_ratio(self) -> bool:
        return self.criterion in (C45["criterion"], J48["criterion"])

    @property
    def validation_loss(self) -> Loss:
        if not self.is_classifier:
            return "squared_error"
        if self.pruning_loss != "auto":
            return self.pruning_loss
        # The error rate would prune a rare class away, unless costs say what it is worth.
        return "brier" if self.pruning == "cost_complexity" and self.cost_matrix is None else "error"

    @property
    def n_trees_grown(self) -> int:
        """About how many trees a fit grows. A splitter's folds are guessed: counting may use them up."""
        n_folds = int(self.cv) if isinstance(self.cv, Integral) else _DEFAULT_FOLDS
        n_searches = (self.pruning == "cost_complexity") + (self.shrinkage == "auto")
        return self.n_estimators or 1 + n_folds * n_searches

    def data_options(self) -> DataOptions:
        class_weight = self.class_weight
        if self.balances_each_bootstrap:
            class_weight = None if self.bootstrap else "balanced"
        return DataOptions(
            is_classifier=self.is_classifier,
            multi_output=self.multi_output,
            class_weight=class_weight,
            categorical_features=self.categorical_features,
            ordered_features=self.ordered_features,
            max_categories=self.max_categories,
            max_bins=self.max_bins,
        )

    def growth_params(self, data: Dataset) -> GrowthParams:
        """Return the grower's parameters, with fractions and names resolved against the data."""
        criterion: Any = self.criterion
        if isinstance(criterion, str):
            criterion = _CRITERION_SYNONYMS.get(criterion, criterion)
        split_points = resolve_split_points(self.split_points, data.schema)
        return GrowthParams(
            criterion=criterion,
            splitter=self.splitter,
            categorical_split=self.categorical_split,
            missing=self.missing,
            max_depth=self.max_depth and _limit(self.max_depth),
            min_samples_split=_count_samples(self.min_samples_split, data.n_present, least=2),
            min_samples_leaf=self._min_samples_leaf(data.n_present),
            min_weight_fraction_leaf=float(self.min_weight_fraction_leaf),
            min_impurity_decrease=float(self.min_impurity_decrease),
            max_leaf_nodes=self.max_leaf_nodes and _limit(self.max_leaf_nodes),
            max_features=count_features(self.max_features, len(data.schema.columns)),
            reuse_features=self.reuse_features,
            epsilon=float(self.epsilon),
            min_objects=float(self.min_objects),
            cost_matrix=resolve_cost_matrix(self.cost_matrix, data),
            monotonic_cst=resolve_monotonic_cst(self.monotonic_cst, self.criterion, data),
            forced_splits=resolve_forced_splits(
                self.forced_splits, data.schema, split_points, self.categorical_split
            ),
            lookahead=_limit(self.lookahead),
            correct_for_chance=self._chance_rule(data),
        )

    def _min_samples_leaf(self, n_samples: int) -> int:
        if self.min_samples_leaf != "auto":
            return _count_samples(self.min_samples_leaf, n_samples, least=1)
        if self.is_classifier or self.pruning != "cost_complexity":
            return 1
        # A leaf of a few outliers saves so much squared error that it would be the last to be pruned.
        return min(max(n_samples // _MIN_LEAVES, 1), _PRUNED_LEAF_SIZE)

    def _chance_rule(self, data: Dataset) -> ChanceRule | None:
        """Resolve `correct_for_chance`. "auto" is off unless a feature has very many candidate splits."""
        if self.correct_for_chance != "auto":
            return ChanceRule() if self.correct_for_chance else None
        searches_groups = self.splitter == "best" and self.categorical_split != "one_vs_rest"
        has_many_categories = data.schema.n_unordered.max() >= _MANY_CATEGORIES
        if not (searches_groups and has_many_categories and isinstance(self.criterion, str)):
            return None
        # Uneven weights may be counts of samples, and the penalty is then too high to refuse a split by.
        rule = ChanceRule(_MANY_CATEGORIES, may_refuse=_has_even_weights(data))
        if self.n_estimators is not None:  # a forest averages away the noise that its trees fit
            return rule
        # A split into hundreds of categories gains so much from noise that pruning would cut it last.
        return replace(rule, multiple=_CHANCE_MARGIN, doubled_above=_VERY_MANY_CATEGORIES)


def _has_even_weights(data: Dataset) -> bool:
    """Return whether the positive weights are all equal, or in a classifier equal within each class."""
    weights = np.ones(len(data.targets)) if data.weights is None else data.weights
    n_classes = data.n_classes if data.targets.ndim == 1 else 0
    group = np.where(weights > 0, data.targets, 0) if n_classes else np.zeros(len(weights), np.intp)
    largest = np.zeros(n_classes or 1)
    np.maximum.at(largest, group, weights)
    return not data.processes.any(((weights > 0) & (weights != data.processes.max(largest)[group])).any())


def _count_samples(limit: float, n_samples: int, least: int) -> int:
    return _limit(limit if isinstance(limit, Integral) else max(math.ceil(limit * n_samples), least))


def _limit(count: float) -> int:
    return min(int(count), _MAX_LIMIT)


def check_processes_agree(
    estimator: str, parameters: Mapping[str, Any], has_validation: bool, runtime: Runtime
) -> None:
    """Check that every process makes the same call. Otherwise they would wait for each other for ever."""
    processes = Processes.from_runtime(runtime)
    shared = {name: value for name, value in parameters.items() if name not in _PER_PROCESS_PARAMETERS}
    call = {
        "the estimator": estimator,
        "device": [device.id for device in runtime.devices],
        "X_val": "given" if has_validation else None,
        **write_parameters(shared),
    }
    if isinstance(call.get("class_weight"), list):
        call["class_weight"] = sorted(call["class_weight"], key=repr)
    first, *others = processes.gather(call)
    for rank, other in enumerate(others, 1):
        for name in first | other:
            if first.get(name) != other.get(name):
                raise ValueError(
                    f"The processes disagree: {name} is {first.get(name)!r} in {processes.name(0)}, but "
                    f"{other.get(name)!r} in {processes.name(rank)}. Make the same call in every process."
                )
