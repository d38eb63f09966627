"""Records: one JSON file for each run or profile cell. `docs/records.md` describes the fields."""

import hashlib
import json
import platform
import re
import shutil
import subprocess
from dataclasses import asdict
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from lra_bench.errors import InputError
from lra_bench.files import write_atomically
from lra_bench.specs import RunSpec

FORMAT_VERSION = 1
PROTOCOL_VERSION = 1
"""Raised whenever a change to splits, masks, seeding or scoring makes new scores incomparable with old ones."""

SUFFIX = ".record.json"
TRAIN_RECORD = f"train{SUFFIX}"

Record = dict[str, Any]


def digest(*parts: Any) -> str:
    """A short, stable name for values that JSON can hold."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def file_name(*parts: object) -> str:
    """Parts may be users' names, such as `path/to/file.py:Class`."""
    return "-".join(re.sub(r"[^\w.]", "_", str(part).rpartition(":")[2], flags=re.ASCII)[:40] for part in parts)


def versions() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("lra_bench", "jax", "jaxlib", "flax", "optax")}
    return {"python": platform.python_version(), **libraries}


def git_commit() -> str | None:
    checkout = Path(__file__).parent.parent
    if not ((checkout / ".git").exists() and shutil.which("git")):
        return None
    return subprocess.run(["git", "rev-parse", "HEAD"], cwd=checkout, capture_output=True, text=True).stdout.strip()


def blank_record(kind: str, run_id: str, task: str, encoder: str, preset: str) -> Record:
    """The fields that every record has. It counts as failed until it is given another status."""
    return {
        "format_version": FORMAT_VERSION,
        "protocol_version": PROTOCOL_VERSION,
        "kind": kind,
        "run_id": run_id,
        "task": task,
        "encoder": encoder,
        "preset": preset,
        "status": "failed",
        **dict.fromkeys(["message", "length", "padded_length", "batch_size", "dtype", "parameters"]),
        **dict.fromkeys(["kernel", "inference_kernel"]),
        **dict.fromkeys(["micro_batch", "device", "spec"]),
        "versions": versions(),
        "git_commit": git_commit(),
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
    }


def new_record(kind: str, run_id: str, spec: RunSpec, **fields: Any) -> Record:
    return blank_record(kind, run_id, spec.task.name, spec.encoder.name, spec.preset) | {
        "length": spec.task.length,
        "batch_size": spec.training.batch_size,
        "dtype": spec.compute.dtype,
        "spec": as_json(spec),
        **fields,
    }


def as_json(spec: RunSpec) -> Record:
    """As it reads back from a file, with lists for tuples."""
    return json.loads(json.dumps(asdict(spec)))


def write_record(path: Path, record: Record) -> None:
    write_atomically(path, json.dumps(record, indent=1, allow_nan=False) + "\n")


def read_record(path: Path) -> Record:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not a readable record: {error}") from None
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        raise InputError(f"{path}: not a record: it has no format_version.")
    if record["format_version"] > FORMAT_VERSION:
        raise InputError(f"{path}: record format {record['format_version']} needs a newer lra-bench.")
    return record


def find_records(folder: Path) -> list[Path]:
    return sorted(folder.rglob(f"*{SUFFIX}"))
