"""Training runs and their folders: naming, locking, resuming and scoring them again."""

import typing
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import filelock
import msgspec

from lra_bench import config, records, registry, worker
from lra_bench.console import console
from lra_bench.errors import InputError, unknown_name
from lra_bench.files import write_atomically
from lra_bench.records import TRAIN_RECORD, Record
from lra_bench.specs import Platform, RunSpec
from lra_bench.tasks import TaskData, load_task, task_spec
from lra_bench.tasks.probes import Probe
from lra_bench.training import gin_file
from lra_bench.training.hosts import ALONE, Hosts

_TRAINING_FIELDS = ("selected_step", "validation_accuracy", "train_seconds", "train_steps_per_s")
_FAIRNESS_FIELDS = ("transformer_parameters", "shortcuts", "pretraining_curve", "pretraining_seconds")
_TEST_FIELDS = ("test_accuracy", "test_loss", "test_examples", "test_correct", "test_majority_share", "test_by_length")


def resolve_run(task: str, encoder: str, settings: config.Settings, data_dir: Path | None) -> tuple[RunSpec, TaskData]:
    # Resolved once without the data, so that a mistake in the settings is reported before data is asked for.
    config.resolve(task_spec(task, data_dir), encoder, settings)
    data = load_task(task, data_dir=data_dir)
    spec = config.resolve(data.spec, encoder, settings)
    return spec, TaskData(data.store, spec.task.length)


def run_id(spec: RunSpec, data: TaskData) -> str:
    """The hardware is left out, so that a run can go on elsewhere."""
    anywhere = replace(spec, compute=replace(spec.compute, platform="auto", devices=None))
    return records.digest(asdict(anywhere), data.fingerprint, records.PROTOCOL_VERSION)


def run_folder(spec: RunSpec, data: TaskData, results: Path) -> Path:
    return results / "train" / records.file_name(spec.task.name, spec.encoder.name, spec.preset, run_id(spec, data))


def require_interval(checkpoint_every: int | None) -> None:
    if checkpoint_every is not None and checkpoint_every < 1:
        raise InputError(f"--checkpoint-every must be at least 1, not {checkpoint_every}.")


def train_run(
    spec: RunSpec,
    data: TaskData,
    results: Path,
    checkpoint_every: int | None = None,
    environment: Mapping[str, str] | None = None,
    hosts: Hosts = ALONE,
) -> Record:
    """Start the run, resume it, or return its record if it has ended. `environment` adds to its worker's variables."""
    require_interval(checkpoint_every)
    run_dir = run_folder(spec, data, results)

    def work(ended: Record | None = None) -> Record:
        arguments = spec, config.reference_transformer(spec), data, run_dir, checkpoint_every, hosts, ended
        record = _unmeasured(spec, data, run_dir) | {"processes": hosts.processes}
        return worker.run("lra_bench.training.jobs:training_job", arguments, record, environment=environment)

    if not hosts.leads:
        return work()
    path = run_dir / TRAIN_RECORD
    with _locked(run_dir):
        if path.exists() and (record := _read(path)).get("status") in ("ok", "diverged"):
            console.print(f"{run_dir} has already ended. Delete that folder to run it again.")
            record["run_dir"] = str(run_dir)
            return record if hosts.processes == 1 else work(record)
        console.print(f"Training {spec.encoder.name} on {spec.task.name} ({data.origin} data) in {run_dir}")
        write_atomically(run_dir / gin_file.NAME, gin_file.gin_text(spec, data.origin, data.fingerprint))
        record = work()
        records.write_record(path, record)
    return record


def _unmeasured(spec: RunSpec, data: TaskData, run_dir: Path) -> Record:
    return records.new_record(
        "train",
        run_id(spec, data),
        spec,
        run_dir=str(run_dir),
        seed=spec.training.seed,
        steps=spec.training.steps,
        resumed_from_step=0,
        **data.record_fields(),
        label_names=list(data.label_names),
        curve=[],
        **dict.fromkeys(_TRAINING_FIELDS + _FAIRNESS_FIELDS + _TEST_FIELDS),
    )


def _read(path: Path) -> Record:
    try:
        return records.read_record(path)
    except InputError as error:
        raise InputError(
            f"{error}\nWithout that file, the run's train command makes it from the checkpoints."
        ) from None


@dataclass(frozen=True)
class FinishedRun:
    """The part of a record that is needed to use the run's weights."""

    run_id: str
    spec: RunSpec
    selected_step: int
    data_fingerprint: str
    label_names: tuple[str, ...]


def open_run(run_dir: Path, platform: str | None) -> FinishedRun:
    """Its spec is for use on this machine."""
    path = run_dir / TRAIN_RECORD
    if not path.exists():
        raise InputError(
            f"{run_dir} holds no finished run: it has no {TRAIN_RECORD}. Give the folder that train printed."
        )
    record = _read(path)
    if record.get("status") != "ok":
        raise InputError(f"{run_dir} ended as {record.get('status')}, so it has no weights to use.")
    if not (run_dir / "checkpoints").is_dir():
        raise InputError(f"{run_dir} has a record but no checkpoints, so it has no weights to use.")
    if platform not in (None, *typing.get_args(Platform)):
        raise unknown_name("platform", str(platform), typing.get_args(Platform))
    try:
        run = msgspec.convert(record, FinishedRun)
    except msgspec.ValidationError as error:
        raise InputError(f"{path} cannot be used: {error}.") from None
    encoder = run.spec.encoder
    # A hybrid's hash also covers its layers, so it never equals that of its own source.
    if registry.source_hash(encoder.name) != encoder.source_hash and "layer_options" not in encoder.options:
        console.print(f"The source of {encoder.name} has changed since this run; its scores may too.")
    here = replace(run.spec.compute, platform=platform or "auto", devices=None, attention="auto")  # type: ignore[arg-type]
    return replace(run, spec=replace(run.spec, compute=here))


def evaluate_run(run_dir: Path, data_dir: Path | None, platform: str | None, probe: Probe) -> Record:
    """A probe that changes the inputs gives a record of its own kind, which never stands in for the run's score."""
    run = open_run(run_dir, platform)
    task, trained = run.spec.task, _read(run_dir / TRAIN_RECORD)
    data = load_task(task.name, data_dir=data_dir, length=task.length, fingerprint=run.data_fingerprint)
    fresh = records.new_record("evaluate", run.run_id, run.spec, run_dir=str(run_dir), **dict.fromkeys(_TEST_FIELDS))
    name, changes_inputs = "evaluate", probe != Probe()
    if changes_inputs:
        whole = {field: trained[field] for field in ("test_accuracy", "test_correct")}
        about = asdict(probe) | {"run_id": run.run_id, "whole": whole}
        fresh |= {"kind": "probe", "run_id": records.digest(run.run_id, asdict(probe)), "probe": about}
        name = f"probe-{fresh['run_id']}"
    arguments = run.spec, data, run_dir, run.selected_step, probe if changes_inputs else None
    record = worker.run("lra_bench.training.jobs:evaluation_job", arguments, trained | fresh)
    records.write_record(run_dir / f"{name}{records.SUFFIX}", record)
    return record


@contextmanager
def _locked(run_dir: Path) -> Iterator[None]:
    run_dir.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(run_dir / ".lock").acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(f"Another process is training {run_dir}. Wait for it, or stop it.") from None
    with lock:
        yield
