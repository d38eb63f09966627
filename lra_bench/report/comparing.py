"""Two runs on the same test examples, and whether the gap between them is more than noise."""

from pathlib import Path
from typing import Any

import msgspec

from lra_bench.errors import InputError
from lra_bench.records import TRAIN_RECORD, read_record
from lra_bench.report.schema import Run, parse
from lra_bench.report.uncertainty import LEVEL, paired_p, wilson_interval


def compare(first: str | Path, second: str | Path) -> dict[str, Any]:
    """McNemar's exact test. Each run is a folder that `train` printed, or a record's file."""
    runs = [_scored_run(Path(place).expanduser()) for place in (first, second)]
    if len({(run.data_fingerprint, run.test_examples, run.protocol_version) for run in runs}) > 1:
        a, b = (f"{run.task} {run.data_fingerprint}, protocol {run.protocol_version}" for run in runs)
        raise InputError(f"A paired test needs the same test examples, but {first} has {a} and {second} has {b}.")
    correct = [run.unpacked(run.test_correct) for run in runs]
    p = paired_p(*correct)
    sides = [
        {
            "encoder": run.encoder,
            "run_id": run.run_id,
            "test_accuracy": run.test_accuracy,
            "interval": wilson_interval(run.test_accuracy or 0, len(own)),
            "alone_right": int((own & ~other).sum()),
        }
        for run, own, other in zip(runs, correct, reversed(correct), strict=True)
    ]
    about = {"task": runs[0].task, "data_origin": runs[0].data_origin, "test_examples": runs[0].test_examples}
    return about | {"runs": sides, "p": p, "differ": p < LEVEL}


def _scored_run(place: Path) -> Run:
    path = place / TRAIN_RECORD if place.is_dir() else place
    try:
        run = parse(read_record(path))
    except msgspec.ValidationError as error:
        raise InputError(f"{path} cannot be used: {error}.") from None
    if not isinstance(run, Run) or run.status != "ok":
        raise InputError(f"{path} has no test score: it is a {run.kind} record with status {run.status}.")
    return run
