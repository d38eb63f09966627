"""The prepared form of a task: one file, `<data dir>/<task>/<fingerprint>.v1.store`, read through a memory map.

    documents   a byte for each token; every distinct document once, whole
    offsets     int64 [documents + 1]
    rows        int32 [examples, documents per example + 1]: document numbers, then the label; split after split
    manifest    JSON, then its size as 8 bytes

Being one file, a store appears or is replaced by one rename, and a process that has it mapped is not disturbed.
"""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

import msgspec
import numpy as np

from lra_bench.catalog import SPLITS
from lra_bench.data_folder import store_paths
from lra_bench.errors import InputError
from lra_bench.specs import TaskSpec

Origin = Literal["generated", "custom", "official"]
"""In rising order of preference."""


@dataclass(frozen=True)
class Manifest:
    format_version: int
    spec: TaskSpec
    origin: Origin
    fingerprint: str
    examples: dict[str, int]
    label_names: tuple[str, ...]
    skipped: int
    source: str
    prepared_at: float
    documents: int
    document_bytes: int

    @property
    def preference(self) -> tuple[int, float]:
        return get_args(Origin).index(self.origin), self.prepared_at


class Store:
    """A store's arrays. It pickles as its path, so data-loader workers map the file and copy nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            with path.open("rb") as file:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            manifest_size = int.from_bytes(content[-8:], "little")
            if manifest_size > len(content):
                raise ValueError("it has no manifest")
            self.manifest = manifest = msgspec.json.decode(content[-8 - manifest_size : -8], type=Manifest)
            self.documents = np.frombuffer(content, np.uint8, manifest.document_bytes)
            start = aligned(manifest.document_bytes)
            self.offsets = np.frombuffer(content, "<i8", manifest.documents + 1, start)
            rows = np.frombuffer(memoryview(content)[start + self.offsets.nbytes : -8 - manifest_size], "<i4")
            counts = [manifest.examples[split] for split in SPLITS]
            rows = rows.reshape(sum(counts), manifest.spec.documents + 1)
        except (ValueError, msgspec.DecodeError) as error:
            raise InputError(f"{path} is damaged ({error}). Delete it and prepare the task again.") from None
        self.rows = dict(zip(SPLITS, np.split(rows, np.cumsum(counts)[:-1]), strict=True))

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Store, (self.path,)


def aligned(size: int) -> int:
    return size + -size % 8


def stores(name: str, data_dir: Path | None) -> list[Store]:
    """A task's stores, the preferred one first."""
    return sorted(map(Store, store_paths(name, data_dir)), key=lambda store: store.manifest.preference, reverse=True)
