"""Tables on standard output. One that is wider than the terminal continues below; no figure is wrapped or cut."""

import sys
import textwrap
from collections.abc import Iterable, Iterator

from lra_bench.console import output_width
from lra_bench.report.content import Section, Table
from lra_bench.report.text import printable

GAP = "  "


def print_sections(sections: Iterable[Section], also: Iterable[str] = ()) -> None:
    """Prints every table that is not folded, and the folded ones named in `also`."""
    width = output_width()

    def paragraph(*sentences: str) -> list[str]:
        return textwrap.wrap(printable(" ".join(sentences)), min(width, 120), break_on_hyphens=False)

    for section in sections:
        tables = [table for table in section.tables if not table.folded or table.name in also]
        if not tables:
            continue
        title = paragraph(section.title)
        lines = [*title, "=" * max(map(len, title)), *paragraph(section.context, *section.notes)]
        for table in tables:
            lines += ["", printable(table.title), *_grid(table, width), *paragraph(*table.notes)]
        encoding = sys.stdout.encoding or "utf-8"
        print("\n".join(lines).encode(encoding, "replace").decode(encoding), end="\n\n")


def _grid(table: Table, width: int) -> Iterator[str]:
    header = [[cell.text for cell in table.header]]
    if any(cell.aside for cell in table.header):
        header.append([cell.aside for cell in table.header])
    columns = []
    body = (["*" * cell.bold + str(cell) for cell in row] for row in table.rows)
    for index, texts in enumerate(zip(*header, *body, strict=True)):
        size = max(map(len, texts))
        pad = str.ljust if index < table.text_columns else str.rjust
        column = [pad(printable(text), size) for text in texts]
        columns.append([*column[: len(header)], "-" * size, *column[len(header) :]])
    names, blocks = columns[: table.text_columns], [columns[: table.text_columns]]
    for column in columns[table.text_columns :]:
        if len(blocks[-1]) > len(names) and len(GAP.join(each[0] for each in [*blocks[-1], column])) > width:
            blocks.append(list(names))
        blocks[-1].append(column)
    for index, block in enumerate(blocks):
        yield from [""] * bool(index)
        yield from (GAP.join(row).rstrip() for row in zip(*block, strict=True))
