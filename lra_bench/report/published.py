"""Figures from papers. They stand apart from measured results and never enter a measured table or plot."""

import csv
import statistics
from importlib import resources

from lra_bench.catalog import TASKS
from lra_bench.report.content import Cell, Section, Table
from lra_bench.report.text import listed

AVERAGED = [task for task in TASKS if task != "pathx"]


def published_section() -> Section:
    lines = list(csv.DictReader(resources.files(__package__).joinpath("published.csv").read_text("utf-8").splitlines()))
    rows = []
    for line in lines:
        average = statistics.fmean(float(line[task]) for task in AVERAGED)
        scores = [Cell(line[task], value=float(line[task])) if line[task] else Cell() for task in TASKS]
        names = [Cell(line["model"]), Cell(line["paper"]), Cell(line["note"])]
        rows.append([*names, *scores, Cell(f"{average:.2f}", value=average)])
    header = [*map(Cell, ("Model", "Paper", "Caveat", *TASKS)), Cell("Average", f"{len(AVERAGED)} tasks")]
    notes = [
        f"The average is computed here and covers {listed(AVERAGED)}.",
        "No figure for pathx means chance or out of memory.",
        "Model sizes, tuning budgets and protocols differ between papers, and from the results of this report.",
    ]
    table = Table("published-accuracy", "Published test accuracy, %", header, rows, lines, notes, text_columns=3)
    context = "Quoted from papers, not measured by lra-bench: each used its own data release, settings and hardware."
    return Section("", "Published figures (not measured here)", context, [table])
