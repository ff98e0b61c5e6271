"""The settings that lookahead, the correction for chance and shrinkage cannot be combined with."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jaxtree._processes import Processes
from jaxtree._runtime import Runtime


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
