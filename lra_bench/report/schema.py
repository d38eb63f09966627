"""The fields of a record that reports rely on, with their types. Any other field is ignored."""

from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta, Struct
from numpy.typing import NDArray

from lra_bench.records import Record
from lra_bench.specs import Count, Natural

Share = Annotated[float, Meta(ge=0, le=1)]
# The bounds keep out NaN and infinity, and keep every ratio and logarithm of two measurements finite.
Measurement = Annotated[float, Meta(ge=1e-30, le=1e30)]
Amount = Annotated[float, Meta(ge=0, le=1e30)]


class Device(Struct, frozen=True):
    platform: str
    name: str
    count: Count
    cores: Count | None = None

    def __str__(self) -> str:
        if self.platform != "cpu":
            return f"{self.count} × {self.name}" if self.count > 1 else self.name
        # JAX's CPU devices share one processor's cores; they are not further processors.
        cores = f"{self.cores or 'unknown'} core{'s' * (self.cores != 1)}"
        return f"{self.name} ({cores}{f' as {self.count} devices' * (self.count > 1)})"


class Mixer(Struct):
    options: dict[str, Any] = {}
    source_hash: str = ""


class Spec(Struct):
    """Sections stay dictionaries, so that a setting added by a later version still tells two runs apart."""

    task: dict[str, Any]
    encoder: Mixer
    model: dict[str, Any]
    optimizer: dict[str, Any] = {}
    training: dict[str, Any] = {}
    compute: dict[str, Any] = {}


class Sweep(Struct):
    name: str
    bindings: dict[str, Any]


class Validation(Struct):
    step: Natural
    validation_accuracy: Share | None = None


class Answers(Struct):
    test_accuracy: Share
    test_correct: bytes


class Band(Struct):
    shortest: Natural
    longest: Natural
    examples: Count
    accuracy: Share


class Probe(Struct):
    run_id: str
    whole: Answers
    truncate: int | None = None
    shuffle: bool = False


class Entry(Struct, kw_only=True):
    kind: Literal["train", "evaluate", "probe", "external", "profile"]
    run_id: str
    task: str
    encoder: str
    preset: str
    status: Literal["ok", "oom", "timeout", "diverged", "failed"]
    created: str
    protocol_version: Count = 1
    message: str | None = None
    spec: Spec | None = None
    device: Device | None = None
    versions: dict[str, str | None] | None = None
    dtype: str | None = None
    batch_size: Count | None = None
    micro_batch: Count | None = None
    kernel: str | None = None
    sweep: Sweep | None = None
    earlier_sweeps: list[Sweep] = []

    @property
    def sweeps(self) -> dict[str, Sweep]:
        """Every sweep that holds this run, by name."""
        return {sweep.name: sweep for sweep in (*self.earlier_sweeps, self.sweep) if sweep}

    @property
    def hardware(self) -> str:
        return str(self.device or "unknown hardware")

    @property
    def libraries(self) -> str:
        return ", ".join(f"{name} {version}" for name, version in sorted((self.versions or {}).items()))

    def require(self, *fields: str) -> None:
        for field in fields:
            if getattr(self, field) is None:
                raise ValueError(f"A {self.kind} record with status {self.status} needs `{field}`")


class Run(Entry, kw_only=True):
    data_origin: Literal["official", "generated", "custom"]
    data_fingerprint: str
    data_generator: str | None = None
    seed: int | None = None
    steps: Natural | None = None
    validation_accuracy: Share | None = None
    test_accuracy: Share | None = None
    test_examples: Count | None = None
    test_correct: bytes | None = None
    test_by_length: list[Band] | None = None
    test_majority_share: Share | None = None
    curve: list[Validation] | None = None
    train_steps_per_s: Amount | None = None
    train_seconds: Amount | None = None
    pretraining_seconds: Amount | None = None
    length: Count | None = None
    parameters: Annotated[int, Meta(ge=0, le=2**62)] | None = None
    transformer_parameters: Annotated[int, Meta(ge=0, le=2**62)] | None = None
    shortcuts: dict[str, Answers] | None = None
    probe: Probe | None = None

    def __post_init__(self) -> None:
        if self.kind != "external":
            self.require("spec", "dtype", "seed", "steps")
        if self.kind == "probe":
            self.require("probe")
        if self.status == "ok":
            self.require("test_accuracy", "test_examples", "test_majority_share", "test_correct")
            scores = [self, *(self.shortcuts or {}).values(), *([self.probe.whole] if self.probe else [])]
            if any(len(each.test_correct) != -(-self.test_examples // 8) for each in scores):  # type: ignore
                raise ValueError(f"`test_correct` does not hold {self.test_examples} answers")

    @property
    def pretraining_steps(self) -> int:
        steps = self.spec and self.spec.training.get("pretraining_steps")
        return steps if isinstance(steps, int) else 0

    @property
    def duration(self) -> str:
        return f"{self.steps or 0:,} steps"

    def unpacked(self, bits: bytes | None) -> NDArray[np.bool_]:
        """Which test examples were right, from this run's `test_correct` or from one that it carries."""
        return np.unpackbits(np.frombuffer(bits or b"", np.uint8), count=self.test_examples).astype(bool)


class Profile(Entry, kw_only=True):
    workload: str
    length: Count
    train_steps_per_s: Measurement | None = None
    inference_ms: Measurement | None = None
    compile_s: Amount | None = None
    peak_memory_bytes: Amount | None = None
    memory_method: str | None = None

    def __post_init__(self) -> None:
        self.require("spec", "dtype", "batch_size")
        if self.status == "ok":
            self.require("train_steps_per_s", "device", "versions")


def parse(record: Record) -> Run | Profile:
    """Raises `msgspec.ValidationError`, naming the field, for a damaged record."""
    if record.get("kind") == "profile":
        return msgspec.convert(record, Profile)
    return msgspec.convert(record, Run)


def precedence(entry: Entry) -> tuple[bool, bool, str, int, str]:
    """Of two records of the same thing, the greater counts. Divergence is a result, so success does not outrank it."""
    ended = entry.status in ("ok", "diverged")
    return ended, entry.kind != "evaluate", entry.created, len(entry.sweeps), entry.run_id
