"""A table as Markdown, LaTeX and CSV. Users' names stay text in each."""

import csv
import io
import re
from collections.abc import Sequence
from typing import Any

from lra_bench.report.content import Cell, Section, Table
from lra_bench.report.text import MISSING, printable

# An underscore inside a word means nothing to Markdown, and settings are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_LATEX = str.maketrans(
    {char: "\\" + char for char in "&%$#_{}"}
    | {char: "{" + char + "}" for char in "[]*"}  # The \\ that ends the line before would take these as its own.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "±": r"$\pm$", "×": r"$\times$", MISSING: "--"}
    | {"†": r"$^\dagger$", "‡": r"$^\ddagger$", "§": r"$^\S$"}
)


def markdown_text(text: object) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(str(text))).translate(_ENTITIES)


def _markdown_cell(cell: Cell) -> str:
    text = f"**{markdown_text(cell.text)}**" if cell.bold else markdown_text(cell.text)
    return f"{text} ({markdown_text(cell.aside)})" if cell.aside else text


def markdown_grid(table: Table) -> str:
    rule = [":--" if index < table.text_columns else "--:" for index in range(len(table.header))]
    header, *rows = (list(map(_markdown_cell, row)) for row in [table.header, *table.rows])
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def _all_notes(section: Section, table: Table) -> str:
    """A table in a file of its own carries all that the page says around it."""
    return " ".join([section.context, *table.notes, *section.notes])


def as_markdown(section: Section, table: Table) -> str:
    return (
        f"**{markdown_text(table.title)}**\n\n{markdown_grid(table)}\n\n{markdown_text(_all_notes(section, table))}\n"
    )


def _latex_text(text: object) -> str:
    return printable(str(text)).translate(_LATEX)


def _latex_cell(cell: Cell) -> str:
    text = rf"\textbf{{{_latex_text(cell.text)}}}" if cell.bold else _latex_text(cell.text)
    return rf"{text} {{\scriptsize ({_latex_text(cell.aside)})}}" if cell.aside else text


def _latex_row(cells: Sequence[Cell]) -> str:
    return " & ".join(map(_latex_cell, cells)) + r" \\"


def as_latex(section: Section, table: Table) -> str:
    header = [_latex_row([Cell(cell.text) for cell in table.header])]
    if any(cell.aside for cell in table.header):
        header.append(_latex_row([Cell("", cell.aside) for cell in table.header]))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{_latex_text(table.title)}.}}",
        rf"\label{{tab:{section.stem(table)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * table.text_columns:r<{len(table.header)}}}}",
        r"\toprule",
        *header,
        r"\midrule",
        *map(_latex_row, table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize\raggedright {_latex_text(_all_notes(section, table))}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _csv_value(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.12g}"
    if not isinstance(value, str):
        return value
    # A spreadsheet would run such text as a formula.
    return "'" * value.lstrip().startswith(("=", "+", "-", "@")) + printable(value)


def as_csv(lines: Sequence[dict[str, Any]]) -> str:
    output = io.StringIO()
    writer = csv.DictWriter(output, list(lines[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: _csv_value(value) for name, value in line.items()} for line in lines)
    return output.getvalue()
