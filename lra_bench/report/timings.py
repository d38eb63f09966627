"""Which profile cells may be compared, and the figures that are read from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lra_bench.catalog import TASKS
from lra_bench.report import scaling
from lra_bench.report.content import Cell
from lra_bench.report.schema import Profile
from lra_bench.report.text import BASELINE, natural_order
from lra_bench.report.variants import (
    SIZES,
    Settings,
    departures,
    grouped,
    model_size,
    settings_of,
    shown,
    sibling_labels,
    sizes_of,
    spelt,
    variants_of,
)

WORKLOADS = {
    "architecture": "every position through every layer",
    "training": "the step exactly as training runs it",
    "mixer": "the mixing sublayer alone",
}


class Setup(NamedTuple):
    """Timings share a table only if they agree on all of this."""

    task: str
    workload: str
    platform: str
    hardware: str
    dtype: str
    batch_size: int
    micro_batch_setting: str
    preset: str
    model_size: str
    libraries: str
    protocol_version: int


def _setup(cell: Profile) -> Setup:
    return Setup(
        cell.task,
        cell.workload,
        cell.device.platform if cell.device else "unknown",
        cell.hardware,
        str(cell.dtype),
        cell.batch_size or 0,
        shown(cell.spec and cell.spec.compute.get("micro_batch")),
        cell.preset,
        model_size(cell),
        cell.libraries,
        cell.protocol_version,
    )


@dataclass(frozen=True)
class Measure:
    name: str
    title: str
    field: str
    unit: float = 1
    is_rate: bool = False

    def value(self, cell: Profile | None) -> float | None:
        """A cell that ran out of memory or time has no figure, whatever it measured before that."""
        value = getattr(cell, self.field) if cell and cell.status == "ok" else None
        return value / self.unit if value else None


SPEED = Measure("speed", "Training speed, steps/s", "train_steps_per_s", is_rate=True)
INFERENCE = Measure("inference", "Inference time, ms a batch", "inference_ms")
MEMORY = Measure("memory", "Peak memory of a training step, GB", "peak_memory_bytes", unit=1e9)
COMPILATION = Measure("compilation", "Compile time of a training step, s", "compile_s")
SCALED = {SPEED: "Training step, ms", INFERENCE: "Inference, ms", MEMORY: "Peak memory, GB"}


@dataclass(eq=False)
class Line:
    encoder: str
    settings: Settings
    label: Settings
    unusual: Settings
    cells: dict[int, Profile]

    @property
    def heading(self) -> Cell:
        return Cell(self.encoder, spelt(self.label))

    def costs(self, measure: Measure) -> scaling.Costs:
        values = {length: value for length, cell in self.cells.items() if (value := measure.value(cell))}
        return {length: 1000 / value for length, value in values.items()} if measure.is_rate else values


class Comparison:
    def __init__(self, setup: Setup, cells: Sequence[Profile]):
        self.setup = setup
        self.device_name = cells[0].device.name if cells[0].device else None
        self.sizes = sizes_of(cells[0])
        self.began = min(cell.created for cell in cells)
        ignored = (*SIZES, "platform", "devices", "dtype", "micro_batch")
        variants = variants_of(
            cells, lambda cell: settings_of(cell, ("model", "compute"), ignored), one_per=lambda cell: cell.length
        )
        labels, unusual = sibling_labels(variants), departures(variants)
        self.lines = []
        for variant in variants:
            by_length = {cell.length: cell for cell in sorted(variant.entries, key=lambda cell: cell.length)}
            self.lines.append(Line(variant.encoder, variant.settings, labels[variant], unusual[variant], by_length))
        self.lengths = sorted({cell.length for cell in cells})
        transformers = [line for line in self.lines if line.encoder == BASELINE]
        self.baseline = max(transformers, key=lambda line: (-len(line.unusual), len(line.cells)), default=None)
        finished = [cell for line in self.lines for cell in line.cells.values() if cell.status == "ok"]
        self.micro_batches = sorted({cell.micro_batch for cell in finished if cell.micro_batch})
        self.memory_methods = sorted({cell.memory_method for cell in finished if cell.memory_method})

    @property
    def context(self) -> str:
        setup = self.setup
        micro_batch = " or ".join(map(str, self.micro_batches)) or "not known"
        return (
            f"{setup.hardware}, {setup.dtype}, batch {setup.batch_size}, micro-batch {micro_batch}. Task {setup.task}, "
            f"preset {setup.preset}, workload {setup.workload}. Data: synthetic full-length rows."
        )


def comparisons(cells: Sequence[Profile]) -> list[Comparison]:
    def order(each: Comparison) -> tuple[Any, ...]:
        # Of two that would share a file name, the older comes first and keeps it.
        task, workload, platform, _, dtype, batch_size, *_ = each.setup
        kind = natural_order(workload, tuple(WORKLOADS)), natural_order(task, TASKS)
        return *kind, platform, natural_order(dtype, ("float32",)), batch_size, each.began, each.setup

    return sorted((Comparison(setup, group) for setup, group in grouped(cells, _setup).items()), key=order)
