"""The committed tables, in results/ and in the docs, are what the committed records give."""

import re
import runpy
from pathlib import Path

import pytest

from lra_bench.report import formats
from lra_bench.report.loading import read_results
from lra_bench.report.sections import build_sections

ROOT = Path(__file__).parent.parent
TABLES = runpy.run_path(str(ROOT / "docs/tables.py"))
PAGES, filled = TABLES["PAGES"], TABLES["filled"]


def test_the_published_tables_are_current():
    results = read_results([ROOT / "results"])
    assert results.found and not results.damaged
    expected = {
        section.stem(table): formats.as_markdown(section, table)
        for section in build_sections(results.entries)
        for table in section.tables
    }
    published = {path.stem: path.read_text() for path in ROOT.glob("results/tables/*.md")}
    del published["published-accuracy"]
    assert published == expected, "run make results"


def test_the_tables_in_the_docs_are_current():
    assert [page.name for page in PAGES if filled(page) != page.read_text()] == [], "run make results"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor
