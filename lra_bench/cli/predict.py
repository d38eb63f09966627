"""The `predict` and `score` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from lra_bench.cli import options
from lra_bench.cli.runs import RunDir, RunsFolder, find_run, print_record


def predict(
    run_dir: RunDir,
    file: Annotated[
        Path, typer.Argument(help="One example a line, a CSV or TSV table, an image, or a folder of texts or images.")
    ],
    text_columns: Annotated[
        list[str] | None, typer.Option("--text-column", help="The table's column of inputs. Twice for a pair.")
    ] = None,
    platform: options.Platform = None,
    results: RunsFolder = options.DEFAULT_RESULTS,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON lines, with every class's probability.")] = False,
) -> None:
    """Label your own examples with a finished run's model. Prints CSV."""
    from lra_bench.predictions import predicting

    predictions = predicting.predict(find_run(run_dir, results), file, text_columns or (), platform)
    if as_json:
        print(*map(json.dumps, predictions), sep="\n")
        return
    from lra_bench.report.formats import as_csv

    lines = [
        {"example": each["example"], "prediction": each["prediction"], "probability": round(each["probability"], 4)}
        for each in predictions
    ]
    print(as_csv(lines), end="")


def score(
    task: Annotated[str, typer.Argument(help="A prepared task.")],
    file: Annotated[
        Path, typer.Argument(help="A class for each test example: one a line, a CSV column `prediction`, or a .npy.")
    ],
    name: Annotated[str | None, typer.Option(help="The model's name in the tables. Default: the file's.")] = None,
    seed: Annotated[int | None, typer.Option(help="A later file with this name and seed takes its place.")] = None,
    labels: Annotated[str | None, typer.Option(help="names or numbers, where the classes could be either.")] = None,
    data_dir: options.DataDir = None,
    results: options.Results = options.DEFAULT_RESULTS,
    as_json: options.Json = False,
) -> None:
    """Score the test predictions of a model trained elsewhere. It enters the tables marked as external."""
    from lra_bench.predictions import external

    print_record(external.score(task, file, name, seed, labels, data_dir, results), as_json)
