"""Training sweeps: every setting side by side, and the best one chosen on validation."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from lra_bench.report.content import Cell, Panel, Plot, Section, Series, Table
from lra_bench.report.schema import Run
from lra_bench.report.seeds import (
    CHANCE_LEGEND,
    LEGEND,
    Dataset,
    Score,
    dataset_of,
    run_settings,
    score_line,
    seed_groups,
)
from lra_bench.report.text import listed, natural_order, slug
from lra_bench.report.variants import Settings, Variant, differences, grouped, note_by_task, row_order, shown, spelt


@dataclass
class Trial:
    variant: Variant[Run]
    label: Settings
    validation: Score
    best: bool = False

    @property
    def run(self) -> Run:
        return self.variant.entries[0]


def searches(runs: Sequence[Run]) -> dict[str, list[list[Trial]]]:
    """For each sweep, the groups of trials that compete: those of one encoder on one data set under one preset."""
    swept = [(name, run) for run in runs if run.kind != "external" for name in run.sweeps]
    groups = grouped(
        swept, lambda pair: (pair[0], dataset_of(pair[1]), pair[1].encoder, pair[1].preset, pair[1].protocol_version)
    )
    sweeps: dict[str, list[list[Trial]]] = {}
    for key in sorted(groups, key=lambda key: (key[0], key[1].order(), row_order(key[2], key[3]), key[4])):
        sweeps.setdefault(key[0], []).append(_trials(key[0], [run for _, run in groups[key]]))
    return sweeps


def _trials(sweep: str, runs: Sequence[Run]) -> list[Trial]:
    trials = [Trial(v, _bindings(sweep, v.entries[0]), Score.of(v.entries, "validation")) for v in seed_groups(runs)]
    # A sweep that was edited and run again has trials that its bindings do not tell apart.
    for alike in grouped(trials, lambda trial: spelt(trial.label)).values():
        for trial, more in zip(alike, differences([trial.variant.settings for trial in alike]), strict=True):
            trial.label |= more
    trials.sort(key=lambda trial: natural_order(spelt(trial.label)))
    if finished := [trial for trial in trials if trial.validation.mean is not None]:
        max(finished, key=lambda trial: trial.validation.mean or 0).best = True
    return trials


def _bindings(sweep: str, run: Run) -> Settings:
    return {name: shown(value) for name, value in sorted(run.sweeps[sweep].bindings.items())}


def beaten(groups: Sequence[Sequence[Trial]]) -> list[Trial]:
    return [trial for trials in groups if any(trial.best for trial in trials) for trial in trials if not trial.best]


def without_beaten(runs: Sequence[Run], sweeps: dict[str, list[list[Trial]]]) -> list[Run]:
    """Settings leave whole or not at all: one that lost stays if it has a seed that lost in no sweep, or won in one."""
    trials = [trial for groups in sweeps.values() for trial in beaten(groups)]
    lost = {run.run_id for trial in trials for run in trial.variant.entries + trial.variant.repeats}
    winners = [trial for groups in sweeps.values() for group in groups for trial in group if trial.best]
    lost -= {run.run_id for trial in winners for run in trial.variant.entries}
    if not lost:
        return list(runs)

    def setting(run: Run) -> tuple[object, ...]:
        return dataset_of(run), run.encoder, run.preset, run.protocol_version, spelt(run_settings(run))

    staying = (seeds for seeds in grouped(runs, setting).values() if any(run.run_id not in lost for run in seeds))
    return sorted((run for seeds in staying for run in seeds), key=lambda run: run.run_id)


def sweep_section(name: str, groups: Sequence[Sequence[Trial]]) -> Section:
    trials = [trial for group in groups for trial in group]
    runs = [run for trial in trials for run in trial.variant.entries]
    context = [
        *note_by_task("Preset", ((f"{run.preset}, {run.dtype}", run.task) for run in runs)),
        *note_by_task("Data", ((run.data_origin, run.task) for run in runs)),
        *note_by_task("Trained on", ((run.hardware, run.task) for run in runs)),
    ]
    return Section(slug(name), f"Sweep: {name}", " ".join(context), [_table(name, groups)], [_plot(trials)])


def _table(name: str, groups: Sequence[Sequence[Trial]]) -> Table:
    several_presets = len({trials[0].run.preset for trials in groups}) > 1
    datasets = grouped({dataset_of(trials[0].run) for trials in groups}, lambda dataset: dataset[:2])
    rows, data, notes = [], [], [LEGEND]
    for trials in groups:
        for trial in trials:
            run = trial.run
            several_datasets = len(datasets[run.task, run.data_origin]) > 1
            about = [run.data_origin, *[run.data_fingerprint[:8]] * several_datasets, *[run.preset] * several_presets]
            rows.append(
                [
                    Cell(run.task, listed([*about, run.duration])),
                    Cell(run.encoder),
                    Cell(spelt(trial.label)) if trial.label else Cell(),
                    Cell("best" if trial.best and len(trials) > 1 else ""),
                    trial.validation.cell(),
                    Score.of(trial.variant.entries).cell(),
                ]
            )
            who = {"sweep": name, "encoder": run.encoder, "settings": spelt(trial.label), "best": trial.best}
            data.append(who | score_line(trial.variant))
    if chooses := any(len(trials) > 1 for trials in groups):
        notes.append(
            "Best: the highest mean validation accuracy for that task and encoder; test accuracy plays no part. "
            "Only that setting enters the accuracy table."
        )
    if any(line["at_chance"] for line in data):
        notes.append(CHANCE_LEGEND)
    header = [Cell(title) for title in ("Task", "Encoder", "Setting", "Choice", "Validation, %", "Test, %")]
    # A sweep over tasks, encoders and seeds alone only repeats the accuracy table.
    return Table("sweep", f"Accuracy of each setting of {name}", header, rows, data, notes, 4, folded=not chooses)


def _plot(trials: Sequence[Trial]) -> Plot:
    panels = []
    for (dataset, preset), own in grouped(trials, lambda trial: (dataset_of(trial.run), trial.run.preset)).items():
        for binding in differences([trial.label for trial in own])[0]:
            takers = {trial.run.encoder for trial in own if binding in trial.label}
            panels.append(_panel(dataset, preset, binding, [trial for trial in own if trial.run.encoder in takers]))
    caption = "A point is one setting's mean over its finished seeds. A ring marks each encoder's best."
    return Plot("sweep", "Validation accuracy against each swept setting", caption, panels)


def _panel(dataset: Dataset, preset: str, binding: str, trials: list[Trial]) -> Panel:
    values, joined = [trial.label.get(binding, "default") for trial in trials], True
    panel = Panel(f"{dataset.task} ({dataset.origin}, {preset})", binding, "Validation accuracy, %", [])
    if (positions := _numbers(values)) is None:
        names = sorted(set(values), key=natural_order)
        positions, panel.x_ticks, joined = list(map(names.index, values)), dict(enumerate(names)), False
    elif min(positions) > 0 and max(positions) >= 10 * min(positions):
        panel.x_scale = "log"
    for encoder, own in grouped(zip(positions, trials, strict=True), lambda pair: pair[1].run.encoder).items():
        points = sorted((x, t.validation.mean, t.best) for x, t in own if t.validation.mean is not None)
        best = [(x, y) for x, y, is_best in points if is_best]
        alone = len(differences([trial.label for _, trial in own])[0]) == 1
        lost = sum((trial.validation.unfinished for _, trial in own), Counter[str]())
        aside = listed(f"{count} {status}" for status, count in lost.items())
        xs, ys = [point[0] for point in points], [point[1] for point in points]
        panel.series.append(Series(encoder, xs, ys, aside, joined=joined and alone, ringed=best))
    return panel


def _numbers(values: Sequence[str]) -> list[float] | None:
    try:
        numbers = [float(value) for value in values]
    except ValueError:
        return None
    return numbers if all(map(math.isfinite, numbers)) else None
