"""The accuracy tables, with their learning curves and plots of accuracy against speed."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from lra_bench.records import PROTOCOL_VERSION
from lra_bench.report.board import Board, Row
from lra_bench.report.content import Cell, Panel, Plot, Section, Series, Table
from lra_bench.report.reach import length_table
from lra_bench.report.schema import Run
from lra_bench.report.seeds import CHANCE_LEGEND, LEGEND, Dataset, dataset_of, score_line
from lra_bench.report.standing import Standings, clear_winner, marks_legend, shortcuts_of, standing_table, standings
from lra_bench.report.text import listed, natural_order, slug
from lra_bench.report.variants import MIXER, departures, differences, grouped, model_size, note_by_task, note_by_value

PRESETS = ("standard", "tuned", "original", "quick")


def boards(runs: Sequence[Run]) -> list[Board]:
    """One for each preset and dtype. External scores join any with their data set, or else get one of their own."""
    trained = [run for run in runs if run.kind != "external"]
    groups = grouped(trained, lambda run: (natural_order(run.preset, PRESETS)[0], run.preset, _precision(run)))
    members = [groups[key] for key in sorted(groups)]
    held = [set(map(_test_set, group)) for group in members]
    external = [run for run in runs if run.kind == "external"]
    for group, test_sets in zip(members, held, strict=True):
        group += [run for run in external if _test_set(run) in test_sets]
    unplaced = {run.encoder for run in external if not any(_test_set(run) in test_sets for test_sets in held)}
    alone = [run for run in external if run.encoder in unplaced]
    return [Board(group) for group in [*members, *grouped(alone, _precision).values()]]


def _test_set(run: Run) -> tuple[Dataset, int]:
    return dataset_of(run), run.protocol_version


def _precision(run: Run) -> tuple[str, ...]:
    """The dtype, and the protocol unless it is today's: scores under different protocols cannot be compared."""
    dtype = [] if run.kind == "external" else [str(run.dtype)]
    return (*dtype, *[f"protocol {run.protocol_version}"] * (run.protocol_version != PROTOCOL_VERSION))


def accuracy_section(board: Board) -> Section:
    first = board.runs[0]
    setup = listed([first.preset, *_precision(first)])
    origins = [(dataset.origin, board.column_name(dataset)) for dataset in board.columns]
    trained = [(dataset, run) for dataset in board.columns for v in board.trained(dataset) for run in v.entries]
    hardware = [(run.hardware, board.column_name(dataset)) for dataset, run in trained]
    lengths = [(f"{run.length:,}", board.column_name(dataset)) for dataset, run in trained if run.length]
    tested = [(f"{run.test_examples:,}", board.column_name(dataset)) for dataset, run in trained if run.test_examples]
    generated = [(board.column_name(dataset), run.data_generator) for dataset, run in trained if run.data_generator]
    context = [
        f"Preset: {setup}.",
        *note_by_task("Data", origins),
        *note_by_value("Generated", generated),
        *note_by_task("Test examples", tested),
        *note_by_task("Longest input read", lengths),
        *note_by_task("Trained on", hardware),
    ]
    scores = standings(board)
    details = [standing_table(board, scores), length_table(board, scores)]
    return Section(
        name=slug(first.preset, *_precision(first)),
        title=f"Accuracy: {setup}",
        context=" ".join(context),
        tables=[_table(board, scores), *(table for table in details if table.rows)],
        plots=[_speed_plot(board), _learning_curves(board)],
    )


def _steps(board: Board, dataset: Dataset) -> set[str]:
    return {variant.entries[0].duration for variant in board.trained(dataset)}


def _column_aside(board: Board, dataset: Dataset) -> str:
    steps = _steps(board, dataset)
    return listed([dataset.origin, *(steps if len(steps) == 1 else ())])


def _table(board: Board, scores: Standings) -> Table:
    header = [Cell("Encoder"), *(Cell(board.column_name(each), _column_aside(board, each)) for each in board.columns)]
    covered = listed(map(board.column_name, board.averaged))
    uneven = {dataset for dataset in board.columns if len(_steps(board, dataset)) > 1}
    winners = {dataset: clear_winner(board, scores, dataset) for dataset in board.columns}
    rows, data = [], []
    for row in board.rows:
        cells = [Cell(row.encoder, row.aside)]
        who = {"encoder": row.encoder, "settings": row.aside}
        for dataset in board.columns:
            if variant := row.cells.get(dataset):
                steps = [variant.entries[0].duration] if dataset in uneven and not row.external else []
                cell, standing = row.scores[dataset].cell(*steps), scores.get((row, dataset))
                marks = standing.marks if standing else ""
                cells.append(replace(cell, text=cell.text + marks, bold=winners[dataset] is row))
                data.append(who | score_line(variant))
            else:
                cells.append(Cell())
        if (average := row.average(board.averaged)) is not None:
            cells.append(Cell(f"{average:.2f}", value=average))
            lines = [score_line(row.cells[dataset]) for dataset in board.averaged]
            setup = {key: listed(line[key] for line in lines) for key in ("data_origin", "preset", "hardware")}
            data.append(who | {"task": f"average of {covered}", "test_percent": average} | setup)
        elif board.averaged:
            cells.append(Cell())
        rows.append(cells)
    if board.averaged:
        header.append(Cell("Average", f"{len(board.averaged)} tasks"))
    for cells, lines in _shortcut_rows(board, winners):
        rows.append(cells)
        data += lines
    return Table("accuracy", "Test accuracy, %", header, rows, data, list(_notes(board, scores, covered)))


