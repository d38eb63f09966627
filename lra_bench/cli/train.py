"""The `train` and `evaluate` commands."""

from typing import Annotated, Any

import typer

from lra_bench.cli import options
from lra_bench.cli.runs import RunDir, RunsFolder, find_run, print_record
from lra_bench.errors import RunError


def train(
    task: Annotated[str, typer.Argument(help="A task from `lra-bench list`.")],
    encoder: Annotated[str, typer.Argument(help="An encoder from `lra-bench list`, module:Class or file.py:Class.")],
    preset: options.Preset = "standard",
    steps: Annotated[int | None, typer.Option(help="Train this long; warm-up and decay stretch to fit.")] = None,
    seed: Annotated[int | None, typer.Option(help="Fixes the weights, the data order and dropout. Default: 0.")] = None,
    batch_size: Annotated[int | None, typer.Option(help="Default: the preset's.")] = None,
    pretraining_steps: Annotated[
        int | None, typer.Option(help="First learn to fill in hidden tokens of the inputs, for this many steps.")
    ] = None,
    match_parameters: Annotated[
        bool | None, typer.Option("--match-parameters", help="Size the model to LRA's limit on parameters.")
    ] = None,
    checkpoint_every: Annotated[int | None, typer.Option(help="Also save after every so many steps.")] = None,
    gin_files: options.GinFiles = None,
    bindings: options.Bindings = None,
    platform: options.Platform = None,
    dtype: options.Dtype = None,
    data_dir: options.DataDir = None,
    results: options.Results = options.DEFAULT_RESULTS,
    coordinator: Annotated[
        str | None, typer.Option(help="To share the run among hosts: process 0's HOST:PORT.")
    ] = None,
    processes: Annotated[int | None, typer.Option(help="How many processes share the run.")] = None,
    process_index: Annotated[int | None, typer.Option(help="Which of them this is, from 0.")] = None,
    slurm: Annotated[bool, typer.Option("--slurm", help="Under srun: share the run among its tasks.")] = False,
    as_json: options.Json = False,
) -> None:
    """Train an encoder on a task and score it. The same command again resumes."""
    from lra_bench import api
    from lra_bench.training.hosts import hosts_from

    record = api.train(
        task,
        encoder,
        preset=preset,
        steps=steps,
        seed=seed,
        batch_size=batch_size,
        gin_files=gin_files or (),
        bindings=bindings or (),
        platform=platform,
        dtype=dtype,
        pretraining_steps=pretraining_steps,
        match_parameters=match_parameters,
        checkpoint_every=checkpoint_every,
        data_dir=data_dir,
        results=results,
        coordinator=coordinator,
        processes=processes,
        process_index=process_index,
        slurm=slurm,
    )
    if hosts_from(coordinator, processes, process_index, slurm).leads:
        print_record(record, as_json)
    _require_success(record)


def evaluate(
    run_dir: RunDir,
    truncate: Annotated[int | None, typer.Option(help="Keep only this many tokens of each input.")] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Put each input's tokens in a random order.")] = False,
    platform: options.Platform = None,
    data_dir: options.DataDir = None,
    results: RunsFolder = options.DEFAULT_RESULTS,
    as_json: options.Json = False,
) -> None:
    """Score a finished run on the test split again: as it is, cut short or shuffled."""
    from lra_bench import api

    record = api.evaluate(
        find_run(run_dir, results), truncate=truncate, shuffle=shuffle, platform=platform, data_dir=data_dir
    )
    print_record(record, as_json)
    _require_success(record)


def _require_success(record: dict[str, Any]) -> None:
    if record["status"] == "oom":
        raise RunError(
            f"Out of memory. {record['message']} Try -b Compute.micro_batch=1 -b Compute.rematerialize=True."
        )
    if record["status"] != "ok":
        raise RunError(f"The run ended as {record['status']}. {record['message']}")
