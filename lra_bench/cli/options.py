"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_RESULTS = Path("runs")

DataDir = Annotated[
    Path | None,
    typer.Option("--data-dir", help="Folder of prepared data. Default: LRA_BENCH_DATA, else your cache folder."),
]
Results = Annotated[Path, typer.Option("--results", help="Folder of records and checkpoints.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON record a line, and nothing else.")]
Preset = Annotated[str, typer.Option("--preset", help="standard, quick, original or another from `lra-bench list`.")]
GinFiles = Annotated[list[Path] | None, typer.Option("--gin-file", help="A gin file of settings. Repeatable.")]
Bindings = Annotated[
    list[str] | None, typer.Option("--binding", "-b", help="A setting, such as 'Model.width=64'. Repeatable.")
]
Platform = Annotated[str | None, typer.Option("--platform", help="cpu, gpu or tpu. Default: the best one present.")]
Dtype = Annotated[str | None, typer.Option("--dtype", help="Of activations: float32 (default) or bfloat16.")]


def comma_separated(text: str) -> list[str]:
    return list(dict.fromkeys(item.strip() for item in text.split(",") if item.strip()))
