"""From records to the sections of a report."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from lra_bench.records import digest
from lra_bench.report.accuracy import accuracy_section, boards
from lra_bench.report.content import Cell, Section, Table
from lra_bench.report.frontier import frontier
from lra_bench.report.profiles import profile_section
from lra_bench.report.reach import probe_section
from lra_bench.report.schema import Profile, Run
from lra_bench.report.sweeps import beaten, searches, sweep_section, without_beaten
from lra_bench.report.timings import comparisons
from lra_bench.report.variants import spelt, without_repeats


def build_sections(entries: Iterable[Run | Profile]) -> list[Section]:
    # Sorting first makes the report independent of file names and of the order of folders.
    ordered = sorted(entries, key=lambda entry: (entry.run_id, entry.kind))
    runs = without_repeats((entry for entry in ordered if isinstance(entry, Run)), lambda run: run.run_id)
    probes, runs = [run for run in runs if run.kind == "probe"], [run for run in runs if run.kind != "probe"]
    cells = [entry for entry in ordered if isinstance(entry, Profile)]
    profiles, sweeps = comparisons(cells), searches(runs)
    choosing = {name for name, groups in sweeps.items() if beaten(groups)}

    sections = []
    for board in boards(without_beaten(runs, sweeps)):
        section = accuracy_section(board)
        if swept := sorted(choosing & {name for run in board.runs for name in run.sweeps}):
            section.tables[0].notes.append(f"Settings chosen on validation accuracy by a sweep: {', '.join(swept)}.")
        if found := frontier(board, profiles):
            section.tables.append(found[0])
            section.plots.insert(1, found[1])
        sections.append(section)
    if scored := [run for run in probes if run.status == "ok"]:
        sections.append(probe_section(scored))
    sections += [sweep_section(name, groups) for name, groups in sweeps.items()]
    sections += [profile_section(comparison) for comparison in profiles]
    unfinished: list[Run | Profile] = [run for run in (*runs, *probes) if run.status != "ok"]
    unfinished += [cell for cell in cells if cell.status in ("failed", "diverged")]
    if unfinished:
        sections.append(_unfinished_section(unfinished))

    _name_apart(sections)
    for section in sections:
        _drop_empty_plots(section)
    return sections


def _unfinished_section(entries: Sequence[Run | Profile]) -> Section:
    data = [
        {
            "task": entry.task,
            "encoder": entry.encoder,
            "run": f"seed {entry.seed}" if isinstance(entry, Run) else f"profile at {entry.length}",
            "setting": spelt(entry.sweep.bindings) if entry.sweep else "",
            "preset": entry.preset,
            "data": entry.data_origin if isinstance(entry, Run) else "synthetic",
            "hardware": entry.hardware,
            "id": entry.run_id,
            "status": entry.status,
            "cause": (entry.message or "").strip().partition("\n")[0][:200],
        }
        for entry in entries
    ]
    data.sort(key=lambda line: list(line.values()))
    header = [Cell(name.capitalize()) for name in data[0]]
    rows = [list(map(Cell, line.values())) for line in data]
    table = Table(
        "unfinished", "Unfinished runs and their causes", header, rows, data, text_columns=len(header), folded=True
    )
    return Section("", "Runs that did not finish", "None of these is part of any mean.", [table])


def _name_apart(sections: Sequence[Section]) -> None:
    """Such as two profiles that differ only in library versions. The later takes a suffix made from its setup."""
    taken: set[tuple[str, str]] = set()
    for section in sections:
        while (section.tables[0].name, section.name) in taken:
            section.name += "-" + digest(section.title, section.setup)[:6]
        taken.add((section.tables[0].name, section.name))


def _drop_empty_plots(section: Section) -> None:
    for plot in section.plots:
        panels = (replace(panel, series=[series for series in panel.series if series.x]) for panel in plot.panels)
        plot.panels = [panel for panel in panels if panel.series]
    section.plots = [plot for plot in section.plots if plot.panels]
