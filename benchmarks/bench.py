"""What a suite is written with: a way to run a case, and ways to state its targets."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from benchmarks import release, report
from benchmarks.fresh import Program, Runs, run_in_turns
from benchmarks.race import Race
from benchmarks.worker import Case, Entrant

QUICK_DIVISOR = 50
WARM_UP_SECONDS = 8
FRESH_RUNS = 3
SCORE_MARGIN = 0.005
RELATIONS = {"≥": operator.ge, "≤": operator.le, "<": operator.lt, ">": operator.gt, "=": operator.eq}


@dataclass
class Bench:
    device: str
    quick: bool
    complete: bool
    cases: list[dict[str, Any]] = field(default_factory=list)
    _targets: list[dict[str, Any]] = field(default_factory=list)

    def scaled(self, size: int) -> int:
        return max(size // QUICK_DIVISOR, min(size, 500)) if self.quick else size

    def jaxtree(self, variant: str = "", **options: Any) -> Entrant:
        return Entrant("jaxtree", variant, {"device": self.device, **options})

    def last_release(self) -> Entrant:
        entrant, folder = self.jaxtree("last release"), release.export()
        if folder is None:
            return replace(entrant, absence=f"skipped: it needs git, and a clone that has {release.COMMIT}")
        return replace(entrant, source=folder.name)

    @contextmanager
    def race(
        self,
        case: Case,
        entrants: Sequence[Entrant | str],
        *,
        slow: Sequence[Entrant | str] = (),
        repeat: bool = True,
        predict: bool = False,
    ) -> Iterator[Race]:
        """Run a case, and report it with the targets stated in the block. `slow` peers need --complete."""
        named = [Entrant(entrant) if isinstance(entrant, str) else entrant for entrant in [*entrants, *slow]]
        race, left_out = Race(named), [] if self.complete else [one.name for one in named[len(entrants) :]]
        for name in left_out:
            race.results[name].note = "left out for time; --complete runs it"
        self._targets = []
        with race.started(case, [entrant for entrant in named if entrant.name not in left_out]):
            race.time_fits(repeat, not self.complete, 0 if self.quick else WARM_UP_SECONDS)
            if predict:
                race.time_predictions()
            race.summarise()
            yield race
        results = [asdict(result) for result in race.results.values()]
        self.cases.append({"title": case.title, "results": results, "targets": self._targets})
        print(report.case_text(self.cases[-1]), flush=True)

    @contextmanager
    def fresh(self, title: str, programs: Mapping[str, Program], folder: Path) -> Iterator[dict[str, Runs]]:
        """Run programs in `folder`, and report them with the targets stated in the block."""
        self._targets = []
        runs = run_in_turns(programs, folder, 1 if self.quick else FRESH_RUNS)
        yield runs
        self.cases.append(
            {"title": title, "results": [*map(asdict, runs.values())], "targets": self._targets}
        )
        print(report.programs_text(self.cases[-1]), flush=True)

    def target(self, what: str, reached: float | None, relation: str, goal: float, unit: str = "") -> None:
        """`reached` is None where a learner that it needs has no figures."""
        is_met = None if reached is None else bool(RELATIONS[relation](reached, goal))
        self._targets.append(
            {
                "what": what,
                "reached": reached,
                "relation": relation,
                "goal": goal,
                "unit": unit,
                "met": is_met,
            }
        )

    def speed_target(
        self, race: Race, step: str, goal: float, ours: str = "jaxtree", against: str | None = None
    ) -> None:
        """Best time against best time, for "fit" or "predict". By default, against the fastest peer."""
        if against is None:
            peers = race.finished_peers
            against = min(peers, key=lambda peer: min(getattr(peer, step))).name if peers else ""
            rival = f"the fastest peer ({against or 'none ran'})"
        else:
            rival = against
        speed = ratio(best(race, against, step), best(race, ours, step))
        self.target(f"{step} speed of {ours} over {rival}", speed, "≥", goal, "×")

    def time_target(
        self, runs: Mapping[str, Runs], step: str, ours: str, relation: str, goal: float, against: str
    ) -> None:
        """Best time over best time, for "process" or "fit"."""
        times = (min(getattr(runs[name], step), default=None) for name in (ours, against))
        self.target(f"{step} time of {ours} over {against}", ratio(*times), relation, goal, "×")

    def score_target(self, race: Race, ours: str = "jaxtree") -> None:
        score, scores = race.results[ours].score, [peer.score or 0 for peer in race.finished_peers]
        lead = score - max(scores) if scores and score is not None else None
        self.target(f"held-out score of {ours} less the best peer's", lead, "≥", -SCORE_MARGIN)

    def memory_target(
        self, race: Race, gigabytes: float, above_input: bool = False, ours: str = "jaxtree"
    ) -> None:
        result = race.results[ours]
        used = result.peak_bytes and (result.peak_bytes - above_input * (result.input_bytes or 0)) / 1e9
        self.target(
            "peak memory above the input" if above_input else "peak memory", used, "<", gigabytes, " GB"
        )

    def on_cores(self, n_cores: int) -> Entrant:
        variant = "1 core" if n_cores == 1 else f"{n_cores} cores"
        return replace(self.jaxtree(variant, device="cpu"), n_cores=n_cores)


def best(race: Race, name: str, step: str = "fit") -> float | None:
    return min(getattr(race.results[name], step), default=None) if name in race.results else None


def ratio(above: float | None, below: float | None) -> float | None:
    return None if above is None or below is None else above / below
