"""Plots as PNG and PDF: the only import of matplotlib.

Every line is named in the margin, in the order in which the lines end, so no reader has to match colours to a legend.
The layout is worked out in inches, because matplotlib's automatic one draws each figure several times over.
"""

import io
import math
import textwrap
import warnings

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator
from scipy.optimize import isotonic_regression

from lra_bench.registry import CORE_ENCODERS
from lra_bench.report.content import Panel, Plot, Series
from lra_bench.report.text import BASELINE, printable

# Okabe and Ito's palette for colour-blind readers, without its yellow, which vanishes on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7")
MARKERS = "s^DvPX<>hp*"  # Eleven shapes and six colours give 66 pairs before one repeats.
STYLE = {
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eeeeee",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "text.parse_math": False,  # A dollar sign in a name is a dollar sign.
}
AXES_WIDTH, LEFT, BELOW = 2.7, 0.65, 0.55
LINE_HEIGHT, CHARACTER_WIDTH, LABEL_INDENT = 0.13, 0.068, 0.36
LABEL_CHARACTERS = 44

Look = tuple[str, str]


def draw(plot: Plot, context: str) -> dict[str, bytes]:
    """The file contents by extension. They hold no date, so the same plot gives the same bytes."""
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = _figure(plot, context)
        png, pdf = io.BytesIO(), io.BytesIO()
        figure.savefig(png, format="png", dpi=120, metadata={"Software": None})
        figure.savefig(pdf, format="pdf", metadata={"CreationDate": None, "Creator": None, "Producer": None})
    return {"png": png.getvalue(), "pdf": pdf.getvalue()}


def _wrapped(text: str, characters: float) -> list[str]:
    return [line for part in text.split("\n") for line in textwrap.wrap(printable(part), int(characters))] or [""]


def _labels(panel: Panel) -> list[list[str]]:
    """A second line for each aside keeps the figure narrow, where there is the height for it."""
    between = "  " if len(panel.series) > 8 else "\n"
    return [_wrapped(printable(series.name) + between + series.aside, LABEL_CHARACTERS) for series in panel.series]


def _label_height(lines: list[str]) -> float:
    return LINE_HEIGHT * len(lines) + (0.08 if len(lines) > 1 else 0.02)


def _figure(plot: Plot, context: str) -> Figure:
    labels = list(map(_labels, plot.panels))
    longest = max(len(line) for panel in labels for label in panel for line in label)
    axes_width = AXES_WIDTH * (1.6 if len(plot.panels) == 1 else 1)
    panel_width = LEFT + axes_width + LABEL_INDENT + CHARACTER_WIDTH * longest + 0.1
    axes_height = max(2.6, max(sum(map(_label_height, panel)) for panel in labels) + 0.1)
    titles = [_wrapped(panel.title, (panel_width - LEFT) / 0.075) for panel in plot.panels]
    panel_height = BELOW + axes_height + 0.15 * max(map(len, titles)) + 0.15
    columns = 2 if len(plot.panels) == 4 else min(3, len(plot.panels))
    width = columns * panel_width
    footer = _wrapped(printable(f"{plot.caption} {context}"), (width - 0.3) / CHARACTER_WIDTH)
    height = 0.35 + math.ceil(len(plot.panels) / columns) * panel_height + LINE_HEIGHT * len(footer) + 0.1

    figure = Figure(figsize=(width, height))
    figure.text(0.15 / width, 1 - 0.1 / height, plot.title, size=11, va="top")
    figure.text(0.15 / width, 0.08 / height, "\n".join(footer), va="bottom", color="#444444")
    names = dict.fromkeys([*CORE_ENCODERS[1:], *(series.name for panel in plot.panels for series in panel.series)])
    looks = {name: (COLOURS[i % len(COLOURS)], MARKERS[i % len(MARKERS)]) for i, name in enumerate(names)}
    looks[BASELINE] = ("black", "o")
    for index, panel in enumerate(plot.panels):
        row, column = divmod(index, columns)
        left, bottom = column * panel_width + LEFT, height - 0.35 - (row + 1) * panel_height + BELOW
        axes = figure.add_axes((left / width, bottom / height, axes_width / width, axes_height / height))
        # A fixed height spares matplotlib from measuring every tick to place the title.
        axes.set_title("\n".join(titles[index]), loc="left", y=1, size=9)
        _draw_panel(axes, panel, looks)
        _name_lines(axes, panel, labels[index], looks, axes_width, axes_height)
    return figure


