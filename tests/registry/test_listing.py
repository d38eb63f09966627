"""`lra-bench list`, the table in the docs, and the reading of source text that both rest on."""

import dataclasses
import inspect
import json
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from lra_bench import registry
from lra_bench.cli import app
from lra_bench.registry.listing import with_current_table
from lra_bench.registry.outline import outline


@pytest.mark.parametrize("name", registry.BUILT_IN)
def test_the_outline_agrees_with_the_imported_class(name):
    mixer, read = registry.mixer_class(name), outline(name)
    defaults = {
        field.name: field.default_factory() if field.default is dataclasses.MISSING else field.default
        for field in dataclasses.fields(mixer)
        if field.name in registry.mixer_options(name)
    }
    modules = [inspect.getmodule(base) for base in mixer.__mro__ if base.__module__.startswith("lra_bench.")]
    names = {key: value for module in modules for key, value in vars(module).items()}
    assert {option: eval(text, names) for option, text in read.defaults.items()} == defaults
    assert set(read.sources) == set(map(inspect.getsource, modules))
    assert ("layer_names" in read.methods) == hasattr(mixer, "layer_names")


def test_the_table_in_the_docs_is_current():
    page = (Path(__file__).parents[2] / "docs/encoders.md").read_text(encoding="utf-8")
    assert page == with_current_table(page), "Run: python -m lra_bench.registry.listing docs/encoders.md"
    assert all(f"\n| `{name}` | {entry.family} | {entry.cost} |" in page for name, entry in registry.BUILT_IN.items())


def test_list_shows_family_cost_paper_and_options():
    lines = [" ".join(line.split()) for line in CliRunner().invoke(app, ["list"]).stdout.splitlines()]
    assert "performer core N Choromanski et al. 2021 Performer: kernel, features" in lines
    assert "Tasks: listops, text, retrieval, image, pathfinder, pathx" in lines
    assert any(line.startswith("Presets:") and "quick" in line for line in lines)


def test_list_as_json():
    entries = [json.loads(line) for line in CliRunner().invoke(app, ["list", "--json"]).stdout.splitlines()]
    by_name = {(entry["kind"], entry["name"]): entry for entry in entries}
    assert sum(kind == "encoder" for kind, _ in by_name) == 33
    assert by_name["encoder", "performer"]["options"] == {"kernel": "'softmax'", "features": "256"}
    assert {("task", "pathx"), ("preset", "standard")} <= by_name.keys()


def test_neither_listing_nor_resolving_a_built_in_encoder_imports_jax():
    script = """
import sys
from lra_bench import cli, config, tasks
cli.listing.list_all()
config.resolve(tasks.task_spec("text"), "fnet", config.Settings("quick"))
assert not {"jax", "flax"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
