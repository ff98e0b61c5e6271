"""What a suite is written with: a way to run a case, and ways to state its targets."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from benchmarks import report
from benchmarks.race import Race
from benchmarks.worker import Case, Entrant

QUICK_DIVISOR = 50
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

    @contextmanager
    def race(
        self,
        case: Case,
        entrants: Sequence[Entrant | str],
        *,
        slow: Sequence[str] = (),
        repeat: bool = True,
        predict: bool = False,
    ) -> Iterator[Race]:
        """Run a case, and report it with the targets stated in the block. `slow` peers need --complete."""
        named = [Entrant(entrant) if isinstance(entrant, str) else entrant for entrant in [*entrants, *slow]]
        race, left_out = Race(named), () if self.complete else slow
        for name in left_out:
            race.results[name].note = "left out for time; --complete runs it"
        self._targets = []
        with race.started(case, [entrant for entrant in named if entrant.name not in left_out]):
            race.time_fits(repeat, stop_boosters=not self.complete)
            if predict:
                race.time_predictions()
            race.summarise()
            yield race
        results = [asdict(result) for result in race.results.values()]
        self.cases.append({"title": case.title, "results": results, "targets": self._targets})
        print(report.case_text(self.cases[-1]), flush=True)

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

    def score_target(self, race: Race, ours: str = "jaxtree") -> None:
        score, scores = race.results[ours].score, [peer.score or 0 for peer in race.finished_peers]
        lead = score - max(scores) if scores and score is not None else None
        self.target(f"held-out score of {ours} less the best peer's", lead, "≥", -SCORE_MARGIN)

    def memory_target(self, race: Race, gigabytes: float, above_input: bool = False) -> None:
        result = race.results["jaxtree"]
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
