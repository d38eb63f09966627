"""Reading records, writing the report, and publishing."""

import csv
import html
import json
import random
import re
import subprocess
import sys

import numpy as np
import pytest
from markdown_it import MarkdownIt
from report.synthetic import AWKWARD, ENCODERS, TASKS, cell, external, run, save, study, swept

from lra_bench import InputError, load_results
from lra_bench.cli.report import publish, report
from lra_bench.records import find_records, read_record, write_record
from lra_bench.report import drawing, formats, writing
from lra_bench.report.publishing import without_paths
from lra_bench.report.schema import parse
from lra_bench.report.sections import build_sections

MARKDOWN = MarkdownIt().enable(["table", "strikethrough"])


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def no_drawing(monkeypatch):
    monkeypatch.setattr(writing, "draw", lambda plot, context: {"png": b"", "pdf": b""})


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    """A whole report, made by the command in a process where JAX cannot be imported."""
    records = study(("transformer", AWKWARD, "$\\x$ 名"), TASKS[:2], seeds=2, dtypes=("float32",))
    records = [each for each in records if each["kind"] != "profile" or each["device"]["platform"] == "gpu"]
    records = [each | {"preset": "standard"} for each in records]
    folder = save(tmp_path_factory.mktemp("runs"), records)
    (folder / "torn.record.json").write_text('{"format_version": 1, "kin')
    code = "import sys; sys.modules['jax'] = None; from lra_bench.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "report", "--results", folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder, done


def test_the_command_prints_tables_and_ends_with_the_path(written):
    folder, done = written
    assert done.stdout.splitlines()[-1].endswith(str(folder / "README.md"))
    assert all(title in done.stdout for title in ("Test accuracy", "Training speed", "Peak memory", "Sweep: rates"))
    assert "Tay et al." not in done.stdout
    assert "torn.record.json" in done.stderr
    assert "Warning" not in done.stderr


def test_the_pages_are_complete(written):
    folder, _ = written
    markdown, page = ((folder / name).read_text() for name in ("README.md", "report.html"))
    links = set(re.findall(r"\]\(([^#].*?)\)", markdown))
    assert links - {"report.html"} == {name for name in contents(folder) if name.startswith(("tables/", "plots/"))}
    kinds = ("scaling-text-architecture-gpu-float32-batch32", "frontier-standard-float32", "sweep-rates")
    assert {f"plots/{name}.png" for name in kinds} < links
    assert page.count('src="data:image/png;base64,iVBOR') == len(list(folder.glob("plots/*.png"))) == 5
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    for text in (page, MARKDOWN.render(markdown)):
        assert html.escape(AWKWARD) in text and AWKWARD not in text
        assert "torn.record.json" in text and str(folder) not in text
        assert text.index("Published figures", text.index("Peak memory")) < text.index("Tay et al.")
        assert text.count("<table") == len(list(folder.glob("tables/*.csv")))


def test_rebuilding_elsewhere_gives_the_same_bytes(written, tmp_path):
    folder, _ = written
    report([folder], tmp_path)
    assert contents(tmp_path) == {name: data for name, data in contents(folder).items() if "record.json" not in name}


def test_printing_imports_nothing_heavy():
    code = "import sys, json; from lra_bench.report import *; print_runs(json.load(sys.stdin)); print(*sys.modules)"
    records = json.dumps([run(), cell()])
    done = subprocess.run([sys.executable, "-c", code], input=records, capture_output=True, text=True, check=True)
    assert not {"jax", "matplotlib", "pandas"} & set(done.stdout.splitlines()[-1].split())


def test_plots_of_single_points_and_named_settings():
    records = [cell(length=512), cell(length=1024, status="oom")]
    records += [run(model={"pooling": "mean"}, sweep={"name": "s", "bindings": {"Model.pooling": "mean"}})]
    records.append(run(sweep={"name": "s", "bindings": {"Model.pooling": "cls"}}))
    plots = [plot for section in build_sections(map(parse, records)) for plot in section.plots]
    assert [plot.name for plot in plots[2:]] == ["sweep", "scaling"]
    assert all(drawing.draw(plot, "")["pdf"].startswith(b"%PDF") for plot in plots[2:])


