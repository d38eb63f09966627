"""The commands as Python functions. Each returns records; a run that fails says so in its `status`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lra_bench import profiles, runs
from lra_bench.config import Bindings, Settings, binding_lines
from lra_bench.predictions import external, predicting
from lra_bench.records import Record
from lra_bench.registry import CORE_ENCODERS
from lra_bench.specs import PROFILE_LENGTHS
from lra_bench.tasks import task_spec
from lra_bench.tasks.probes import Probe
from lra_bench.training.hosts import hosts_from

Folder = str | Path


def _path(folder: Folder | None) -> Path | None:
    return None if folder is None else Path(folder).expanduser()


def train(
    task: str,
    encoder: str,
    *,
    preset: str = "standard",
    steps: int | None = None,
    seed: int | None = None,
    batch_size: int | None = None,
    gin_files: Sequence[str | Path] = (),
    bindings: Bindings = (),
    platform: str | None = None,
    dtype: str | None = None,
    pretraining_steps: int | None = None,
    match_parameters: bool | None = None,
    checkpoint_every: int | None = None,
    data_dir: Folder | None = None,
    results: Folder = "runs",
    coordinator: str | None = None,
    processes: int | None = None,
    process_index: int | None = None,
    slurm: bool = False,
) -> Record:
    """Train and score one run. The same call again resumes it, or returns its record if it has ended."""
    hosts = hosts_from(coordinator, processes, process_index, slurm)
    flags = steps, seed, batch_size, platform, dtype, pretraining_steps, match_parameters
    settings = Settings(preset, gin_files, binding_lines(bindings), *flags)
    spec, data = runs.resolve_run(task, encoder, settings, _path(data_dir))
    return runs.train_run(spec, data, Path(results).expanduser(), checkpoint_every, hosts=hosts)


def evaluate(
    run_dir: Folder,
    *,
    truncate: int | None = None,
    shuffle: bool = False,
    platform: str | None = None,
    data_dir: Folder | None = None,
) -> Record:
    """Score a finished run's selected weights on the test split again: as it is, cut short or shuffled."""
    return runs.evaluate_run(Path(run_dir).expanduser(), _path(data_dir), platform, Probe(truncate, shuffle))


def predict(
    run_dir: Folder,
    examples: str | Path | Sequence[Any],
    *,
    text_columns: str | Sequence[str] = (),
    platform: str | None = None,
) -> list[dict[str, Any]]:
    """A finished run's prediction for each example of a file or folder, or of a list of texts, pairs or image paths."""
    source = Path(examples).expanduser() if isinstance(examples, str | Path) else examples
    columns = [text_columns] if isinstance(text_columns, str) else text_columns
    return predicting.predict(Path(run_dir).expanduser(), source, columns, platform)


def score(
    task: str,
    file: str | Path,
    *,
    name: str | None = None,
    seed: int | None = None,
    labels: str | None = None,
    data_dir: Folder | None = None,
    results: Folder = "runs",
) -> Record:
    """Score another model's predictions for `load_task(task).test`, and enter them in the results as external."""
    return external.score(
        task, Path(file).expanduser(), name, seed, labels, _path(data_dir), Path(results).expanduser()
    )


def profile(
    task: str = "text",
    encoders: str | Sequence[str] = CORE_ENCODERS,
    lengths: Sequence[int] = PROFILE_LENGTHS,
    *,
    workload: str = "architecture",
    preset: str = "standard",
    batch_size: int | None = None,
    gin_files: Sequence[str | Path] = (),
    bindings: Bindings = (),
    platform: str | None = None,
    dtype: str | None = None,
    time_limit: float | None = None,
    trace: bool = False,
    data_dir: Folder | None = None,
    results: Folder = "runs",
) -> list[Record]:
    """Measure speed and memory for each encoder at each length."""
    settings = Settings(
        preset, gin_files, binding_lines(bindings), batch_size=batch_size, platform=platform, dtype=dtype
    )
    names = [encoders] if isinstance(encoders, str) else encoders
    spec, folder = task_spec(task, _path(data_dir)), Path(results).expanduser()
    return list(profiles.run_profile(spec, names, lengths, settings, workload, folder, time_limit, trace))
