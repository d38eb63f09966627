"""The command line. Commands import what they need when they run, so that `--help` is instant."""

import sys

import typer

from lra_bench.cli import check, compare, data, listing, predict, profile, report, sweep, train
from lra_bench.errors import InputError, RunError

app = typer.Typer(
    help="Train, profile and compare sequence encoders on the Long Range Arena.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    *(data.data, train.train, train.evaluate, predict.predict, predict.score, compare.compare, compare.shortcuts),
    *(profile.profile, sweep.sweep, check.check, report.report, report.publish),
):
    app.command()(command)
app.command("list")(listing.list_all)


def main() -> None:
    try:
        app()
    except (InputError, OSError, RunError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, RunError) else 2)
