"""The `compare` and `shortcuts` commands."""

import json
from pathlib import Path
from typing import Annotated

import typer

from lra_bench.cli import options
from lra_bench.cli.runs import RunsFolder, find_run

Scored = Annotated[Path, typer.Argument(help="A run's folder, or a record's file.")]


def compare(
    first: Scored, second: Scored, results: RunsFolder = options.DEFAULT_RESULTS, as_json: options.Json = False
) -> None:
    """Test whether two runs differ by more than noise, on the same test examples."""
    from lra_bench.report import comparing
    from lra_bench.report.text import p_text, printable

    outcome = comparing.compare(find_run(first, results), find_run(second, results))
    if as_json:
        print(json.dumps(outcome))
        return
    print("{task} ({data_origin} data), {test_examples:,} test examples".format(**outcome))
    line = "{encoder} {run_id}: {test_accuracy:.2%} (95% interval {interval[0]:.1%} to {interval[1]:.1%})"
    for run in outcome["runs"]:
        print(printable(f"  {line.format(**run)}, alone right on {run['alone_right']:,}"))
    verdict = "These two sets of weights differ" if outcome["differ"] else "The gap may be noise"
    print(f"McNemar's exact test: {p_text(outcome['p'])}. {verdict}; other seeds may give another gap.")


def shortcuts(
    task: Annotated[str, typer.Argument(help="A prepared task.")],
    length: Annotated[int | None, typer.Option(help="Read this many tokens. Default: the task's.")] = None,
    data_dir: options.DataDir = None,
    as_json: options.Json = False,
) -> None:
    """Show what scores on a task with no sequence model."""
    from lra_bench.report.uncertainty import wilson_interval
    from lra_bench.tasks import load_task
    from lra_bench.tasks.scores import shortcut_scores

    data = load_task(task, data_dir=data_dir, length=length)
    scores = {name: score["test_accuracy"] for name, score in shortcut_scores(data).items()}
    about = {"task": task, "data_origin": data.origin, "length": data.spec.length, "test_examples": len(data.test)}
    if as_json:
        print(json.dumps(about | {"test_accuracy": scores}))
        return
    print("{task} ({data_origin} data), {length:,} tokens, {test_examples:,} test examples".format(**about))
    for name, accuracy in scores.items():
        low, high = wilson_interval(accuracy, len(data.test))
        print(f"  {name.replace('_', ' '):<13}{accuracy:7.2%}  (95% interval {low:.1%} to {high:.1%})")