def _shortcut_rows(
    board: Board, winners: dict[Dataset, Row | str | None]
) -> Iterator[tuple[list[Cell], list[dict[str, Any]]]]:
    fitted = {dataset: run.shortcuts or {} for dataset in board.columns if (run := shortcuts_of(board, dataset))}
    for name in dict.fromkeys(name for shortcuts in fitted.values() for name in shortcuts):
        percents = {dataset: 100 * each[name].test_accuracy for dataset, each in fitted.items() if name in each}
        cells = [Cell(name.replace("_", " "), "shortcut")]
        for dataset in board.columns:
            percent = percents.get(dataset)
            cells.append(Cell() if percent is None else Cell(f"{percent:.2f}", "", percent, winners[dataset] == name))
        if board.averaged:
            whole = percents.keys() >= set(board.averaged)
            average = whole and statistics.fmean(percents[dataset] for dataset in board.averaged)
            cells.append(Cell(f"{average:.2f}", value=average) if whole else Cell())
        who = {"encoder": name, "settings": "shortcut"}
        about = ({"task": d.task, "data_origin": d.origin, "data_fingerprint": d.fingerprint} for d in percents)
        yield cells, [who | line | {"test_percent": p} for line, p in zip(about, percents.values(), strict=True)]


def _notes(board: Board, scores: Standings, covered: str) -> Iterator[str]:
    yield LEGEND
    yield "Bold (* in a terminal): clearly better than every other row; a column without it has no clear winner."
    yield from marks_legend(scores)
    if any(run.shortcuts for run in board.runs):
        yield "A shortcut is fitted on the same training split, cut to the same length, with no sequence model."
    if covered:
        yield f"The average covers {covered}; a row that lacks one of them has none."
    if any(score.at_chance for row in board.rows for score in row.scores.values()):
        yield CHANCE_LEGEND
    if any(row.external for row in board.rows):
        yield "External: predictions of a model trained elsewhere, with its own settings and hardware, scored here."
    if repeats := sum(len(variant.repeats) for variants in board.columns.values() for variant in variants):
        yield f"Runs left out because they repeat a seed: {repeats}. The newest that finished counts."
    yield from note_by_value("Settings that differ from the rest of a column or row", _unlabelled_settings(board))


def _unlabelled_settings(board: Board) -> Iterator[tuple[str, str]]:
    unusual = {v: each for dataset in board.columns for v, each in departures(board.trained(dataset)).items()}
    for row in (row for row in board.rows if not row.external):
        mixers = [{k: value for k, value in v.settings.items() if k.startswith(MIXER)} for v in row.cells.values()]
        found = [
            (f"{name}={value}", board.column_name(dataset))
            for (dataset, variant), mixer in zip(row.cells.items(), differences(mixers), strict=True)
            for name, value in (unusual[variant] | board.labels[variant] | mixer).items()
            if name not in row.label and name != "steps"
        ]
        for setting, places in grouped(found, lambda pair: pair[0]).items():
            where = " and ".join(column for _, column in places)
            yield setting, row.name if len(places) == len(row.cells) else f"{row.name} on {where}"


def _finished(board: Board, dataset: Dataset) -> Iterator[tuple[Row, Run]]:
    for row in board.rows:
        if dataset in row.cells:
            yield from ((row, run) for run in row.cells[dataset].entries if run.status == "ok")


def _learning_curves(board: Board) -> Plot:
    panels = []
    for dataset in board.columns:
        series = []
        for row, pairs in grouped(_finished(board, dataset), lambda pair: pair[0]).items():
            points = [(p.step, p.validation_accuracy) for _, run in pairs for p in run.curve or []]
            by_step = grouped(sorted((step, 100 * y) for step, y in points if y is not None), lambda point: point[0])
            means = [statistics.fmean(y for _, y in group) for group in by_step.values()]
            series.append(Series(row.name, list(by_step), means))
        title = f"{board.column_name(dataset)} ({dataset.origin})"
        panels.append(Panel(title, "Step", "Validation accuracy, %", series))
    return Plot("learning-curves", "Learning curves", "Means over the finished seeds.", panels, folded=True)


def _speed_plot(board: Board) -> Plot:
    panels = []
    for dataset in board.columns:
        timed = [(row, run) for row, run in _finished(board, dataset) if run.train_steps_per_s]
        setups = grouped(timed, lambda pair: _timing_setup(pair[1]))
        extras = differences([{"libraries": libraries, "size": size} for _, _, libraries, size in setups])
        for ((hardware, batch_size, *_), pairs), extra in zip(setups.items(), extras, strict=True):
            series = []
            for row, own in grouped(pairs, lambda pair: pair[0]).items():
                speed = statistics.median(run.train_steps_per_s or 0 for _, run in own)
                series.append(Series(row.name, [speed], [row.scores[dataset].mean or 0], joined=False))
            title = f"{board.column_name(dataset)} ({_column_aside(board, dataset)})"
            title += "\n" + listed([hardware, f"batch {batch_size}", *extra.values()])
            chance = 100 * (pairs[0][1].test_majority_share or 0)
            panels.append(Panel(title, "Training steps/s", "Test accuracy, %", series, "log", chance=chance))
    caption = "Speed is the median over seeds, as the training runs measured it. The dashed line is chance."
    return Plot("accuracy-speed", "Accuracy against speed", caption, panels)


def _timing_setup(run: Run) -> tuple[str, int | None, str, str]:
    return run.hardware, run.batch_size, run.libraries, model_size(run)