def test_a_single_speed_has_a_scale():
    plot = build_sections([parse(run(train_steps_per_s=7.3))])[0].plots[0]
    ticks = drawing._figure(plot, "").axes[0].get_xticks()
    assert 3 < ticks[0] < 7.3 < ticks[-1] < 15


def test_33_labels_neither_touch_nor_leave_the_figure():
    records = [cell(name, length, speed=1e4 / length) for name in ENCODERS for length in (512, 1024)]
    plot = build_sections(map(parse, records))[0].plots[0]
    with drawing.matplotlib.style.context(["default", drawing.STYLE]):
        figure = drawing._figure(plot, "")
        boxes = [text.get_window_extent() for text in figure.axes[-1].texts]
    assert len(boxes) == 33
    assert all(box.count_overlaps(boxes) == 1 and figure.bbox.contains(*box.max) for box in boxes)
    assert len({(line.get_color(), line.get_marker()) for line in figure.axes[-1].lines}) == 33


def test_labels_with_room_stay_at_their_lines():
    assert drawing.spread(np.array([0.2, 0.5, 0.5]), np.full(3, 0.1)) == pytest.approx([0.2, 0.45, 0.55])


def test_any_name_survives_markdown():
    noise = random.Random(0)
    for _ in range(300):
        name = "".join(noise.choices("ab1_*`[]()<>&|\\~$#!;", k=noise.randint(1, 8)))
        rendered = MARKDOWN.render(f"| x |\n| - |\n| {formats.markdown_text(name)} |")
        assert re.search("<td>(.*)</td>", rendered)[1] == html.escape(name, quote=False)


def test_names_stay_text_in_latex_and_csv():
    (section,) = build_sections(map(parse, [run(encoder=name) for name in (AWKWARD, "=1+1", "[\\input{x}\n")]))
    latex = formats.as_latex(section, section.tables[0])
    assert r"a\_b\textless{}\&\%\textgreater{} & 70.00" in latex
    assert r"{[}\textbackslash{}input\{x\}" in latex
    lines = list(csv.DictReader(formats.as_csv(section.tables[0].data).splitlines()))
    assert [line["encoder"] for line in lines] == ["'=1+1", "[\\input{x} ", AWKWARD]
    wanted = {"test_percent": "70", "preset": "standard", "data_origin": "official", "hardware": "Test CPU (2 cores)"}
    assert wanted.items() < lines[0].items()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a readable record"),
        ("[]", "not a record"),
        ("[" * 100_000, "not a readable record"),
        (json.dumps(run(seed=1) | {"format_version": 99}), "newer lra-bench"),
        (json.dumps(run(seed=1) | {"test_accuracy": "high"}), "test_accuracy"),
        (json.dumps(run(seed=1) | {"test_accuracy": None}), "test_accuracy"),
        (json.dumps(run(seed=1) | {"test_accuracy": 70}), "test_accuracy"),
        (json.dumps(run(seed=1) | {"test_accuracy": float("nan")}), "test_accuracy"),
        (json.dumps({k: v for k, v in run(seed=1).items() if k != "task"}), "task"),
        (json.dumps(cell() | {"train_steps_per_s": 0}), "train_steps_per_s"),
    ],
    ids=range(10),
)
def test_a_damaged_record_is_named_and_the_rest_are_read(tmp_path, capsys, text, cause):
    (save(tmp_path, [run(from_the_future=[1])]) / "bad.record.json").write_text(text)
    assert load_results(tmp_path).seed.tolist() == [0]
    assert re.search(f"bad.record.json: .*{cause}", capsys.readouterr().err)


def test_no_damage_to_one_field_stops_a_report(tmp_path, no_drawing):
    noise = random.Random(0)
    for index in range(300):
        record = json.loads(json.dumps(noise.choice([run(seed=index), cell(), external(), swept(0.1)])))
        holder = record
        while isinstance(holder[name := noise.choice(sorted(holder))], dict) and holder[name] and noise.random() < 0.8:
            holder = holder[name]
        record["run_id"] = str(index)
        holder[name] = noise.choice([None, 0, -1, 1.5, 1e308, "", "x\ud800", [], {}, [{}], True])
        write_record(tmp_path / f"{index}.record.json", record)
    report([tmp_path])
    page = (tmp_path / "README.md").read_text()
    assert 0 < page.count(".record.json") < 300


