"""The `list` command. It imports neither JAX nor any mixer."""

import json
import textwrap
from typing import Any

import typer

from lra_bench.cli import options

COLUMNS = ("name", "family", "cost", "paper")


def list_all(data_dir: options.DataDir = None, as_json: options.Json = False) -> None:
    """Show the encoders, with their costs, papers and options, and the tasks and presets."""
    from lra_bench.config import presets
    from lra_bench.data_folder import task_names
    from lra_bench.registry.listing import describe_encoders

    encoders, others = describe_encoders(), {"task": task_names(data_dir), "preset": presets()}
    if as_json:
        named = [{"kind": kind, "name": name} for kind, names in others.items() for name in names]
        for entry in (*({"kind": "encoder"} | encoder for encoder in encoders), *named):
            print(json.dumps(entry))
        return
    _print_encoders(encoders)
    print("\nBind an option as Class.option or Mixer.option, as in: -b 'Performer.features = 64'.")
    print("Your own encoder is named as module:Class or file.py:Class.\n")
    for kind, names in others.items():
        print(f"{kind.capitalize()}s: {', '.join(names)}")


def _print_encoders(encoders: list[dict[str, Any]]) -> None:
    from lra_bench.console import output_width

    rows = [["encoder", *COLUMNS[1:]], *([encoder[column] or "-" for column in COLUMNS] for encoder in encoders)]
    sizes = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    width = output_width()
    for row, text in zip(rows, ["options", *map(_options_text, encoders)], strict=True):
        lines = textwrap.wrap(text, max(20, width - sum(sizes)), break_long_words=False)
        typer.echo("".join(map(str.ljust, row, sizes)) + ("\n" + " " * sum(sizes)).join(lines))


def _options_text(encoder: dict[str, Any]) -> str:
    if encoder["options"] is None:
        return f"see {encoder['mixer']}"
    return f"{encoder['class']}: {', '.join(encoder['options'])}" if encoder["options"] else "-"
