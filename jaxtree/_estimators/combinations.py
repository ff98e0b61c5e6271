"""The settings that lookahead, the correction for chance and shrinkage cannot be combined with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jaxtree._distributed.processes import Processes
from jaxtree._runtime.runtime import Runtime
from jaxtree._tree import write_parameters


def check_combinations(settings: Mapping[str, Any], runtime: Runtime) -> None:
    """Of parameters that are each valid."""
    is_random, is_own = settings.get("splitter") == "random", not isinstance(settings["criterion"], str)
    if lookahead := settings.get("lookahead"):
        if settings["max_depth"] is None:
            raise ValueError(
                f"lookahead={lookahead} needs max_depth. It compares the subtrees under some tests by their "
                "training impurity, and without a limit they all end up pure. Set max_depth, say to 3."
            )
        _refuse(
            f"lookahead={lookahead}",
            {
                "splitter='random', since it tries out the best tests. Set splitter='best'": is_random,
                "max_features, since it compares all the columns. Set max_features=None": (
                    settings["max_features"] is not None
                ),
                "a list of devices, since its trials grow on one. Give a single device": runtime.is_spread,
            },
        )
    if settings.get("correct_for_chance"):
        _refuse(
            "correct_for_chance=True",
            {
                "splitter='random', whose one test for each column favours no column. Turn it off": is_random,
                "a criterion of your own, whose gain on noise is not known. Turn it off": is_own,
            },
        )
    if settings.get("shrinkage") == "auto":
        _refuse(
            "shrinkage='auto'",
            {
                "a criterion of your own, whose held-out loss is not known. Give a number": is_own,
                "bootstrap=False, which leaves no row out of bag. Set bootstrap=True, or give a number": (
                    not settings.get("bootstrap", True)
                ),
                "warm_start=True, since the kept trees may have drawn other rows. Give a number": (
                    settings.get("warm_start", False)
                ),
                "the devices of several processes. Give a number": Processes.of(runtime).size > 1,
            },
        )


def _refuse(setting: str, clashes: Mapping[str, bool]) -> None:
    for words, applies in clashes.items():
        if applies:
            raise ValueError(f"{setting} cannot be used with {words}.")


_OWN_PARAMETERS = ("device", "n_jobs", "verbose")


def check_settings(estimator: Any, has_validation: bool, runtime: Runtime) -> None:
    """Processes that took different steps would wait for each other, so they compare their settings first."""
    processes, parameters = Processes.of(runtime), estimator.get_params(deep=False)
    own = {
        "the estimator": type(estimator).__name__,
        "device": [device.id for device in runtime.devices],
        "X_val": "given" if has_validation else None,
        **write_parameters(
            {name: value for name, value in parameters.items() if name not in _OWN_PARAMETERS}
        ),
    }
    if isinstance(own.get("class_weight"), list):
        own["class_weight"] = sorted(own["class_weight"], key=repr)
    first, *others = processes.gather(own)
    for rank, other in enumerate(others, 1):
        for name in first | other:
            if first.get(name) != other.get(name):
                raise ValueError(
                    f"The processes disagree: {name} is {first.get(name)!r} in {processes.name(0)}, but "
                    f"{other.get(name)!r} in {processes.name(rank)}. Make the same call in every process."
                )

    pruning = parameters.get("pruning")
    if pruning in ("pre", "reduced_error", "cost_complexity") and not has_validation:
        raise ValueError(
            f"Across processes, pruning={pruning!r} cannot hold out rows or cross-validate. "
            "Pass X_val and y_val, each process its own rows."
        )
    if pruning is not None and parameters.get("subtree_raising"):
        raise ValueError(
            "subtree_raising=True cannot be used across processes, since it sends all the rows through the "
            "tree again. Set subtree_raising=False."
        )
    if parameters.get("oob_score"):
        raise ValueError(
            "oob_score cannot be used across processes. Turn it off, and score on held-out rows."
        )
