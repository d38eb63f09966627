"""What the commands that take or print one run share."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

RunDir = Annotated[Path, typer.Argument(help="A run's folder, as train printed it.")]
RunsFolder = Annotated[Path, typer.Option("--results", help="Look here for a RUN_DIR given by its name alone.")]


def find_run(run_dir: Path, results: Path) -> Path:
    by_name = results / "train" / run_dir
    return by_name if by_name.exists() and not run_dir.exists() else run_dir


def print_record(record: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print(json.dumps(record))
        return
    from lra_bench.report import print_runs

    print_runs([record])
    if "run_dir" in record:
        print(f"Run: {record['run_dir']}")
