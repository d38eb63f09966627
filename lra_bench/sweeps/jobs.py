"""The units of a sweep's work, a training run or a profile cell: whether one is done, and doing it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec

from lra_bench import profiles, records, registry, runs
from lra_bench.errors import InputError, RunError
from lra_bench.records import Record
from lra_bench.report.schema import parse
from lra_bench.specs import RunSpec, TaskSpec
from lra_bench.sweeps.definition import Definition
from lra_bench.sweeps.trials import Trial, trials_of
from lra_bench.tasks import TaskData, task_spec


@dataclass(eq=False)
class Job(ABC):
    spec: RunSpec
    sweep: dict[str, Any]
    """The `sweep` field of its record."""
    results: Path
    run_id: str

    @property
    @abstractmethod
    def path(self) -> Path:
        """Of its record."""

    @abstractmethod
    def blank(self) -> Record:
        """A record with nothing measured."""

    @abstractmethod
    def _is_final(self, record: Record) -> bool: ...

    @abstractmethod
    def _measure(self, environment: Mapping[str, str]) -> Record: ...

    def stored(self) -> Record | None:
        try:
            return self._sound(records.read_record(self.path))
        except InputError:
            return None

    def _sound(self, record: Record) -> Record:
        try:
            parse(record)
        except msgspec.ValidationError as error:
            raise InputError(f"{self.path} is damaged: {error}. Delete it, and the sweep makes it again.") from None
        return record

    def finished(self) -> Record | None:
        record = self.stored()
        return record if record and self._is_final(record) else None

    def unwritten(self, status: str, message: str | None = None) -> Record:
        """Stands in for a record that there is no file of."""
        return self.blank() | {"run_id": self.run_id, "status": status, "message": message, "sweep": self.sweep}

    def run(self, environment: Mapping[str, str] | None = None) -> Record:
        """Whatever stops this job becomes its status, so that the rest of the sweep goes on."""
        try:
            return self.claim(self.finished() or self._sound(self._measure(environment or {})))
        except (InputError, RunError, OSError) as error:
            return self.unwritten("failed", str(error))

    def claim(self, record: Record) -> Record:
        """Mark the record as this sweep's, and keep the marks of other sweeps that hold the same run."""
        if record.get("sweep") == self.sweep or self.sweep in record.get("earlier_sweeps", []):
            return record | {"sweep": self.sweep}
        marks = [*record.get("earlier_sweeps", []), record.get("sweep")]
        earlier = [mark for mark in marks if mark and mark["name"] != self.sweep["name"]]
        record = record | {"sweep": self.sweep, "earlier_sweeps": earlier}
        if record["run_id"] == self.run_id:
            records.write_record(self.path, record)
        return record


@dataclass(eq=False)
class TrainingJob(Job):
    data: TaskData
    checkpoint_every: int | None
    mixer_source: str | None
    """Its hash when the sweep began. None for a live class, which travels with the job and so cannot change."""

    @property
    def path(self) -> Path:
        return runs.run_folder(self.spec, self.data, self.results) / records.TRAIN_RECORD

    def blank(self) -> Record:
        training = self.spec.training
        fields = {"seed": training.seed, "steps": training.steps, "run_dir": str(self.path.parent)}
        return records.new_record("train", self.run_id, self.spec, **fields, **self.data.record_fields())

    def finished(self) -> Record | None:
        record = super().finished()
        return record and record | {"run_dir": str(self.path.parent)}

    def _is_final(self, record: Record) -> bool:
        return record["status"] in ("ok", "diverged")

    def _measure(self, environment: Mapping[str, str]) -> Record:
        # A run may start days after its id was worked out.
        if self.mixer_source and registry.source_hash(self.spec.encoder.name) != self.mixer_source:
            raise InputError(f"{self.spec.encoder.name} was edited after the sweep began. Start the sweep again.")
        return runs.train_run(self.spec, self.data, self.results, self.checkpoint_every, environment)


