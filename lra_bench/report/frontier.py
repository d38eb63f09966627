"""The accuracy-speed-memory frontier: one accuracy table joined with the profile that suits it best."""

from collections.abc import Sequence
from dataclasses import dataclass

from lra_bench.report.board import Board, Row
from lra_bench.report.content import Cell, Panel, Plot, Series, Table
from lra_bench.report.seeds import Dataset
from lra_bench.report.text import listed, significant
from lra_bench.report.timings import MEMORY, SPEED, Comparison, Line
from lra_bench.report.variants import MIXER, SOURCE, model_size

PAPER_LENGTH = 4096
"""The LRA paper draws this figure from speeds at 4K tokens."""


@dataclass(frozen=True)
class Point:
    row: Row
    accuracy: float
    speed: float
    memory: float

    def beats(self, other: "Point") -> bool:
        gains = (self.accuracy - other.accuracy, self.speed - other.speed, other.memory - self.memory)
        return min(gains) >= 0 and max(gains) > 0


def frontier(board: Board, comparisons: Sequence[Comparison]) -> tuple[Table, Plot] | None:
    datasets = board.averaged or max(([dataset] for dataset in board.columns), key=board.scores_covered)
    run = board.runs[0]
    hardware = {each.device.name for each in board.runs if each.device}
    choices = [
        (comparison, length, points)
        for comparison in comparisons
        if comparison.setup.workload != "mixer" and comparison.setup.dtype == run.dtype
        for length, points in _points(board, datasets, comparison).items()
        if len(points) > 1
    ]
    if not choices:
        return None
    comparison, length, points = max(
        choices,
        key=lambda choice: (len(choice[2]), choice[0].device_name in hardware, -abs(choice[1] - PAPER_LENGTH)),
    )
    unbeaten = [point for point in points if not any(other.beats(point) for other in points)]
    tasks = listed(map(board.column_name, datasets))
    accuracy = f"mean of {tasks}" if len(datasets) > 1 else tasks
    source = f"Accuracy: {accuracy}. Speed and memory: the profile at length {length}. {comparison.context}"
    if {model_size(each) for each in board.runs if each.spec} != {comparison.setup.model_size}:
        source += f" The profiled model ({comparison.setup.model_size}) is not the size of every trained one."
    shown = [point.row for point in points]
    if absent := [row.name for row in board.rows if row not in shown and row.average(datasets) is not None]:
        source += f" Left out, since that profile has no figures for their mixer options: {listed(absent)}."
    meaning = "no other encoder is at least as good in all three and better in one"

    header = [Cell("Encoder"), Cell("Frontier"), Cell("Test accuracy, %"), Cell("Steps/s"), Cell("Memory, GB")]
    rows, data, series = [], [], []
    largest = max(point.memory for point in points)
    for point in points:
        row, on_frontier = point.row, point in unbeaten
        figures = [Cell(significant(value), value=value) for value in (point.speed, point.memory)]
        score = Cell(f"{point.accuracy:.2f}", value=point.accuracy)
        rows.append([Cell(row.encoder, row.aside), Cell("yes" if on_frontier else "no"), score, *figures])
        data.append(
            {"encoder": row.encoder, "settings": row.aside, "frontier": on_frontier, "test_percent": point.accuracy}
            | {"train_steps_per_s": point.speed, "peak_memory_gb": point.memory, "preset": run.preset}
            | {"data_origin": listed(dataset.origin for dataset in datasets), "source": source}
        )
        at = (point.speed, point.accuracy)
        size = f"{significant(point.memory, 2)} GB"
        series.append(Series(row.name, [at[0]], [at[1]], size, False, point.memory / largest, [at] * on_frontier))
    title = "Accuracy, speed and memory"
    panel = Panel("", f"Training steps/s at length {length}", "Test accuracy, %", series, "log")
    return (
        Table(
            "frontier",
            "Figures behind the frontier",
            header,
            rows,
            data,
            [f"On the frontier: {meaning}.", source],
            2,
            folded=True,
        ),
        Plot("frontier", title, f"Larger markers need more memory. Ringed: {meaning}. {source}", [panel]),
    )


def _points(board: Board, datasets: Sequence[Dataset], comparison: Comparison) -> dict[int, list[Point]]:
    points: dict[int, list[Point]] = {length: [] for length in comparison.lengths}
    for row in board.rows:
        accuracy = row.average(datasets)
        if accuracy is None or row.external or not (line := _profiled(row, datasets[0], comparison)):
            continue
        for length, cell in line.cells.items():
            if (speed := SPEED.value(cell)) and (memory := MEMORY.value(cell)):
                points[length].append(Point(row, accuracy, speed, memory))
    return points


def _profiled(row: Row, dataset: Dataset, comparison: Comparison) -> Line | None:
    """The line with the row's encoder, mixer options and any of its label that a profile depends on."""
    trained = row.cells[dataset].settings

    def matches(line: Line) -> bool:
        options = {name for name in trained | line.settings if name.startswith(MIXER) and name != SOURCE}
        labelled = row.label.keys() & (line.settings.keys() | comparison.sizes.keys())
        profiled = line.settings | comparison.sizes
        return all(trained.get(name) == profiled.get(name) for name in options | labelled)

    lines = [line for line in comparison.lines if line.encoder == row.encoder and matches(line)]
    return max(lines, key=lambda line: (len(line.settings.items() & trained.items()), -len(line.unusual)), default=None)
