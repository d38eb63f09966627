"""Finding and opening prepared tasks."""

import shlex
from dataclasses import replace
from pathlib import Path

from lra_bench.catalog import GENERATED_EXAMPLES, SPLITS, TASKS, USUAL_SOURCES
from lra_bench.data_folder import SUFFIX, data_folder, store_paths, task_names
from lra_bench.errors import InputError, unknown_name
from lra_bench.specs import TaskSpec
from lra_bench.tasks.batches import Split
from lra_bench.tasks.store import Store, stores


class TaskData:
    """A prepared task: its three splits, and where they came from."""

    def __init__(self, store: Store, length: int | None = None) -> None:
        if length is not None and length < 1:
            raise InputError(f"The length must be at least 1, not {length}.")
        manifest = store.manifest
        self.store = store
        self.spec = replace(manifest.spec, length=length or manifest.spec.length)
        self.origin = manifest.origin
        self.fingerprint = manifest.fingerprint
        self.label_names = manifest.label_names
        self.train, self.validation, self.test = (Split(store, split, self.spec) for split in SPLITS)

    def record_fields(self) -> dict[str, str | None]:
        """What a record says of the data. The generator's settings tell an easy Pathfinder from a hard one."""
        manifest = self.store.manifest
        generator = f"{sum(manifest.examples.values()):,} examples from {manifest.source}"
        return {
            "data_origin": self.origin,
            "data_fingerprint": self.fingerprint,
            "data_generator": generator if self.origin == "generated" else None,
        }

    def __getitem__(self, split: str) -> Split:
        if split not in SPLITS:
            raise unknown_name("split", str(split), SPLITS)
        return getattr(self, split)

    def __repr__(self) -> str:
        return f"<TaskData {self.spec.name}, {self.origin}, {self.fingerprint}: {self.store.manifest.examples}>"


def task_spec(name: str, data_dir: Path | None = None) -> TaskSpec:
    """A built-in task needs no data for this."""
    return TaskSpec(name, **TASKS[name]) if name in TASKS else load_task(name, data_dir=data_dir).spec


def load_task(
    name: str, *, data_dir: Path | None = None, length: int | None = None, fingerprint: str | None = None
) -> TaskData:
    """Open a prepared task, with rows cut or padded to `length`.

    Without a fingerprint, official data is preferred to custom, custom to generated, and newer to older.
    """
    if name not in (known := task_names(data_dir)):
        raise unknown_name("task", name, known)
    found = {path.name.removesuffix(SUFFIX): path for path in store_paths(name, data_dir)}
    if fingerprint is None and found:
        return TaskData(stores(name, data_dir)[0], length)
    if fingerprint in found:
        return TaskData(Store(found[fingerprint]), length)
    wanted = f"{name} data" if fingerprint is None else f"{name} data with the fingerprint {fingerprint}"
    others = f" (it has {', '.join(found)})" if found else ""
    commands = "".join(f"\n  {command}" for command in preparing_commands(name, data_dir))
    raise InputError(f"There is no {wanted} in {data_folder(data_dir)}{others}. Prepare it with one of:{commands}")


def preparing_commands(name: str, data_dir: Path | None) -> list[str]:
    routes = [f"--from {USUAL_SOURCES.get(name, 'FILE.csv')}"]
    routes += ["--download"] * (name in TASKS) + ["--generate"] * (name in GENERATED_EXAMPLES)
    folder = f" --data-dir {shlex.quote(str(data_dir))}" if data_dir else ""
    return [f"lra-bench data {name} {route}{folder}" for route in routes]