def _draw_panel(axes: Axes, panel: Panel, looks: dict[str, Look]) -> None:
    axes.set(xscale=panel.x_scale, yscale=panel.y_scale, xlabel=printable(panel.x_label), ylabel=panel.y_label)
    rings = []
    crowded = len(panel.series) > 12
    for series in panel.series:
        colour, marker = looks[series.name]
        size = _marker_size(series)
        rings += [(x, y, (size * 1.4 + 3) ** 2, colour if series.joined else "black") for x, y in series.ringed]
        faint = crowded and series.joined and series.name not in CORE_ENCODERS
        axes.plot(
            series.x,
            series.y,
            color=colour,
            marker=marker,
            markersize=size * (0.7 if faint else 1),
            markevery=slice(None, None, -math.ceil(len(series.x) / 8)),
            linestyle="-" if series.joined else "",
            linewidth=0.7 if faint else 1.6,
            alpha=0.75 if faint or series.area else 1,
            zorder=2 if faint else 3,
        )
    if rings:
        x, y, areas, colours = zip(*rings, strict=True)
        axes.scatter(x, y, areas, facecolors="none", edgecolors=colours, linewidths=0.8, zorder=4)
    if panel.chance is not None:
        axes.plot([0, 1], [panel.chance] * 2, "--", color="grey", lw=0.8, transform=axes.get_yaxis_transform())
    axes.margins(0.06 if all(series.joined for series in panel.series) else 0.12, 0.08)
    # Around a single value, matplotlib gives a logarithmic axis a range no wider than rounding error.
    for name, scale in (("x", panel.x_scale), ("y", panel.y_scale)):
        values = [value for series in panel.series for value in getattr(series, name)]
        if scale == "log" and max(values) < 1.01 * min(values):
            axes.set(**{f"{name}lim": (values[0] / 2, values[0] * 2)})
    if panel.x_ticks:
        shown = list(panel.x_ticks.items())[:: math.ceil(len(panel.x_ticks) / 7) if panel.x_scale == "log" else 1]
        room = max(6, AXES_WIDTH / len(shown) / 0.07)
        axes.set_xticks([x for x, _ in shown], ["\n".join(_wrapped(text, room)[:2]) for _, text in shown])
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        _plain_ticks(axes.xaxis, *axes.get_xlim())
    _plain_ticks(axes.yaxis, *axes.get_ylim())


def _marker_size(series: Series) -> float:
    if series.area is not None:
        return max(3, 16 * math.sqrt(series.area))
    return 4 if series.joined else 5.5


def _plain_ticks(axis: Axis, low: float, high: float) -> None:
    decades = math.log10(high / low) if axis.get_scale() == "log" else 0
    locator = MaxNLocator(5, steps=[1, 2, 5, 10])
    if decades > 0.9:
        locator = LogLocator(subs=(1,) if decades > 2.6 else (1, 2, 5), numticks=10)  # type: ignore[assignment]
    axis.set_ticks([tick for tick in locator.tick_values(low, high) if low <= tick <= high])
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.8g}"))


def _name_lines(
    axes: Axes, panel: Panel, labels: list[list[str]], looks: dict[str, Look], width: float, height: float
) -> None:
    to_axes = axes.transData + axes.transAxes.inverted()
    ends = to_axes.transform([(series.x[-1], series.y[-1]) for series in panel.series])
    order = np.argsort(ends[:, 1], kind="stable")
    places = spread(ends[order, 1], np.array([_label_height(labels[index]) for index in order]) / height)
    key, text = 1 + 0.26 / width, 1 + LABEL_INDENT / width
    leaders = []
    for index, place in zip(order, places, strict=True):
        colour, marker = looks[panel.series[index].name]
        leaders.append([ends[index], (1, ends[index, 1]), (key, place)])
        axes.plot(key, place, marker=marker, color=colour, markersize=4.5, transform=axes.transAxes, clip_on=False)
        axes.text(text, place, "\n".join(labels[index]), va="center", transform=axes.transAxes)
    lines = LineCollection(leaders, colors="#aaaaaa", linewidths=0.5, linestyles=":", zorder=1, clip_on=False)
    lines.set_transform(axes.transAxes)
    axes.add_collection(lines, autolim=False)


def spread(wanted: np.ndarray, heights: np.ndarray) -> np.ndarray:
    """Centres as near to the ascending `wanted` as they can be, for labels that must fit between 0 and 1 untouching."""
    stacked = np.cumsum(heights) - heights / 2
    return stacked + np.clip(isotonic_regression(wanted - stacked).x, 0, 1 - heights.sum())
