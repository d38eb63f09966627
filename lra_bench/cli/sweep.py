"""The `sweep` command."""

import json
from collections import Counter
from typing import Annotated, Any

import typer

from lra_bench.cli import options
from lra_bench.errors import InputError, RunError


def sweep(
    file: Annotated[str, typer.Argument(help="A gin file, or a shipped sweep's name, such as lra_table.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and list the runs; start none.")] = False,
    tasks: Annotated[str | None, typer.Option(help="In place of the file's, with commas between.")] = None,
    encoders: Annotated[str | None, typer.Option(help="In place of the file's, with commas between, or 'all'.")] = None,
    preset: Annotated[str | None, typer.Option(help="In place of the file's.")] = None,
    steps: Annotated[int | None, typer.Option(help="Train each run this long; the schedule stretches to fit.")] = None,
    seed: Annotated[int | None, typer.Option(help="Train with this seed alone.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="In place of the file's or the preset's.")] = None,
    checkpoint_every: Annotated[int | None, typer.Option(help="Also save after every so many steps.")] = None,
    per_gpu: Annotated[bool, typer.Option("--per-gpu", help="Train one run on each visible GPU at once.")] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Submit to Slurm, with the Slurm.* settings.")] = False,
    wait: Annotated[bool, typer.Option(help="With --slurm: stay until the jobs have ended.")] = True,
    gin_files: options.GinFiles = None,
    bindings: options.Bindings = None,
    platform: options.Platform = None,
    dtype: options.Dtype = None,
    data_dir: options.DataDir = None,
    results: options.Results = options.DEFAULT_RESULTS,
    as_json: options.Json = False,
) -> None:
    """Train or profile a grid or a random search. The same command again does what is left."""
    from lra_bench import report, sweeps

    seen: list[dict[str, Any]] = []

    def show(record: dict[str, Any]) -> None:
        seen.append(record)
        if as_json:
            print(json.dumps(record), flush=True)

    try:
        found = sweeps.sweep(
            file,
            tasks=None if tasks is None else options.comma_separated(tasks),
            encoders=None if encoders is None else options.comma_separated(encoders),
            preset=preset,
            steps=steps,
            seed=seed,
            batch_size=batch_size,
            gin_files=gin_files or (),
            bindings=bindings or (),
            platform=platform,
            dtype=dtype,
            checkpoint_every=checkpoint_every,
            dry_run=dry_run,
            per_gpu=per_gpu,
            slurm=slurm,
            wait=wait,
            data_dir=data_dir,
            results=results,
            on_record=show,
        )
    except InputError:
        if dry_run and seen and not as_json:
            report.print_listing(seen)
        raise
    if not as_json:
        print_tables = report.print_runs if found[0]["kind"] == "train" else report.print_profile
        (report.print_listing if dry_run or not wait else print_tables)(found)
        print(", ".join(f"{count} {status}" for status, count in Counter(each["status"] for each in found).items()))
    if causes := [record["message"] for record in found if record["status"] == "failed"]:
        raise RunError(f"{len(causes)} of {len(found)} failed; the same command tries again. The first: {causes[0]}")
