"""The protocol: what is averaged, what is kept apart, and what every table says."""

import io
import random

import numpy as np
import pytest
from report.synthetic import CPU, ENCODERS, GPU, LENGTHS, TASKS, VERSIONS, cell, external, run, study, swept

from lra_bench.report import print_profile, print_runs, scaling
from lra_bench.report.published import published_section
from lra_bench.report.schema import parse
from lra_bench.report.sections import build_sections


def sections(records):
    return build_sections(map(parse, records))


def tables(records, name):
    return [table for section in sections(records) for table in section.tables if table.name == name]


def grid(records, name="accuracy"):
    (table,) = tables(records, name)
    return {str(row[0]): [str(each) for each in row[1:]] for row in [table.header, *table.rows]}


def notes(records, name="accuracy"):
    return " ".join(tables(records, name)[0].notes)


def test_mean_and_spread_match_numpy():
    scores = np.random.default_rng(0).uniform(0.6, 0.9, 5)
    records = [run(accuracy=float(score), seed=seed) for seed, score in enumerate(scores)]
    assert grid(records)["fnet"] == [f"{100 * scores.mean():.2f} ± {100 * scores.std(ddof=1):.2f} (n=5)"]


def test_seeds_at_chance_are_averaged_and_diverged_ones_are_counted():
    # Two standard errors over 10,000 examples are one point.
    records = [run(accuracy=0.509, seed=0), run(accuracy=0.511, seed=1), run(seed=2, status="diverged")]
    assert grid(records)["fnet"] == ["51.00 ± 0.14 (n=2, 1 at chance, 1 diverged)"]
    assert grid(records[2:])["fnet"] == ["1 diverged"]
    assert "not finite" in tables(records, "unfinished")[0].data[0]["cause"]


def test_an_evaluation_is_never_another_seed():
    trained = run(accuracy=0.7)
    evaluated = trained | {"kind": "evaluate", "test_accuracy": 0.8, "created": "2030-01-01T00:00:00+00:00"}
    assert grid([trained, evaluated])["fnet"] == ["70.00 (n=1)"]
    assert grid([evaluated])["fnet"] == ["80.00 (n=1)"]


def test_the_table_says_where_inputs_were_cut():
    records = [run("text", length=1023), run("listops", length=255)]
    assert "Longest input read: 255 for listops; 1,023 for text." in sections(records)[0].context


def test_compute_settings_neither_split_a_row_nor_make_a_seed():
    again = run(accuracy=0.8, compute={"micro_batch": 4}, created="2030-01-01T00:00:00+00:00")
    records = [run(accuracy=0.1), again, run(accuracy=0.6, seed=1, compute={"skip_padding": False}, device=GPU)]
    assert grid(records)["fnet"] == ["70.00 ± 14.14 (n=2)"]
    assert "repeat a seed: 1" in notes(records)
    assert all(name in sections(records)[0].context for name in ("Test CPU", "Test GPU"))


@pytest.mark.parametrize(
    ("change", "label"),
    [
        ({"optimizer": {"learning_rate": 0.5}}, "learning_rate=0.5"),
        ({"model": {"layers": 2}}, "layers=2"),
        ({"model": {"added_later": True}}, "added_later=True"),
        ({"training": {"batch_size": 8}}, "batch_size=8"),
        ({"mixer": {"options": {"transform": "dct"}}}, "mixer.transform=dct"),
        ({"mixer": {"source_hash": "edited"}}, "mixer.source=edited"),
        ({"steps": 10}, "steps=10"),
    ],
)
def test_runs_that_differ_in_more_than_seed_are_told_apart(change, label):
    rows = grid([run(accuracy=0.7), run(accuracy=0.6, seed=1, **change)])
    assert len(rows) == 3
    assert rows[f"fnet ({label})"][0].startswith("60.00 (n=1")


@pytest.mark.parametrize("change", [{"preset": "quick"}, {"compute": {"dtype": "bfloat16"}}, {"protocol_version": 2}])
def test_presets_dtypes_and_protocols_have_their_own_tables(change):
    found = sections([run(), run(seed=1, **change)])
    assert len({section.name for section in found}) == len({section.context for section in found}) == 2


