"""`lra-bench check`: what a long run would hide about a mixer. The checks themselves run in a worker."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lra_bench import config, worker
from lra_bench.console import console
from lra_bench.errors import InputError
from lra_bench.records import Record
from lra_bench.specs import RunSpec, TaskSpec
from lra_bench.tasks import task_spec

SIZES = Path(__file__).with_name("sizes.gin")
TIME_LIMIT = 180.0


def full_and_small(task: TaskSpec, encoder: str, settings: config.Settings) -> tuple[RunSpec, RunSpec]:
    shrunk = replace(settings, gin_files=(SIZES, *settings.gin_files))
    return config.resolve(task, encoder, settings), config.resolve(task, encoder, shrunk)


def check(
    encoder: str,
    *,
    task: str = "text",
    preset: str = "standard",
    gin_files: Sequence[str | Path] = (),
    bindings: config.Bindings = (),
    platform: str | None = None,
    time_limit: float | None = None,
    data_dir: str | Path | None = None,
) -> Record:
    """The record's `checks` each have a `name`, a `status` and a `detail`. Its `status` is `ok` if none failed."""
    if time_limit is not None and not 0 < time_limit < math.inf:
        raise InputError(f"--time-limit must be a number above 0, not {time_limit}.")
    settings = config.Settings(preset, gin_files, config.binding_lines(bindings), platform=platform)
    specs = full_and_small(task_spec(task, Path(data_dir).expanduser() if data_dir else None), encoder, settings)
    console.print(f"Checking {encoder} with the settings of {task}")
    record: Record = {"kind": "check", "task": task, "encoder": encoder, "status": "failed", "checks": []}
    return worker.run("lra_bench.checking.job:check_job", specs, record, time_limit or TIME_LIMIT)