def test_load_results_combines_folders_and_counts_a_run_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path / "runs", [run(), cell()])
    frame = load_results("runs", save(tmp_path / "more", [run(), swept(0.5, accuracy=0.5)]))
    trained = frame.query("kind == 'train'")
    assert trained["spec.optimizer.learning_rate"].tolist() == [0.001, 0.5]
    assert trained.at_chance.tolist() == [False, True]
    assert (len(frame), len(load_results())) == (3, 2)


def test_missing_and_empty_folders(tmp_path):
    assert load_results(tmp_path).query("task == 'text'").empty
    with pytest.raises(InputError, match="no such folder"):
        report([tmp_path / "absent"])
    with pytest.raises(InputError, match="No readable records"):
        report([tmp_path])
    assert not contents(tmp_path)


def test_other_peoples_pages_are_never_overwritten(tmp_path, no_drawing, capsys):
    (save(tmp_path, [run()]) / "README.md").write_text("Mine")
    report([tmp_path])
    assert (tmp_path / "README.md").read_text() == "Mine"
    assert capsys.readouterr().out.endswith("REPORT.md\n")
    (tmp_path / "report.html").write_text("Mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="--output"):
        report([tmp_path])
    assert contents(tmp_path) == before


def test_only_its_own_stale_files_are_removed(tmp_path, no_drawing):
    output, outside = tmp_path / "out", tmp_path / "outside.csv"
    report([save(tmp_path / "first", [cell()])], output)
    for path in (output / "tables/mine.csv", outside):
        path.write_text("Mine")
    with (output / writing.MANIFEST).open("a") as manifest:
        manifest.write("../outside.csv\ntables/../../outside.csv\n")
    report([save(tmp_path / "second", [run()])], output)
    assert not [name for name in contents(output) if "architecture" in name]
    assert (output / "tables/mine.csv").exists() and outside.exists()


def test_publishing_leaves_local_paths_and_checkpoints_behind(tmp_path, no_drawing):
    runs, results = tmp_path / "runs", tmp_path / "results"
    name = "someone/my mixers/mixer.py:Mixer"
    trained = run(encoder=name, mixer={"name": name, "options": {"table": "/home/someone/table.npy"}})
    folder = runs / "train/text-someone-my-mixers"
    write_record(folder / "train.record.json", trained)
    write_record(folder / "evaluate.record.json", trained | {"kind": "evaluate"})
    (folder / "checkpoint").write_text("weights")
    save(runs, [cell(status="failed", message='File "/home/someone/x.py", line 3'), external(source="~/someone/p.csv")])
    publish(runs, results)
    published = contents(results)
    assert not [name for name, data in published.items() if "someone" in name or b"someone" in data]
    assert len(find_records(results)) == 4 and b"weights" not in published.values()
    copy = read_record(next(results.rglob("train.record.json")))
    assert (copy["encoder"], copy["test_correct"]) == ("mixer.py:Mixer", trained["test_correct"])
    assert (results / copy["run_dir"]).is_dir()
    publish(runs, results)
    assert contents(results) == published
    with pytest.raises(InputError, match="another folder"):
        publish(runs, runs)


def test_publishing_keeps_earlier_and_newer_records(tmp_path, no_drawing):
    newer = run() | {"created": "2030-01-01T00:00:00+00:00", "test_accuracy": 0.8}
    publish(save(tmp_path / "a", [newer, cell()]), tmp_path / "results")
    publish(save(tmp_path / "b", [run()]), tmp_path / "results")
    frame = load_results(tmp_path / "results")
    assert (len(frame), frame.test_accuracy.max()) == (2, 0.8)


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("/home/Jane Doe/mixers/a.py:A", "a.py:A"),
        (r"C:\Users\jane\a.py:A", "a.py:A"),
        ("cannot read '../jane/x.npy' or /tmp/jane/y.npy: gone", "cannot read 'x.npy' or y.npy: gone"),
        ("/tmp/jane/x or /tmp/jane/y", "x or y"),
        ("3 steps/s, 1 / 2, org/model, </b>", "3 steps/s, 1 / 2, org/model, </b>"),
    ],
)
def test_paths_are_cut_to_their_last_part(text, public):
    assert without_paths(text) == public
