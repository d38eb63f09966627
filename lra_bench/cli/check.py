"""The `check` command."""

import json
import textwrap
from typing import Annotated

import typer

from lra_bench.cli import options
from lra_bench.errors import RunError


def check(
    encoder: Annotated[str, typer.Argument(help="An encoder from `lra-bench list`, module:Class or file.py:Class.")],
    task: Annotated[str, typer.Option(help="Whose settings to use. No data is needed.")] = "text",
    preset: options.Preset = "standard",
    gin_files: options.GinFiles = None,
    bindings: options.Bindings = None,
    platform: Annotated[str | None, typer.Option(help="Where to run the checks: cpu (default), gpu or tpu.")] = None,
    time_limit: Annotated[
        float | None, typer.Option(help="Seconds until the checks are stopped. Default: 180.")
    ] = None,
    data_dir: options.DataDir = None,
    as_json: options.Json = False,
) -> None:
    """Find in a minute the faults in a mixer that a long run would hide."""
    from lra_bench import checking

    record = checking.check(
        encoder,
        task=task,
        preset=preset,
        gin_files=gin_files or (),
        bindings=bindings or (),
        platform=platform,
        time_limit=time_limit,
        data_dir=data_dir,
    )
    if as_json:
        print(json.dumps(record))
    else:
        _print_checks(record["checks"])
    if record["status"] != "ok":
        raise RunError(f"{encoder} did not pass. {record['message']}")


def _print_checks(checks: list[dict[str, str]]) -> None:
    from lra_bench.console import output_width

    width = output_width()
    for each in checks:
        status = "FAILED" if each["status"] == "failed" else each["status"]
        label = f"{status:<10}{each['name']:<15}"
        detail = textwrap.wrap(each["detail"], max(40, width - len(label)), break_long_words=False)
        typer.echo(label + ("\n" + " " * len(label)).join(detail))