def test_other_data_has_its_own_column_and_a_task_is_averaged_once():
    generated = run(accuracy=0.9, data_origin="generated", data_fingerprint="f00d")
    rows = grid([run(accuracy=0.6), generated, run("image", accuracy=0.8)])
    assert rows["Encoder"][:2] == ["official text (official, 1,000 steps)", "generated text (generated, 1,000 steps)"]
    assert rows["fnet"] == ["60.00 (n=1)", "90.00 (n=1)", "80.00 (n=1)", "70.00"]


def test_the_average_names_its_tasks_and_needs_them_all():
    records = [run(task, encoder, 0.6 + 0.2 * (task == "text")) for task in TASKS[:2] for encoder in ENCODERS[:3]]
    records += [run("pathx", "fnet", 0.99), run("text", "performer"), run("listops", "performer", status="diverged")]
    rows = grid(records)
    assert [rows[encoder][-1] for encoder in ENCODERS[:4]] == ["70.00", "70.00", "70.00", "–"]
    assert "covers listops, text;" in notes(records)


def test_a_shortened_run_shows_its_steps_and_stays_out_of_the_full_row():
    rows = grid([run("listops", steps=500), run(steps=2000), run(accuracy=0.6, steps=10)])
    assert rows["fnet"] == ["70.00 (n=1)", "70.00 (n=1, 2,000 steps)", "70.00"]
    assert rows["fnet (steps=10)"] == ["–", "60.00 (n=1, 10 steps)", "–"]


def test_an_experiment_on_one_task_leaves_the_row_across_tasks_whole():
    records = [run("listops"), run(accuracy=0.6), run(accuracy=0.9, model={"dropout": 0.3})]
    rows = grid(records)
    assert rows["fnet"] == ["70.00 (n=1)", "60.00 (n=1)", "65.00"]
    assert rows["fnet (dropout=0.3)"] == ["–", "90.00 (n=1)", "–"]
    assert "dropout=0.1 (fnet on text)" in notes(records)


def test_settings_that_differ_between_encoders_are_stated():
    records = [run(encoder="transformer"), run(encoder="performer"), run(model={"width": 64})]
    assert "width=64 (fnet)" in notes(records)


def test_external_scores_are_marked_and_never_merge_with_trained_ones():
    rows = grid([run(), external(encoder="fnet", seed=1)])
    assert (rows["fnet"], rows["fnet (external)"]) == (["70.00 (n=1)"], ["90.00 (n=1)"])
    assert [section.name for section in sections([run(), external("image")])] == ["standard-float32", "external"]


def test_a_sweep_chooses_on_mean_validation_and_never_on_test():
    records = [
        *(swept(0.001, seed=seed, validation=value, accuracy=0.6) for seed, value in enumerate([0.7, 0.7])),
        *(swept(0.01, seed=seed, validation=value, accuracy=0.95) for seed, value in enumerate([0.8, 0.55])),
        swept(1.0, status="diverged"),
    ]
    (table,) = tables(records, "sweep")
    assert [(line["settings"], line["best"], line["diverged"]) for line in table.data] == [
        ("Optimizer.learning_rate=0.001", True, 0),
        ("Optimizer.learning_rate=0.01", False, 0),
        ("Optimizer.learning_rate=1", False, 1),
    ]
    assert grid(records) == {"Encoder": ["text (official, 1,000 steps)"], "fnet": ["60.00 ± 0.00 (n=2)"]}
    (series,) = sections(records)[1].plots[0].panels[0].series
    assert (series.x, series.ringed) == ([0.001, 0.01], [(0.001, 70)])


def test_a_sweep_that_was_edited_keeps_its_runs_apart():
    (table,) = tables([swept(0.1, steps=10), swept(0.1, steps=20, seed=1)], "sweep")
    assert [line["settings"].split(", ")[1] for line in table.data] == ["steps=10", "steps=20"]


