"""Scoring the predictions of a model trained elsewhere."""

from pathlib import Path

from lra_bench import records
from lra_bench.errors import InputError
from lra_bench.predictions.answers import read_answers
from lra_bench.records import Record
from lra_bench.tasks import load_task
from lra_bench.tasks.scores import accuracy_fields, shortcut_scores


def score(
    task: str, path: Path, name: str | None, seed: int | None, labels: str | None, data_dir: Path | None, results: Path
) -> Record:
    """The same predictions under the same name and seed give the same record, so they never count twice."""
    name = path.name.removesuffix(".gz").rsplit(".", 1)[0] if name is None else name
    data = load_task(task, data_dir=data_dir)
    answers = read_answers(path, data, labels)
    if not (name.strip() and name.isprintable()):
        raise InputError(f"{name!r} cannot name a row of a table. Give the model's name with --name.")
    run_id = records.digest("external", name, seed, answers.tolist(), data.fingerprint, records.PROTOCOL_VERSION)
    record = records.blank_record("external", run_id, task, name, "external") | {
        "status": "ok",
        "source": str(path),
        "seed": seed,
        **data.record_fields(),
        **accuracy_fields(answers, data.test),
        "shortcuts": shortcut_scores(data),
    }
    records.write_record(results / "external" / f"{records.file_name(task, name, run_id)}{records.SUFFIX}", record)
    return record
