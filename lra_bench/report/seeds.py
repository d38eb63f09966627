"""Scores over the seeds of one setting."""

import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from lra_bench.catalog import TASKS
from lra_bench.report.content import Cell
from lra_bench.report.schema import Run
from lra_bench.report.text import listed, natural_order
from lra_bench.report.variants import Settings, Variant, settings_of, variants_of

LEGEND = "Mean ± sample standard deviation over n finished seeds."
CHANCE_LEGEND = (
    "At chance: no more than two standard errors above always giving the commonest test label. "
    "Such seeds are part of the mean."
)


class Dataset(NamedTuple):
    task: str
    origin: str
    fingerprint: str

    def order(self) -> tuple[Any, ...]:
        return natural_order(self.task, TASKS), natural_order(self.origin, ("official", "custom")), self.fingerprint


def dataset_of(run: Run) -> Dataset:
    return Dataset(run.task, run.data_origin, run.data_fingerprint)


def run_settings(run: Run) -> Settings:
    """All that can change a score by more than rounding, apart from the seed and the data."""
    if run.kind == "external":
        return {"external": "yes"}
    settings = settings_of(run, ("task", "model", "optimizer", "training"), ignoring=("name", "seed"))
    # The spec has the steps that were planned, which a run that stopped early shares with its other seeds.
    return {"steps": str(run.steps)} | settings | {"dtype": str(run.dtype)}


def seed_groups(runs: Iterable[Run]) -> list[Variant[Run]]:
    """Runs on one data set, grouped where they differ in seed alone. A seed that was run twice counts once."""
    return variants_of(runs, run_settings, one_per=lambda run: run.run_id if run.seed is None else run.seed)


def is_at_chance(run: Run) -> bool:
    if run.test_accuracy is None or run.test_majority_share is None or not run.test_examples:
        return False
    chance = run.test_majority_share
    return run.test_accuracy <= chance + 2 * math.sqrt(chance * (1 - chance) / run.test_examples)


@dataclass(frozen=True)
class Score:
    """In per cent."""

    mean: float | None
    deviation: float | None
    seeds: int
    at_chance: int
    unfinished: Counter[str]

    @classmethod
    def of(cls, runs: Sequence[Run], split: Literal["test", "validation"] = "test") -> "Score":
        finished = [run for run in runs if run.status == "ok"]
        values = [100 * value for run in finished if (value := getattr(run, f"{split}_accuracy")) is not None]
        return cls(
            mean=statistics.fmean(values) if values else None,
            deviation=statistics.stdev(values) if len(values) > 1 else None,
            seeds=len(values),
            at_chance=sum(map(is_at_chance, finished)) if split == "test" else 0,
            unfinished=Counter(sorted(run.status for run in runs if run.status != "ok")),
        )

    def cell(self, *asides: str) -> Cell:
        unfinished = [f"{count} {status}" for status, count in self.unfinished.items()]
        if self.mean is None:
            return Cell(listed(unfinished), listed(asides)) if unfinished else Cell()
        spread = "" if self.deviation is None else f" ± {self.deviation:.2f}"
        at_chance = [f"{self.at_chance} at chance"] * bool(self.at_chance)
        return Cell(
            f"{self.mean:.2f}{spread}", listed([f"n={self.seeds}", *at_chance, *unfinished, *asides]), self.mean
        )


def score_line(variant: Variant[Run]) -> dict[str, Any]:
    """A variant's part of a CSV line."""
    test, validation = Score.of(variant.entries), Score.of(variant.entries, "validation")
    run = variant.entries[0]
    return {
        "task": run.task,
        "test_percent": test.mean,
        "test_deviation": test.deviation,
        "validation_percent": validation.mean,
        "validation_deviation": validation.deviation,
        "seeds": test.seeds,
        "at_chance": test.at_chance,
        **{status: test.unfinished[status] for status in ("diverged", "oom", "timeout", "failed")},
        "data_origin": run.data_origin,
        "data_fingerprint": run.data_fingerprint,
        "preset": run.preset,
        "steps": variant.settings.get("steps"),
        "dtype": run.dtype,
        "hardware": listed(sorted(run.hardware for run in variant.entries)),
        "run_ids": " ".join(sorted(run.run_id for run in variant.entries)),
    }
