"""Checking a sweep, skipping what is finished, and handing the rest to this machine or to Slurm."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from lra_bench import profiles, records, runs
from lra_bench.bindings import Binding
from lra_bench.config import Bindings, binding_lines
from lra_bench.console import console
from lra_bench.errors import InputError, RunError
from lra_bench.records import Record
from lra_bench.sweeps import local
from lra_bench.sweeps.definition import Definition, read_definition
from lra_bench.sweeps.jobs import Job, mark_of, profile_cells, profile_jobs, training_jobs, training_runs
from lra_bench.tasks import TaskData, load_task, task_spec


def sweep(
    file: str | Path,
    *,
    tasks: str | Sequence[str] | None = None,
    encoders: str | Sequence[str] | None = None,
    preset: str | None = None,
    steps: int | None = None,
    seed: int | None = None,
    batch_size: int | None = None,
    gin_files: Sequence[str | Path] = (),
    bindings: Bindings = (),
    platform: str | None = None,
    dtype: str | None = None,
    checkpoint_every: int | None = None,
    dry_run: bool = False,
    per_gpu: bool = False,
    slurm: bool = False,
    wait: bool = True,
    data_dir: str | Path | None = None,
    results: str | Path = "runs",
    on_record: Callable[[Record], None] = lambda _: None,
) -> list[Record]:
    """Run a sweep, given as a gin file or by a shipped sweep's name. The same call again does what is left.

    Returns a record for each run or cell, in the sweep's order, and passes each to `on_record` as soon as it is known.
    Under `dry_run` an unfinished one has the status `pending`, and under `slurm` without `wait`, `queued`.
    """
    if per_gpu and slurm:
        raise InputError("Choose one of --per-gpu and --slurm.")
    if not (wait or slurm):
        raise InputError("--no-wait is for --slurm.")
    runs.require_interval(checkpoint_every)
    flags = [
        *_flag("--tasks", "Sweep.tasks", _listed(tasks)),
        *_flag("--encoders", "Sweep.encoders", _listed(encoders)),
        *_flag("--preset", "Sweep.presets", _listed(preset)),
        *_flag("--seed", "Sweep.seeds", _listed(seed)),
        *_flag("--steps", "Sweep.steps", steps),
        *_flag("--batch-size", "Training.batch_size", batch_size),
        *_flag("--platform", "Compute.platform", platform or ("gpu" if per_gpu else None)),
        *_flag("--dtype", "Compute.dtype", dtype),
    ]
    definition = read_definition(file, gin_files, binding_lines(bindings), flags)
    data, folder = Path(data_dir).expanduser() if data_dir else None, Path(results).expanduser()
    if slurm:
        folder = folder.absolute()

    if definition.sweep.kind == "train":
        prepared = _prepared_data(definition, data, on_record if dry_run else lambda _: None)
        jobs = training_jobs(definition, prepared, folder, checkpoint_every)
    elif per_gpu:
        raise InputError("A profile's cells run one at a time, or they would slow each other. Leave out --per-gpu.")
    elif slurm:
        cells = _profile_on_slurm(definition, data, folder, dry_run, wait)
        for cell in cells:
            on_record(cell)
        return cells
    else:
        jobs = profile_jobs(definition, data, folder)

    outcomes: dict[Job, Record] = {}

    def collect(ended: Iterable[tuple[Job, Record]]) -> None:
        for job, record in ended:
            outcomes[job] = record
            on_record(record)

    finished = {job: record for job in jobs if (record := job.finished())}
    left = [job for job in jobs if job not in finished]
    console.print(f"Sweep {definition.sweep.name}: {len(jobs)} in all, {len(finished)} finished, {len(left)} to run.")
    collect((job, record | {"sweep": job.sweep} if dry_run else job.claim(record)) for job, record in finished.items())
    if dry_run or not left:
        collect((job, job.unwritten("pending")) for job in left)
    elif slurm:
        collect(_train_on_slurm(definition, left, folder, wait))
    else:
        gpus = local.visible_gpus() if per_gpu else []
        _require_hardware(left)
        collect(local.run_per_gpu(left, gpus) if per_gpu else local.run_in_turn(left))
    return [outcomes[job] for job in jobs]


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


def _flag(name: str, target: str, value: Any) -> list[Binding]:
    section, field = target.split(".")
    return [] if value is None else [Binding((), section, field, value, name)]


def _prepared_data(
    definition: Definition, data_dir: Path | None, show: Callable[[Record], None]
) -> dict[str, TaskData]:
    """Missing data is an error only after the settings have been checked and each run passed to `show`."""
    tasks = {task: task_spec(task, data_dir) for task in definition.sweep.tasks}
    prepared, missing = {}, []
    for task in tasks:
        try:
            prepared[task] = load_task(task, data_dir=data_dir)
        except InputError as error:
            missing.append(str(error))
    if not missing:
        return prepared
    for trial, spec in training_runs(definition, tasks):
        fields = {"seed": spec.training.seed, "steps": spec.training.steps, "sweep": mark_of(definition, trial)}
        status = "pending" if spec.task.name in prepared else "no data"
        show(records.new_record("train", "", spec, status=status, **fields))
    advice = [f"Or leave those tasks out: --tasks {','.join(prepared)}"] if prepared else []
    raise InputError("\n".join(["The sweep's settings are valid, but data is missing.", *missing, *advice]))


def _require_hardware(jobs: Sequence[Job]) -> None:
    """A platform that is absent is one mistake, not a failure of every run."""
    for spec in {job.spec.compute.platform: job.spec for job in jobs}.values():
        if spec.compute.platform in ("gpu", "tpu"):
            profiles.find_device(spec)


def _train_on_slurm(
    definition: Definition, jobs: Sequence[Job], results: Path, wait: bool
) -> Iterable[tuple[Job, Record]]:
    from lra_bench.sweeps.slurm import Queue

    queue = Queue(results)
    queue.submit(definition.sweep.name, definition.slurm, {job.run_id: partial(list, [job]) for job in jobs})
    if not wait:
        return [(job, job.unwritten("queued")) for job in jobs]
    queue.wait([job.run_id for job in jobs])

    def outcome(job: Job) -> Record:
        try:
            # Another sweep may have submitted it.
            return job.claim(record) if (record := job.finished()) else queue.outcome(job.run_id)[0]
        except RunError as error:
            return job.unwritten("failed", str(error))

    return [(job, outcome(job)) for job in jobs]


def _profile_on_slurm(
    definition: Definition, data_dir: Path | None, results: Path, dry_run: bool, wait: bool
) -> list[Record]:
    """One Slurm job measures every cell. Only its node can tell which of them are finished for that hardware."""
    from lra_bench.sweeps.slurm import Queue

    cells = profile_cells(definition, data_dir, "gpu" if definition.slurm.gpus else "cpu")
    name, limit = definition.sweep.name, definition.sweep.time_limit
    if not dry_run:
        key = records.digest([(asdict(spec), workload) for _, spec, workload in cells], limit, asdict(definition.slurm))
        queue = Queue(results)
        queue.submit(name, definition.slurm, {key: partial(profile_jobs, definition, data_dir, results)})
        if wait:
            queue.wait([key])
            return queue.outcome(key)
    return [
        profiles.new_cell(spec, workload, limit)
        | {"status": "pending" if dry_run else "queued", "sweep": mark_of(definition, trial)}
        for trial, spec, workload in cells
    ]
