"""Writes a report's files, and never takes over or removes a file that is somebody else's."""

import base64
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import jinja2
import joblib
from markupsafe import Markup

from lra_bench.console import console
from lra_bench.errors import InputError
from lra_bench.files import write_atomically
from lra_bench.report import formats
from lra_bench.report.content import Plot, Section, Table
from lra_bench.report.drawing import draw
from lra_bench.report.loading import read_results
from lra_bench.report.published import published_section
from lra_bench.report.sections import build_sections
from lra_bench.report.terminal import print_sections
from lra_bench.report.text import printable

MARK = "<!-- Written by `lra-bench report`, which overwrites this file. -->"
MANIFEST = ".report-files"
"""Lists the tables and plots of the last report, so that the next can remove the stale ones."""
LONG_TABLE = 12
FEWEST_PLOTS_PER_PROCESS = 4
_LISTABLE = re.compile(r"(tables|plots)/[\w-]+\.(csv|md|tex|png|pdf)")


def write_report(folders: Sequence[Path], output: Path) -> Path:
    """Prints the tables, writes the report, and returns the path of its Markdown page."""
    results = read_results(folders)
    if not results.found:
        where = ", ".join(map(str, folders))
        raise InputError(f"No readable records in {where}. Run `lra-bench train` or `lra-bench profile` first.")
    page, html = _page_path(output, "README.md", "REPORT.md"), _page_path(output, "report.html")
    sections = build_sections(results.entries)
    print_sections(sections)
    sections.append(published_section())

    files: dict[str, str | bytes] = {}
    images = {}
    for section in sections:
        for table in section.tables:
            stem = section.stem(table)
            files[f"tables/{stem}.csv"] = formats.as_csv(table.data)
            files[f"tables/{stem}.md"] = formats.as_markdown(section, table)
            files[f"tables/{stem}.tex"] = formats.as_latex(section, table)
    for stem, drawn in _drawn_plots(sections).items():
        files |= {f"plots/{stem}.{extension}": content for extension, content in drawn.items()}
        images[stem] = Markup(base64.b64encode(drawn["png"]).decode())
    _replace_files(output, files)

    values = {"mark": MARK, "count": len(results.found), "damaged": sorted(set(results.damaged)), "sections": sections}
    templates = _templates()
    write_atomically(html, templates.get_template("report.html.jinja").render(values, images=images) + "\n")
    write_atomically(page, templates.get_template("README.md.jinja").render(values).rstrip() + "\n")
    return page


def _drawn_plots(sections: list[Section]) -> dict[str, dict[str, bytes]]:
    """Drawing is most of a large report's time."""
    jobs = {s.stem(plot): joblib.delayed(draw)(plot, s.context) for s in sections for plot in s.plots}
    processes = max(1, min(joblib.cpu_count(), len(jobs) // FEWEST_PLOTS_PER_PROCESS))
    return dict(zip(jobs, joblib.Parallel(processes, batch_size=1)(jobs.values()), strict=True))


def _page_path(output: Path, *names: str) -> Path:
    for name in names:
        path = output / name
        if not path.exists() or MARK.encode() in path.read_bytes()[:200]:
            return path
        if name != names[-1]:
            console.print(f"{path} was not written by lra-bench, so it is left as it is.")
    raise InputError(f"{path} was not written by lra-bench. Move it, or name another folder with --output.")


def _replace_files(output: Path, files: dict[str, str | bytes]) -> None:
    manifest = output / MANIFEST
    earlier = manifest.read_text("utf-8", "replace").split() if manifest.exists() else []
    for name in earlier:
        if name not in files and _LISTABLE.fullmatch(name):
            (output / name).unlink(missing_ok=True)
    # Listed before they are written, so that an interrupted report leaves nothing that the next cannot find.
    write_atomically(manifest, "".join(f"{name}\n" for name in sorted(files)))
    for name, content in files.items():
        write_atomically(output / name, content)


def _in_page_order(section: Section) -> list[Table | Plot]:
    """The main table, the plots, the other tables, and last whatever is folded. Only the main table is open if long."""
    others = [replace(table, folded=table.folded or len(table.rows) > LONG_TABLE) for table in section.tables[1:]]
    items: list[Table | Plot] = [*section.tables[:1], *section.plots, *others]
    return sorted(items, key=lambda item: item.folded)


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.filters |= {
        "md": formats.markdown_text,
        "markdown_grid": lambda table: Markup(formats.markdown_grid(table)),
        "in_page_order": _in_page_order,
    }
    templates.tests["table"] = lambda item: isinstance(item, Table)
    return templates
