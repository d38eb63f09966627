"""Speed and memory against length, laid out as in the FNet paper."""

from typing import Any

from lra_bench.report import scaling
from lra_bench.report.content import Cell, Panel, Plot, Section, Series, Table
from lra_bench.report.schema import Profile
from lra_bench.report.text import BASELINE, MISSING, listed, significant, slug
from lra_bench.report.timings import COMPILATION, INFERENCE, MEMORY, SCALED, SPEED, WORKLOADS, Comparison, Line, Measure
from lra_bench.report.variants import (
    grouped,
    note_by_value,
    spelt,
)


def profile_section(comparison: Comparison) -> Section:
    setup, lines = comparison.setup, comparison.lines
    unusual = [
        (f"{name}={value}", str(line.heading))
        for line in lines
        for name, value in line.unusual.items()
        if name not in line.label
    ]
    notes = [
        *(f"Workload: {meaning}." for name, meaning in WORKLOADS.items() if name == setup.workload),
        f"Model: {setup.model_size}.",
        *note_by_value("Settings that differ from the other rows", unusual),
        *note_by_value("Kernels", (pair for line in lines for pair in _kernels(line))),
        f"Versions: {setup.libraries or 'not known'}.",
    ]
    tables = [_table(comparison, measure) for measure in (SPEED, INFERENCE, MEMORY, COMPILATION)]
    has_growth = len(comparison.lengths) > 1
    about = [setup.task, *[setup.preset] * (setup.preset != "standard"), setup.workload]
    return Section(
        name=slug(*about, setup.platform, setup.dtype, f"batch{setup.batch_size}"),
        title=f"Speed and memory: {', '.join(about)}, {setup.hardware}, {setup.dtype}, batch {setup.batch_size}",
        context=comparison.context,
        tables=[*tables, _scaling_table(comparison)] if has_growth else tables,
        plots=[_scaling_plot(comparison)] if has_growth else [],
        notes=notes,
        setup=setup,
    )


def _kernels(line: Line) -> list[tuple[str, str]]:
    used = grouped((cell for cell in line.cells.values() if cell.kernel), lambda cell: str(cell.kernel))
    if len(used) == 1:
        return [(kernel, str(line.heading)) for kernel in used if kernel != "plain" or line.encoder == BASELINE]
    return [(kernel, f"{line.heading} at {'/'.join(str(c.length) for c in cells)}") for kernel, cells in used.items()]


def _multiplier(measure: Measure, cell: Profile, baseline: Profile | None) -> float | None:
    value, base = measure.value(cell), measure.value(baseline)
    if not (value and base and baseline) or measure is COMPILATION:
        return None
    if measure is MEMORY and (cell.micro_batch, cell.memory_method) != (baseline.micro_batch, baseline.memory_method):
        return None
    return base / value if measure is INFERENCE else value / base


def _table(comparison: Comparison, measure: Measure) -> Table:
    baseline = comparison.baseline
    rows, data = [], []
    for line in comparison.lines:
        cells = dict.fromkeys(comparison.lengths, Cell())
        for length, cell in line.cells.items():
            value = measure.value(cell)
            times = _multiplier(measure, cell, baseline.cells.get(length) if baseline else None)
            asides = [f"{significant(times, 2)}×"] if times and line is not baseline else []
            if measure is MEMORY and value:
                asides += [f"micro-batch {cell.micro_batch}"] * (len(comparison.micro_batches) > 1)
                asides += [str(cell.memory_method)] * (len(comparison.memory_methods) > 1)
            absent = MISSING if cell.status == "ok" else cell.status
            cells[length] = Cell(significant(value) if value else absent, listed(asides), value)
            data.append(
                {"encoder": line.encoder, "settings": spelt(line.label), "length": length, "status": cell.status}
                | {measure.field: getattr(cell, measure.field) if value else None, "multiplier": times}
                | {name: getattr(cell, name) for name in ("micro_batch", "memory_method", "kernel", "run_id")}
                | _provenance(comparison)
            )
        rows.append([line.heading, *cells.values()])
    notes = []
    if baseline and len(rows) > 1 and measure is not COMPILATION:
        meaning = "memory as a multiple of that of" if measure is MEMORY else "times as fast as"
        notes.append(f"In brackets: {meaning} {baseline.heading}.")
    if measure is MEMORY and comparison.memory_methods:
        notes.append(f"Measured by {listed(comparison.memory_methods)}. 1 GB is a thousand million bytes.")
    header = [Cell("Encoder"), *(Cell(str(length)) for length in comparison.lengths)]
    title = f"{measure.title}, by length"
    return Table(measure.name, title, header, rows, data, notes, folded=measure is COMPILATION)


def _provenance(comparison: Comparison) -> dict[str, Any]:
    return comparison.setup._asdict() | {"data_origin": "synthetic"}


def _rival_costs(comparison: Comparison, line: Line, measure: Measure) -> scaling.Costs:
    baseline = comparison.baseline
    return baseline.costs(measure) if baseline and baseline is not line else {}


def _scaling_table(comparison: Comparison) -> Table:
    rows, data = [], []
    for line in comparison.lines:
        fitted = list(line.costs(SPEED))[-scaling.FITTED_LENGTHS :]
        span = f"{fitted[0]} to {fitted[-1]}" if len(fitted) > 1 else MISSING
        exponents, leads = [], []
        for measure in SCALED:
            costs = line.costs(measure)
            slope = scaling.exponent(costs)
            words, length = scaling.lead(costs, _rival_costs(comparison, line, measure))
            exponents.append(Cell() if slope is None else Cell(f"{slope:.2f}", value=slope))
            leads.append(Cell(words or MISSING, value=length))
            data.append(
                {"encoder": line.encoder, "settings": spelt(line.label), "measure": measure.name, "exponent": slope}
                | {"fitted_lengths": span, "ahead_of_transformer": words, "crossover_length": length}
                | _provenance(comparison)
            )
        rows.append([line.heading, Cell(span), *exponents, *leads])
    header = [Cell("Encoder"), Cell("Fitted over")]
    header += [Cell(what, of) for what in ("Exponent", "Ahead") for of in ("training", "inference", "memory")]
    notes = [
        f"Exponent: k in cost = c × length^k, fitted over the {scaling.FITTED_LENGTHS} longest lengths that ran.",
        "Ahead: where it costs less than the Transformer, interpolated between the lengths that both ran.",
    ]
    return Table("scaling", "Scaling exponents and crossover lengths", header, rows, data, notes, 2, folded=True)


def _scaling_plot(comparison: Comparison) -> Plot:
    ticks: dict[float, str] = {length: str(length) for length in comparison.lengths}
    panels = []
    for measure, label in SCALED.items():
        series = []
        for line in comparison.lines:
            costs = line.costs(measure)
            asides = [] if (slope := scaling.exponent(costs)) is None else [f"k={slope:.2f}"]
            asides += [cell.status for cell in line.cells.values() if cell.status != "ok"][:1]
            rings = scaling.crossings(costs, _rival_costs(comparison, line, measure))[-1:]
            series.append(Series(str(line.heading), list(costs), list(costs.values()), listed(asides), ringed=rings))
        panels.append(Panel(label, "Length", "", series, "log", "log", ticks))
    caption = "k: the exponent fitted over the longest lengths. A ring marks where a line crosses the Transformer's."
    if any(cell.status != "ok" for line in comparison.lines for cell in line.cells.values()):
        caption += " A status such as oom says why a line lacks a length."
    return Plot("scaling", "Time and memory against length", caption, panels)
