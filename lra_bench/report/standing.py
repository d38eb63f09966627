"""What stands behind each score of an accuracy table: its interval, the shortcuts, its size and its cost."""

import statistics
from dataclasses import dataclass
from functools import cached_property

from lra_bench.report.board import Board, Row
from lra_bench.report.content import Cell, Table
from lra_bench.report.schema import Answers, Run
from lra_bench.report.seeds import Dataset, score_line
from lra_bench.report.text import p_text, significant
from lra_bench.report.uncertainty import Correct, gap_p, is_better, wilson_interval
from lra_bench.specs import PARAMETER_ALLOWANCE

MARKS = {
    "†": "not clearly better than the best shortcut",
    "‡": f"more than {PARAMETER_ALLOWANCE:g} times the Transformer's parameters, which is LRA's limit",
    "§": "self-pretrained on the task's own training inputs",
}


@dataclass(frozen=True)
class Standing:
    """Of the finished seeds of one setting, of which there is at least one."""

    runs: list[Run]

    @cached_property
    def correct(self) -> list[Correct]:
        return [run.unpacked(run.test_correct) for run in self.runs]

    @cached_property
    def accuracy(self) -> float:
        return statistics.fmean(run.test_accuracy or 0 for run in self.runs)

    @cached_property
    def shortcut(self) -> Answers | None:
        return max((self.runs[0].shortcuts or {}).values(), key=lambda each: each.test_accuracy, default=None)

    @cached_property
    def shortcut_correct(self) -> list[Correct]:
        return [self.runs[0].unpacked(self.shortcut.test_correct)] if self.shortcut else []

    @property
    def size_ratio(self) -> float | None:
        run = self.runs[0]
        return run.parameters / run.transformer_parameters if run.parameters and run.transformer_parameters else None

    @property
    def minutes(self) -> float | None:
        seconds = [run.train_seconds + (run.pretraining_seconds or 0) for run in self.runs if run.train_seconds]
        return statistics.median(seconds) / 60 if seconds else None

    @cached_property
    def marks(self) -> str:
        applies = (
            self.shortcut and not is_better(self.correct, self.shortcut_correct),
            (self.size_ratio or 0) > PARAMETER_ALLOWANCE,
            self.runs[0].pretraining_steps,
        )
        return "".join(mark for mark, shown in zip(MARKS, applies, strict=True) if shown)


Standings = dict[tuple[Row, Dataset], Standing]


def standings(board: Board) -> Standings:
    return {
        (row, dataset): Standing(finished)
        for dataset in board.columns
        for row in board.rows
        if dataset in row.cells and (finished := [run for run in row.cells[dataset].entries if run.status == "ok"])
    }


def shortcuts_of(board: Board, dataset: Dataset) -> Run | None:
    """The run whose shortcuts fill a column: one trained here if there is any, on the longest inputs."""
    runs = (run for variant in board.columns[dataset] for run in variant.entries if run.shortcuts)
    return max(runs, key=lambda run: (run.kind != "external", run.length or 0), default=None)


def clear_winner(board: Board, all_standings: Standings, dataset: Dataset) -> Row | str | None:
    """The row, or the name of the shortcut, that is clearly better than every other in a column."""
    rivals: dict[Row | str, list[Correct]] = {
        row: s.correct for (row, own), s in all_standings.items() if own == dataset
    }
    if run := shortcuts_of(board, dataset):
        rivals |= {name: [run.unpacked(each.test_correct)] for name, each in (run.shortcuts or {}).items()}
    if len(rivals) < 2:
        return None
    best = max(rivals, key=lambda name: statistics.fmean(seed.mean() for seed in rivals[name]))
    return best if all(is_better(rivals[best], rivals[name]) for name in rivals if name != best) else None


def standing_table(board: Board, all_standings: Standings) -> Table:
    titles = ("Task", "Encoder", "Test, %", "95% interval", "Against the best shortcut", "Parameters", "Training, min")
    rows, data = [], []
    for (row, dataset), standing in all_standings.items():
        run, ratio, minutes = standing.runs[0], standing.size_ratio, standing.minutes
        percent = 100 * standing.accuracy
        low, high = (100 * end for end in wilson_interval(standing.accuracy, run.test_examples or 1))
        gap = percent - 100 * standing.shortcut.test_accuracy if standing.shortcut else None
        p = gap_p(standing.correct, standing.shortcut_correct) if standing.shortcut else None
        steps = f"{run.pretraining_steps:,} + " * bool(run.pretraining_steps) + run.duration
        rows.append(
            [
                Cell(board.column_name(dataset)),
                Cell(row.encoder, row.aside),
                Cell(f"{percent:.2f}{standing.marks}", value=percent),
                Cell(f"{low:.1f} to {high:.1f}", value=low),
                Cell() if gap is None or p is None else Cell(f"{gap:+.2f}", p_text(p), gap),
                Cell(f"{run.parameters:,}", f"{ratio:.2f}×", run.parameters) if ratio else Cell(),
                Cell(significant(minutes, 2), steps, minutes) if minutes else Cell(),
            ]
        )
        data.append(
            {"encoder": row.encoder, "settings": row.aside}
            | score_line(row.cells[dataset])
            | {"interval_low": low, "interval_high": high, "gap_to_shortcut": gap, "gap_p": p}
            | {"parameters": run.parameters, "times_transformer": ratio, "training_minutes": minutes}
            | {"pretraining_steps": run.pretraining_steps}
        )
    notes = [
        "The interval is Wilson's, for the size of the test split; it leaves out the spread over seeds.",
        "Parameters are also given as a multiple of the Transformer's. Training time includes any pretraining.",
        *marks_legend(all_standings),
    ]
    return Table("standing", "Intervals, shortcuts, size and cost", list(map(Cell, titles)), rows, data, notes, 2)


def marks_legend(all_standings: Standings) -> list[str]:
    used = {mark for standing in all_standings.values() for mark in standing.marks}
    return [f"{mark}: {meaning}." for mark, meaning in MARKS.items() if mark in used]
