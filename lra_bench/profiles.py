"""A profile: a cell for each encoder and length, each measured in a fresh process, one at a time."""

import typing
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lra_bench import config, records, registry, worker
from lra_bench.console import console
from lra_bench.errors import InputError, RunError, unknown_name
from lra_bench.records import Record
from lra_bench.specs import RunSpec, TaskSpec, Workload

Device = dict[str, Any]

LONGEST = 2**20
_MEASURED = (
    *("train_steps_per_s", "train_step_s_samples", "inference_ms", "inference_ms_samples", "compile_s"),
    *("peak_memory_bytes", "memory_method", "memory_stats", "host_peak_rss_bytes"),
    *("flops_per_step", "matmul_flops_per_s", "matmul_share"),
)


def default_batch_size(platform: str) -> int:
    return 1 if platform == "cpu" else 32


def default_time_limit(platform: str) -> float:
    return 300.0 if platform == "cpu" else 600.0


def at_length(spec: RunSpec, length: int) -> RunSpec:
    """In a profile, a length counts the CLS slot."""
    if not 2 <= length <= LONGEST:
        raise InputError(f"A profile's lengths run from 2 to {LONGEST:,}; {length} is outside that.")
    return replace(spec, task=replace(spec.task, length=length - spec.cls_slots))


def run_profile(
    task: TaskSpec,
    encoders: Sequence[str],
    lengths: Sequence[int],
    settings: config.Settings,
    workload: str,
    results: Path,
    time_limit: float | None = None,
    trace: bool = False,
) -> Iterator[Record]:
    """Everything is checked before the first cell runs."""
    if workload not in typing.get_args(Workload):
        raise unknown_name("workload", workload, typing.get_args(Workload))
    if not (encoders and lengths):
        raise InputError("A profile needs at least one encoder and one length.")
    if time_limit is not None and not time_limit > 0:
        raise InputError(f"--time-limit must be above 0, not {time_limit}.")

    encoders = registry.with_all_spelt_out(encoders)

    def cells(platform: str) -> list[RunSpec]:
        batch_size = default_batch_size(platform)
        specs = [
            config.resolve(task, name, settings, peers=encoders, default_batch_size=batch_size) for name in encoders
        ]
        return [at_length(spec, length) for spec in specs for length in lengths]

    first = cells("cpu")[0]
    platform = find_device(first)["platform"] if first.compute.platform == "auto" else first.compute.platform
    for spec in cells(platform):
        yield profile_cell(spec, workload, results, time_limit or default_time_limit(platform), trace)


def find_device(spec: RunSpec) -> Device:
    """What a cell with this spec would run on, as its record would say. A worker finds out."""
    found = worker.run(f"{__name__}:device_job", (spec,), {})
    if "device" not in found:
        raise RunError(f"JAX could not start: {found['message']}")
    return found["device"]


def device_job(spec: RunSpec, report: Callable[..., None]) -> None:
    from lra_bench import devices

    report(device=devices.describe(devices.start(spec)))


def cell_id(spec: RunSpec, workload: str, device: Device | None) -> str:
    return records.digest(asdict(spec), workload, device, records.versions(), records.PROTOCOL_VERSION)


def cell_path(spec: RunSpec, run_id: str, results: Path) -> Path:
    return results / "profile" / f"{_cell_name(spec)}-{run_id}{records.SUFFIX}"


def _cell_name(spec: RunSpec) -> str:
    return records.file_name(spec.task.name, spec.encoder.name, spec.positions)


def new_cell(spec: RunSpec, workload: str, time_limit: float | None) -> Record:
    fields = {"length": spec.positions, "workload": workload, "time_limit_s": time_limit}
    return records.new_record("profile", "", spec, **fields, **dict.fromkeys(_MEASURED))


def profile_cell(spec: RunSpec, workload: str, results: Path, time_limit: float, trace: bool = False) -> Record:
    trace_dir = results / "traces" / f"{_cell_name(spec)}-{workload}" if trace else None
    arguments = spec, workload, trace_dir, not worker.holds_accelerator()
    record = worker.run(
        "lra_bench.profiling.cell:cell_job", arguments, new_cell(spec, workload, time_limit), time_limit
    )
    record["run_id"] = cell_id(spec, workload, record["device"])
    records.write_record(cell_path(spec, record["run_id"], results), record)

    outcome = "{status}: {message}"
    if record["status"] == "ok":
        outcome = "{train_steps_per_s:.3g} steps/s, inference {inference_ms:,.1f} ms"
    console.print(f"{spec.encoder.name} at {spec.positions:,}: {outcome.format(**record)}")
    if trace_dir and (traces := sorted(trace_dir.rglob("perfetto_trace.json.gz"))):
        console.print(f"Trace for Perfetto: {traces[-1]}")
    return record
