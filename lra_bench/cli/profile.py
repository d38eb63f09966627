"""The `profile` command."""

import json
from typing import Annotated

import typer

from lra_bench.cli import options
from lra_bench.errors import InputError, RunError
from lra_bench.registry import CORE_ENCODERS
from lra_bench.specs import PROFILE_LENGTHS


def profile(
    task: Annotated[str, typer.Option(help="Whose model sizes to use. No data is needed.")] = "text",
    encoders: Annotated[str, typer.Option(help="Names with commas between, or 'all'.")] = ",".join(CORE_ENCODERS),
    lengths: Annotated[str, typer.Option(help="Positions, counting the CLS slot.")] = ",".join(
        map(str, PROFILE_LENGTHS)
    ),
    batch_size: Annotated[int | None, typer.Option(help="Default: 1 on a CPU, 32 on a GPU or TPU.")] = None,
    workload: Annotated[
        str,
        typer.Option(
            help="architecture: every position through every layer. training: the step as train runs it."
            " mixer: the mixing sublayer alone."
        ),
    ] = "architecture",
    time_limit: Annotated[
        float | None, typer.Option(help="Seconds for a cell. Default: 300 on a CPU, else 600.")
    ] = None,
    trace: Annotated[
        bool, typer.Option("--trace", help="Also write a trace of each cell that Perfetto opens.")
    ] = False,
    preset: options.Preset = "standard",
    gin_files: options.GinFiles = None,
    bindings: options.Bindings = None,
    platform: options.Platform = None,
    dtype: options.Dtype = None,
    data_dir: options.DataDir = None,
    results: options.Results = options.DEFAULT_RESULTS,
    as_json: options.Json = False,
) -> None:
    """Measure training speed, inference time and peak memory against length."""
    from lra_bench.config import Settings
    from lra_bench.profiles import run_profile
    from lra_bench.tasks import task_spec

    try:
        sizes = [int(item) for item in options.comma_separated(lengths)]
    except ValueError:
        raise InputError(
            f"--lengths takes whole numbers with commas between, such as 512,1024, not {lengths!r}."
        ) from None
    names = options.comma_separated(encoders)
    settings = Settings(preset, gin_files or (), bindings or (), batch_size=batch_size, platform=platform, dtype=dtype)

    cells = []
    for record in run_profile(task_spec(task, data_dir), names, sizes, settings, workload, results, time_limit, trace):
        cells.append(record)
        if as_json:
            print(json.dumps(record), flush=True)
    if not as_json:
        from lra_bench.report import print_profile

        print_profile(cells)
    if failed := sum(record["status"] == "failed" for record in cells):
        raise RunError(f"{failed} of {len(cells)} cells failed.")