def test_multipliers_against_the_transformer():
    records = [
        cell("transformer", 512, speed=20, memory=1.6e9),
        cell("transformer", 1024, status="oom"),
        cell("fnet", 512, speed=40, memory=0.4e9, model={"norm_placement": "post", "pooling": "mean"}),
        cell("fnet", 1024, speed=24, model={"norm_placement": "post", "pooling": "mean"}),
        cell("alpha", 1024, status="timeout", mixer={"options": {"features": 64}}),
    ]
    assert list(grid(records, "speed").items()) == [
        ("Encoder", ["512", "1024"]),
        ("transformer", ["20.0", "oom"]),
        ("fnet", ["40.0 (2.0×)", "24.0"]),
        ("alpha", ["–", "timeout"]),
    ]
    assert grid(records, "inference")["fnet"][0] == "7.50 (2.0×)"
    assert grid(records, "memory")["fnet"][0] == "0.400 (0.25×)"
    assert "compiled_buffers" in notes(records, "memory")
    assert "batch 32, micro-batch 32" in sections(records)[0].context
    assert "norm_placement=post (fnet)" in " ".join(sections(records)[0].notes)


@pytest.mark.parametrize(
    "change",
    [
        {"device": GPU},
        {"device": CPU | {"name": "Other CPU"}},
        {"device": CPU | {"cores": 64}},
        {"device": CPU | {"count": 2}},
        {"versions": VERSIONS | {"jax": "0.12.2"}},
        {"compute": {"dtype": "bfloat16"}},
        {"compute": {"micro_batch": 4}},
        {"workload": "mixer"},
        {"training": {"batch_size": 1}},
        {"model": {"width": 64}},
        {"task": "image"},
    ],
)
def test_timings_that_are_not_comparable_never_share_a_table(change):
    alone = sections([cell("transformer")])[0]
    found = {section.name: section for section in sections([cell("transformer"), cell(created="2030", **change)])}
    assert [len(section.tables[0].rows) for section in found.values()] == [1, 1]
    assert found[alone.name] == alone  # The older one keeps its file names.


def test_memory_at_another_micro_batch_or_by_another_method_is_marked_and_not_compared():
    assert grid([cell("transformer"), cell(micro_batch=4)], "memory")["fnet"] == ["1.00 (micro-batch 4)"]
    assert grid([cell("transformer"), cell(memory_method="other")], "memory")["fnet"] == ["1.00 (other)"]


def test_kernels_of_one_encoder_get_a_row_each():
    rows = grid([cell("transformer", speed=5, compute={"attention": "plain"}), cell("transformer")], "speed")
    assert rows["transformer (attention=plain)"] == ["5.00 (0.50×)"]


@pytest.mark.parametrize("seed", range(5))
def test_exponents_and_crossovers_of_power_laws(seed):
    noise = random.Random(seed)
    power, meeting = noise.uniform(0.5, 1.9), noise.uniform(600, 16000)
    costs, baseline = ({n: (n / meeting) ** k for n in LENGTHS} for k in (power, 2))
    assert scaling.exponent(costs) == pytest.approx(power)
    assert scaling.crossings(costs, baseline) == [pytest.approx((meeting, 1))]
    assert scaling.lead(costs, baseline)[0].startswith("from")
    assert scaling.lead(baseline, costs)[0].startswith("not beyond")
    assert scaling.lead({n: cost / 2 for n, cost in baseline.items()}, baseline) == ("at every length", None)
    noisy = {n: cost * noise.uniform(0.5, 2) for n, cost in costs.items()}
    assert scaling.exponent(noisy) == pytest.approx(np.polyfit(*np.log(list(noisy.items())[-3:]).T, 1)[0])


def test_the_frontier_holds_what_nothing_beats_in_all_three():
    figures = {"best": (0.9, 1, 9e9), "fast": (0.6, 9, 9e9), "lean": (0.6, 1, 1e9), "beaten": (0.6, 8, 9e9)}
    records = [run(encoder=name, accuracy=each[0]) for name, each in figures.items()]
    records += [cell(name, 4096, *each[1:]) for name, each in figures.items()]
    records += [run(encoder="other"), cell("other", 4096, mixer={"options": {"features": 8}})]
    on_frontier = {line["encoder"]: line["frontier"] for line in tables(records, "frontier")[0].data}
    assert on_frontier == {"best": True, "fast": True, "lean": True, "beaten": False}
    assert "no figures for their mixer options: other." in notes(records, "frontier")


