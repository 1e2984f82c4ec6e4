"""Charts as inline SVG. They show only numbers. Users' names go in the page's legends, which are escaped."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator
from typing import Any

from textfeed._base.extras import require
from textfeed.inspection.figures import Figures, TextColumn, Vocabulary

SERIES_COLOURS = 6
# Matplotlib draws in placeholder colours, which `_svg` replaces by CSS variables for light and dark mode.
_VARIABLES = ["muted", "rule", *(f"s{number}" for number in range(SERIES_COLOURS))]
_PLACEHOLDER = {name: f"#0000{number:02}" for number, name in enumerate(_VARIABLES, 1)}
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.edgecolor": _PLACEHOLDER["rule"],
    "axes.labelcolor": _PLACEHOLDER["muted"],
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "grid.color": _PLACEHOLDER["rule"],
    **dict.fromkeys(["xtick.labelcolor", "ytick.labelcolor"], _PLACEHOLDER["muted"]),
    **dict.fromkeys(["axes.spines.top", "axes.spines.right", "axes.spines.left"], False),
    **dict.fromkeys(["xtick.bottom", "ytick.left"], False),
}


@contextlib.contextmanager
def _axes(x_label: str, y_label: str) -> Iterator[Any]:
    figure, style = (require(f"matplotlib.{module}", "The HTML page") for module in ("figure", "style"))
    with style.context(["default", _STYLE]):  # Ignore the user's rcParams.
        axes = figure.Figure((4.6, 2.6)).add_axes((0.125, 0.17, 0.845, 0.79), xlabel=x_label, ylabel=y_label)
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:g}%")
        yield axes


def _colour(series: int) -> str:
    return _PLACEHOLDER[f"s{series % SERIES_COLOURS}"]


def _compact(value: float, _: object) -> str:
    return f"{value / 1e6:g}M" if value >= 1e6 else f"{value / 1e3:g}k" if value >= 1e3 else f"{value:g}"


def _svg(axes: Any) -> str:
    axes.xaxis.set_major_formatter(_compact)
    for artist in [*axes.get_children(), *axes.get_ygridlines()]:
        artist.set_clip_on(False)  # Clip paths have ids, which would collide between a page's charts.
    axes.figure.savefig(output := io.StringIO(), format="svg", transparent=True)
    svg = output.getvalue()
    for name, colour in _PLACEHOLDER.items():
        svg = svg.replace(colour, f"var(--{name})")
    view = re.findall('viewBox="[^"]*"', svg)[0]
    body = re.sub(r' id="[^"]*"|font(-family|-size)?: [^;"]*;?', "", svg.partition("</defs>")[2])
    return f'<svg {view} aria-hidden="true">{body}'


def histogram(report: Figures, text: TextColumn) -> str:
    width = text.bins[1] if len(text.bins) > 1 else 1
    edges = [each - 0.5 for each in [*text.bins, text.bins[-1] + width]]
    has_tail = any(lengths.longest > edges[-1] for lengths in text.splits.values())
    with _axes(
        "tokens in a row" + ("; the last bin has all longer rows" if has_tail else ""), "rows"
    ) as axes:
        for series, (name, lengths) in enumerate(text.splits.items()):
            shares = [100 * count / max(report.rows[name], 1) for count in lengths.histogram]
            if not series:
                axes.bar(edges[:-1], shares, 0.86 * width, align="edge", color=_colour(0))
            else:
                axes.stairs(shares, edges, color=_colour(series), linewidth=1.3, baseline=None, zorder=3)
        axes.set(xlim=(edges[0], edges[-1]), ylim=(0, None))
        axes.locator_params(nbins=5, steps=[1, 2, 5, 10])
        axes.locator_params("x", nbins=8, integer=True)
        return _svg(axes)


def coverage(vocabulary: Vocabulary) -> str:
    sizes = [max(size, 1) for size in vocabulary.sizes]
    with _axes("commonest tokens kept", "tokens covered") as axes:
        for series, usage in enumerate(vocabulary.splits.values()):
            shares = [100 * count / max(usage.tokens, 1) for count in usage.covered]
            axes.plot(sizes, shares, color=_colour(series), linewidth=1.8, zorder=3 - series / 100)
        axes.set(xscale="log", xlim=(1, max(sizes[-1], 10)), ylim=(0, 100), yticks=range(0, 101, 25))
        axes.minorticks_off()
        return _svg(axes)
