"""A report as one HTML page, which loads nothing and runs no script."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from textfeed._base.extras import require
from textfeed.errors import printable
from textfeed.inspection import charts, tables
from textfeed.inspection.figures import Figures, Matrix
from textfeed.inspection.wording import percent, shortened


def check_libraries() -> None:
    for library in ("jinja2", "matplotlib"):
        require(library, "The HTML page")


def as_page(report: Figures) -> str:
    check_libraries()
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "shortened": shortened, "commas": "{:,}".format}
    environment.tests["ratio"] = lambda value: isinstance(value, tables.Ratio)
    names = {"report": report, "tables": tables, "charts": charts, "role_paths": _role_paths}
    return str(environment.get_template("page.html").render(names))


def _shown(value: Any) -> Any:
    """HTML escaping alone would let control characters and bidirectional overrides through."""
    return printable(value) if isinstance(value, str) and not hasattr(value, "__html__") else value


def _role_paths(matrix: Matrix) -> dict[str, str]:
    """For each role, one SVG path that draws all the runs of positions with that role."""
    paths: dict[str, str] = {}
    for line, runs in enumerate(matrix.runs):
        start = 0
        for role, count in runs:
            paths[role] = paths.get(role, "") + f"M{start} {line}.5h{count}"
            start += count
    return paths
