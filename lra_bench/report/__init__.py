"""Tables and plots, made from records alone. Nothing here imports JAX; `docs/reports.md` is the manual."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from lra_bench.records import Record
from lra_bench.report.listing import listing_section
from lra_bench.report.loading import read_results
from lra_bench.report.schema import parse
from lra_bench.report.sections import build_sections
from lra_bench.report.terminal import print_sections

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["load_results", "print_listing", "print_profile", "print_runs"]


def load_results(*folders: str | Path) -> "pd.DataFrame":
    """A row for each record under `folders` (default: `runs`). Nested fields have dotted names: `spec.model.width`."""
    from lra_bench.report.frame import results_frame

    return results_frame(read_results(Path(folder).expanduser() for folder in folders or ["runs"]))


def print_runs(records: Iterable[Record]) -> None:
    """Prints the report's accuracy tables for these train, evaluate or external records."""
    print_sections(build_sections(map(parse, records)))


def print_listing(records: Sequence[Record]) -> None:
    """Prints a line for each run or cell of one sweep, finished or not."""
    print_sections([listing_section(records)])


def print_profile(records: Iterable[Record]) -> None:
    """Prints the report's speed, memory and compile-time tables for these profile records."""
    print_sections(build_sections(map(parse, records)), also=["compilation"])
