"""Whether a model uses long range: its accuracy by input length, and on inputs cut short or shuffled."""

import statistics
from collections.abc import Sequence

from lra_bench.report.board import Board
from lra_bench.report.content import Cell, Section, Table
from lra_bench.report.schema import Probe, Run
from lra_bench.report.seeds import dataset_of
from lra_bench.report.standing import Standings
from lra_bench.report.text import listed, p_text
from lra_bench.report.uncertainty import paired_p
from lra_bench.report.variants import note_by_task, row_order


def length_table(board: Board, standings: Standings) -> Table:
    rows, data = [], []
    for (row, dataset), standing in standings.items():
        by_band = list(zip(*(run.test_by_length or [] for run in standing.runs), strict=False))
        if len(by_band) < 2:
            continue
        rows.append([Cell(board.column_name(dataset)), Cell(row.encoder, row.aside)])
        for seeds in by_band:
            band, percent = seeds[0], 100 * statistics.fmean(seed.accuracy for seed in seeds)
            rows[-1].append(Cell(f"{percent:.2f}", f"{band.shortest:,} to {band.longest:,}", percent))
            data.append(
                {"task": dataset.task, "encoder": row.encoder, "settings": row.aside, "test_percent": percent}
                | {"shortest": band.shortest, "longest": band.longest, "examples": band.examples}
                | {"data_origin": dataset.origin, "preset": standing.runs[0].preset}
            )
    width = max(map(len, rows), default=2)
    header = [Cell("Task"), Cell("Encoder"), *(Cell(f"Band {number}") for number in range(1, width - 1))]
    note = "Means over seeds, in bands of about equal size. Lengths are in tokens, before any cut; a pair's add up."
    rows = [cells + [Cell()] * (width - len(cells)) for cells in rows]
    return Table("by-length", "Test accuracy by input length, %", header, rows, data, [note], 2, folded=True)


def _inputs(probe: Probe) -> str:
    return listed([f"first {probe.truncate or 0:,} tokens"] * bool(probe.truncate) + ["shuffled"] * probe.shuffle)


def probe_section(runs: Sequence[Run]) -> Section:
    probed = [(run, run.probe) for run in runs if run.probe]
    probed.sort(key=lambda pair: (dataset_of(pair[0]).order(), row_order(pair[0].encoder, pair[1].run_id)))
    rows, data = [], []
    for run, probe in probed:
        percent, whole = 100 * (run.test_accuracy or 0), 100 * probe.whole.test_accuracy
        p = paired_p(run.unpacked(run.test_correct), run.unpacked(probe.whole.test_correct))
        rows.append(
            [
                Cell(run.task, run.data_origin),
                Cell(run.encoder, f"{run.preset}, {run.duration}, seed {run.seed}, run {probe.run_id}"),
                Cell(_inputs(probe)),
                *(Cell(f"{value:.2f}", value=value) for value in (whole, percent)),
                Cell(f"{percent - whole:+.2f}", p_text(p), percent - whole),
            ]
        )
        data.append(
            {"task": run.task, "encoder": run.encoder, "inputs": _inputs(probe), "whole_percent": whole}
            | {"test_percent": percent, "p": p, "data_origin": run.data_origin, "preset": run.preset}
            | {"steps": run.steps, "seed": run.seed, "hardware": run.hardware, "run_id": probe.run_id}
        )
    header = list(map(Cell, ("Task", "Encoder", "Inputs", "Whole, %", "Changed, %", "Change")))
    note = "The same weights, scored on changed test inputs. p is from McNemar's exact test."
    table = Table("probes", "Test accuracy on inputs cut short or shuffled", header, rows, data, [note], 3)
    context = note_by_task("Scored on", ((run.hardware, run.task) for run in runs))
    return Section("", "Does it use long range?", " ".join(context), [table])