@dataclass(eq=False)
class ProfileJob(Job):
    workload: str
    time_limit: float

    @property
    def path(self) -> Path:
        return profiles.cell_path(self.spec, self.run_id, self.results)

    def blank(self) -> Record:
        return profiles.new_cell(self.spec, self.workload, self.time_limit)

    def _is_final(self, record: Record) -> bool:
        had_time = record["status"] == "timeout" and record.get("time_limit_s", 0) >= self.time_limit
        return had_time or record["status"] in ("ok", "oom")

    def _measure(self, environment: Mapping[str, str]) -> Record:
        return profiles.profile_cell(self.spec, self.workload, self.results, self.time_limit)


def mark_of(definition: Definition, trial: Trial) -> dict[str, Any]:
    """As it reads back from a file, with lists for tuples."""
    return json.loads(json.dumps({"name": definition.sweep.name, "bindings": trial.bindings}))


def training_runs(definition: Definition, tasks: Mapping[str, TaskSpec]) -> list[tuple[Trial, RunSpec]]:
    """Every setting's first seed comes before any second seed, so that a part of a sweep is a whole table."""
    trials = trials_of(definition, tasks)
    seeded = [
        (trial, replace(trial.spec, training=replace(trial.spec.training, seed=seed)))
        for seed in dict.fromkeys(definition.sweep.seeds)
        for trial in trials
    ]
    return seeded or [(trial, trial.spec) for trial in trials]


def training_jobs(
    definition: Definition, data: Mapping[str, TaskData], results: Path, checkpoint_every: int | None
) -> list[Job]:
    planned = training_runs(definition, {task: each.spec for task, each in data.items()})
    live = {name for name, entry in registry.ENCODERS.items() if isinstance(entry.mixer, type)}
    sources = {name: registry.source_hash(name) for name in definition.sweep.encoders if name not in live}
    cut = {task: TaskData(data[task.name].store, task.length) for task in {spec.task for _, spec in planned}}
    jobs: dict[str, Job] = {}
    for trial, spec in planned:
        own = cut[spec.task]
        run_id, mark = runs.run_id(spec, own), mark_of(definition, trial)
        job = TrainingJob(spec, mark, results, run_id, own, checkpoint_every, sources.get(spec.encoder.name))
        jobs.setdefault(run_id, job)
    return list(jobs.values())


def profile_cells(definition: Definition, data_dir: Path | None, platform: str) -> list[tuple[Trial, RunSpec, str]]:
    """Needs no hardware, so it can check a sweep that will run elsewhere."""
    sweep = definition.sweep
    tasks = {task: task_spec(task, data_dir) for task in sweep.tasks}
    trials = trials_of(definition, tasks, profiles.default_batch_size(platform))
    return [
        (trial, profiles.at_length(trial.spec, length), workload)
        for workload in sweep.workloads
        for trial in trials
        for length in sweep.lengths
    ]


def profile_jobs(definition: Definition, data_dir: Path | None, results: Path) -> list[Job]:
    """A cell's id holds its device, so these are for this machine alone."""
    devices: dict[Any, profiles.Device] = {}

    def device(spec: RunSpec) -> profiles.Device:
        deciding = spec.compute.platform, spec.compute.devices, spec.training.batch_size, spec.model.norm
        if deciding not in devices:
            devices[deciding] = profiles.find_device(spec)
        return devices[deciding]

    cells = profile_cells(definition, data_dir, "cpu")
    if (platform := device(cells[0][1])["platform"]) != "cpu":
        cells = profile_cells(definition, data_dir, platform)
    time_limit = definition.sweep.time_limit or profiles.default_time_limit(platform)
    jobs: dict[str, Job] = {}
    for trial, spec, workload in cells:
        run_id = profiles.cell_id(spec, workload, device(spec))
        jobs.setdefault(run_id, ProfileJob(spec, mark_of(definition, trial), results, run_id, workload, time_limit))
    return list(jobs.values())