def test_the_frontier_prefers_the_hardware_that_trained():
    records = [run(encoder=name, device=GPU | {"count": 2}) for name in ENCODERS[:2]]
    records += [cell(name, device=device) for name in ENCODERS[:2] for device in (CPU, GPU)]
    assert "Test GPU" in notes(records, "frontier")


def test_accuracy_against_speed_keeps_devices_apart():
    plot = sections([run(), run(encoder="linear", device=GPU)])[0].plots[0]
    assert [[series.name for series in panel.series] for panel in plot.panels] == [["fnet"], ["linear"]]


def test_the_order_of_records_changes_nothing():
    records = study(ENCODERS[:5], TASKS[:2])
    assert sections(random.Random(0).sample(records, len(records))) == sections(records)


def test_published_averages_match_the_papers():
    averages = {(row[0].text, row[1].text): row[-1].text for row in published_section().tables[0].rows}
    assert averages["Transformer", "Tay et al. 2021"] == "54.39"
    assert averages["FNet", "Lee-Thorp et al. 2021"] == "55.30"


def test_printed_tables_give_the_size_of_the_test_and_how_data_was_generated(capsys):
    settings = "50 examples from the generator, seed 0, difficulty easy"
    record = run(data_origin="generated", data_generator=settings)
    print_runs([record])
    printed = " ".join(capsys.readouterr().out.split())
    assert f"Generated: text ({settings}). Test examples: {record['test_examples']:,}." in printed


def test_printed_tables_say_where_their_figures_come_from(capsys):
    print_runs([run(steps=30, preset="quick", data_origin="generated")])
    printed = " ".join(capsys.readouterr().out.split())
    assert all(each in printed for each in ("70.00", "30 steps", "quick", "generated", "Test CPU (2 cores)"))
    print_profile([cell("transformer"), cell(speed=25)])
    printed = capsys.readouterr().out
    assert all(each in printed for each in ("25.0 (2.5×)", "Compile time", "standard", "Test CPU (2 cores)"))


def test_cpu_devices_are_not_shown_as_further_processors():
    assert parse(run(device=CPU | {"count": 2})).hardware == "Test CPU (2 cores as 2 devices)"
    assert parse(run(device=GPU | {"count": 2})).hardware == "2 × Test GPU"


def test_an_ascii_terminal_still_gets_the_figures(monkeypatch):
    output = io.BytesIO()
    monkeypatch.setattr("sys.stdout", io.TextIOWrapper(output, "ascii", write_through=True))
    print_profile([cell("transformer"), cell(speed=25)])
    assert b"25.0 (2.5" in output.getvalue()


def test_a_narrow_terminal_gets_every_figure_whole(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setattr("sys.stdout.isatty", lambda: True)
    print_profile([cell(name, n, speed) for name, speed in (("transformer", 10), ("fnet", 25)) for n in LENGTHS])
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 50
    assert printed.count("25.0 (2.5×)") == len(LENGTHS)


def test_a_setting_that_lost_one_sweep_keeps_the_seeds_that_a_table_needs():
    search = [swept(0.001, validation=0.6), swept(0.01, validation=0.8)]
    assert len(grid(search)) == 2
    by_hand = run(optimizer={"learning_rate": 0.001}, seed=1)
    assert grid([*search, by_hand])["fnet (learning_rate=0.001)"] == ["70.00 ± 0.00 (n=2)"]

    search[0] |= {"earlier_sweeps": [search[0]["sweep"]], "sweep": {"name": "table", "bindings": {}}}
    assert len(grid(search)) == 3
    assert [(len(table.rows), table.folded) for table in tables(search, "sweep")] == [(2, False), (1, True)]


def test_a_sweep_plots_a_mixers_option_for_that_mixer_alone():
    def trial(encoder, **options):
        bindings = {f"Mixer.{name}": value for name, value in options.items()}
        return run(encoder=encoder, mixer={"options": options}, sweep={"name": "s", "bindings": bindings})

    records = [trial("performer", features=16), trial("performer", features=256), trial("fnet")]
    (panel,) = sections(records)[1].plots[0].panels
    assert ([(each.name, each.x) for each in panel.series], panel.x_scale) == ([("performer", [16, 256])], "log")
